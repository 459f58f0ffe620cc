"""Regressions for the nuisance functions."""
