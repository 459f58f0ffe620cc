"""Seeded graphs, prices and tables of a given size, as files."""

from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import dagbai


class Size(NamedTuple):
    """`covariates` are nodes, a `confounder_share` of which cause the treatment too."""

    rows: int = 2000
    covariates: int = 8
    columns: int = 1
    """Of the first confounder."""
    categories: int = 10
    """Of one further predictor of the outcome; 0 for none."""
    confounder_share: float = 0.25
    edge_share: float = 0.0
    """Of the covariates, those that have an earlier one as a parent."""


class Inputs(NamedTuple):
    graph: Path
    data: Path
    costs: Path
    model: Path
    """The graph with its coefficients."""

    @property
    def arguments(self):
        return [self.graph, "--data-source", self.data, "--costs", self.costs]


def write_inputs(directory, size, seed=0):
    rng, directory = np.random.default_rng(seed), Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    names = [f"V{index}" for index in range(size.covariates)]
    confounder_count = max(round(size.confounder_share * len(names)), 2)
    values = rng.normal(size=(len(names), size.rows))
    edges = [(rng.integers(k), k) for k in range(1, len(names)) if rng.random() < size.edge_share]
    for parent, child in edges:
        values[child] = 0.4 * values[parent] + 0.84**0.5 * values[child]
    to_x = rng.uniform(0.5, 1, confounder_count) / confounder_count**0.5
    to_y = rng.exponential(1, len(names))
    to_y *= 1.2 / np.linalg.norm(to_y)
    x = 1 * (rng.logistic(size=size.rows) < to_x @ values[:confounder_count] - 0.3)
    columns = dict(zip(names, values, strict=True)) | {"X": x}
    columns |= {f"V0_{k}": rng.normal(size=size.rows) for k in range(1, size.columns)}
    columns["Y"] = x + to_y @ values + rng.normal(size=size.rows)
    graph = nx.DiGraph([("X", "Y", {"beta": 0.3})])
    graph.add_node("X", exposure=True, prevalence=0.4)
    graph.add_node("Y", outcome=True)
    graph.add_edges_from((v, "Y", {"beta": b / 2}) for v, b in zip(names, to_y, strict=True))
    graph.add_edges_from(
        (v, "X", {"odds_ratio": np.exp(b)}) for v, b in zip(names, to_x, strict=False)
    )
    graph.add_edges_from((names[parent], names[child], {"beta": 0.4}) for parent, child in edges)
    if size.columns > 1:
        graph.nodes["V0"]["columns"] = [name for name in columns if name.split("_")[0] == "V0"]
    if size.categories:
        codes = rng.integers(size.categories, size=size.rows)
        columns["site"] = np.array([f"s{k}" for k in range(size.categories)])[codes]
        columns["Y"] += rng.normal(0, 0.6, size.categories)[codes]
        graph.add_edge("site", "Y", beta=0.2)
    inputs = Inputs(*(directory / n for n in ("graph.dot", "data.csv", "costs.csv", "model.dot")))
    dagbai.write_graph(graph, inputs.model)
    for attributes in (graph.nodes["X"], *(each for *_, each in graph.edges(data=True))):
        for name in ("beta", "odds_ratio", "prevalence"):
            attributes.pop(name, None)
    dagbai.write_graph(graph, inputs.graph)
    pd.DataFrame(columns).round(5).to_csv(inputs.data, index=False)
    nodes = sorted(graph.nodes - {"X", "Y"})
    prices = np.exp(rng.uniform(0, 2.5, len(nodes))).round(2)
    rows = "".join(f"{node},{price}\n" for node, price in zip(nodes, prices, strict=True))
    inputs.costs.write_text(f"item,cost\nbase,100\n{rows}")
    return inputs
