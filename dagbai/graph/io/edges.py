"""Conversion between arrows and directed edges, shared by every format."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import networkx as nx

from dagbai.exceptions import GraphError
from dagbai.graph.io.styles import EDGE_STYLE_KEYS, is_invisible, resolve_arrow

MAX_NODES, MAX_EDGES = 50_000, 500_000
SIZE_LIMIT_MESSAGE = (
    f"The graph has more than {MAX_NODES:,} nodes or {MAX_EDGES:,} edges. "
    "Keep only the subgraph around the treatment and the outcome."
)


def add_edge(
    graph: nx.DiGraph,
    lefts: Sequence[str],
    arrow: str,
    rights: Sequence[str],
    attributes: Mapping[str, Any],
) -> None:
    """Add an edge from each of `lefts` to each of `rights`, as Graphviz would draw it.

    A bidirected edge becomes a latent parent, and an invisible edge is omitted.
    """
    if len(lefts) * len(rights) > MAX_EDGES:
        raise GraphError(SIZE_LIMIT_MESSAGE)
    if lefts and rights and not EDGE_STYLE_KEYS.isdisjoint(attributes):
        if is_invisible(attributes):
            return
        if arrow == "<-":
            lefts, arrow, rights = rights, "->", lefts
        description = f"The edge from {lefts[0]!r} to {rights[0]!r}"
        arrow, attributes = resolve_arrow(arrow, attributes, description)
    for left, right in product(lefts, rights):
        if arrow == "<->":
            cause = _format_latent_name(left, right)
            graph.add_node(cause, latent=True)
            graph.add_edges_from([(cause, left, attributes), (cause, right, attributes)])
        elif arrow in ("->", "<-"):
            tail, head = (left, right) if arrow == "->" else (right, left)
            graph.add_edges_from([(tail, head, attributes)])
        else:
            raise GraphError(
                f"The edge between {left!r} and {right!r} has no direction. Give it one, or make "
                "it bidirected if they share a latent cause."
            )


def is_bidirected_edge_node(graph: nx.DiGraph, node: str) -> bool:
    """Return whether `node` is only the latent parent that represents a bidirected edge."""
    children = graph.succ[node]
    is_unannotated = (
        len(children) == 2 and not graph.pred[node] and graph.nodes[node] == {"latent": True}
    )
    return is_unannotated and node == _format_latent_name(*children)


def iter_arrows(graph: nx.DiGraph) -> Iterator[tuple[str, str, str, Mapping[str, Any]]]:
    """Yield the edges as they would be drawn: the inverse of `add_edge`."""
    for node, children in graph.adjacency():
        if is_bidirected_edge_node(graph, node):
            left, right = children
            yield left, "<->", right, children[left]
        else:
            yield from ((node, "->", child, children[child]) for child in children)


def _format_latent_name(left: str, right: str) -> str:
    return " <-> ".join(sorted([left, right]))
