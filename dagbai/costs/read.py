"""Construction of a price list from a file, a mapping or node attributes."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from dagbai.costs.files import PriceRow, read_price_file
from dagbai.costs.prices import Item, Prices
from dagbai.exceptions import CostError, suggest_name
from dagbai.parsing.names import normalize_name

CostsLike = str | os.PathLike[str] | Mapping[str, float] | Prices | None


def read_prices(
    costs: CostsLike,
    nodes: Mapping[str, Mapping[str, object]],
    base_nodes: Collection[str],
    encoding: str | None = None,
) -> Prices:
    """Return the prices in `costs`, which override the nodes' `cost` attributes.

    The nodes in `base_nodes` are measured on every subject, so their prices are added to the base.
    If no price is given, a subject costs 1 whatever is measured.
    """
    if isinstance(costs, Prices):
        return costs
    items = {
        v: _build_item(v, attributes["cost"], [v], "The graph")
        for v, attributes in nodes.items()
        if "cost" in attributes
    }
    if costs is None and not items:
        return Prices(1.0, [Item(node, 0.0, frozenset([node])) for node in nodes])

    spellings = _index_spellings([*nodes, "base"])
    rows: Iterable[PriceRow]
    if isinstance(costs, str | os.PathLike):
        origin, keys = os.fspath(costs), set(map(normalize_name, spellings))
        rows = read_price_file(Path(costs), encoding, lambda name: normalize_name(name) in keys)
    elif costs is None or hasattr(costs, "items"):
        origin = "The graph" if costs is None else "The price list"
        rows = () if costs is None else [PriceRow(str(name), cost) for name, cost in costs.items()]
    else:
        raise CostError(f"costs must be a path or a mapping from node to price; got {costs!r}.")

    listed_items: dict[str, Item] = {}
    for name, cost, covers in rows:
        members = [
            _resolve_node(v, spellings, origin) for v in _split_covers(covers, spellings) or [name]
        ]
        key = f"bundle {name}" if covers else members[0]
        item = _build_item(name if covers else key, cost, members, origin)
        if listed_items.setdefault(key, item) != item:
            raise CostError(f"{origin} prices {name!r} twice, differently. Keep one row.")
    items |= listed_items
    own_costs = {node: items[node].cost for node in base_nodes if node in items}
    base = sum(items.pop(name).cost for name in ("base", *base_nodes) if name in items)
    if conflicts := [item.name for item in items.values() if item.covers & {"base", *base_nodes}]:
        raise CostError(
            f"{origin} puts the treatment, outcome or base in the bundle {conflicts[0]!r}. "
            "Every subject needs those, so price them as 'base', and the bundle at what it adds."
        )
    return Prices(float(base), list(items.values()), origin, own_costs=own_costs)


def _index_spellings(names: Collection[str]) -> dict[str, str]:
    """Map each name, and its normalised form if that is unambiguous, to the name."""
    by_normalized_name: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        by_normalized_name.setdefault(normalize_name(name), []).append(name)
    return {key: matches[0] for key, matches in by_normalized_name.items() if len(matches) == 1} | {
        v: v for v in names
    }


def _resolve_node(name: str, spellings: Mapping[str, str], origin: str) -> str:
    if (node := spellings.get(name, spellings.get(normalize_name(name)))) is None:
        raise CostError(
            f"{origin} prices {name!r}, which is not a node of the graph."
            f"{suggest_name(name, spellings.values())} Correct the name or remove it; "
            "in a price file, a bundle lists its nodes under 'covers'."
        )
    return node


def _split_covers(covers: str, spellings: Mapping[str, str]) -> list[str]:
    """Split a bundle's list at commas, semicolons or spaces, but not inside a node's name."""
    names: list[str] = []
    for quoted, unquoted in re.findall(r'"([^"]+)"|([^",;|]+)', covers):
        is_single_name = quoted or normalize_name(unquoted) in spellings
        names += [quoted or unquoted.strip()] if is_single_name else unquoted.split()
    return names


def _build_item(name: str, price: object, covers: Iterable[str], origin: str) -> Item:
    try:
        cost = float(str(price))
    except ValueError:
        cost = math.nan
    if not 0 <= cost < math.inf:
        problem = "no price" if price == "" else f"the price {price}"
        raise CostError(f"{origin} gives {name!r} {problem}. A price must be a number, 0 or more.")
    return Item(name, cost, frozenset(covers))
