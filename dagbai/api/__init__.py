"""The public functions: argument handling and result assembly."""
