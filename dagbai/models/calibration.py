"""From marginal prevalences, standard deviations and correlations to structural equations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri
from scipy.stats import qmc

from dagbai.arrays import Floats
from dagbai.exceptions import GraphError, SettingError, quote_names
from dagbai.graph.io.edges import is_bidirected_edge_node
from dagbai.models.assumed import AssumedModel, Scenario
from dagbai.models.assumptions import Assumption
from dagbai.models.equations import Equation, condition_on_cluster

POINT_COUNT = 2**13
MAX_EXPLAINED_SHARE = 0.999
MAX_CORRELATION_ERROR, MIN_REPORTED_CORRELATION_ERROR = 0.1, 0.02
RISK_QUANTILES = (np.arange(64) + 0.5) / 64
CLUSTER_QUANTILES = (np.arange(400) + 0.5) / 400


class CalibratedModel(NamedTuple):
    equations: Mapping[str, Equation]
    """In topological order."""
    notes: tuple[str, ...]


@lru_cache(8)
def build_normal_points(dimension: int, point_count: int) -> Floats:
    """Return read-only Sobol points, by dimension, whose first two moments are exactly normal."""
    points = ndtri(qmc.Sobol(dimension, rng=0).random(point_count).T + 2.0**-31)
    points -= points.mean(axis=1, keepdims=True)
    points = np.linalg.inv(np.linalg.cholesky(points @ points.T / point_count)) @ points
    points.flags.writeable = False
    return points


def calibrate_model(
    model: AssumedModel,
    scenario: Scenario | None = None,
    horizon: float | None = None,
    point_count: int = POINT_COUNT,
) -> CalibratedModel:
    """Solve for each node's intercept and noise, on quasi-random values of the earlier nodes."""
    calibration = _Calibration(model, scenario or {}, horizon, point_count)
    points = build_normal_points(len(model.nodes), point_count)
    equations = dict(zip(model.nodes, map(calibration.add_node, model.nodes, points), strict=True))
    return CalibratedModel(equations, tuple(calibration.compare_correlations()))


class _Calibration:
    def __init__(
        self, model: AssumedModel, scenario: Scenario, horizon: float | None, point_count: int
    ) -> None:
        self._model, self._scenario, self._horizon = model, scenario, horizon
        self._point_count = point_count
        self._values: dict[str, Floats] = {}

    def add_node(self, node: str, noise: Floats) -> Equation:
        kind, slopes = self._model.stated[node].kind, self._compute_stated_slopes(node)
        slopes |= self._solve_correlated_slopes(node, slopes)
        equation = Equation(kind=kind, slopes=slopes)
        predictor = equation.compute_predictor(self._values, self._point_count)
        if kind == "continuous":
            equation = replace(
                equation,
                intercept=-float(predictor.mean()),
                noise_sd=self._compute_noise_sd(node, predictor, slopes),
                mean=self._get_attribute(node, "mean", 0.0),
                sd=self._get_attribute(node, "sd", 1.0),
            )
        elif kind == "binary":
            intercept = _solve_intercept(predictor, self._get_attribute(node, "prevalence"))
            equation = replace(equation, intercept=intercept)
        else:
            rate = self._get_attribute(node, "event_rate") / np.exp(predictor).mean()
            censoring_rate = self._get_attribute(node, "censoring_rate")
            equation = replace(equation, intercept=math.log(rate), censoring_rate=censoring_rate)
        predictor += equation.intercept
        self._values[node] = equation.compute_values(predictor, noise)
        return replace(equation, cluster_share=self._solve_cluster_share(node, equation, predictor))

    def compare_correlations(self) -> Iterator[str]:
        """Refuse a matrix that the graph cannot reproduce, and yield a note on a small misfit."""
        misfits = [
            (stated, float(np.mean(math.prod(self._values[node] for node in pair))))
            for pair, stated in self._model.correlations.items()
            if pair <= self._values.keys()
        ]
        misfits.sort(key=lambda each: -abs(each[0].value - each[1]))
        for stated, implied in misfits[:1]:
            message = (
                f"The {stated.label} is stated as {stated.value:g}, but the graph with its "
                f"coefficients implies {implied:z.2f}"
            )
            if abs(stated.value - implied) > MAX_CORRELATION_ERROR:
                raise GraphError(
                    f"{message}. Join them by an edge without a beta, bidirected if neither "
                    "causes the other; or, if their edge has a beta, remove that."
                )
            if abs(stated.value - implied) > MIN_REPORTED_CORRELATION_ERROR:
                yield f"{message}, which is used. No other pair differs more."

    def _get_value(self, assumption: Assumption) -> float:
        return self._scenario.get(assumption, assumption.value)

    def _get_attribute(self, node: str, name: str, default: float = math.nan) -> float:
        assumption = self._model.get_attribute(node, name)
        return self._get_value(assumption) if assumption else default

    def _compute_stated_slopes(self, node: str) -> dict[str, float]:
        """Between two continuous nodes, the `beta` of a bidirected edge is the added covariance."""
        graph, stated, slopes = self._model.graph, self._model.stated, {}
        for parent, coefficient in stated[node].coefficients.items():
            if coefficient is None:
                continue
            value, children = self._get_value(coefficient), graph.succ[parent]
            if stated[node].kind != "continuous":
                value = math.log(value)
            elif is_bidirected_edge_node(graph, parent) and all(
                stated[child].kind == "continuous" for child in children
            ):
                value = math.copysign(math.sqrt(abs(value)), 1 if node == min(children) else value)
            slopes[parent] = value
        return slopes

    def _solve_correlated_slopes(self, node: str, slopes: Mapping[str, float]) -> dict[str, float]:
        predictors = self._model.list_correlated_predictors(node)
        if not predictors:
            return {}
        covariance = np.atleast_2d(
            np.cov([self._values[v] for v in [*predictors, *slopes]], ddof=0)
        )
        count = len(predictors)
        targets = [self._model.correlations[frozenset([node, v])].value for v in predictors]
        remainders = targets - covariance[:count, count:] @ list(slopes.values())
        solution = np.linalg.solve(covariance[:count, :count], remainders)
        return dict(zip(predictors, solution.tolist(), strict=True))

    def _compute_noise_sd(self, node: str, predictor: Floats, slopes: Mapping[str, float]) -> float:
        explained = float(predictor.var())
        if explained < MAX_EXPLAINED_SHARE:
            return math.sqrt(1 - explained)
        coefficients = self._model.stated[node].coefficients
        edges = ", ".join(
            f"{each.subject} ({self._get_value(each):g})"
            if (each := coefficients.get(parent))
            else f"{parent} -> {node} ({slope:.3g}, from the correlations)"
            for parent, slope in slopes.items()
        )
        context = " at these values within their ranges" if self._scenario else ""
        raise GraphError(
            f"The edges {edges} give {node!r} a variance of {explained:.3g}{context}, but its "
            "whole variance is 1. A beta is in standard deviations of the child: divide a raw "
            "slope by the child's SD, and multiply it by a continuous parent's."
        )

    def _solve_cluster_share(self, node: str, equation: Equation, predictor: Floats) -> float:
        """Return the ρ at which two residuals of a cluster have the correlation `icc`."""
        icc = self._get_attribute(node, "icc", 0.0)
        varying = [v for v in equation.slopes if self._get_attribute(v, "icc", 0.0) < 1]
        if icc == 1 and varying:
            raise GraphError(
                f"icc=1 makes {node!r} the same within each cluster, so its causes must be too. "
                f"Give {quote_names(varying)} icc=1, or lower that of {node!r}."
            )
        if equation.kind == "continuous" or icc in (0, 1):
            return icc
        if equation.kind == "survival" and self._horizon is None:
            raise SettingError(f"The icc of {node!r} is that of the event by a time. Give horizon.")
        risks = equation.compute_risk(np.quantile(predictor, RISK_QUANTILES), self._horizon)
        shared_noise, covariance = ndtri(CLUSTER_QUANTILES)[:, None], icc * risks @ (1 - risks)

        def compute_excess(share: float) -> float:
            by_cluster = np.atleast_2d(condition_on_cluster(risks, shared_noise, share))
            return by_cluster.mean(axis=1).var() * len(risks) - covariance

        return float(brentq(compute_excess, 0, 1, xtol=1e-5)) if compute_excess(1) > 0 else 1.0


def _solve_intercept(predictor: Floats, prevalence: float) -> float:
    low, high = logit(prevalence) - predictor.max(), logit(prevalence) - predictor.min()
    if high - low < 1e-9:
        return float(low)
    return float(brentq(lambda b: expit(predictor + b).mean() - prevalence, low, high, xtol=1e-7))
