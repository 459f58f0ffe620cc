"""Confidence intervals for means of influence values, and for contrasts of risks."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.designs.base import SamplingDesign, sum_by_unit

MIN_DEGREES_OF_FREEDOM = 2.0  # the limit in which one unit holds all of the variance
MIN_SERIES_DEGREES_OF_FREEDOM = 4  # times z²; from there the series errs by under 1e-4
MIN_VARIANCE_ROW_COUNT = 100  # on fewer, a variance has a relative error above √(3/100)
MAX_HEAVY_ROW_SHARE = 1 / 4


class Bounds(NamedTuple):
    low: float
    high: float


class Shape(NamedTuple):
    """The standardized moments of the influence values of `unit_count` independent units."""

    skewness: float
    kurtosis: float
    unit_count: float

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's 2 / var(s²/σ²), which is n - 1 for normal values."""
        n = self.unit_count
        relative_variance = 2 / max(n - 1, 1) + max(self.kurtosis - 3, 0) / n
        return max(2 / relative_variance, MIN_DEGREES_OF_FREEDOM)

    @property
    def mean_skewness(self) -> float:
        """The skewness of the mean, which is at most 1 in magnitude in any sample."""
        return min(max(self.skewness / math.sqrt(self.unit_count), -1), 1)


def estimate_shape(influence: Floats, subjects: Ints, design: SamplingDesign) -> Shape:
    """Return the skewness and kurtosis of `influence`, summed within the design's units."""
    totals = sum_by_unit((influence - influence.mean())[None], subjects, design)[0]
    unit_count = len(totals)
    scale = math.sqrt(totals @ totals / unit_count)
    if not scale > 0:
        return Shape(0.0, 3.0, unit_count)
    totals /= scale
    squares = np.square(totals)
    return Shape(
        float(squares @ totals) / unit_count, float(squares @ squares) / unit_count, unit_count
    )


def compute_critical_value(level: float, degrees_of_freedom: float = math.inf) -> float:
    """Return the two-sided critical value of Student's t at the confidence `level`.

    >>> round(compute_critical_value(0.95), 3), round(compute_critical_value(0.95, 20), 3)
    (1.96, 2.086)
    """
    tail_probability = (1 - level) / 2
    z = -NormalDist().inv_cdf(tail_probability)
    square = z * z
    if degrees_of_freedom < MIN_SERIES_DEGREES_OF_FREEDOM * max(square, 2):
        from scipy.special import stdtrit  # the import takes 0.22 s, which the series avoids

        return -float(stdtrit(degrees_of_freedom, tail_probability))
    terms = (  # the Cornish-Fisher expansion in 1 / degrees_of_freedom
        (square + 1) / 4,
        ((5 * square + 16) * square + 3) / 96,
        (((3 * square + 19) * square + 17) * square - 15) / 384,
        ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160,
    )
    return z * (1 + sum(term / degrees_of_freedom**k for k, term in enumerate(terms, 1)))


def compute_mean_bounds(value: float, se: float, shape: Shape, level: float) -> Bounds:
    """Return the union of a t interval and the skewness-corrected interval of Hall (1992).

    With g the skewness of the mean, Hall's transformation of the studentized mean T,

        T + g T²/3 + g² T³/27 + g/6,

    is monotone and has no first-order skewness. Both intervals tend to Wald's as n grows.
    """
    z, skewness = compute_critical_value(level), shape.mean_skewness
    t = compute_critical_value(level, shape.degrees_of_freedom)

    def invert_transformation(quantile: float) -> float:
        shifted = quantile - skewness / 6
        root = math.cbrt(1 + skewness * shifted)
        return 3 * shifted / (root * root + root + 1)  # 3 (root - 1) / g, defined at g = 0 too

    return Bounds(
        value - se * max(t, invert_transformation(z)),
        value + se * max(t, -invert_transformation(-z)),
    )


def widen_level(level: float, cluster_count: float) -> float:
    """Return the level at which a normal interval is as wide as a t interval on these clusters."""
    if math.isinf(cluster_count):
        return level
    critical_value = compute_critical_value(level, max(cluster_count - 1, MIN_DEGREES_OF_FREEDOM))
    return min(math.erf(critical_value / math.sqrt(2)), 1 - 1e-15)


def compute_ratio_bounds(means: Floats, covariance: Floats, critical_value: float) -> Bounds:
    """Return the τ at which E[a - τ b] = 0 is not rejected (Anderson and Rubin 1949; Fieller 1954).

    It is unbounded if E[b] = 0 is not rejected, and is then given as the whole line.

    >>> compute_ratio_bounds(np.array([2.0, 1.0]), np.diag([0.25, 0.0]), 2)
    Bounds(low=1.0, high=3.0)
    """
    (constant, linear), (_, quadratic) = np.outer(means, means) - critical_value**2 * covariance
    if not quadratic > 0:
        return Bounds(-math.inf, math.inf)
    half_width = math.sqrt(max(linear**2 - quadratic * constant, 0))
    return Bounds(
        float((linear - half_width) / quadratic), float((linear + half_width) / quadratic)
    )


def compute_effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw².

    >>> compute_effective_size(np.array([2.0, 2.0, 0.0]))
    2.0
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def has_heavy_weights(propensity: Floats, min_row_count: float = MIN_VARIANCE_ROW_COUNT) -> bool:
    """Return whether few rows, sampled or not, determine the variance of a level's weighted mean.

    For the level's propensities q, the variance is a sum of 1[X=x] r²/q², with an effective size
    of (Σ q⁻¹)² / Σ q⁻³. That must be below `min_row_count`, and well below the mean's effective
    size, n² / Σ q⁻¹, which it equals if q is constant. Rows with q = 0 have no fit.
    """
    weights = 1 / propensity[propensity > 0]
    if not len(weights):
        return False
    total = float(weights.sum())
    variance_size = total**2 / float(np.square(weights) @ weights)
    mean_size = len(weights) ** 2 / total
    return variance_size < min(min_row_count, MAX_HEAVY_ROW_SHARE * mean_size)


def floor_risk_variances(covariance: Floats, effective_sizes: Floats) -> Floats:
    """Raise each risk's variance to that of half an event, so that it is positive with none."""
    risks = 0.5 / (effective_sizes + 1)
    deficits = risks * (1 - risks) / effective_sizes - covariance.diagonal()
    return covariance + np.diag(deficits.clip(min=0))


def compute_risk_bounds(
    risk: float, variance: float, effective_size: float, level: float
) -> Bounds:
    """Return a score interval, the p for which (risk - p)² ≤ z² V(p).

    V(risk) is `variance`, so a gain from covariates is kept. Towards the nearer of 0 and 1, V is
    proportional to p(1 - p). Away from it, V grows by the change in p(1 - p) over
    `effective_size`, which holds with no events too. For an unweighted proportion, whose variance
    is risk (1 - risk) / effective_size, both ends are those of Wilson (1927).

    >>> [round(end, 4) for end in compute_risk_bounds(0.0, 0.0, 60, 0.95)]
    [0.0, 0.0602]
    """
    if risk > 0.5:
        low, high = compute_risk_bounds(1 - risk, variance, effective_size, level)
        return Bounds(1 - high, 1 - low)
    z = compute_critical_value(level)

    def solve_distance(slope: float, direction: int) -> float:
        """Solve d² = z² (variance + slope Δ), for the change Δ in p(1 - p) over a distance d."""
        quadratic, linear = 1 + z * z * slope, direction * z * z * slope * (0.5 - risk)
        return (linear + math.sqrt(linear**2 + quadratic * z * z * variance)) / quadratic

    is_interior = risk > 1e-9 * math.sqrt(variance)
    low = risk - solve_distance(variance / (risk * (1 - risk)), -1) if is_interior else 0.0
    return Bounds(max(low, 0.0), min(risk + solve_distance(1 / effective_size, 1), 1.0))


def compute_risk_contrast_bounds(
    weights: Floats,
    risks: Floats,
    covariance: Floats,
    effective_sizes: Floats,
    level: float,
    link: Callable[[Floats], Floats] | None = None,
) -> Bounds:
    """Return the interval of Σ λₓ g(pₓ) by the method of variance estimates recovery (MOVER).

    The `link` g is the identity by default. It is applied to each pₓ and its interval.

    Each end lies √(dᵀRd) from the estimate, where R is the risks' correlation and dₓ is λₓ times
    the distance to the end of pₓ's interval that moves the contrast that way. For two independent
    proportions this is the hybrid score interval of Newcombe (1998).
    """
    levels = zip(risks, covariance.diagonal(), effective_sizes, strict=True)
    low, high = np.array([compute_risk_bounds(*each, level) for each in levels]).T
    floored = floor_risk_variances(covariance, effective_sizes)
    errors = np.sqrt(floored.diagonal())
    correlation = floored / np.outer(errors, errors)
    limits = compute_contrast_range(weights)
    if link:
        risks, low, high = link(np.clip([risks, low, high], 1e-15, 1 - 1e-15))
        limits = Bounds(-math.inf, math.inf)
    below = weights * np.where(weights > 0, risks - low, high - risks)
    above = weights * np.where(weights > 0, high - risks, risks - low)
    value = float(weights @ risks)
    return Bounds(
        max(value - math.sqrt(max(below @ correlation @ below, 0)), limits.low),
        min(value + math.sqrt(max(above @ correlation @ above, 0)), limits.high),
    )


def compute_contrast_range(weights: Floats) -> Bounds:
    """Return the range of Σ λₓ pₓ over all risks p."""
    return Bounds(float(weights.clip(max=0).sum()), float(weights.clip(min=0).sum()))
