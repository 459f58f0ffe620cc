"""A bound on every combination of changes to an arm, from the effect of each change alone.

Write c and σ² relative to that arm's. If changes S cost Σ aₘ and change the variance by at least
Σ dₘ, then c σ² ≥ (1 + Σ aₘ)(1 + Σ d̂ₘ - z √Σ vₘ), where Σ vₘ bounds the error variance of Σ d̂ₘ.
Since √V ≤ (V/λ + λ)/2 for any λ, every pair (κ, λ) gives a line under all the combinations,

    σ² ≥ 1 - zλ/2 + Σ min(0, d̂ₘ - z vₘ/2λ + κ aₘ) - κ (c - 1),

and the highest of those lines at each cost bounds the variance there. No combination is enumerated.
"""

from dataclasses import dataclass

import numpy as np

from dagbai.arrays import Bools, Floats, Ints

_SLOPES = np.r_[0, np.geomspace(0.02, 50, 160)]  # κ
_SCALES = np.geomspace(1e-4, 0.3, 24)  # λ
_COST_STEP_COUNT = 1500


@dataclass(frozen=True, slots=True)
class Changes:
    """For each change: aₘ, d̂ₘ and vₘ. The changes in a group are mutually exclusive."""

    cost: Floats
    variance: Floats
    error_variance: Floats
    group_starts: Ints
    """The index of each group's first change."""

    def minimize_by_group(self, scores: Floats) -> Floats:
        """Return each group's lowest score, or 0 if making no change is lower."""
        return np.minimum(np.minimum.reduceat(scores, self.group_starts, axis=-1), 0)

    def find_best_combinations(self, min_variance: float) -> list[Ints]:
        """Return the combinations of least cost × variance, if gains add and if they multiply."""
        scores = self.variance + _SLOPES[:, None] * self.cost
        group_sizes = np.diff(self.group_starts, append=len(self.cost))
        group_minima = self.minimize_by_group(scores).repeat(group_sizes, axis=-1)
        is_selected = (scores == group_minima) & (scores < 0)
        gain, loss = self.variance.clip(max=0), is_selected @ self.variance.clip(min=0)
        variances = (
            1 + is_selected @ gain + loss,
            np.where(is_selected, 1 + gain, 1).prod(axis=1) + loss,
        )
        totals = (1 + is_selected @ self.cost) * np.maximum(variances, min_variance)
        return [np.flatnonzero(is_selected[best]) for best in totals.argmin(axis=1)]


@dataclass(frozen=True, slots=True)
class Envelope:
    """On a grid of costs, the largest possible fall in log(c σ²), and the changes behind it."""

    max_gain: Floats
    is_contributing: Bools

    def __and__(self, other: "Envelope") -> "Envelope":
        """Return the tighter of two bounds, at each cost."""
        return Envelope(
            np.minimum(self.max_gain, other.max_gain), self.is_contributing | other.is_contributing
        )

    def find_binding_moves(self, tolerance: float) -> Bools:
        """Return a mask of the changes that contribute where the bound exceeds `tolerance`."""
        return self.is_contributing[self.max_gain > tolerance].sum(axis=0) > 0


def compute_envelope(changes: Changes, z: float, min_cost: float, min_variance: float) -> Envelope:
    """Return the bound at the critical value `z`, given floors on relative cost and variance.

    The axes of `scores` are (κ, λ, change), of `intercepts` (κ, λ), and of `lines` (cost, κ).
    """
    lower_changes = changes.variance - z * changes.error_variance / (2 * _SCALES[:, None])
    scores = lower_changes + _SLOPES[:, None, None] * changes.cost
    intercepts = 1 - z * _SCALES / 2 + changes.minimize_by_group(scores).sum(axis=-1)
    scale_indices = intercepts.argmax(axis=1)

    lowest_cost = max(1 + changes.minimize_by_group(changes.cost).sum(), min_cost, 1e-6)
    highest_cost = 1 - changes.minimize_by_group(-changes.cost).sum()
    costs = np.geomspace(lowest_cost, highest_cost, _COST_STEP_COUNT + 1)
    lines = intercepts.max(axis=1) - _SLOPES * (costs[1:, None] - 1)  # at each step's higher cost
    slope_indices = lines.argmax(axis=1)
    variance = np.maximum(lines.max(axis=1), min_variance)
    with np.errstate(divide="ignore"):
        max_gain = -np.log(costs[:-1] * variance)
    # The best line lies where some change's score crosses 0, so adjacent lines contribute too.
    is_negative = scores[np.arange(len(scale_indices)), (scale_indices - 1).clip(min=0)] < 0
    adjacent_indices = ((slope_indices + offset).clip(0, len(_SLOPES) - 1) for offset in (-1, 0, 1))
    return Envelope(
        max_gain, np.logical_or.reduce([is_negative[indices] for indices in adjacent_indices])
    )
