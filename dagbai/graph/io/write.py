"""Serialisation of a graph as DOT or dagitty text."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import networkx as nx

from dagbai.exceptions import GraphError, SettingError
from dagbai.graph.io.edges import is_bidirected_edge_node, iter_arrows
from dagbai.graph.io.load import GraphLike, parse_graph_text
from dagbai.graph.io.read import read_graph
from dagbai.parsing.files import write_file
from dagbai.validation import reject_unknown_keywords

_IS_DOT_BY_SUFFIX = {".dot": True, ".gv": True, ".dagitty": False, ".txt": False}


@reject_unknown_keywords
def write_graph(graph: GraphLike, path: str | os.PathLike[str]) -> None:
    """Write a graph, with its attributes, as DOT or dagitty text.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    path : str or path-like
        Output file. The suffix selects the format: ``.dot`` or ``.gv`` for DOT, ``.dagitty`` or
        ``.txt`` for dagitty text.

    Raises
    ------
    SettingError
        If `path` has another suffix.
    GraphError
        If `graph` is invalid, or the format cannot represent one of its names.
    """
    if (is_dot := _IS_DOT_BY_SUFFIX.get(Path(path).suffix.lower())) is None:
        raise SettingError(
            f"path must end in .dot, .gv, .dagitty or .txt; got {os.fspath(path)!r}."
        )
    text = _format_graph(read_graph(graph), is_dot)
    write_file(path, text.encode())


def _format_graph(graph: nx.DiGraph, is_dot: bool) -> str:
    def quote_value(value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return _quote_text(text.lower() if value is True else text, is_dot)

    def format_attribute(name: str, value: Any) -> str:
        key = name if re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII) else quote_value(name)
        return key if value is True and not is_dot else f"{key}={quote_value(value)}"

    def format_attribute_list(attributes: Mapping[str, Any]) -> str:
        assignments = ", ".join(map(format_attribute, attributes, attributes.values()))
        return f" [{assignments}]" if assignments else ""

    lines = [
        format_attribute(k, str(v)) for k, v in graph.graph.items() if not isinstance(v, Mapping)
    ]
    lines += [
        quote_value(v) + format_attribute_list(attributes)
        for v, attributes in graph.nodes.items()
        if not is_bidirected_edge_node(graph, v)
    ]
    for left, arrow, right, attributes in iter_arrows(graph):
        if is_dot and arrow == "<->":
            arrow, attributes = "->", {**attributes, "dir": "both"}
        lines.append(
            f"{quote_value(left)} {arrow} {quote_value(right)}{format_attribute_list(attributes)}"
        )
    return "\n  ".join(["digraph {" if is_dot else "dag {", *lines]) + "\n}\n"


def _quote_text(text: str, is_dot: bool) -> str:
    """Return `text` quoted, or raise GraphError if it would not be read back unchanged.

    Both formats escape only the double quote, so some strings have no representation.
    """
    quoted = '"' + text.replace('"', '\\"') + '"'
    if not re.search(r"[\\\x00-\x1f\x7f]|^(node|graph)$", text):
        return quoted
    with suppress(GraphError):
        readable = is_dot or not re.search(r"[\x00-\x1f\x7f]|^(node|graph)$", text)
        probe_text = f"{'digraph' if is_dot else 'dag'} {{ {quoted} }}"
        if (
            readable
            and not re.search("[\0\r]", text)
            and list(parse_graph_text(probe_text, "")) == [text]
        ):
            return quoted
    raise GraphError(f"{'DOT' if is_dot else 'dagitty text'} cannot represent {text!r}. Rename it.")
