"""The immutable results of the public functions."""
