"""Parser for edge lists: one edge per line, as `a -> b` or as two delimited cells."""

import csv
import re

import networkx as nx

from dagbai.exceptions import GraphError
from dagbai.graph.io.edges import add_edge
from dagbai.parsing.delimited import MAX_HEADER_LINE, SEPARATORS
from dagbai.parsing.names import normalize_name

ARROW = re.compile(r"\s*(<-+>|-+>|<-+|--+)\s*")
_COMMENT = re.compile(r'("[^"]*")|(?<!\S)(?:#(?!\d)|//).*')  # "item #3" is a name
_INVALID_NAME = re.compile(r"[{};]|\[.*=")
_HEADERS = [
    ("from", "to"),
    ("source", "target"),
    ("cause", "effect"),
    ("parent", "child"),
    ("tail", "head"),
]

NumberedLines = list[tuple[int, str]]


def parse_edge_list(text: str, origin: str) -> nx.DiGraph:
    """Return the graph in `text`. Names may contain spaces unless the delimiter is a space.

    >>> list(parse_edge_list("Edges\\nTo;From\\nblood pressure;age", "").edges)
    [('age', 'blood pressure')]
    """
    numbered = enumerate((_COMMENT.sub(r"\1", line).strip() for line in text.splitlines()), 1)
    lines = [(n, line) for n, line in numbered if line.strip(SEPARATORS) and line[0] != "#"]
    if not lines:
        raise GraphError(f"{origin} has no graph in it. A graph looks like digraph {{ a -> b }}.")
    graph = nx.DiGraph()
    if any(ARROW.search(line) for _, line in lines):
        chains = [(n, ARROW.split(line.rstrip(SEPARATORS))) for n, line in lines]
        for line_number, chain in chains:
            if comma_names := [name for name in chain if "," in name and name[0] != '"']:
                raise GraphError(
                    f"Line {line_number} of {origin} has a comma in {comma_names[0]!r}. Give "
                    "each edge its own line, or put quotes around a name that contains a comma."
                )
    else:
        chains = _parse_delimited_rows(lines, origin)
    for line_number, chain in chains:
        names = [name.strip().strip('"') for name in chain[::2]]
        if len(names) < 2 or not all(names) or any(map(_INVALID_NAME.search, names)):
            raise GraphError(
                f"Line {line_number} of {origin} is not an edge. Write 'a -> b' or 'a,b' on each "
                "line, or name a table's columns 'from' and 'to'. DOT starts with 'digraph {', "
                "and dagitty text with 'dag {'."
            )
        for left, arrow, right in zip(names, chain[1::2], names[1:], strict=False):
            add_edge(graph, [left], re.sub("-+", "-", arrow), [right], {})
    if not graph:
        raise GraphError(f"{origin} has a header but no edges. Add one row for each edge.")
    return graph


def _parse_delimited_rows(lines: NumberedLines, origin: str) -> list[tuple[int, list[str]]]:
    """Return each row as a chain of one arrow, or as an empty chain if it has the wrong length."""
    separator = max(SEPARATORS, key=lambda s: sum(s in line for _, line in lines))
    separator = separator if any(separator in line for _, line in lines) else " "
    reader = csv.reader([line for _, line in lines], delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    for (line_number, _), cells in zip(lines, reader, strict=False):
        if reader.line_num > len(rows) + 1:
            raise GraphError(
                f"Line {line_number} of {origin} has an unclosed quote or a line break in a cell. "
                "Keep each edge on one line."
            )
        rows.append((line_number, cells))
    for i, (_, cells) in enumerate(rows[:MAX_HEADER_LINE]):
        names = list(map(normalize_name, cells))
        for tail, head in _HEADERS:
            if tail in names and head in names:
                tail_index, head_index = names.index(tail), names.index(head)
                body = rows[i + 1 :]
                return [
                    (
                        n,
                        [row[tail_index], "->", row[head_index]]
                        if len(row) > max(tail_index, head_index)
                        else [],
                    )
                    for n, row in body
                ]
    return [
        (n, [row[0], "->", row[1]] if len(row) > 1 and not any(row[2:]) else []) for n, row in rows
    ]
