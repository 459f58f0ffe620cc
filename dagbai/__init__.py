"""Find the cheapest way to measure a causal effect, from a graph, prices and pilot data."""

import lazy_loader

# The exports are in __init__.pyi. Each loads on first use, so that work on graphs starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
