"""The cost of a subject: a base price plus a minimum-cost cover of the measured nodes."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import networkx as nx

from dagbai.exceptions import CostError, quote_names

MAX_CACHED_COVERS = 300_000  # partial covers searched for one set before CostError is raised


@dataclass(frozen=True, slots=True)
class Item:
    """A priced item: a single measurement, or a bundle of measurements."""

    name: str
    cost: float
    covers: frozenset[str]


class Prices:
    """A price list. Bundles may overlap, and a set is charged its exact cheapest cover.

    >>> panel = Item("panel", 5, frozenset("ab"))
    >>> prices = Prices(10, [Item("a", 3, frozenset("a")), Item("b", 4, frozenset("b")), panel])
    >>> prices.compute_unit_cost({"a"}), prices.compute_unit_cost({"a", "b"})
    (13, 15)
    """

    def __init__(
        self,
        base: float,
        items: Sequence[Item],
        origin: str = "",
        mandatory_nodes: frozenset[str] = frozenset(),
        own_costs: Mapping[str, float] | None = None,
    ) -> None:
        self.own_costs = dict(own_costs or {})
        """The parts of `base` that are the treatment's and the outcome's own prices."""
        self.mandatory_nodes = mandatory_nodes
        """Nodes that every subject is charged for, whatever else is measured."""
        self.base, self.items, self.origin = base, items, origin
        self.is_stated = bool(origin)
        self._items_by_node: dict[str, list[Item]] = {}
        overlaps = nx.utils.UnionFind()
        for item in sorted(items, key=lambda item: (len(item.covers), item.name)):
            overlaps.union(*item.covers)
            for node in item.covers:
                self._items_by_node.setdefault(node, []).append(item)
        self.bundle_groups = {
            v: group for group in map(frozenset, overlaps.to_sets()) for v in group
        }
        """For each node, the nodes connected to it by overlapping bundles."""
        self._cover_cache: dict[frozenset[str], tuple[float, tuple[Item, ...]]] = {
            frozenset(): (0, ())
        }

    def compute_unit_cost(self, nodes: Set[str]) -> float:
        """Return the price of one subject with these measurements."""
        # Rounded, so that equal prices compare equal in any order of summation.
        return round(self.base + sum(sorted(cost for cost, _ in self._list_covers(nodes))), 10)

    def find_cheapest_cover(self, nodes: Set[str]) -> list[Item]:
        """Return the cheapest items that measure all the nodes."""
        items = (item for _, items in self._list_covers(nodes) for item in items)
        return sorted(items, key=lambda item: item.name)

    def _list_covers(self, nodes: Set[str]) -> list[tuple[float, tuple[Item, ...]]]:
        """Return the cheapest cover of the nodes in each group of bundles, after its cost."""
        nodes = nodes | self.mandatory_nodes if self.mandatory_nodes else nodes
        self.validate_priced(nodes)
        if len(self._cover_cache) > MAX_CACHED_COVERS // 2:
            self._cover_cache = {frozenset(): (0, ())}
        groups = {self.bundle_groups[node] for node in nodes}
        return [self._solve_cover(group & nodes) for group in groups]

    def compute_phase_costs(self, phase1: Set[str], phase2: Set[str]) -> tuple[float, float]:
        """Return the price of a subject in each of two phases, which buy their items separately.

        Phase 1 pays `base`, less the own prices of the nodes in `phase2`.
        """
        deferred = sum(cost for node, cost in self.own_costs.items() if node in phase2)
        first, second = (
            {v for v in nodes if v in self._items_by_node} for nodes in (phase1, phase2)
        )
        second_items = Prices(0, self.items, self.origin) if self.mandatory_nodes else self
        second_cost = sum(item.cost for item in second_items.find_cheapest_cover(second))
        return self.compute_unit_cost(first) - deferred, second_cost + deferred

    def with_price(self, item: Item, cost: float) -> "Prices":
        items = [replace(other, cost=cost) if other == item else other for other in self.items]
        return Prices(self.base, items, self.origin, self.mandatory_nodes, self.own_costs)

    def with_base(self, base: float) -> "Prices":
        return Prices(base, self.items, self.origin, self.mandatory_nodes, self.own_costs)

    def with_free_nodes(self, nodes: Set[str]) -> "Prices":
        """Return prices at which these nodes cost nothing, and every subject at least 1."""
        free_items = [Item(node, 0, frozenset([node])) for node in sorted(nodes)]
        return Prices(1, [*free_items, *self.items], self.origin)

    def with_mandatory_nodes(self, nodes: frozenset[str]) -> "Prices":
        if unpriced := sorted(nodes - self._items_by_node.keys()):
            raise CostError(
                f"{self.origin} has no price for {quote_names(unpriced)}, which predicts missing "
                "or censored values and so must be measured. Add one (0 if it is free)."
            )
        return Prices(self.base, self.items, self.origin, nodes, self.own_costs)

    def is_free(self, node: str) -> bool:
        items = self._items_by_node.get(node, ())
        return node in self.mandatory_nodes or any(item.cost == 0 for item in items)

    def validate_priced(self, nodes: Set[str]) -> None:
        if unpriced := sorted(node for node in nodes if node not in self._items_by_node):
            raise CostError(
                f"{self.origin} has no price for {quote_names(unpriced)}, which an arm measures. "
                "Add one for each (0 if it is free), or mark it latent if it cannot be measured."
            )

    def _solve_cover(self, nodes: frozenset[str]) -> tuple[float, tuple[Item, ...]]:
        """Return a minimum-cost cover, branching on the node that the fewest items cover."""
        if nodes not in self._cover_cache:
            if len(self._cover_cache) > MAX_CACHED_COVERS:
                raise CostError(
                    f"{self.origin} has too many overlapping bundles to find the cheapest cover "
                    f"of {quote_names(sorted(nodes))}. Remove bundles that would never be bought."
                )
            options = []
            for item in self._items_by_node[
                min(nodes, key=lambda v: (len(self._items_by_node[v]), v))
            ]:
                cost, items = self._solve_cover(nodes - item.covers)
                options.append((cost + item.cost, (*items, item)))
            self._cover_cache[nodes] = min(options, key=lambda option: option[0])
        return self._cover_cache[nodes]
