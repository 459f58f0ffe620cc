"""Parser for the structure of a Bayesian network in BIF; probability tables are ignored."""

import re

import networkx as nx

from dagbai.exceptions import GraphError, quote_names

_COMMENT_OR_PROPERTY = re.compile(r"/\*.*?\*/|//[^\n]*|\bproperty\b[^;\n]*;", re.DOTALL)
_VARIABLE = re.compile(r'(?<![\w-])variable\s+"?([^{}";,]+?)"?\s*\{')
_PROBABILITY_BLOCK = re.compile(r"(?<![\w-])probability\s*\(([^()]*)\)\s*\{")


def parse_bif(text: str, origin: str) -> nx.DiGraph:
    """Return the graph defined by each variable's `probability (child | parents)` block."""
    text = _COMMENT_OR_PROPERTY.sub(lambda match: "\n" * match[0].count("\n"), text)
    graph, defined = nx.DiGraph(), set()
    graph.add_nodes_from(_VARIABLE.findall(text), type="categorical")
    for block in _PROBABILITY_BLOCK.finditer(text):
        fields = re.split("[|,]" if "|" in block[1] else r'"\s+"|\s*,\s*', block[1].strip())
        names = [name.strip().strip('"') for name in fields]
        child, *parents = names if names[0] in graph else block[1].split() or [""]
        if unknown := [name for name in (child, *parents) if name not in graph]:
            line = text.count("\n", 0, block.start()) + 1
            raise GraphError(f"Line {line} of {origin} uses undeclared {quote_names(unknown)}.")
        graph.add_edges_from((parent, child) for parent in parents)
        defined.add(child)
    if (undefined := sorted(graph.nodes - defined)) or not graph:
        raise GraphError(
            f"{origin} has no probability block for {quote_names(undefined) or 'any variable'}. "
            "The file may be truncated."
        )
    return graph
