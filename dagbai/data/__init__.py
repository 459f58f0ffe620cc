"""Subjects' rows from files, databases and functions, parsed into numbers and categories."""
