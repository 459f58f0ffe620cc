"""The pilot file."""
