"""Graph file formats, and the graph objects of other libraries."""
