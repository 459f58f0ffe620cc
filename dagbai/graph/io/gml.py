"""Parser for the Graph Modelling Language, as written by DoWhy, networkx and igraph."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import networkx as nx

from dagbai.exceptions import GraphError, quote_names

_STRING_OR_COMMENT = re.compile(r'("[^"]*")|#[^\n]*')
_DIRECTIONS = {"last": "forward", "first": "back", "both": "both", "none": "none"}
_EXAMPLE = 'graph [directed 1 node [id "a"] node [id "b"] edge [source "a" target "b"]]'


def parse_gml(text: str, origin: str) -> nx.DiGraph:
    """Return the graph. A node's name is its `label`, or its `id` if it has no label.

    >>> text = 'graph [directed 1 node [id 0 label "a"] node [id "b"] edge [source 0 target "b"]]'
    >>> list(parse_gml(text, "").edges)
    [('a', 'b')]
    """
    try:
        # networkx takes an unpaired quote in a comment for the start of a multiline string.
        graph = nx.parse_gml(_STRING_OR_COMMENT.sub(r"\1", text), label=None)
    except nx.NetworkXError as error:
        cause = re.sub(r"at \((\d+), (\d+)\)$", r"at line \1, column \2", str(error))
        raise _build_syntax_error(origin, " ".join(cause.split())) from None
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError):
        raise _build_syntax_error(origin, "a graph, node or edge block is malformed") from None
    if not graph.is_directed():
        raise GraphError(
            f"{origin} is undirected GML, so each edge has no direction. "
            "Add 'directed 1' after 'graph [' if each edge runs from its source to its target."
        )
    names = {}
    for node, attributes in graph.nodes.items():
        label = attributes.pop("label", "")
        if isinstance(label, list | dict):
            raise _build_syntax_error(origin, f"node {node!r} must have at most one label")
        names[node] = str(label) or str(node)
    if duplicates := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise GraphError(
            f"{origin} has several nodes named {quote_names(duplicates)}. Rename them."
        )
    for _, _, attributes in graph.edges(data=True):
        if isinstance(graphics := attributes.get("graphics"), dict):
            attributes.update(_convert_arrows(graphics))
    return nx.relabel_nodes(graph, names)


def _convert_arrows(graphics: Mapping[str, Any]) -> dict[str, str]:
    """Return the Graphviz attributes for the arrowheads in an edge's `graphics` block."""
    if "sourceArrow" in graphics or "targetArrow" in graphics:
        has_head = graphics.get("targetArrow", "none") != "none"
        if graphics.get("sourceArrow", "none") != "none":
            return {"dir": "both" if has_head else "back"}
        return {"dir": "forward" if has_head else "none"}
    direction = _DIRECTIONS.get(str(graphics.get("arrow")))
    return {"dir": direction} if direction else {}


def _build_syntax_error(origin: str, cause: str) -> GraphError:
    return GraphError(f"{origin} is not valid GML: {cause[:200]}. A graph looks like {_EXAMPLE}.")
