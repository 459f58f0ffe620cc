"""Tests of the assumptions that a formula needs."""
