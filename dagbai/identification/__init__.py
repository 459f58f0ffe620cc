"""Formulas that identify an effect, and their graphical criteria."""
