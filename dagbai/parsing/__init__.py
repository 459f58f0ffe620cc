"""Names, numbers and table layouts as people save them. Imports neither NumPy nor pandas."""
