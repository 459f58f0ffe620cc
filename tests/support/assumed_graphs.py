"""Graphs with coefficients, written in dagitty's text."""

from dagbai import read_graph
from dagbai.graph.io.dagitty import parse_dagitty

CONFOUNDED = (
    "X [prevalence=0.4] A -> X [odds_ratio=2] "
    "A -> Y [beta=0.4] P -> Y [beta=0.5] X -> Y [beta=0.3] "
)
PRICES = {"base": 20, "A": 2, "P": 3}


def build_graph(text):
    return read_graph(parse_dagitty(f"X [exposure] Y [outcome] {text}", "the test's graph"))
