"""Covariances, confidence sequences and bounds on variances."""
