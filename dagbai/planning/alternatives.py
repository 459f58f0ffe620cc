"""The alternative hypothesis of a power goal, from the best arm's fit on the pilot."""

import math

import numpy as np

from dagbai.arrays import Floats
from dagbai.designs.base import sum_by_unit
from dagbai.estimands.base import Estimand
from dagbai.estimands.contrast import LinearContrast
from dagbai.estimators.scores import compute_denominator_influence
from dagbai.exceptions import SettingError
from dagbai.inference.covariance import estimate_covariance, estimate_mean_variance
from dagbai.inference.intervals import Shape, floor_risk_variances
from dagbai.planning.power import LocationShiftModel, PowerModel, RiskModel
from dagbai.planning.variance_sources import INTERVAL_Z, VarianceInterval
from dagbai.sequential.effect_intervals import has_binary_outcome
from dagbai.sequential.fitting import ArmFit
from dagbai.sequential.linearization import (
    SplitSummary,
    compute_level_influence,
    list_estimated_levels,
)

PRIOR_EVENT_COUNT = 2
"""The weight, in events, with which a level's design effect is shrunk towards Kish's."""


def build_power_model(
    result: ArmFit, summary: SplitSummary, variance: VarianceInterval, effect: float
) -> PowerModel:
    """Return the model of a study with this `effect`. `variance` is that of the fitted arm."""
    estimand, levels = result.sample.estimand, list_estimated_levels(result)
    has_risks = (
        levels and has_binary_outcome(result.sample) and not result.fit.instrument_term_count
    )
    if is_comparison(estimand) and has_risks:
        return _build_risk_model(result, summary, variance, effect)
    shape, row_count = Shape(*summary.shapes[0].tolist()), len(result.sample)
    test_variance_ratio = 1.0
    if result.fit.instrument_term_count:
        influence = np.array(
            [result.scores.influence[0], compute_denominator_influence(result.fit)]
        )
        sample = result.sample
        covariance = estimate_covariance(influence, sample.sorted_subjects, sample.design)
        test_variance_ratio = compute_test_variance_ratio(covariance, effect, sample.spec.scale)
    return LocationShiftModel(
        test_variance_ratio=test_variance_ratio,
        skewness=shape.skewness,
        kurtosis=shape.kurtosis,
        units_per_subject=shape.unit_count / row_count,
        overfitting_count=estimate_overfitting_count(result),
    )


def is_comparison(estimand: Estimand) -> bool:
    return isinstance(estimand, LinearContrast) and abs(estimand.weights.sum()) < 1e-9


def compute_test_variance_ratio(covariance: Floats, effect: float, scale: str) -> float:
    """Return the variance with which an instrument's interval tests for 0, over the estimate's.

    `covariance` is that of ψ and the relative error d of the first stage. Anderson and Rubin test
    the reduced form, whose influence is ψ + τ d. A ratio's interval is widened by the error of d.
    """
    (variance, cross), (_, first_stage) = covariance.tolist()
    if scale != "difference":
        cross = math.copysign(math.sqrt(variance * first_stage), effect)
    return max(1 + (2 * effect * cross + effect**2 * first_stage) / (variance + 1e-300), 1e-6)


def estimate_overfitting_count(result: ArmFit) -> float:
    """Return c, from losses of σ² (1 + c/n) out of fold and σ² (1 - c/n) in sample."""
    out_of_fold, in_sample = result.scores.influence.var(axis=1) + 1e-300
    return len(result.sample) * max(math.log(out_of_fold / in_sample), 0) / 2


def _build_risk_model(
    result: ArmFit, summary: SplitSummary, variance: VarianceInterval, effect: float
) -> RiskModel:
    """Keep each level's design effect, its variance over p(1 - p), and change its risk p."""
    sample, levels = result.sample, list_estimated_levels(result)
    assert isinstance(sample.estimand, LinearContrast)
    weights, scale = sample.estimand.weights[levels], sample.estimand.scale
    labels = [sample.estimand.labels[x] for x in levels]
    pilot_risks, sizes = summary.values[1:].clip(0, 1), summary.effective_sizes
    risks, direction = shift_risks(sample.estimand, levels, pilot_risks, effect)

    covariance = floor_risk_variances(summary.covariance[1:, 1:], sizes)
    errors = np.sqrt(covariance.diagonal())
    prior = PRIOR_EVENT_COUNT / sizes
    denominators = pilot_risks * (1 - pilot_risks) + prior
    numerators = len(sample) * (summary.covariance.diagonal()[1:] + prior / sizes)
    design_effects = numerators / denominators
    deviations = np.sqrt(design_effects * risks * (1 - risks))
    alternative = covariance * np.outer(deviations / errors, deviations / errors)

    # The delta method for Σ λ² D g'(p)² p(1 - p), through the design effects D and the risks.
    influence = compute_level_influence(result)[1]

    def compute_parts(p: Floats) -> Floats:
        return np.square(weights * scale.derivative(p)) * design_effects * p * (1 - p)

    parts, step = compute_parts(risks), 1e-7 * (0.5 - risks) + 1e-12
    slopes = (compute_parts(risks + step) - parts) / step / scale.derivative(risks)
    slopes = (slopes - (slopes @ direction) * weights) * scale.derivative(pilot_risks)
    slopes -= parts * (1 - 2 * pilot_risks) / denominators
    units = sample.design.index_units(sample.sorted_subjects)
    totals = sum_by_unit(influence, sample.sorted_subjects, sample.design)
    squares = influence * (totals if units is None else totals[:, units])
    variance_influence = (parts / numerators) @ squares + slopes @ influence
    error = math.sqrt(
        estimate_mean_variance(variance_influence, sample.sorted_subjects, sample.design)
    )
    return RiskModel(
        risks=dict(zip(labels, risks.tolist(), strict=True)),
        weights=weights,
        scale=scale,
        clusters_per_subject=summary.cluster_count / len(sample),
        covariance=alternative,
        effective_shares=sizes / len(sample),
        log_variance_error=INTERVAL_Z * error / max(float(parts.sum()), 1e-12),
        reference_variance=variance,
        overfitting_count=estimate_overfitting_count(result),
    )


def shift_risks(
    estimand: LinearContrast, levels: list[int], risks: Floats, effect: float
) -> tuple[Floats, Floats]:
    """Return the risks at which the contrast is `effect`, and each one's share of the shift.

    The levels of positive weight share it.
    """
    weights, scale = estimand.weights[levels], estimand.scale
    direction, links = (weights > 0) / weights.clip(min=0).sum(), scale.link(risks)
    risks = scale.inverse(links + direction * (effect - weights @ links))
    for level, risk in zip(levels, risks.tolist(), strict=True):
        if not -1e-9 <= risk <= 1 + 1e-9:
            raise SettingError(
                f"effect={math.exp(effect) if scale.is_logarithmic else effect:g} implies a risk "
                f"of {risk:.3g} under the level {estimand.labels[level]!r}, given the reference "
                f"risk. Give a risk {scale.noun} that keeps it from 0 to 1."
            )
    return risks.clip(0, 1), direction
