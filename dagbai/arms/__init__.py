"""Formulas with their prices, and the frontier of those that no other dominates."""
