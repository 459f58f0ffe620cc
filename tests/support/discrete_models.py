"""Discrete populations, with exact effects and asymptotic variances from the joint table.

An influence function here is the numerical Gateaux derivative of an identifying functional, so no
score or variance formula is shared with the package.
"""

from dataclasses import dataclass
from itertools import combinations, count
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

TIMES = np.array([1, 2, 4, 7])  # the support of both the event time and the censoring time
SAMPLING_WEIGHTS = np.array([1.5, 6.0])
COMPLEX_STEP = 1e-20
LINKS = {"difference": lambda p: p, "ratio": np.log, "odds-ratio": lambda p: np.log(p / (1 - p))}
TARGET_LEVELS = {"ate": (0, 1), "att": (1,), "atc": (0,)}  # the treatment levels averaged over
NEVER_TAKER, COMPLIER, ALWAYS_TAKER = range(3)


class ExactValues(NamedTuple):
    effect: float
    variance: float
    """Per subject; on a ratio scale, that of the logarithm."""


def encode_groups(cells, columns):
    """Return each cell's group index, for the groups of cells that agree on `columns`."""
    codes = np.zeros(max(map(len, cells.values()), default=1), int)
    for column in columns:
        levels, indices = np.unique(cells[column], return_inverse=True)
        codes = codes * len(levels) + indices
    return np.unique(codes, return_inverse=True)[1]


@dataclass(frozen=True)
class JointTables:
    """Distributions on the same `cells`, one for each row of the unnormalised `mass`."""

    cells: dict
    mass: np.ndarray

    def compute_mean(self, values, given=(), where=True):
        """Return E[values | given, where], at each cell's values of the columns `given`."""
        groups, mass = encode_groups(self.cells, given), self.mass * where
        membership = np.eye(groups.max() + 1)[groups]
        means = ((mass * values) @ membership) / (mass @ membership)
        return means[:, groups] if given else means

    def compute_survival_summary(self, given, horizon, summary):
        """Return the risk or the restricted mean of the product-limit curve in each stratum."""
        time, status = self.cells["time"], self.cells["status"]
        survival, restricted_mean = 1, horizon
        for t in TIMES[horizon >= TIMES]:
            hazard = self.compute_mean((time == t) * status, given, where=time >= t)
            restricted_mean = restricted_mean - survival * hazard * (horizon - t)
            survival = survival * (1 - hazard)
        return {"risk": 1 - survival, "rmst": restricted_mean}[summary]

    def compute_potential_mean(self, outcome, level, target_levels, covariates, mediators):
        """Return E[Y(level) | X in target_levels], by adjustment or through `mediators`."""
        x, total = self.cells["X"], 0
        for observed_level in target_levels:
            if mediators:
                mean = self.compute_mean(outcome, [*mediators, *covariates], x == observed_level)
            else:
                mean = outcome
            total = total + (x == observed_level) * self.compute_mean(mean, covariates, x == level)
        return self.compute_mean(total, where=np.isin(x, target_levels))

    def compute_complier_mean(self, outcome, level, instrument, covariates):
        """Return E[Y(level) | complier], as a ratio of two adjusted contrasts in `instrument`."""
        z, is_at_level = self.cells[instrument], self.cells["X"] == level

        def compute_contrast(values):
            low, high = (self.compute_mean(values, covariates, z == value) for value in (0, 1))
            return self.compute_mean(high - low)

        return compute_contrast(outcome * is_at_level) / compute_contrast(is_at_level)

    def compute_slope(self, outcome, instrument, covariates):
        """Return E[cov(Y, Z | W)] / E[cov(X, Z | W)], for the `instrument` Z and `covariates` W."""
        residual = self.cells[instrument] - self.compute_mean(self.cells[instrument], covariates)
        return self.compute_mean(outcome * residual) / self.compute_mean(self.cells["X"] * residual)

    def compute_effect(
        self,
        covariates,
        mediators,
        instruments,
        *,
        estimator=None,
        estimand="ate",
        scale="difference",
        horizon=None,
        summary="risk",
    ):
        """Return the identifying functional of each table; on a ratio scale, its logarithm."""
        if horizon is None:
            outcome = self.cells["Y"]
        else:
            given = ["X", *covariates, *mediators, *instruments]
            outcome = self.compute_survival_summary(given, horizon, summary)
        if estimand == "late":
            means = [
                self.compute_complier_mean(outcome, level, *instruments, covariates)
                for level in (0, 1)
            ]
        elif instruments or estimator == "partially linear":
            return self.compute_slope(outcome, *(instruments or ["X"]), covariates)
        else:
            targets = TARGET_LEVELS[estimand]
            means = [
                self.compute_potential_mean(outcome, level, targets, covariates, mediators)
                for level in (0, 1)
            ]
        return LINKS[scale](means[1]) - LINKS[scale](means[0])


@dataclass(frozen=True)
class DiscreteModel:
    """The distribution of a sampled row: `cells` maps each column to its value in each cell.

    The `cluster_size` subjects of a cluster share `cluster_nodes`, and are independent given them.
    """

    graph: nx.DiGraph
    cells: dict
    probability: np.ndarray
    cluster_nodes: tuple
    cluster_size: int

    @property
    def design_keywords(self):
        """The keywords that name the columns of clusters and of sampling weights."""
        cluster = {"cluster": "cluster"} if self.cluster_nodes else {}
        return cluster | ({"weights": "weight"} if "weight" in self.cells else {})

    def compute_exact_values(self, covariates=(), mediators=(), instruments=(), **question):
        """Return a formula's effect and variance. `question` goes to `compute_effect`."""
        roles = [sorted(nodes) for nodes in (covariates, mediators, instruments)]
        columns = {"X", "weight"}.union(*roles, ["time", "status"] if self.is_survival else ["Y"])
        columns = sorted(columns & self.cells.keys())
        groups = encode_groups(self.cells, columns)
        first_indices = np.unique(groups, return_index=True)[1]
        cells = {column: self.cells[column][first_indices] for column in columns}
        probability = np.bincount(groups, self.probability)
        # Row k moves the table towards cell k; an imaginary step has no cancellation error.
        mass = probability + COMPLEX_STEP * 1j * (np.eye(len(probability)) - probability)
        tables = JointTables(cells, mass * cells.get("weight", 1))
        values = tables.compute_effect(*roles, **question)[:, 0]
        effect, influence = values[0].real, values.imag[groups] / COMPLEX_STEP
        strata = encode_groups(self.cells, self.cluster_nodes)
        totals = np.bincount(strata, self.probability * influence)
        covariance = (totals**2 / np.bincount(strata, self.probability)).sum()
        variance = self.probability @ influence**2 + (self.cluster_size - 1) * covariance
        is_logarithm = question.get("scale", "difference") != "difference"
        return ExactValues(np.exp(effect) if is_logarithm else effect, variance)

    def compute_arm_variance(self, arm, **question):
        roles = arm.covariates, arm.mediators, arm.instruments
        return self.compute_exact_values(*roles, estimator=arm.estimator, **question).variance

    @property
    def is_survival(self):
        return "time" in self.cells

    def sample_frame(self, row_count, rng, is_systematic=False):
        """Return the observed columns of `row_count` subjects; the last cluster may be partial.

        A systematic sample holds each cell's expected count, up to rounding, in a random order.
        """

        def draw_indices(mass, size):
            if is_systematic:
                quantiles = rng.permutation((np.arange(size) + rng.random()) / size)
            else:
                quantiles = rng.random(size)
            return np.searchsorted(np.cumsum(mass), quantiles * mass.sum())

        strata = encode_groups(self.cells, self.cluster_nodes)
        cluster_ids = np.arange(row_count) // self.cluster_size
        cluster_strata = draw_indices(np.bincount(strata, self.probability), cluster_ids[-1] + 1)
        indices = np.empty(row_count, int)
        for stratum in np.unique(cluster_strata):
            row_mask = cluster_strata[cluster_ids] == stratum
            indices[row_mask] = draw_indices(self.probability * (strata == stratum), row_mask.sum())
        hidden_columns = {node for node, is_latent in self.graph.nodes(data="latent") if is_latent}
        hidden_columns |= {"Y", "censoring"} if self.is_survival else set()
        frame = pd.DataFrame(
            {name: v[indices] for name, v in self.cells.items() if name not in hidden_columns}
        )
        return frame.assign(cluster=cluster_ids) if self.cluster_nodes else frame

    def make_sampler(self, seed):
        """Return a `source(n, columns)`. No cluster spans two batches."""
        rng, first_cluster_ids = np.random.default_rng(seed), count(step=10**6)

        def sample_batch(row_count, columns):
            frame = self.sample_frame(row_count, rng)
            if self.cluster_nodes:
                frame["cluster"] += next(first_cluster_ids)
            return frame[columns]

        return sample_batch


def build_graph(edges, latent_nodes=()):
    graph = nx.DiGraph([tuple(edge) for edge in edges])
    nx.set_node_attributes(graph, {"X": {"exposure": True}, "Y": {"outcome": True}})
    nx.set_node_attributes(graph, dict.fromkeys(latent_nodes, True), "latent")
    return graph


def draw_graph(rng, nodes="abcd", edges=("XY",)):
    """Return a random graph on X, Y and `nodes`, with a path from X to Y and some latent nodes.

    It contains `edges`, which must lead from a node to X or Y, or from X to Y.
    """
    first_nodes = {edge[0] for edge in edges} - {"X"}
    order = rng.permutation(list(nodes)).tolist()
    last_index = max((order.index(node) for node in first_nodes), default=0)
    treatment_index = rng.integers(max(last_index + 1, len(order) - 2), len(order) + 1)
    order.insert(treatment_index, "X")
    order.insert(rng.integers(max(treatment_index + 1, len(order) - 1), len(order) + 1), "Y")
    density = rng.uniform(0.2, 0.5)
    random_edges = [pair for pair in combinations(order, 2) if rng.random() < density]
    latent_nodes = [node for node in nodes if rng.random() < 0.15 and node not in first_nodes]
    return build_graph([*random_edges, *edges], latent_nodes)


def build_model(
    graph,
    rng,
    conditionals=None,
    *,
    censoring_parents=None,
    weight_parents=None,
    cluster_nodes=(),
    cluster_size=4,
    concentration=1.0,
):
    """Return a population on `graph` whose conditional probability tables are random.

    Parameters
    ----------
    conditionals : mapping, optional
        From a node to a function that replaces its table. The function maps the parents' values,
        as keywords, to P(node = 1), or to a list with the probability of each level.
    censoring_parents : iterable of str, optional
        If given, Y is an event time, censored at a time that depends on these nodes.
    weight_parents : iterable of str, optional
        If given, a subject is sampled with a probability that depends on these nodes.
    cluster_nodes : iterable of str, optional
        The nodes that the `cluster_size` subjects of a cluster share.
    concentration : float
        Of the Dirichlet distribution of a table's rows. A lower one gives stronger dependence.
    """
    graph, conditionals = graph.copy(), conditionals or {}
    parents = {v: sorted(graph.pred[v]) for v in nx.lexicographical_topological_sort(graph)}
    supports = {}
    if censoring_parents is not None:
        graph.nodes["Y"].update(type="survival", columns=["time", "status"])
        parents["censoring"] = sorted(censoring_parents)
        supports |= {"Y": TIMES, "censoring": TIMES}
    if weight_parents is not None:
        parents["weight"], supports["weight"] = sorted(weight_parents), SAMPLING_WEIGHTS

    cells, probability = {}, np.ones(1)
    for node, node_parents in parents.items():
        if node in conditionals:
            levels = conditionals[node](**{parent: cells[parent] for parent in node_parents})
            levels = levels if isinstance(levels, list) else [1 - levels, levels]
            table = np.column_stack([level * np.ones(len(probability)) for level in levels])
        else:
            groups = encode_groups(cells, node_parents)
            level_count = len(supports.get(node, (0, 1)))
            table = rng.dirichlet([concentration] * level_count, groups.max() + 1)[groups]
            table = 0.8 * table + 0.2 / level_count
            if node == "censoring":  # half of the subjects are followed to the last time
                table = (table + (TIMES.max() == TIMES)) / 2
        cell_indices, level_indices = np.nonzero(table)
        probability = probability[cell_indices] * table[cell_indices, level_indices]
        cells = {name: values[cell_indices] for name, values in cells.items()}
        cells[node] = supports[node][level_indices] if node in supports else level_indices

    if censoring_parents is not None:
        cells["time"] = np.minimum(cells["Y"], cells["censoring"])
        cells["status"] = (cells["Y"] <= cells["censoring"]).astype(int)
    probability = probability / cells.get("weight", 1)
    probability /= probability.sum()
    return DiscreteModel(graph, cells, probability, tuple(cluster_nodes), cluster_size)


def compute_monotone_treatment(Z, U):
    """Return X for the instrument Z and the compliance type U; there are no defiers."""
    return 1.0 * np.where(U == COMPLIER, Z, U == ALWAYS_TAKER)
