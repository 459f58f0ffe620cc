"""A fit as estimates with influence values, which can be pooled and then summarised."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.designs.base import SamplingDesign, count_units, sum_by_unit
from dagbai.designs.simple import SIMPLE_RANDOM_SAMPLING
from dagbai.diagnostics.confounding import compute_group_inflation
from dagbai.estimators.scores import compute_component_influence
from dagbai.inference import intervals
from dagbai.inference.covariance import estimate_covariance
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.evaluation import CrossFitEvaluator
from dagbai.sequential.fitting import ArmFit


class LinearScores(NamedTuple):
    """The entries are the effect, the level means, and for an instrument E[a] and E[b]."""

    subjects: Ints
    values: Floats
    influence: Floats
    """Out of fold, by entry and subject."""
    level_weights: Floats
    """The inverse probability of each complete row, by level; 0 at the other levels."""
    size_factors: Floats
    """What incomplete rows multiply each level's effective sample size by."""
    inflation: float
    """The factor by which the variance exceeds that of the influence values."""
    support: float
    """The number of rows in the smallest group that the variance depends on."""

    @property
    def has_first_stage(self) -> bool:
        return len(self.values) > 1 + len(self.level_weights)


class SplitSummary(NamedTuple):
    """What is kept of one split's `LinearScores`."""

    values: Floats
    covariance: Floats
    shapes: Floats
    """The fields of each entry's Shape."""
    effective_sizes: Floats
    """Of the level means only."""
    support: float
    cluster_count: float
    """Infinite for independent subjects."""


def list_estimated_levels(result: ArmFit) -> list[int]:
    """Return the indices of the levels whose means the effect is computed from."""
    estimand = result.fit.estimand
    if estimand is None or result.sample.spec.has_continuous_treatment:
        return []
    return estimand.list_required_levels()


def compute_level_influence(result: ArmFit) -> tuple[Floats, Floats]:
    """Return the level means, and each one's out-of-fold influence values."""
    return compute_component_influence(result.fit, list_estimated_levels(result))


def linearize_fit(result: ArmFit, candidates: CandidateSet) -> LinearScores:
    """Return the estimates of one split, with their influence values."""
    sample, fit, levels = result.sample, result.fit, list_estimated_levels(result)
    means, level_influence = compute_level_influence(result)
    values = np.r_[result.scores.effect, means]
    influence = [result.scores.influence[0], *level_influence]
    if fit.instrument_term_count:
        assert fit.denominator is not None
        terms = np.array([result.scores.gradient @ fit.numerators[0], fit.denominator[0]])
        terms *= fit.score_mask
        values = np.r_[values, terms.mean(axis=1)]
        influence += list(terms - values[-2:, None])
    propensity = (fit.propensity / fit.density_ratio)[levels]
    level_weights = sample.treatment_indicator[levels] / propensity.clip(1e-12)
    level_weights *= result.features.row_mask & sample.is_outcome_observed
    censoring = result.fitter.censoring
    for factor in (fit.weights, sample.sampling_weights, censoring and censoring.weights):
        if factor is not None:
            level_weights *= factor
    size_factors = np.ones(len(levels))
    if fit.weights is not None and sample.is_outcome_observed.all():
        # The incomplete rows have outcomes too, so each complete row stands for 1/π events.
        squares = np.square(level_weights)
        size_factors = squares.sum(axis=1) / (squares / fit.weights.clip(min=1)).sum(axis=1)
    return LinearScores(
        size_factors=size_factors,
        subjects=sample.sorted_subjects,
        values=values,
        influence=np.array(influence),
        level_weights=level_weights,
        inflation=_compute_inflation(result, propensity, candidates),
        support=result.support,
    )


def _compute_inflation(result: ArmFit, propensity: Floats, candidates: CandidateSet) -> float:
    """Return the factor by which the variance exceeds that of the influence values.

    With heavy weights, the empirical variance is too small in most samples, which lack the
    largest. It is then raised to the race's model-based variance, which counts them regardless.
    That variance does not hold for a second phase, since it ignores what phase 1 explains.
    A first stage that combines k terms correlates the folds, by up to the share k / (k + F) of
    it that is noise.
    """
    sample, term_count = result.sample, result.fit.instrument_term_count
    inflation = compute_group_inflation(sample, result.features, result.scores)
    is_heavy = any(intervals.has_heavy_weights(e[result.features.row_mask]) for e in propensity)
    if is_heavy and not result.fitter.response.get_phase2_stage():
        influence = result.scores.influence[0]
        totals = sum_by_unit(
            influence[None] - influence.mean(), sample.sorted_subjects, sample.design
        )
        variance = float(np.vdot(totals, totals)) / len(sample) or math.inf
        inflation = max(
            CrossFitEvaluator(candidates).summarize_fit(result).variance / variance, inflation
        )
    if term_count > 1:
        noise = term_count * result.estimate_first_stage_error() ** 2
        inflation *= 1 + noise / (1 + noise)
    return inflation


def pool_scores(parts: Sequence[LinearScores], subject_weights: Sequence[Floats]) -> LinearScores:
    """Return the weighted mean of several arms' scores. Each subject has weight in one at most.

    The level means are kept only if every arm has them.
    """
    level_count = min(len(part.level_weights) for part in parts)
    first_stage = next((part.values[-1] for part in parts if part.has_first_stage), 0.0)
    pieces, inflations, variances = [], [], []
    for part, by_subject in zip(parts, subject_weights, strict=True):
        weights = by_subject[part.subjects]
        rows = np.flatnonzero(weights)
        scores = part.values[:, None] + part.influence[:, rows]
        ratio_terms = np.empty((0, len(rows)))
        if part.has_first_stage:
            ratio_terms = scores[-2:] * first_stage / part.values[-1]
        elif first_stage:
            ratio_terms = np.array([scores[0], np.ones(len(rows))]) * first_stage
        scores = np.vstack([scores[: 1 + level_count], ratio_terms])
        level_weights = part.level_weights[:level_count, rows] * weights[rows]
        pieces.append((part.subjects[rows], weights[rows], scores, level_weights))
        inflations.append(part.inflation)
        variances.append(np.square(part.influence[0] * weights).sum() + 1e-300)
    subjects, weights, scores, level_weights = map(np.hstack, zip(*pieces, strict=True))
    values = scores @ weights / weights.sum()
    return LinearScores(
        subjects=subjects,
        values=values,
        influence=(scores - values[:, None]) * (weights / weights.mean()),
        level_weights=level_weights,
        size_factors=np.min([part.size_factors[:level_count] for part in parts], axis=0),
        inflation=float(np.average(inflations, weights=variances)),
        support=max(part.support for part in parts),
    )


def summarize_scores(scores: LinearScores, design: SamplingDesign) -> SplitSummary:
    subjects, unit_count = scores.subjects, count_units(scores.subjects, design)
    covariance = estimate_covariance(scores.influence, subjects, design)
    sizes = np.array([*map(intervals.compute_effective_size, scores.level_weights)])
    sizes *= scores.size_factors
    if unit_count < len(subjects):
        independent = estimate_covariance(scores.influence, subjects, SIMPLE_RANDOM_SAMPLING)
        design_effects = covariance.diagonal() / (independent.diagonal() + 1e-300)
        sizes /= design_effects[1 : 1 + len(sizes)].clip(min=1)
    return SplitSummary(
        values=scores.values,
        covariance=scores.inflation * covariance,
        shapes=np.array([intervals.estimate_shape(v, subjects, design) for v in scores.influence]),
        effective_sizes=sizes,
        support=scores.support,
        cluster_count=unit_count if unit_count < len(subjects) else math.inf,
    )


def average_splits(summaries: Sequence[SplitSummary]) -> SplitSummary:
    """Average every field, and add the Monte Carlo error of that average to the covariance."""
    mean = SplitSummary(*(np.mean(fields, axis=0) for fields in zip(*summaries, strict=True)))
    deviations = np.array([each.values for each in summaries]) - mean.values
    split_covariance = deviations.T @ deviations / len(summaries) ** 2
    return mean._replace(covariance=mean.covariance + split_covariance)
