"""The frontier: the adjustment sets that no other dominates (see `dominance`).

Three facts avoid enumerating all valid sets. A set with a member that is d-separated from Y given
the other members is dominated by those others; so only sets of relevant members are evaluated,
and among those dominance is acyclic. The optimal set has the least variance, so no set that costs
more is evaluated. And components of the graph that share no open path and no bundle are chosen
independently, so the frontier is the product of their frontiers.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import count, islice
from math import inf

from dagbai.arms.dominance import PricedSet, partition_by_dominance
from dagbai.costs import Prices
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes, Walk, find_reachable_nodes
from dagbai.graph.enumeration import enumerate_relevant_sets
from dagbai.identification.adjustment import build_adjustment_criterion, find_forbidden_nodes

MAX_WORK = 600_000  # sets evaluated, times the nodes of their component: a few seconds
WORK_PER_SET = 10  # fixed cost of evaluating a set, in nodes
PRUNING_TESTS_PER_SET = 5


@dataclass(frozen=True, slots=True)
class Ceiling:
    """The parents of the causal nodes, which dominate every set that is more expensive."""

    nodes: Nodes
    cost: float
    """Infinite if one of them is latent or incomplete."""
    prices: Prices

    def is_below(self, nodes: Nodes) -> bool:
        return self.cost < inf and self.cost < self.prices.compute_unit_cost(nodes)

    def build_pruning_test(self, max_call_count: int) -> Callable[[Nodes], bool]:
        """Stop pruning after so many calls, since pruned branches yield no set to count as work."""
        calls = count()
        return lambda nodes: next(calls) < max_call_count and self.is_below(nodes)


@dataclass(frozen=True, slots=True)
class Component:
    """Nodes that are chosen jointly, with the subgraph induced by them and the causal nodes."""

    graph: Dag
    nodes: Set[str]
    indispensable: Nodes
    free_nodes: Set[str]
    ceiling: Ceiling
    options: Sequence[PricedSet]
    """The undominated sets, cheapest first."""
    dominators: Mapping[Nodes, Nodes]
    """For each other set that was evaluated, one that dominates it."""

    def find_dominating_set(self, nodes: Nodes) -> Nodes:
        """Drop irrelevant members, add free predictors, and follow `dominators` to its end."""
        graph, last = self.graph, None
        while nodes != last:
            last, walk = nodes, graph.traverse_open_walks(Walk(up={graph.outcome}), nodes)
            free_predictors = (self.free_nodes & walk.up) - nodes
            nodes = self.indispensable | (nodes & walk.nodes) | set(sorted(free_predictors)[:1])
        if self.ceiling.is_below(nodes):
            nodes = self.ceiling.nodes
        while nodes in self.dominators:
            nodes = self.dominators[nodes]
        return nodes


@dataclass(frozen=True, slots=True)
class Frontier:
    """The product of the components' options. `components` is None if no set is valid."""

    components: Sequence[Component] | None
    complete: bool

    def find_dominating_set(self, valid_set: Nodes) -> Nodes:
        """Return a set with no more cost and no more variance than `valid_set`."""
        return EMPTY_NODES.union(
            *(
                component.find_dominating_set(valid_set & component.nodes)
                for component in self.components or ()
            )
        )

    def __iter__(self) -> Iterator[Nodes]:
        """Yield the sets cheapest first, without building the product."""
        options = [component.options for component in self.components or ()]
        fixed_nodes = EMPTY_NODES.union(
            *(component[0][1] for component in options if len(component) == 1)
        )
        components = [component for component in options if len(component) != 1]
        heap = [] if self.components is None else [(0.0, (0,) * len(components), 0)]
        while heap:
            extra_cost, indices, last = heapq.heappop(heap)
            yield fixed_nodes.union(
                *(component[k][1] for component, k in zip(components, indices, strict=True))
            )
            for i in range(last, len(components)):
                if (k := indices[i] + 1) < len(components[i]):
                    next_extra_cost = extra_cost + components[i][k][0] - components[i][k - 1][0]
                    heapq.heappush(heap, (next_extra_cost, (*indices[:i], k, *indices[i + 1 :]), i))


def compute_frontier(
    dag: Dag, prices: Prices, incomplete_nodes: Set[str] = EMPTY_NODES
) -> Frontier:
    """Return the undominated sets. No set dominates another by adding an incomplete node."""
    criterion = build_adjustment_criterion(dag)
    if (minimal_set := next(criterion.iter_minimal(), None)) is None:
        return Frontier(None, complete=True)
    indispensable = criterion.find_indispensable_nodes()
    graph = criterion.dag.copy_without_edges(indispensable)
    causal_nodes = dag.proper_causal_nodes | {dag.treatment, dag.outcome}

    components, complete, remaining_work = [], True, MAX_WORK
    for nodes in sorted(
        _iter_components(graph, find_forbidden_nodes(dag) | causal_nodes, prices), key=len
    ):
        component, allowed = (
            graph.build_subgraph(nodes | causal_nodes),
            criterion.candidates & nodes,
        )
        free_nodes = {v for v in allowed - incomplete_nodes if prices.is_free(v)}
        find_separator = replace(criterion, dag=component).find_separator
        optimal = (indispensable | component.get_parents(dag.proper_causal_nodes)) & nodes
        is_ceiling = (
            bool(dag.proper_causal_nodes) and optimal <= allowed <= prices.bundle_groups.keys()
        )
        is_ceiling &= incomplete_nodes.isdisjoint(optimal - indispensable)
        ceiling = Ceiling(optimal, prices.compute_unit_cost(optimal) if is_ceiling else inf, prices)
        max_set_count = max(remaining_work // (len(nodes) + WORK_PER_SET), 2)
        sets = enumerate_relevant_sets(
            component,
            [dag.outcome],
            find_separator,
            indispensable & nodes,
            allowed,
            eager=free_nodes,
            is_pruned=ceiling.build_pruning_test(PRUNING_TESTS_PER_SET * max_set_count),
        )
        candidates = list(islice(sets, max_set_count + 1))
        remaining_work -= len(candidates) * (len(nodes) + WORK_PER_SET)
        if len(candidates) > max_set_count:
            complete = False
            candidates.append(
                (
                    minimal_set & nodes,
                    component.find_connected_nodes([dag.outcome], minimal_set & nodes),
                )
            )
        partition = partition_by_dominance(component, dict(candidates), prices, incomplete_nodes)
        components.append(
            Component(component, nodes, indispensable & nodes, free_nodes, ceiling, *partition)
        )
    return Frontier(components, complete)


def _iter_components(graph: Dag, excluded: Set[str], prices: Prices) -> Iterator[set[str]]:
    """Yield the groups of nodes that are connected by edges or bundles."""

    def find_neighbours(new_nodes: set[str]) -> set[str]:
        bundled = EMPTY_NODES.union(*{prices.bundle_groups.get(v, EMPTY_NODES) for v in new_nodes})
        return (graph.get_parents(new_nodes) | graph.get_children(new_nodes) | bundled) - excluded

    visited = set(excluded)
    for node in sorted(graph.parents_of):
        if node not in visited:
            component = find_reachable_nodes([node], find_neighbours)
            yield component
            visited |= component
