"""Results as text, tables and an HTML page."""
