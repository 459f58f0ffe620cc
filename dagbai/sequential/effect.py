"""The effect by one arm or by a pool of arms, averaged over repeated splits into folds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats, Ints
from dagbai.data import shuffle
from dagbai.exceptions import DataError, InsufficientDataError
from dagbai.inference.intervals import Shape
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.effect_intervals import IntervalEstimate, build_intervals
from dagbai.sequential.fitting import ArmFit, FitFailure, fit_arm
from dagbai.sequential.linearization import (
    SplitSummary,
    average_splits,
    linearize_fit,
    list_estimated_levels,
    pool_scores,
    summarize_scores,
)
from dagbai.sequential.measurements import Measurements, list_measured_columns
from dagbai.threads import limit_threads

REPEATED_ROW_COUNT, MAX_REPEATS = 50_000, 10  # by default, repeats fit up to so many rows in all
SEQUENTIAL_UNIT_SHARE = 1 / 4
"""Stopping on an estimated variance about doubles the errors of order 1/n in an interval's
coverage (Woodroofe 1977), and favours samples that understate their skewness and kurtosis. So its
corrections are those of a quarter as many subjects."""


class WeightedArm(NamedTuple):
    """An arm that is fitted on `subjects`, and scores those of positive weight."""

    arm: Arm
    subjects: Ints
    weights: Floats = np.empty(0)
    """By subject number. Empty if the arm scores all of its subjects, and no other arm does."""


class ArmUnusableError(DataError):
    def __init__(self, message: str, arm: Arm) -> None:
        super().__init__(message)
        self.arm = arm

    def __reduce__(self) -> tuple[type[DataError], tuple[str]]:
        return DataError, (str(self),)  # a worker process returns only the message


@dataclass(frozen=True)
class EffectEstimate:
    effect: IntervalEstimate
    """On the link scale."""
    last_fit: ArmFit
    """The first arm's fit on the last split, for diagnostics."""
    summary: SplitSummary
    level: float
    level_means: Mapping[str, IntervalEstimate]
    """The mean outcome under each level of the contrast, by label, if the estimator has them."""

    @property
    def shape(self) -> Shape:
        return Shape(*self.summary.shapes[0].tolist())

    @property
    def first_stage_f(self) -> float | None:
        """The robust F statistic of an instrument's effect on the treatment."""
        values, covariance = self.summary.values, self.summary.covariance
        has_first_stage = len(values) > 1 + len(self.summary.effective_sizes)
        return float(values[-1] ** 2 / (covariance[-1, -1] + 1e-300)) if has_first_stage else None

    def change_level(self, level: float) -> "EffectEstimate":
        """Return the estimate with intervals at another confidence level."""
        return _build_estimate(self.summary, self.last_fit, level)


def estimate_effect(
    candidates: CandidateSet,
    measurements: Measurements,
    arm: Arm,
    subjects: Ints,
    seed: int,
    level: float,
    repeats: int | None = None,
) -> EffectEstimate:
    """Estimate the effect on `subjects`, or raise DataError if the arm cannot be used."""
    parts = [WeightedArm(arm, subjects)]
    return estimate_pooled_effect(candidates, measurements, parts, seed, level, repeats)


def estimate_pooled_effect(
    candidates: CandidateSet,
    measurements: Measurements,
    parts: Sequence[WeightedArm],
    seed: int,
    level: float,
    repeats: int | None = None,
    is_sequential: bool = False,
) -> EffectEstimate:
    """Return the weighted mean of the arms' scores, or raise ArmUnusableError.

    The splits depend only on the rows' values and `seed`. Unlike the race, this gives the
    propensity every variable, and so relies less on the graph. `is_sequential` widens the interval
    for a sample size that depended on the estimated variance.
    """
    row_count = sum(len(part.subjects) for part in parts)
    max_repeats = math.ceil(MAX_REPEATS / len(parts))
    repeats = repeats or min(max(REPEATED_ROW_COUNT // row_count, 1), max_repeats)
    hashes = [_hash_subjects(measurements, part) for part in parts]

    def fit_part(index: int, split_seed: int) -> ArmFit:
        arm, subjects, _ = parts[index]
        order = shuffle.shuffle_rows(hashes[index], split_seed % 2**64)
        try:
            result = fit_arm(measurements.build_sample(subjects[order]), arm, candidates)
        except InsufficientDataError as error:
            raise ArmUnusableError(str(error), arm) from None
        if result.violation:
            message = f"The formula '{arm}' cannot be used: {result.violation.reason}."
            raise ArmUnusableError(f"{message} {result.violation.remedy}", arm)
        if isinstance(result, FitFailure):
            raise ArmUnusableError(str(result.cause), arm)
        return result

    def summarize_parts(first_fit: ArmFit, split_seed: int) -> SplitSummary:
        scores = linearize_fit(first_fit, candidates)
        if len(parts[0].weights):
            fits = (fit_part(index, split_seed) for index in range(1, len(parts)))
            others = [linearize_fit(each, candidates) for each in fits]
            scores = pool_scores([scores, *others], [part.weights for part in parts])
        return summarize_scores(scores, measurements.design)

    with limit_threads():
        # No name refers to an earlier fit, so its arrays are freed before the next is allocated.
        *earlier_seeds, last_seed = range(seed, seed + repeats)
        summaries = [summarize_parts(fit_part(0, each), each) for each in earlier_seeds]
        last_fit = fit_part(0, last_seed)
        summaries.append(summarize_parts(last_fit, last_seed))
    summary = average_splits(summaries)
    if is_sequential:
        summary = summary._replace(shapes=summary.shapes * [1, 1, SEQUENTIAL_UNIT_SHARE])
    return _build_estimate(summary, last_fit, level)


def _hash_subjects(measurements: Measurements, part: WeightedArm) -> shuffle.Hashes:
    names = sorted(list_measured_columns(measurements.dag, part.arm.nodes))
    columns = (measurements.source.get_column(name).values for name in names)
    return shuffle.hash_rows(columns).take(part.subjects, axis=1)


def _build_estimate(summary: SplitSummary, last_fit: ArmFit, level: float) -> EffectEstimate:
    effect, *means = build_intervals(summary, last_fit.sample, level)
    labels = (last_fit.sample.estimand.labels[x] for x in list_estimated_levels(last_fit))
    return EffectEstimate(effect, last_fit, summary, level, dict(zip(labels, means, strict=False)))
