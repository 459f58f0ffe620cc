"""The interval that suits each estimand: of a mean, of risks, or of an instrument's ratio."""

import math
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimands.contrast import LinearContrast
from dagbai.estimands.scales import SCALES, Scale
from dagbai.estimators.sample import Sample
from dagbai.inference import intervals
from dagbai.inference.intervals import Shape
from dagbai.sequential.linearization import SplitSummary


class IntervalEstimate(NamedTuple):
    value: float
    se: float
    low: float
    high: float


def has_binary_outcome(sample: Sample) -> bool:
    """Return whether every observed outcome is 0 or 1."""
    return bool(((sample.outcome == 0) | (sample.outcome == 1) | ~sample.is_outcome_observed).all())


def build_intervals(summary: SplitSummary, sample: Sample, level: float) -> list[IntervalEstimate]:
    """Return the effect on its link scale, and then each level's mean."""
    estimand, level_count = sample.estimand, len(summary.effective_sizes)
    effect, *means = estimates = _build_mean_intervals(summary, level)[: 1 + level_count]
    if len(summary.values) > len(estimates):
        return _build_instrument_intervals(summary, estimates, sample.spec.scale, level)
    if not has_binary_outcome(sample):
        return estimates
    level = intervals.widen_level(level, summary.cluster_count)
    means = [_build_risk_contrast(summary, weights, level) for weights in np.eye(level_count)]
    if isinstance(estimand, LinearContrast) and level_count:
        weights = estimand.weights[estimand.list_required_levels()]
        effect = _build_risk_contrast(summary, weights, level, estimand.scale)
    elif isinstance(estimand, LinearContrast):
        limits = intervals.compute_contrast_range(estimand.weights)
        value, low, high = np.clip([effect.value, effect.low, effect.high], *limits).tolist()
        effect = IntervalEstimate(value, effect.se, low, high)
    return [effect, *means]


def _build_mean_intervals(summary: SplitSummary, level: float) -> list[IntervalEstimate]:
    errors = np.sqrt(summary.covariance.diagonal()).tolist()
    entries = zip(summary.values.tolist(), errors, summary.shapes.tolist(), strict=True)
    return [
        IntervalEstimate(value, se, *intervals.compute_mean_bounds(value, se, Shape(*shape), level))
        for value, se, shape in entries
    ]


def _build_risk_contrast(
    summary: SplitSummary, weights: Floats, level: float, scale: Scale = SCALES["difference"]
) -> IntervalEstimate:
    margin, link = (1e-12, scale.link) if scale.is_logarithmic else (0, None)
    risks, covariance = summary.values[1:].clip(margin, 1 - margin), summary.covariance[1:, 1:]
    sizes, gradient = summary.effective_sizes, weights * scale.derivative(risks)
    variance = float(gradient @ intervals.floor_risk_variances(covariance, sizes) @ gradient)
    bounds = intervals.compute_risk_contrast_bounds(weights, risks, covariance, sizes, level, link)
    return IntervalEstimate(
        float(weights @ scale.link(risks)), math.sqrt(max(variance, 0)), *bounds
    )


def _build_instrument_intervals(
    summary: SplitSummary, estimates: list[IntervalEstimate], scale: str, level: float
) -> list[IntervalEstimate]:
    """Give a difference Anderson and Rubin's interval, and widen the others so as to contain it.

    With the first stage's relative error e and the critical value k, each of its ends lies within
    1 / (1 - k e) times Wald's distance.
    """
    means, covariance = summary.values[-2:], summary.covariance[-2:, -2:]
    degrees_of_freedom = Shape(*summary.shapes[0].tolist()).degrees_of_freedom
    critical_value = intervals.compute_critical_value(level, degrees_of_freedom)
    shortfall = critical_value * math.sqrt(covariance[1, 1]) / abs(means[1])
    factor = 1 / (1 - shortfall) if shortfall < 1 else math.inf
    effect, *others = (
        IntervalEstimate(
            value,
            se,
            value - factor * (value - low or 1e-300),
            value + factor * (high - value or 1e-300),
        )
        for value, se, low, high in estimates
    )
    if scale == "difference":
        value = float(means[0] / means[1])
        gradient = np.array([1, -value]) / means[1]
        bounds = intervals.compute_ratio_bounds(means, covariance, critical_value)
        effect = IntervalEstimate(
            value, math.sqrt(max(gradient @ covariance @ gradient, 0)), *bounds
        )
    return [effect, *others]
