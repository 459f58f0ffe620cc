"""A graph's assumptions as a whole: which nodes they define, and what is still missing."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

import networkx as nx

from dagbai.exceptions import GraphError, quote_names
from dagbai.graph.dag import Dag, Nodes
from dagbai.models.assumptions import (
    COEFFICIENT_NAMES,
    GRAPH_SUBJECT,
    Assumption,
    format_edge,
    parse_attributes,
    read_node_assumptions,
)
from dagbai.models.correlations import CorrelationsLike, read_correlations

MAX_NODE_COUNT = 200
MAX_LISTED_COUNT = 30


class AssumedModel:
    """The nodes of a validated `graph` whose equations are complete, in topological order.

    A correlation matrix supplies the coefficients among its nodes. It also replaces a latent root
    without coefficients, if all of its children are in the matrix.
    """

    def __init__(self, graph: nx.DiGraph, correlations: CorrelationsLike = None) -> None:
        self.graph = graph
        order = nx.lexicographical_topological_sort(graph)
        self.stated = {node: read_node_assumptions(graph, node) for node in order}
        self.correlations = read_correlations(correlations, self.stated)
        self._correlated_nodes = frozenset().union(*self.correlations)
        self._replaced_latents = frozenset(filter(self._is_replaced_latent, graph))
        self.nodes: list[str] = []
        defined = set(self._replaced_latents)
        for node in self.stated:
            is_defined = not self._list_blanks(node) and defined.issuperset(graph.pred[node])
            if is_defined and node not in defined:
                self.nodes.append(node)
                defined |= set() if self.stated[node].kind == "survival" else {node}
        self.cluster_size = self._read_cluster_size()

    @cached_property
    def assumptions(self) -> tuple[Assumption, ...]:
        stated = [each for node in self.nodes for each in self.stated[node].iter_stated()]
        stated += filter(None, [self.cluster_size, *self.correlations.values()])
        return tuple(dict.fromkeys(stated))

    @property
    def has_values(self) -> bool:
        """Whether the graph or the matrix states anything."""
        return bool(self.correlations) or any(any(e.iter_stated()) for e in self.stated.values())

    def list_correlated_predictors(self, node: str) -> list[str]:
        """Return the nodes on which `node` has slopes that follow from the correlations.

        They are its parents without a coefficient, and the earlier nodes that a replaced latent
        connects it to, as in the ordered local Markov property (Richardson 2003).
        """
        if node not in self._correlated_nodes:
            return []
        coefficients, earlier = self.stated[node].coefficients, self.nodes[: self.nodes.index(node)]
        dag = Dag(self.graph.pred, self.graph.succ, {}, node, node, frozenset())
        related = dag.find_connected_nodes([node], set(earlier)) & self._correlated_nodes
        return [each for each in earlier if each in related and not coefficients.get(each)]

    def validate_complete(self, nodes: Iterable[str]) -> None:
        """Raise GraphError unless `nodes` and their ancestors have equations."""
        required = find_ancestors(self.graph, nodes)
        blanks: dict[str, dict[str, None]] = {}
        for node in filter(required.__contains__, self.stated):
            for attribute, subject in self._list_blanks(node):
                blanks.setdefault(attribute, {})[subject] = None
        if blanks:
            listed = "; ".join(
                f"{attribute} of {quote_names(subjects, MAX_LISTED_COUNT)}"
                for attribute, subjects in blanks.items()
            )
            raise GraphError(
                f"Without data, the graph must state the model. It lacks the {listed}. Give each a "
                "number or a range; 'dagbai template' writes the graph with those blanks."
            )
        if undefined := sorted(required - self._replaced_latents - set(self.nodes)):
            raise GraphError(
                f"{quote_names(undefined)} descends from a censored time, which the model cannot "
                "use as a cause. Forbid the node, or remove it."
            )
        if len(self.nodes) > MAX_NODE_COUNT:
            raise GraphError(
                f"A model takes {MAX_NODE_COUNT} nodes, and this has {len(self.nodes):,}. Merge "
                "those that are measured together into one score."
            )

    def _list_blanks(self, node: str) -> list[tuple[str, str]]:
        """Return the attribute and the subject of each value that the node's equation lacks."""
        kind, attributes, coefficients = self.stated[node]
        supplied: Set[str] = frozenset()
        if node in self._correlated_nodes:
            supplied = self._correlated_nodes | self._replaced_latents
        return [(name, node) for name, value in attributes.items() if not value] + [
            (COEFFICIENT_NAMES[kind], format_edge(self.graph, parent, node))
            for parent, value in coefficients.items()
            if not value and parent not in supplied
        ]

    def _is_replaced_latent(self, node: str) -> bool:
        children = self.graph.succ[node]
        return (
            bool(children and self.graph.nodes[node].get("latent"))
            and not self.graph.pred[node]
            and node not in self._correlated_nodes
            and self._correlated_nodes.issuperset(children)
            and not any(self.stated[child].coefficients[node] for child in children)
        )

    def _read_cluster_size(self) -> Assumption | None:
        size = parse_attributes(GRAPH_SUBJECT, self.graph.graph).get("cluster_size")
        clustered = [v for v in self.nodes if (icc := self.get_attribute(v, "icc")) and icc.high]
        if size and size.is_range:
            raise GraphError(f"cluster_size must be one number; got {size.format_value()}.")
        if clustered and not size:
            raise GraphError(
                f"{quote_names(clustered)} has an icc, so the graph needs the attribute "
                "cluster_size, as in cluster_size=20."
            )
        if size and not any("icc" in each.attributes for each in self.stated.values()):
            raise GraphError("The graph has a cluster_size, but no icc. Give the outcome one.")
        return size

    def get_attribute(self, node: str, name: str) -> Assumption | None:
        return self.stated[node].attributes.get(name)


def find_ancestors(graph: nx.DiGraph, nodes: Iterable[str]) -> Nodes:
    """Return `nodes` and their ancestors."""
    layers: Iterable[list[str]] = nx.bfs_layers(graph.reverse(copy=False), list(nodes))
    return frozenset().union(*layers)


Scenario = Mapping[Assumption, float]
"""The values of the assumptions that are not at their midpoints."""
