"""Causal graphs: reachability, separators and drawing."""
