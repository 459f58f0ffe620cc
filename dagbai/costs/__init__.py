"""Prices and bundles."""

from dagbai.costs.prices import Item, Prices
from dagbai.costs.read import CostsLike, read_prices

__all__ = ["CostsLike", "Item", "Prices", "read_prices"]
