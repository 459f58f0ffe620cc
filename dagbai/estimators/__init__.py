"""Cross-fitted scores for each kind of formula."""
