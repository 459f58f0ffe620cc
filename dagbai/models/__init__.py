"""Simulated populations whose variances are known."""
