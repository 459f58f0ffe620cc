"""Plots, from arrays onto matplotlib axes."""
