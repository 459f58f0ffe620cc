"""Loading of a file, or another library's object, as a DiGraph with string node names."""

import os
import re
from itertools import chain
from pathlib import Path
from typing import Any

import networkx as nx

from dagbai.exceptions import GraphError
from dagbai.graph.io.bif import parse_bif
from dagbai.graph.io.dagitty import parse_dagitty
from dagbai.graph.io.edgelist import parse_edge_list
from dagbai.graph.io.edges import MAX_EDGES, MAX_NODES, SIZE_LIMIT_MESSAGE, add_edge
from dagbai.graph.io.gml import parse_gml
from dagbai.graph.io.styles import EDGE_STYLE_KEYS
from dagbai.parsing.files import is_sqlite, open_text

GraphLike = Any
"""A path, or a graph of networkx, pydot or pgmpy."""

MAX_BYTES = 20_000_000
_COMMENTS = re.compile(r"(?:\s|/\*.*?\*/|(?://|#)[^\n]*)*+", re.DOTALL)
_HEADER = re.compile(r"(strict|digraph|graph|p?dag|[mp]ag|network)\b[^{}\n,;>]*\s*[{/]", re.I)
_GML_HEADER = re.compile(  # dagitty text may start with graph [name=value]
    r'(?:(?:creator|version|comment)\s+(?:"[^"]*"|[\d.]+)\s*)*graph\s*\[(?!\s*\w+\s*=)', re.I
)
_INTERPRETED_EDGE_KEYS = EDGE_STYLE_KEYS | {"type"}
_ROLES = {"exposures": "exposure", "outcomes": "outcome", "latents": "latent"}


def load_graph(graph: GraphLike) -> nx.DiGraph:
    """Return `graph` as a DiGraph. The result may be the caller's object: do not mutate it."""
    if isinstance(graph, nx.Graph):
        if not _is_normalized(graph):
            graph = _normalize_graph(graph)
    elif isinstance(graph, str | os.PathLike):
        graph = _read_file(Path(graph))
    elif type(graph).__module__.partition(".")[0] in ("pydot", "pygraphviz"):
        graph = parse_graph_text(graph.to_string(), "The graph")
    else:
        raise GraphError(
            "graph must be a path, or a graph of networkx, pydot or pgmpy; "
            f"got {type(graph).__name__}."
        )
    node_count = len(graph)
    may_exceed_edge_limit = node_count**2 > MAX_EDGES  # avoids counting edges in small graphs
    if node_count > MAX_NODES or (may_exceed_edge_limit and graph.number_of_edges() > MAX_EDGES):
        raise GraphError(SIZE_LIMIT_MESSAGE)
    return graph


def parse_graph_text(text: str, origin: str) -> nx.DiGraph:
    """Parse `text` in the format indicated by its first keyword, ignoring the file name."""
    comments = _COMMENTS.match(text)
    start = comments.end() if comments else 0
    body = "\n" * text.count("\n", 0, start) + text[start:]  # preserves line numbers
    if _GML_HEADER.match(text, start):
        return _normalize_graph(parse_gml(body, origin))
    header = _HEADER.match(text, start)
    keyword = header[1].lower() if header else None
    if keyword in ("strict", "digraph", "graph"):
        from dagbai.graph.io.dot import parse_dot

        return parse_dot(text, origin)
    if keyword == "network":
        return parse_bif(text, origin)
    if keyword or re.search(r"\[(exposure|outcome|latent)\b", text):
        return parse_dagitty(body, origin)
    return parse_edge_list(text, origin)


def _read_file(path: Path) -> nx.DiGraph:
    if is_sqlite(path):
        raise GraphError(
            f"{path} is a pilot file or a database, but a graph is required. A pilot file serves "
            "'dagbai pilot', 'plan' and 'check'; for the other commands, export its rows."
        )
    with open_text(path, GraphError) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise GraphError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a graph file.")
    if "\0" in text:
        raise GraphError(f"{path} contains a NUL character. Save the graph as plain UTF-8 text.")
    return parse_graph_text(text, str(path))


def _is_normalized(graph: nx.Graph) -> bool:
    if type(graph) is not nx.DiGraph or set(map(type, graph)) != {str}:
        return False
    edge_attributes = chain.from_iterable([edges.values() for _, edges in graph.adjacency()])
    return _INTERPRETED_EDGE_KEYS.isdisjoint(chain.from_iterable(filter(None, edge_attributes)))


def _normalize_graph(graph: nx.Graph) -> nx.DiGraph:
    """Return a DiGraph with string node names and interpreted edge attributes.

    pgmpy stores node flags in `roles`, and a bidirected or undirected edge as two edges.
    """
    normalized = nx.DiGraph()
    normalized.graph.update(graph.graph)
    for node, attributes in graph.nodes(data=True):
        flags = {_ROLES[role]: True for role in attributes.get("roles", ()) if role in _ROLES}
        normalized.add_nodes_from([(str(node), attributes | flags)])
        normalized.nodes[str(node)].pop("roles", None)
    if len(normalized) < len(graph):
        raise GraphError("Two nodes of the graph have the same name as text. Rename one.")
    undirected = getattr(graph, "undirected_edges", ())
    for tail, head, attributes in graph.edges(data=True):
        edge_attributes = {name: value for name, value in attributes.items() if value is not None}
        if edge_attributes.get("type") == "bidirected":
            edge_attributes["dir"] = "both"
            del edge_attributes["type"]
        is_directed = graph.is_directed() and (tail, head) not in undirected
        add_edge(
            normalized, [str(tail)], "->" if is_directed else "--", [str(head)], edge_attributes
        )
    return normalized
