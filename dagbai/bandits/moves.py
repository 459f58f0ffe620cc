"""The effect on the variance of one move from a centre, on the subjects that both arms have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dagbai.arms.family import Move
from dagbai.arrays import Floats
from dagbai.bandits.envelope import Changes
from dagbai.inference import variance_ratio
from dagbai.inference.calibration import MAX_CORRELATION_ROW_COUNT
from dagbai.inference.variance_ratio import ArmLosses


@dataclass(frozen=True, slots=True)
class MoveEstimate:
    """The ratio of an arm's variance to the centre's, with what bounds it from below."""

    ratio: float
    error_variance: float
    """The squared standard error of `ratio`."""
    allowance: float
    """The part of `ratio` that may be bias."""
    row_count: int
    unit_influence: Floats
    """The centred influence values of the first sampling units, scaled to a unit vector."""

    def to_lower_bound(self, z: float) -> "MoveEstimate":
        """Return the lower confidence bound on the ratio, as an estimate with no error."""
        log_margin = z * math.sqrt(self.error_variance) / self.ratio
        low = max(self.ratio * math.exp(-log_margin) - self.allowance, 0)
        return replace(self, ratio=low, error_variance=0, allowance=0, unit_influence=np.zeros(1))


def estimate_move(
    centre: ArmLosses | None, other: ArmLosses | None, first_subject: int = 0
) -> MoveEstimate | None:
    """Compare two arms on the subjects from `first_subject` on; return None if they are too few.

    A lower bound on σ²_other / σ²_centre is an upper bound on its reciprocal, so the standard error
    and the allowance are those of the race, converted from the log scale.
    """
    if centre is None or other is None:
        return None
    centre, other = variance_ratio.align_subjects(centre, other)
    indices = np.flatnonzero(other.subjects >= first_subject)
    centre, other = centre.select_subjects(indices), other.select_subjects(indices)
    if not variance_ratio.has_sufficient_data(centre, other):
        return None
    _, standard_error = variance_ratio.estimate_aligned_log_ratio(centre, other)
    margin = variance_ratio.compute_upper_margin(centre, other, standard_error)
    ratio, influence = other.variance / centre.variance, other.influence - centre.influence
    row_mask = other.subjects < first_subject + MAX_CORRELATION_ROW_COUNT
    positions = other.subjects[row_mask] - first_subject
    units = other.design.index_units(first_subject + np.arange(positions.max(initial=-1) + 1))
    influence_by_subject = np.bincount(
        positions if units is None else units[positions],
        (influence - influence.mean())[row_mask],
        1,
    )
    return MoveEstimate(
        ratio=ratio,
        error_variance=(ratio * margin.standard_error) ** 2,
        allowance=-ratio * math.expm1(-margin.allowance),
        row_count=len(influence),
        unit_influence=influence_by_subject / (np.linalg.norm(influence_by_subject) or 1),
    )


def build_changes(
    centre_cost: float, moves: Sequence[Move], estimates: Sequence[MoveEstimate]
) -> Changes:
    """Return the relative changes in cost and variance of `moves`, which are sorted by group."""
    return Changes(
        cost=np.array([move.arm.cost / centre_cost - 1 for move in moves]),
        variance=np.array([estimate.ratio - 1 for estimate in estimates]),
        error_variance=np.array([estimate.error_variance for estimate in estimates]),
        group_starts=np.unique([move.group for move in moves], return_index=True)[1],
    )


def build_conservative_changes(
    centre_cost: float, moves: Sequence[Move], estimates: Sequence[MoveEstimate]
) -> Changes:
    """Return `build_changes`, adjusted for bias and for correlation between the moves' errors.

    Standard errors s₁ and s₂ with correlation r add at most r (s₁² + s₂²) to the variance of a sum.
    """
    changes = build_changes(centre_cost, moves, estimates)
    subject_count = max(len(estimate.unit_influence) for estimate in estimates)
    influence = np.zeros((len(moves), subject_count))
    for row, estimate in zip(influence, estimates, strict=True):
        row[: len(estimate.unit_influence)] = estimate.unit_influence
    correlations = np.maximum.reduceat(influence @ influence.T, changes.group_starts, axis=1)
    return replace(
        changes,
        variance=changes.variance - [estimate.allowance for estimate in estimates],
        error_variance=changes.error_variance * correlations.clip(min=0).sum(axis=1).clip(min=1),
    )
