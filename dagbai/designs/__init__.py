"""Sampling designs: which subjects are independent of each other."""
