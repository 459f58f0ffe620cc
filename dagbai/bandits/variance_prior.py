"""A prior on the arms' log variances, from random linear models on the graph.

It respects every ordering that the graph implies, and correlates the arms that share nodes. It
only steers a study's spending: no interval depends on it.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.graph.dag import Dag, Nodes
from dagbai.inference import calibration

MIN_MODEL_COUNT, MAX_MODEL_COUNT = 16, 256
MAX_LOADING_COUNT = 2e7  # models × nodes², which bounds the memory


class Normal(NamedTuple):
    """A multivariate normal distribution, with one coordinate for each arm."""

    mean: Floats
    covariance: Floats


class VariancePrior:
    """The prior of the arms on `nodes`, all of which adjust for `common_covariates`."""

    def __init__(self, dag: Dag, nodes: Nodes, common_covariates: Nodes) -> None:
        self._dag = dag
        names = [*sorted(nodes - common_covariates), dag.treatment, dag.outcome]
        self._indices = {node: index for index, node in enumerate(names)}
        covariances = draw_covariances(dag, [*sorted(common_covariates), *names])
        factors = np.linalg.cholesky(covariances)[:, -len(names) :, -len(names) :]
        self._covariances = factors @ factors.mT  # given the common covariates
        self._log_variances: dict[Arm, Floats] = {}

    def compute_distribution(self, arms: Sequence[Arm]) -> Normal:
        """Return the prior of the log variances, up to a common constant."""
        for arm in arms:
            if arm not in self._log_variances:
                self._log_variances[arm] = np.log(self._compute_variances(arm))
        draws = np.array([self._log_variances[arm] for arm in arms])
        draws -= draws.mean(axis=0)
        # What linear models miss is an effect of each node, of each kind and of each arm.
        nodes = _build_incidence([arm.nodes for arm in arms])
        kinds = _build_incidence([{(arm.kind, arm.mediators, arm.instruments)} for arm in arms])
        estimators = _build_incidence([{arm.estimator} for arm in arms])
        covariance = (
            np.cov(draws, bias=True)
            + calibration.PRIOR_NODE_SD**2 * (nodes @ nodes.T + estimators @ estimators.T)
            + calibration.PRIOR_KIND_SD**2 * kinds @ kinds.T
            + calibration.PRIOR_ARM_SD**2 * np.eye(len(arms))
        )
        return Normal(draws.mean(axis=1), covariance)

    def _compute_variances(self, arm: Arm) -> Floats:
        """Return the asymptotic variance of the arm's least-squares estimator in each model.

        For adjustment it is var(Y | X, C) / var(X | C) (Henckel et al. 2022). The front door
        multiplies the slopes a of M in X and b of Y in M, so its variance is (Gupta et al. 2021)

            bᵀ var(M | X, C) b / var(X | C) + aᵀ var(M | X, C)⁻¹ a · var(Y | M, X, C).
        """
        covariates = sorted(arm.covariates & self._indices.keys())
        names = [
            *covariates,
            *arm.instruments,
            self._dag.treatment,
            *sorted(arm.mediators),
            self._dag.outcome,
        ]
        indices = np.array([self._indices[node] for node in names])
        factors = np.linalg.cholesky(self._covariances[:, indices[:, None], indices])
        factors = factors[:, len(covariates) :, len(covariates) :]
        if arm.instruments:  # var(Y - τX | C) / (cov(X, Z | C)² / var(Z | C))
            first_stage = factors[:, 1, 0] + 1e-9
            residual = (
                factors[:, 2, 1:] - (factors[:, 2, 0] / first_stage)[:, None] * factors[:, 1, 1:]
            )
            return np.square(residual).sum(axis=1) / first_stage**2
        treatment_sd, outcome_sd = factors[:, 0, 0], factors[:, -1, -1]
        if not arm.mediators:
            return np.square(outcome_sd / treatment_sd)
        from_mediators = np.square(factors[:, -1, 1:-1]).sum(axis=1)
        slopes = np.linalg.solve(factors[:, 1:-1, 1:-1], factors[:, 1:-1, :1])
        from_outcome = np.square(slopes).sum(axis=(1, 2)) * outcome_sd**2
        return (from_mediators + from_outcome) / treatment_sd**2


def draw_covariances(dag: Dag, nodes: Sequence[str]) -> Floats:
    """Return the covariance matrix of `nodes` in each of many standardised linear models."""
    order = list(
        nx.lexicographical_topological_sort(dag.to_networkx().subgraph(dag.find_ancestors(nodes)))
    )
    model_count = int(
        np.clip(MAX_LOADING_COUNT / len(order) ** 2, MIN_MODEL_COUNT, MAX_MODEL_COUNT)
    )
    rng = np.random.default_rng(0)
    loadings: dict[str, Floats] = {}  # by model, a node's coefficient on each node's noise
    for index, node in enumerate(order):
        loading = np.zeros((model_count, len(order)))
        loading[:, index] = 1
        for parent in sorted(dag.parents_of[node]):
            slopes = rng.lognormal(0, calibration.PRIOR_SLOPE_LOG_SD, (model_count, 1))
            slopes *= calibration.PRIOR_MEDIAN_SLOPE * rng.choice([-1, 1], (model_count, 1))
            loading += slopes * loadings[parent]
        loadings[node] = loading / np.linalg.norm(loading, axis=1, keepdims=True)
    stacked = np.stack([loadings[node] for node in nodes], axis=1)
    return stacked @ stacked.mT


def _build_incidence(sets: Sequence[Collection[object]]) -> Floats:
    """Return a matrix with a row for each set, and a column for each element of any."""
    elements = {element for each in sets for element in each}
    return np.array([[element in each for element in elements] for each in sets], float)
