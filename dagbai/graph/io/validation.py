"""Validation of a loaded graph: defaults, invisible nodes, similar names and cycles."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any
from unicodedata import normalize

import networkx as nx

from dagbai.exceptions import GraphError
from dagbai.graph.io.attributes import TRUE_VALUES, NodeAttributes, parse_node_attributes
from dagbai.graph.io.edges import is_bidirected_edge_node
from dagbai.graph.io.styles import get_keyword, is_invisible, resolve_arrow
from dagbai.parsing.names import normalize_name

Adjacency = Mapping[str, Collection[str]]


def validate_defaults(graph_attributes: Mapping[str, Any]) -> None:
    """Reject defaults that change the model: networkx's DOT readers discard their scope."""
    for kind in ("node", "edge"):
        if not isinstance(defaults := graph_attributes.get(kind), Mapping):
            continue
        description = f"graph.graph[{kind!r}]"
        if kind == "node":
            changes_model = "latent" in parse_node_attributes(description, defaults)
        else:
            changes_model = resolve_arrow("->", defaults, description)[0] != "->"
        if changes_model or is_invisible(defaults):
            raise GraphError(
                f"{description} has the defaults {dict(defaults)}, but networkx does not record "
                f"which {kind}s they apply to. Pass the DOT file, or set them on each {kind}."
            )


def validate_invisible_node(graph: nx.DiGraph, node: str, attributes: Mapping[str, Any]) -> None:
    if graph.degree[node] or "exposure" in attributes or "outcome" in attributes:
        conflict = "has a visible edge" if graph.degree[node] else "is the treatment or outcome"
        raise GraphError(
            f"Node {node!r} has style=invis but {conflict}. If it is a variable, remove the style, "
            "and set latent=true if it is unobserved. If it is only for layout, set style=invis "
            "on its edges too."
        )


@lru_cache(maxsize=4096)
def _normalize_node_name(name: str) -> str:
    return normalize_name(name).rstrip(".")


def validate_distinct_names(graph: nx.DiGraph, parsed_attributes: NodeAttributes) -> None:
    """Reject two spellings of one name, which would split a confounder into two nodes."""
    if len(set(map(_normalize_node_name, graph))) == len(graph):
        return
    if get_keyword(graph.graph, "distinct_names") in TRUE_VALUES:
        return
    spellings: dict[str, list[str]] = {}
    for node in graph:
        if not is_bidirected_edge_node(graph, node):
            spellings.setdefault(_normalize_node_name(node), []).append(node)
    for names in spellings.values():
        for first, second in combinations(names, 2):
            columns = [
                set(parsed_attributes.get(name, {}).get("columns", ())) for name in (first, second)
            ]
            if not all(columns) or columns[0] == columns[1]:
                quote = ascii if normalize("NFC", first) == normalize("NFC", second) else repr
                raise GraphError(
                    f"The graph has both {quote(first)} and {quote(second)}. Spell a node in one "
                    "way. If they are two variables, give each its own columns attribute, or set "
                    "the graph attribute distinct_names=true (in DOT, dagitty, GML or networkx)."
                )


def validate_acyclic(graph: nx.DiGraph, parents_of: Adjacency, children_of: Adjacency) -> None:
    """Raise GraphError if `graph` has a cycle, by Kahn's algorithm.

    `nx.is_directed_acyclic_graph` takes 22 µs on 22 nodes, which would add about a quarter to the
    72 µs of finding one adjustment set (the ladder of 10 in benchmarks/graphs.py).
    """
    in_degrees = {v: len(parents) for v, parents in parents_of.items()}
    topological_order = [v for v, count in in_degrees.items() if not count]
    for node in topological_order:
        for child in children_of[node]:
            in_degrees[child] = count = in_degrees[child] - 1
            if not count:
                topological_order.append(child)
    if len(topological_order) < len(graph):
        cycle = [tail for tail, _ in nx.find_cycle(graph)]
        raise GraphError(
            f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of these "
            "edges, or split a variable into an earlier and a later measurement."
        )
