"""The ratio of two arms' variances, estimated and bounded on the subjects that both measured."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints, TruncationTerms
from dagbai.designs.base import SamplingDesign, count_units, sum_by_unit
from dagbai.designs.simple import SIMPLE_RANDOM_SAMPLING
from dagbai.inference import calibration
from dagbai.inference.covariance import align_indices, estimate_mean_variance


@dataclass(frozen=True, kw_only=True)
class ArmLosses:
    """One arm's cross-fitted losses. The last axis of every array has one entry per subject."""

    subjects: Ints
    loss: Floats
    """The squared influence l: out of fold, then in sample."""
    nuisance_correction: Floats
    """Likewise t, where l - 2t is the influence function of the variance."""
    propensity: Floats
    """The fitted probability of each treatment level."""
    expected_loss: Floats
    """The loss that the fitted model expects from the residual at each treatment level."""
    support: float
    """The number of rows in the smallest group that the variance depends on."""
    design: SamplingDesign = SIMPLE_RANDOM_SAMPLING
    can_lead: bool = True
    is_parametric: bool = False
    """Whether the models have few enough parameters for in-sample losses to be reliable."""
    truncation: TruncationTerms | None = None
    """The variance terms that remain uncertain, if the largest weights were truncated."""
    selected_term_count: int = 0
    """The number of terms that the learners selected from the data."""
    unlearned_share: float = 0.0
    """The share of the residual variance that the learner could still explain with more rows."""
    nodes: frozenset[str] = frozenset()
    undersampled_nodes: frozenset[str] = frozenset()
    """The nodes whose rows so far suggest a subgroup that has hardly been sampled."""
    subgroup_row_count: int = 0
    """The number of rows from which the smallest covered subgroup has been sampled."""
    scale_influence: Floats | None = None
    """Influence on the log variance through the estimand's gradient and denominator."""
    first_stage_error: float = 0.0
    """The relative standard error of an instrument's effect on the treatment."""

    @cached_property
    def _corrected_mean_losses(self) -> Floats:
        """The mean of l - t, out of fold and in sample.

        It varies less than the mean of l. A floor stops t from cancelling most of l.
        """
        loss = self.loss.sum(axis=1) / len(self.subjects)
        correction = self.nuisance_correction.sum(axis=1) / len(self.subjects)
        floor = self.truncation.floor if self.truncation else loss * calibration.MIN_LOSS_FRACTION
        if self.unit_count < len(self.subjects):  # a part of a cluster may have a negative loss
            floor = np.maximum(floor, 1e-3 * np.abs(self.loss).mean())
        return np.maximum(loss - correction, floor + 1e-200)

    @cached_property
    def unit_count(self) -> int:
        return count_units(self.subjects, self.design)

    @cached_property
    def truncated_variance(self) -> float:
        """The geometric mean of the out-of-fold loss (too high) and in-sample loss (too low).

        For least squares and a tuned ridge, that corrects for the degrees of freedom. It fails as
        a model nears interpolation, so the correction is limited.
        """
        correction = min(self.optimism, calibration.MAX_OPTIMISM) / 2
        return float(self._corrected_mean_losses[0]) * math.exp(-correction)

    @cached_property
    def variance(self) -> float:
        """On a subset of the fit's subjects, it has the scale that they alone would give."""
        variance = self.truncated_variance * (1 + self.truncation_shares.extrapolated)
        if self.scale_influence is None or not len(self.subjects):
            return variance
        return variance * math.exp(np.clip(self.scale_influence.mean(), -30, 30))

    def add_scale_influence(self, influence: Floats) -> Floats:
        return influence if self.scale_influence is None else influence + self.scale_influence

    @cached_property
    def truncation_shares(self) -> TruncationTerms:
        """The truncation terms, as fractions of `truncated_variance`."""
        if self.truncation is None:
            return TruncationTerms()
        return self.truncation.scale_by(1 / self.truncated_variance)

    @cached_property
    def optimism(self) -> float:
        """The log ratio of out-of-fold to in-sample loss, which measures overfitting."""
        return math.log(self._corrected_mean_losses[0] / self._corrected_mean_losses[1])

    @cached_property
    def influence(self) -> Floats:
        """Each subject's influence on the log variance, by the delta method."""
        view = int(self.is_parametric)
        variance_influence = self.loss[view] - 2 * self.nuisance_correction[view]
        return self.add_scale_influence(variance_influence / self._corrected_mean_losses[view])

    @cached_property
    def relative_loss(self) -> Floats:
        """Each subject's corrected loss, averaged over the views and scaled to a mean of 1."""
        views = (self.loss - self.nuisance_correction) / self._corrected_mean_losses[:, None]
        values = self.add_scale_influence(views.mean(axis=0))
        return values + (1 - values.mean())

    @cached_property
    def relative_expected_loss(self) -> Floats:
        return self.expected_loss / self._corrected_mean_losses[0]

    def select_subjects(self, indices: Ints) -> ArmLosses:
        """Return the losses of the subjects at `indices`, with `support` scaled in proportion."""
        if len(indices) == len(self.subjects):
            return self
        names = ("subjects", "loss", "nuisance_correction", "propensity", "expected_loss")
        arrays = {name: getattr(self, name)[..., indices] for name in names}
        if self.scale_influence is not None:
            arrays["scale_influence"] = self.scale_influence[indices]
        share = len(indices) / len(self.subjects)
        error = self.first_stage_error / math.sqrt(share or 1)
        return replace(self, support=self.support * share, first_stage_error=error, **arrays)


@dataclass(frozen=True, slots=True)
class Interval:
    """The logarithm of a variance ratio, with a confidence bound on each side."""

    estimate: float = math.nan
    low: float = -math.inf
    high: float = math.inf

    def __add__(self, shift: float) -> Interval:
        return Interval(self.estimate + shift, self.low + shift, self.high + shift)


class Margin(NamedTuple):
    """A one-sided margin of error for a log ratio: a standard error, and an allowance for bias."""

    standard_error: float = math.inf
    allowance: float = 0.0

    def compute_width(self, z: float) -> float:
        return z * self.standard_error + self.allowance


@dataclass(frozen=True, slots=True)
class Comparison:
    """log(σₐ² / σ_b²), on the `row_count` subjects that both arms have."""

    estimate: float = math.nan
    row_count: int = 0
    lower_margin: Margin = field(default_factory=Margin)
    upper_margin: Margin = field(default_factory=Margin)

    def compute_interval(self, z: float) -> Interval:
        """Return the estimate with its bounds at the critical value `z`."""
        if not self.row_count:
            return Interval()
        low = self.estimate - self.lower_margin.compute_width(z)
        return Interval(self.estimate, low, self.estimate + self.upper_margin.compute_width(z))


def align_subjects(a: ArmLosses, b: ArmLosses) -> tuple[ArmLosses, ArmLosses]:
    """Return both arms' losses on the subjects that they have in common."""
    if a.subjects is b.subjects:
        return a, b
    indices_a, indices_b = align_indices(a.subjects, b.subjects)
    return a.select_subjects(indices_a), b.select_subjects(indices_b)


def estimate_log_ratio(a: ArmLosses, b: ArmLosses) -> tuple[float, float]:
    """Return log(σₐ² / σ_b²) on the shared subjects, and its standard error with no floor."""
    return estimate_aligned_log_ratio(*align_subjects(a, b))


def estimate_aligned_log_ratio(a: ArmLosses, b: ArmLosses) -> tuple[float, float]:
    """Return `estimate_log_ratio` for arms that already have the same subjects."""
    if not len(a.subjects):
        return math.nan, math.inf
    error_variance = estimate_mean_variance(a.influence - b.influence, a.subjects, a.design)
    return math.log(a.variance / b.variance), math.sqrt(error_variance)


def compare_variances(a: ArmLosses | None, b: ArmLosses | None) -> Comparison:
    """Return log(σₐ² / σ_b²) with its margins, which are infinite if the data are insufficient."""
    if a is None or b is None:
        return Comparison()
    a, b = align_subjects(a, b)
    estimate, standard_error = estimate_aligned_log_ratio(a, b)
    if not has_sufficient_data(a, b):
        return Comparison(estimate, len(a.subjects))
    return Comparison(
        estimate,
        len(a.subjects),
        lower_margin=compute_upper_margin(b, a, standard_error),
        upper_margin=compute_upper_margin(a, b, standard_error),
    )


def compute_upper_margin(a: ArmLosses, b: ArmLosses, standard_error: float) -> Margin:
    """Return the margin that bounds log(σₐ² / σ_b²) from above, for aligned arms.

    A sample that lacks a's large losses understates both the ratio and its `standard_error`. So
    the standard error has two floors, and the allowance covers truncation, overfitting, undetected
    misspecification and the selection of terms. The race and the local search both use this.
    """
    n = len(a.subjects)
    implied_variance = compute_model_implied_variance(a, b)
    influence_variance = max(
        n * standard_error**2,
        implied_variance,
        calibration.VARIANCE_FLOOR_NUMERATOR * n / a.unit_count**2,
    )
    allowance = compute_truncation_allowance(a, b)
    if a.truncation is not None:
        exposure = min(implied_variance, 1) * compute_tail_uncertainty(n)
        allowance += calibration.MISSPECIFICATION_ALLOWANCE * exposure / math.sqrt(n)
    allowance += (
        calibration.SELECTED_TERM_CHI2 * max(a.selected_term_count, b.selected_term_count) / n
    )
    allowance += compute_learning_allowance(a, b) + compute_subgroup_allowance(a, b)
    allowance += compute_first_stage_allowance(a, calibration.TYPICAL_CRITICAL_VALUE)
    return Margin(math.sqrt(influence_variance / n) * _compute_skewness_factor(a, b), allowance)


def compute_learning_allowance(a: ArmLosses, b: ArmLosses) -> float:
    """Return how far imperfect learners may understate log(σₐ² / σ_b²).

    A variance lies between the in-sample and the out-of-fold loss. Their geometric mean is trusted
    while the optimism is small, and not at all beyond MAX_OPTIMISM. Structure that b's learner
    has not found lowers b's variance further.
    """
    limit = calibration.MAX_OPTIMISM
    optimism_a, optimism_b = max(a.optimism, 0), max(b.optimism, 0)
    overfitting = calibration.OPTIMISM_FRACTION * max(b.optimism - a.optimism, 0)
    interpolation = (min(optimism_a, limit) ** 3 + optimism_b**3) / (2 * limit**2)
    return overfitting + interpolation - math.log1p(-max(b.unlearned_share - a.unlearned_share, 0))


def compute_first_stage_allowance(losses: ArmLosses, z: float) -> float:
    """Return what the delta method misses of -2 log(1 - z e), for the first stage's error e."""
    shortfall = z * losses.first_stage_error
    return -2 * (math.log1p(-shortfall) + shortfall) if shortfall < 1 else math.inf


def compute_subgroup_allowance(a: ArmLosses, b: ArmLosses) -> float:
    """Return how far a subgroup that has not been sampled yet may raise log(σₐ² / σ_b²)."""
    row_count = len(a.subjects)
    if row_count >= a.subgroup_row_count:
        return 0.0
    if b.undersampled_nodes - a.nodes:
        return math.log(calibration.MAX_UNDERSAMPLED_VARIANCE_RATIO)
    return math.log1p(calibration.SUBGROUP_LOSS / row_count)


def _compute_skewness_factor(a: ArmLosses, b: ArmLosses) -> float:
    """Return Hall's (1992) correction of a one-sided t bound, as a factor on its width."""
    influence = a.influence - b.influence
    influence -= influence.sum() / len(influence)
    influence = sum_by_unit(influence[None], a.subjects, a.design)[0]
    squares = influence * influence
    skewness = float(squares @ influence) / (float(squares.sum()) ** 1.5 + 1e-300)  # over √n
    z = calibration.TYPICAL_CRITICAL_VALUE
    return 1 + max(skewness, 0) * (2 * z * z + 1) / (6 * z)


def has_sufficient_data(a: ArmLosses, b: ArmLosses) -> bool:
    """Return whether two aligned arms have enough rows for the normal approximation."""
    return (
        len(a.subjects) >= calibration.MIN_SHARED_ROW_COUNT
        and a.unit_count >= calibration.MIN_SHARED_CLUSTER_COUNT
        and min(a.support, b.support) >= calibration.MIN_SUPPORT
    )


def compute_model_implied_variance(a: ArmLosses, b: ArmLosses) -> float:
    """Return the influence variance that a's large weights imply, whether or not any is sampled."""
    excess = np.maximum(a.relative_expected_loss - b.relative_expected_loss, 0)
    sum_of_squares = float(np.vdot(a.propensity * excess, excess))
    return calibration.MODEL_IMPLIED_VARIANCE_FACTOR * sum_of_squares / len(a.subjects)


def compute_tail_uncertainty(row_count: int) -> float:
    """Return the relative uncertainty, at most 1, of the model-extrapolated variance term."""
    return min(math.sqrt(calibration.TAIL_REFERENCE_ROW_COUNT / row_count), 1)


def compute_truncation_allowance(a: ArmLosses, b: ArmLosses) -> float:
    """Return how far truncation may understate log(σₐ² / σ_b²).

    If a has the larger extrapolated term, the excess may be twice as large as fitted. If b has,
    the excess may be zero.
    """
    tail_a, tail_b = a.truncation_shares, b.truncation_shares
    uncertainty = compute_tail_uncertainty(len(a.subjects))
    if tail_a.extrapolated > tail_b.extrapolated:
        extrapolation = uncertainty * (tail_a.extrapolated - tail_b.extrapolated)
    else:
        # If b's tail has more subjects than fitted, its model is unreliable at any sample size.
        excess = math.log((1 + tail_b.extrapolated) / (1 + tail_a.extrapolated))
        surplus = calibration.TAIL_SURPLUS_FACTOR * max(-tail_b.count_correction, 0)
        extrapolation = min(uncertainty * excess + surplus, excess)
    deficit = max(tail_a.count_correction - max(tail_b.count_correction, 0), 0)
    return extrapolation + calibration.TAIL_DEFICIT_FACTOR * deficit
