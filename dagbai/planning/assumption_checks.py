"""Estimates of a graph's assumed values, from the subjects of a sample."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import numpy as np

from dagbai.arrays import Floats
from dagbai.estimands.survival import read_follow_up
from dagbai.estimators.sample import Sample
from dagbai.inference.covariance import estimate_mean_variance
from dagbai.inference.intervals import compute_critical_value
from dagbai.learners.linear import compute_expit
from dagbai.models.assumptions import Assumption, NodeAssumptions, read_node_assumptions

MIN_ROWS_PER_TERM = 10
MAX_NEWTON_ITERATIONS = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class AssumptionCheck:
    """An assumed value beside its estimate.

    Attributes
    ----------
    assumption : Assumption
        The value or the range on the graph.
    estimate, low, high : float
        The estimate, and its interval with Bonferroni's correction for all the assumptions.
    is_off : bool
        Whether the interval and the assumption have no value in common.
    """

    assumption: Assumption
    estimate: float
    low: float
    high: float
    is_off: bool


class _Estimate(NamedTuple):
    value: float
    influence: Floats
    """By row of the sample."""
    is_logarithmic: bool = False


def check_assumptions(
    graph: nx.DiGraph, sample: Sample, nodes: frozenset[str], alpha: float
) -> tuple[list[AssumptionCheck], list[Assumption]]:
    """Return the checks, the largest discrepancy first, and the assumptions that have none.

    A coefficient needs data on its child and on all of the child's parents.
    """
    stated = {node: read_node_assumptions(graph, node) for node in graph}
    assumptions = list(dict.fromkeys(a for each in stated.values() for a in each.iter_stated()))
    estimates: dict[Assumption, _Estimate] = {}
    if assumptions:
        estimator = _NodeEstimator(sample, {node: stated[node] for node in nodes})
        for node in sorted(nodes):
            estimates.update(estimator.iter_estimates(node))
    z, checks = compute_critical_value(1 - alpha / max(len(estimates), 1)), []
    for assumption, (value, influence, is_logarithmic) in estimates.items():
        variance = estimate_mean_variance(influence, sample.sorted_subjects, sample.design)
        values = value + z * math.sqrt(variance) * np.array([0, -1, 1])
        value, low, high = (np.exp(values.clip(max=50)) if is_logarithmic else values).tolist()
        distance = max(assumption.low - value, value - assumption.high, 0) / (high - low + 1e-300)
        is_off = high < assumption.low - 1e-9 or low > assumption.high + 1e-9
        check = AssumptionCheck(
            assumption=assumption, estimate=value, low=low, high=high, is_off=is_off
        )
        checks.append((not is_off, -distance, check))
    checks.sort(key=lambda each: each[:2])
    return [each[-1] for each in checks], [each for each in assumptions if each not in estimates]


class _NodeEstimator:
    """Fits each node's own equation on its complete rows."""

    def __init__(self, sample: Sample, stated: Mapping[str, NodeAssumptions]) -> None:
        self._sample, self._stated, self._values = sample, stated, dict[str, Floats]()
        weights = sample.sampling_weights
        self._weights = np.ones(len(sample)) if weights is None else weights
        for node, assumptions in stated.items():
            column, *others = sample.get_variables([node])[0].columns.values()
            levels = np.unique(column.values[~np.isnan(column.values)])
            if assumptions.kind == "binary" and len(levels) == 2 and not others:
                self._values[node] = (column.values - levels[0]) / np.ptp(levels)
            elif assumptions.kind == "continuous" and len(levels) > 1:
                self._values |= {} if others or column.labels else {node: column.values}

    def iter_estimates(self, node: str) -> Iterator[tuple[Assumption, _Estimate]]:
        kind, attributes, coefficients = self._stated[node]
        estimates: dict[str, _Estimate] = {}
        if kind == "survival" and node == self._sample.spec.outcome:
            columns = self._sample.get_variables([node])[0].columns
            exposure, is_event, is_censored = read_follow_up(
                self._sample.spec, columns, slice(None)
            )
            target = is_event + 0 * exposure
            estimates["censoring_rate"] = self._estimate_ratio(is_censored.astype(float), exposure)
        elif node in self._values:
            target, exposure = self._values[node], np.ones(len(self._sample))
            estimates["mean"] = estimates["prevalence"] = self._estimate_ratio(target, exposure)
            estimates["sd"] = self._estimate_log_sd(node)
        else:
            return
        row_count = np.count_nonzero(~np.isnan(target))
        is_fitted = self._values.keys() >= coefficients.keys()
        if is_fitted and row_count >= MIN_ROWS_PER_TERM * (len(coefficients) + 1):
            slopes, estimates_of_fit = self._fit_equation(node, target, exposure)
            estimates |= estimates_of_fit
            yield from ((a, slopes[v]) for v, a in coefficients.items() if a and v in slopes)
        yield from ((a, estimates[k]) for k, a in attributes.items() if a and k in estimates)

    def _estimate_ratio(self, numerator: Floats, denominator: Floats) -> _Estimate:
        weights = self._weights * ~np.isnan(numerator + denominator)
        a, b = (weights * np.nan_to_num(each) for each in (numerator, denominator))
        value = float(a.sum() / (b.sum() + 1e-300))
        return _Estimate(value, (a - value * b) / (b.mean() + 1e-300))

    def _estimate_log_sd(self, node: str) -> _Estimate:
        values, ones = self._values[node], np.ones(len(self._sample))
        squares = np.square(values - self._estimate_ratio(values, ones).value)
        variance, influence, _ = self._estimate_ratio(squares, ones)
        return _Estimate(math.log(variance) / 2, influence / (2 * variance), True)

    def _fit_equation(
        self, node: str, target: Floats, exposure: Floats
    ) -> tuple[dict[str, _Estimate], dict[str, _Estimate]]:
        """Return the slopes by parent, and the attributes that the fit estimates.

        An exponential time has the likelihood of a Poisson count, with the time as the exposure.
        """
        kind, _, coefficients = self._stated[node]
        design = np.array([np.ones(len(target)), *(self._values[v] for v in coefficients)])
        weights = self._weights * ~np.isnan(design.sum(axis=0) + target)
        design, target, exposure = map(np.nan_to_num, (design, target, exposure))
        design[1:] -= (design[1:] @ weights / (weights.sum() + 1e-300))[:, None]
        solution = np.zeros(len(design))
        if kind == "survival":
            solution[0] = math.log((target @ weights + 0.5) / (exposure @ weights + 1e-300))
        for _ in range(MAX_NEWTON_ITERATIONS):
            predictor = solution @ design
            mean, curvature = predictor, np.ones(len(target))
            if kind == "binary":
                mean = compute_expit(predictor)
                curvature = mean * (1 - mean)
            elif kind == "survival":
                mean = curvature = exposure * np.exp(predictor.clip(max=50))
            information = (design * (curvature * weights)) @ design.T / len(target)
            influence = np.linalg.pinv(information) @ (design * (weights * (target - mean)))
            solution = solution + (step := influence.mean(axis=1))
            if step @ information @ step <= 1e-12 * (weights * target) @ target / len(target):
                break
        else:  # the parents separate the outcome
            return {}, {}
        slopes = {}
        for index, parent in enumerate(coefficients, 1):
            slope = _Estimate(solution[index], influence[index], kind != "continuous")
            for scaled, power in ((parent, 1), (node, -1)):
                if self._stated[scaled].kind == "continuous":
                    slope = _scale_estimate(slope, self._estimate_log_sd(scaled), power)
            slopes[parent] = slope
        attributes = dict(self._iter_icc((target - mean) * (weights > 0), weights > 0))
        if kind == "survival":
            hazard = np.where(weights > 0, np.exp(predictor), np.nan)
            rate, own, _ = self._estimate_ratio(hazard, np.ones(len(target)))
            gradient = design @ (np.nan_to_num(hazard) * weights) / weights.sum()
            attributes["event_rate"] = _Estimate(
                math.log(rate), (own + gradient @ influence) / rate, True
            )
        return slopes, attributes

    def _iter_icc(self, residual: Floats, is_used: np.ndarray) -> Iterator[tuple[str, _Estimate]]:
        """Yield the mean product of two residuals of a cluster, over their mean square."""
        units = self._sample.design.index_units(self._sample.sorted_subjects)
        if units is not None:
            others = np.bincount(units, residual)[units] - residual
            other_counts = np.bincount(units, is_used)[units] - 1
            yield "icc", self._estimate_ratio(residual * others, other_counts * residual**2)


def _scale_estimate(slope: _Estimate, log_sd: _Estimate, power: int) -> _Estimate:
    factor = math.exp(power * log_sd.value)
    influence = factor * (slope.influence + power * slope.value * log_sd.influence)
    return _Estimate(float(factor * slope.value), influence, slope.is_logarithmic)
