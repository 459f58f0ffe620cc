"""The assumed values on a graph's nodes and edges, each a number or a range."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

import networkx as nx
import numpy as np

from dagbai.exceptions import GraphError
from dagbai.graph.io.edges import is_bidirected_edge_node
from dagbai.parsing.names import normalize_name

BLANK = "?"  # Graphviz cannot tell an empty value from an absent one
GRAPH_SUBJECT = "the graph"
NodeKind = Literal["continuous", "binary", "survival"]
COEFFICIENT_NAMES: dict[NodeKind, str] = {
    "continuous": "beta",
    "binary": "odds_ratio",
    "survival": "hazard_ratio",
}
"""The attribute of an edge into each kind of node."""
NODE_ATTRIBUTE_NAMES: dict[NodeKind, tuple[str, ...]] = {
    "continuous": ("sd", "mean", "icc"),
    "binary": ("prevalence", "icc"),
    "survival": ("event_rate", "censoring_rate", "icc"),
}


class _Domain(NamedTuple):
    low: float
    high: float
    description: str
    is_logarithmic: bool = False
    """Whether the midpoint of a range is its geometric mean."""


_RATIO = _Domain(1e-4, 1e4, "a ratio from 0.0001 to 10,000", True)
_DOMAINS = {
    "beta": _Domain(-1e3, 1e3, "a change in standard deviations, such as 0.3"),
    "odds_ratio": _RATIO,
    "hazard_ratio": _RATIO,
    "prevalence": _Domain(1e-4, 1 - 1e-4, "a probability from 0.0001 to 0.9999, or a percentage"),
    "sd": _Domain(1e-30, 1e30, "a number above 0"),
    "mean": _Domain(-1e30, 1e30, "a number"),
    "event_rate": _Domain(1e-30, 1e30, "a rate above 0"),
    "censoring_rate": _Domain(0, 1e30, "a rate, 0 or more"),
    "icc": _Domain(0, 1, "a correlation from 0 to 1"),
    "cluster_size": _Domain(1, 1e5, "a number of subjects from 1 to 100,000"),
}
_NAMES_BY_KEY = {name.replace("_", ""): name for name in _DOMAINS}
_SYNONYMS = {
    "prevalence": ("prev", "prob", "probability", "proportion", "risk"),
    "sd": ("std", "stdev", "stddev", "standarddeviation", "sigma", "var", "variance"),
    "beta": ("coef", "coefficient", "slope"),
    "odds_ratio": ("or", "odds"),
    "hazard_ratio": ("hr",),
}
"""Refused rather than ignored or read, since their meaning may differ."""


@dataclass(frozen=True, slots=True)
class Assumption:
    """One assumed attribute.

    Attributes
    ----------
    subject : str
        A node, an edge such as "age -> Y", or "the graph".
    attribute : str
        Its name, such as "prevalence" or "odds_ratio".
    value : float
        The number, or the midpoint of a range; of a ratio, the geometric mean.
    low, high : float
        The ends of the range, which equal `value` for a single number.
    """

    subject: str
    attribute: str
    value: float
    low: float
    high: float

    @property
    def is_range(self) -> bool:
        return self.low < self.high

    @property
    def label(self) -> str:
        return f"{self.attribute} of {self.subject}"

    def format_value(self) -> str:
        return f"{self.low:g} to {self.high:g}" if self.is_range else f"{self.value:g}"


class NodeAssumptions(NamedTuple):
    """What a graph states about a node and the edges into it. A blank attribute is None."""

    kind: NodeKind
    attributes: Mapping[str, Assumption | None]
    coefficients: Mapping[str, Assumption | None]
    """By parent."""

    def iter_stated(self) -> Iterator[Assumption]:
        return filter(None, [*self.attributes.values(), *self.coefficients.values()])


def read_node_assumptions(graph: nx.DiGraph, node: str) -> NodeAssumptions:
    """Parse a node's attributes. One that its kind needs is None if it is absent."""
    raw, node_type = graph.nodes[node], graph.nodes[node].get("type")
    attributes = parse_attributes(node, raw)
    kind: NodeKind = "continuous"
    if node_type == "survival" or "event_rate" in attributes:
        kind, attributes = "survival", {"event_rate": None, "censoring_rate": None} | attributes
    elif node_type == "categorical" or "prevalence" in attributes:
        kind, attributes = "binary", {"prevalence": None} | attributes
    for name in sorted(attributes.keys() - NODE_ATTRIBUTE_NAMES[kind]):
        raise GraphError(
            f"Node {node!r} is {kind}, so it takes {', '.join(NODE_ATTRIBUTE_NAMES[kind])}; got "
            f"{name}. A binary node has a prevalence, and a censored time has an event_rate."
        )
    coefficients = {}
    for parent in sorted(graph.pred[node]):
        label = format_edge(graph, parent, node)
        stated = parse_attributes(label, graph.edges[parent, node])
        expected = COEFFICIENT_NAMES[kind]
        others = [name for name in stated if stated[name] and name != expected]
        if others and not is_bidirected_edge_node(graph, parent):
            raise GraphError(
                f"The edge {label} has {others[0]}, but {node!r} is {kind}, so it takes "
                f"{expected}. A node is binary if it has a prevalence."
            )
        coefficients[parent] = stated.get(expected)
    return NodeAssumptions(kind, attributes, coefficients)


def format_edge(graph: nx.DiGraph, parent: str, child: str) -> str:
    return parent if is_bidirected_edge_node(graph, parent) else f"{parent} -> {child}"


def parse_attributes(subject: str, raw: Mapping[Any, Any]) -> dict[str, Assumption | None]:
    """Return the model's attributes among `raw`, whatever the case and punctuation of their names.

    >>> parse_attributes("X", {"Prevalence": "20%..30%", "color": "red"})["prevalence"].value
    0.25
    """
    parsed = {}
    for raw_name, value in raw.items():
        key = re.sub(r"[\W_]", "", normalize_name(str(raw_name)))
        if name := _NAMES_BY_KEY.get(key):
            parsed[name] = _parse_value(subject, name, value)
            continue
        similar = [name for name, synonyms in _SYNONYMS.items() if key in synonyms]
        if len(key) > 4:
            similar += map(
                _NAMES_BY_KEY.__getitem__, get_close_matches(key, _NAMES_BY_KEY, 1, 0.85)
            )
        if similar:
            raise GraphError(
                f"{subject} has the attribute {raw_name!r}. Did you mean {similar[0]!r}?"
            )
    return parsed


def _parse_value(subject: str, name: str, value: Any) -> Assumption | None:
    text = normalize_name(str(value)).strip('"').replace("−", "-")
    if text in ("", BLANK, "none", "nan"):
        return None
    domain = _DOMAINS[name]
    parts = map(str, value) if np.ndim(value) == 1 else text.split("..")
    try:
        ends = sorted(float(part.rstrip("% ")) / (100 if "%" in part else 1) for part in parts)
    except ValueError:
        ends = []
    is_valid = len(ends) in (1, 2) and all(domain.low <= end <= domain.high for end in ends)
    if not is_valid or "..." in text:
        raise GraphError(
            f"{subject} has {name}={value}. Expected {domain.description}, with a decimal point; "
            'or a range of two, as in "0.2..0.5".'
        )
    low, high = ends[0], ends[-1]
    midpoint = math.sqrt(low * high) if domain.is_logarithmic else (low + high) / 2
    return Assumption(subject, name, midpoint if low < high else low, low, high)
