"""The sample size at which the interval of `estimate` excludes 0 with a given probability."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Protocol

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimands.scales import Scale
from dagbai.inference import intervals
from dagbai.inference.intervals import Shape
from dagbai.planning.variance_sources import VarianceInterval

MAX_OVERFITTING_SHARE = 1 / 2  # of the subjects; beyond it, a term in 1/n is no approximation
MAX_LOG_VARIANCE_ERROR = 1.0  # beyond it, the log-normal model of the error is unreliable
QUADRATURE_NODE_COUNT = 21
BISECTION_STEP_COUNT = 24


class PowerModel(Protocol):
    """The sampling distribution of the main study's interval, under the alternative."""

    @property
    def risks(self) -> Mapping[str, float]:
        """The risk under each level, by label. Empty unless the variance depends on them."""

    def convert_variance(self, variance: VarianceInterval) -> VarianceInterval:
        """Return an arm's variance under the alternative, given that in the pilot."""

    def count_subjects(self, variance: float, effect: float, power: float, alpha: float) -> float:
        """Return the sample size for a known `variance` under the alternative."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LocationShiftModel:
    """The effect shifts the outcome, and leaves the distribution of the influence values alone."""

    skewness: float = 0.0
    kurtosis: float = 3.0
    units_per_subject: float = 1.0
    overfitting_count: float = 0.0
    """The c for which the out-of-fold variance on n subjects is σ² (1 + c/n)."""
    test_variance_ratio: float = 1.0
    """The variance of the test statistic over that of the estimate."""
    risks: Mapping[str, float] = field(default_factory=dict)

    def convert_variance(self, variance: VarianceInterval) -> VarianceInterval:
        return variance

    def count_subjects(self, variance: float, effect: float, power: float, alpha: float) -> float:
        """Solve |effect| / se = k + z_power sd(estimate - k ŝe) / se, for the critical value k."""
        skewness = self.skewness if effect > 0 else -self.skewness
        variance *= self.test_variance_ratio
        z, z_power = intervals.compute_critical_value(1 - alpha), NormalDist().inv_cdf(power)

        def has_power(subject_count: float) -> bool:
            shape = Shape(skewness, self.kurtosis, subject_count * self.units_per_subject)
            critical_value = -intervals.compute_mean_bounds(0, 1, shape, 1 - alpha).low
            spread = 1 - z * shape.mean_skewness + z * z / (2 * shape.degrees_of_freedom)
            distance = critical_value + z_power * math.sqrt(max(spread, 0))
            return abs(effect) * math.sqrt(subject_count / variance) >= distance

        count = find_threshold(has_power, variance * ((z + z_power) / effect) ** 2)
        return _add_overfitting(count, self.overfitting_count)


@dataclass(frozen=True, slots=True, kw_only=True)
class RiskModel:
    """The outcome is binary, so that each level's variance depends on its risk."""

    risks: Mapping[str, float]
    weights: Floats
    scale: Scale
    clusters_per_subject: float
    """Infinite for independent subjects."""
    covariance: Floats
    """Of the risks under the alternative, for one subject and the best arm."""
    effective_shares: Floats
    """Each level's effective sample size, for one subject."""
    log_variance_error: float
    """The margin of error, at the level of a plan's intervals, of the contrast's log variance."""
    reference_variance: VarianceInterval
    """The best arm's. Other arms keep their ratio to it."""
    overfitting_count: float

    def convert_variance(self, variance: VarianceInterval) -> VarianceInterval:
        best = self.reference_variance
        value = self._compute_variance() * variance.value / best.value
        own, shared = (math.log(each.high / each.low) / 2 for each in (variance, best))
        margin = math.sqrt(self.log_variance_error**2 + max(own**2 - shared**2, 0))
        factor = math.exp(min(margin, 50))
        return VarianceInterval(value, value / factor, value * factor, variance.row_count)

    def count_subjects(self, variance: float, effect: float, power: float, alpha: float) -> float:
        """Find the size at which the interval excludes 0 at the estimate's 1 - power quantile."""
        weights = self.weights if effect > 0 else -self.weights
        risks, scale = np.array([*self.risks.values()]), variance / self._compute_variance()
        z, z_power = intervals.compute_critical_value(1 - alpha), NormalDist().inv_cdf(power)
        gradient = weights * self.scale.derivative(risks)
        regression = scale * self.covariance @ gradient / math.sqrt(variance)
        link = self.scale.link if self.scale.is_logarithmic else None

        def has_power(subject_count: float) -> bool:
            estimates = (risks - z_power * regression / math.sqrt(subject_count)).clip(0, 1)
            ratios = np.sqrt(estimates * (1 - estimates) / np.maximum(risks * (1 - risks), 1e-300))
            covariance = self.covariance * np.outer(ratios, ratios) * scale / subject_count
            sizes = self.effective_shares * subject_count
            level = intervals.widen_level(1 - alpha, self.clusters_per_subject * subject_count)
            bounds = intervals.compute_risk_contrast_bounds(
                weights, estimates, covariance, sizes, level, link
            )
            return bounds.low > 0

        count = find_threshold(has_power, variance * ((z + z_power) / effect) ** 2)
        return _add_overfitting(count, self.overfitting_count)

    def _compute_variance(self) -> float:
        gradient = self.weights * self.scale.derivative(np.array([*self.risks.values()]))
        return max(float(gradient @ self.covariance @ gradient), 1e-12)


def add_second_phase(model: PowerModel, fraction: float) -> PowerModel:
    """Return the model of a study whose standard error rests on this `fraction` of its subjects.

    What phase 1 leaves of a score is about a product of two normals, whose excess kurtosis is 6.
    """
    if not isinstance(model, LocationShiftModel):
        return model
    return replace(model, kurtosis=model.kurtosis + 6 * (1 / fraction - 1))


def _add_overfitting(subject_count: float, overfitting_count: float) -> float:
    return subject_count + min(overfitting_count, MAX_OVERFITTING_SHARE * subject_count)


def compute_assurance_factor(log_variance_error: float, power: float, alpha: float) -> float:
    """Return the factor on a variance for which the expected power is `power`.

    The estimate is unbiased and log-normal with standard deviation s = `log_variance_error`, so
    the true variance is the estimate times exp(s²/2 + s Z) (O'Hagan et al. 2005, on assurance).

    >>> float(round(compute_assurance_factor(0, 0.8, 0.05), 6))
    1.0
    """
    error, normal = min(log_variance_error, MAX_LOG_VARIANCE_ERROR), NormalDist()
    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    z = intervals.compute_critical_value(1 - alpha)
    distances = (z + normal.inv_cdf(power)) * np.exp(-(error**2 / 2 + error * nodes) / 2)

    def has_power(factor: float) -> bool:
        powers = [normal.cdf(math.sqrt(factor) * distance - z) for distance in distances]
        return bool(np.average(powers, weights=weights) >= power)

    return max(find_threshold(has_power, 1), 1)


def find_threshold(is_sufficient: Callable[[float], bool], initial_value: float) -> float:
    """Return the least value, from 1/2, at which a monotone condition holds, by bisection."""
    low = high = max(initial_value, 1)
    while not is_sufficient(high) and high < 1e300:
        low, high = high, 2 * high
    while low >= 1 and is_sufficient(low):
        low, high = low / 2, low
    for _ in range(BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        low, high = (low, middle) if is_sufficient(middle) else (middle, high)
    return high
