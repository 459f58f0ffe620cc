"""Parser for Graphviz's DOT language."""

import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import networkx as nx
import pygraphviz

from dagbai.exceptions import GraphError
from dagbai.graph.io.edges import MAX_EDGES, SIZE_LIMIT_MESSAGE, add_edge

_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|(?://|#)[^\n]*', re.DOTALL)
_JOINED_GROUPS = re.compile(r"\{([^{}]*+)\}\s*->\s*(?=\{([^{}]*+)\})")
_PERCENT_ESCAPE = "\ufdd0"  # a noncharacter


def parse_dot(text: str, origin: str) -> nx.DiGraph:
    """Return the graph that Graphviz itself reads from the text."""
    stripped_text = _STRING_OR_COMMENT.sub(_mask_string_or_comment, text)
    _validate_single_graph(stripped_text, origin)
    # Count edges between groups first: Graphviz would allocate all of them.
    for groups in _JOINED_GROUPS.finditer(stripped_text):
        if math.prod(len(re.findall(r"\w+", group)) for group in groups.groups()) > MAX_EDGES:
            raise GraphError(SIZE_LIMIT_MESSAGE)
    dot = None
    with capture_stderr() as diagnostics, suppress(pygraphviz.DotError):
        dot = pygraphviz.AGraph(string=_STRING_OR_COMMENT.sub(_escape_percent_prefix, text))
    if dot is None or diagnostics:  # a warning also means a misparse: 2nd as 2 and nd
        cause = (
            re.sub(r"^(Error|Warning): ", "", diagnostics[0]) if diagnostics else "no graph in it"
        )
        raise GraphError(
            f"{origin} is not valid DOT: {cause}. A graph looks like digraph {{ a -> b }}, with "
            "double quotes around any name that starts with a digit or contains characters other "
            "than letters, digits and _."
        )

    if dot.number_of_edges() > MAX_EDGES:
        raise GraphError(SIZE_LIMIT_MESSAGE)
    graph = nx.DiGraph()
    graph.graph.update(
        (name, _unescape_text(value)) for name, value in dot.graph_attr.items() if value
    )
    try:
        graph.add_nodes_from(
            (_unescape_text(node), _read_attributes(node)) for node in dot.nodes_iter()
        )
    except TypeError:  # pygraphviz raises this for an empty name
        raise GraphError(f"{origin} has a node with an empty name. Name the node.") from None
    edges = [
        (_unescape_text(edge[0]), _unescape_text(edge[1]), _read_attributes(edge))
        for edge in dot.edges_iter()
    ]
    arrow = "->" if dot.is_directed() else "--"
    for tail, head, attributes in edges:
        add_edge(graph, [tail], arrow, [head], attributes)
    return graph


def _mask_string_or_comment(match: re.Match[str]) -> str:
    """Replace a string by one identifier and remove a comment, preserving line numbers."""
    placeholder = "_" if match[0].startswith('"') else ""
    return placeholder + "\n" * match[0].count("\n")


def _escape_percent_prefix(match: re.Match[str]) -> str:
    """Escape a leading %: Graphviz treats a name such as "% fat" as internal, and drops it."""
    return f'"{_PERCENT_ESCAPE}{match[0][1:]}' if match[0].startswith('"%') else match[0]


def _unescape_text(text: str) -> str:
    return str(text).replace(_PERCENT_ESCAPE, "")


def _validate_single_graph(stripped_text: str, origin: str) -> None:
    """Reject text after the first graph, which Graphviz would silently ignore."""
    depth = 0
    for brace in re.finditer("[{}]", stripped_text):
        depth += 1 if brace[0] == "{" else -1
        if not depth and stripped_text[brace.end() :].strip("; \t\r\n"):
            line = stripped_text.count("\n", 0, brace.end()) + 1
            raise GraphError(
                f"In {origin}, the graph closes on line {line}, but more text follows. "
                "Check the braces, and keep one graph in a file."
            )


def _read_attributes(item: Any) -> dict[str, str]:
    """Return the attributes of a node or an edge, including inherited defaults."""
    attributes, symbol = {}, None
    graphviz = pygraphviz.graphviz
    kind = 2 if isinstance(item, tuple) else 1
    with suppress(StopIteration):
        while True:
            symbol = graphviz.agnxtattr(item.ghandle, kind, symbol)
            if (value := graphviz.agxget(item.handle, symbol).decode()) not in ("", r"\N"):
                attributes[graphviz.agattrname(symbol).decode()] = _unescape_text(value)
    return attributes


@contextmanager
def capture_stderr() -> Iterator[list[str]]:
    """Capture the lines that Graphviz's C code writes to standard error."""
    lines: list[str] = []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        saved_descriptor = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved_descriptor, 2)
            os.close(saved_descriptor)
            log.seek(0)
            lines += log.read().splitlines()
