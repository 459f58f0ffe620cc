"""A causal graph with its treatment and outcome, and reachability algorithms on it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx

from dagbai.graph.question import AVERAGE_EFFECT, Question

Nodes = frozenset[str]
EMPTY_NODES: Nodes = frozenset()


def find_reachable_nodes(start: Iterable[str], step: Callable[[set[str]], set[str]]) -> set[str]:
    """Return the closure of `start` under `step`, which maps nodes to their successors."""
    visited = new_nodes = set(start)
    while new_nodes := step(new_nodes) - visited:
        visited |= new_nodes
    return visited


class Walk(NamedTuple):
    """The nodes that open walks enter from a child (`up`) and from a parent (`down`)."""

    up: Set[str] = EMPTY_NODES
    down: Set[str] = EMPTY_NODES

    @property
    def nodes(self) -> Set[str]:
        return self.up | self.down


@dataclass(eq=False)
class Dag:
    """A directed acyclic graph with its treatment, outcome and measurement constraints.

    A formula may measure the `observed` nodes, and must measure the `required` ones.
    """

    parents_of: Mapping[str, Collection[str]]
    children_of: Mapping[str, Collection[str]]
    attributes: Mapping[str, Mapping[str, Any]]
    treatment: str
    outcome: str
    observed: Nodes
    required: Nodes = EMPTY_NODES
    question: Question = AVERAGE_EFFECT

    @property
    def assigned_node(self) -> str:
        """The node whose levels are compared: the treatment, or the compliers' instrument."""
        is_local = self.question.estimand == "late" and self.question.instruments
        return min(self.question.instruments) if is_local else self.treatment

    @property
    def has_survival_outcome(self) -> bool:
        return self.attributes[self.outcome].get("type") == "survival"

    @property
    def has_continuous_treatment(self) -> bool:
        """Whether the treatment node has `type="continuous"`."""
        return self.attributes[self.treatment].get("type") == "continuous"

    def get_columns(self, node: str) -> list[str]:
        """Return the `columns` attribute of `node`, which defaults to the node's name."""
        return self.attributes[node].get("columns", [node])

    def to_networkx(self) -> nx.DiGraph:
        graph = nx.DiGraph({v: sorted(children) for v, children in self.children_of.items()})
        nx.set_node_attributes(graph, self.attributes)
        return graph

    def get_parents(self, nodes: Iterable[str]) -> set[str]:
        return set().union(*map(self.parents_of.__getitem__, nodes))

    def get_children(self, nodes: Iterable[str]) -> set[str]:
        return set().union(*map(self.children_of.__getitem__, nodes))

    def find_ancestors(self, nodes: Iterable[str]) -> set[str]:
        """Return the nodes and their ancestors."""
        return find_reachable_nodes(nodes, self.get_parents)

    def find_descendants(self, nodes: Iterable[str]) -> set[str]:
        """Return the nodes and their descendants."""
        return find_reachable_nodes(nodes, self.get_children)

    def find_connected_component(self, nodes: Iterable[str], excluded: Set[str]) -> set[str]:
        """Return the nodes reachable from `nodes` in the skeleton, avoiding `excluded`."""
        return find_reachable_nodes(
            nodes,
            lambda new_nodes: (
                (self.get_parents(new_nodes) | self.get_children(new_nodes)) - excluded
            ),
        )

    @cached_property
    def treatment_descendants(self) -> Nodes:
        """The treatment and its descendants."""
        return frozenset(self.find_descendants([self.treatment]))

    @cached_property
    def proper_causal_nodes(self) -> Nodes:
        """The nodes on directed paths from treatment to outcome, excluding the treatment."""
        descendants = self.treatment_descendants - {self.treatment}
        return frozenset(
            find_reachable_nodes(
                {self.outcome} & descendants,
                lambda new_nodes: self.get_parents(new_nodes) & descendants,
            )
        )

    def copy_without_edges(self, tails: Set[str], heads: Set[str] | None = None) -> Dag:
        """Return a copy without the edges from `tails` to `heads` (default: to any node)."""
        heads = self.get_children(tails) if heads is None else heads
        parents_of = {v: set(self.parents_of[v]).difference(tails) for v in heads}
        children_of = {v: set(self.children_of[v]).difference(heads) for v in tails}
        edges = {**self.parents_of, **parents_of}, {**self.children_of, **children_of}
        return Dag(
            *edges, self.attributes, self.treatment, self.outcome, self.observed, self.required
        )

    def build_subgraph(self, nodes: Set[str]) -> Dag:
        """Return the subgraph induced by `nodes`."""
        retained = frozenset(nodes)
        return replace(
            self,
            parents_of={v: retained.intersection(self.parents_of[v]) for v in retained},
            children_of={v: retained.intersection(self.children_of[v]) for v in retained},
            observed=self.observed & retained,
            required=self.required & retained,
        )

    def traverse_open_walks(
        self,
        start: Walk,
        given: Set[str],
        paused: Set[str] = EMPTY_NODES,
        visited: Walk | None = None,
    ) -> Walk:
        """Traverse every walk that is open conditional on `given` (Shachter 1998, Bayes-ball).

        A walk reverses at a collider in `given`, and passes through any non-collider outside it.
        It stops at the nodes in `paused`; to resume from one, pass the last result as `visited`.
        """
        up, down = (set(direction) for direction in visited or start)
        new_up, new_down = start
        while new_up or new_down:
            new_up, new_down = new_up - paused, new_down - paused
            passing = new_up - given
            new_up = self.get_parents(passing | (new_down & given)) - up
            new_down = self.get_children(passing | (new_down - given)) - down
            up |= new_up
            down |= new_down
        return Walk(up, down)

    def find_connected_nodes(self, nodes: Iterable[str], given: Set[str]) -> Set[str]:
        """Return the nodes d-connected to `nodes` conditional on `given`.

        A member of `given` is included if it is d-connected conditional on the other members.
        """
        return self.traverse_open_walks(Walk(up=set(nodes)), given).nodes
