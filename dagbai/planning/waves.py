"""Waves of a subsample from a cohort whose first phase exists already.

A subject's probability is cumulative. A wave raises it from π₀ to π by drawing each subject who is
not yet sampled with probability (π - π₀) / (1 - π₀).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from dagbai.arrays import Bools, Floats
from dagbai.data.column import Column
from dagbai.planning.strata import (
    MAX_STRATUM_COUNT,
    MIN_STRATUM_ROW_COUNT,
    Condition,
    Leaf,
    iter_conditions,
)

TAIL_QUANTILES = (0.16, 0.84)
MIN_BALANCED_COUNT = 25  # sampled in each stratum of a balanced wave
MIN_MEASURED_COUNT = 50  # from which variances are estimated
PROBABILITY_DIGITS = 12
ESTIMATE_WEIGHT = 0.5
INCOMPLETE_PROBABILITY_RATIO = 0.01


class Wave(NamedTuple):
    probabilities: Floats
    """Over this wave and the earlier ones."""
    is_drawn: Bools


def build_balanced_strata(
    columns: Mapping[str, Column], row_mask: Bools, draw_count: int
) -> list[Leaf]:
    """Cross the categories or the tails of the first columns, as far as `draw_count` allows.

    Each leaf's `variance` makes its count proportional to the square root of its size. Equal
    counts would leave a large stratum with very large weights.
    """
    max_count = np.clip(draw_count // MIN_BALANCED_COUNT, 2, MAX_STRATUM_COUNT)
    leaves = [Leaf((), row_mask, 1)]
    for name, column in columns.items():
        refined = leaves
        for condition in iter_conditions(name, column, TAIL_QUANTILES):
            is_met = condition.match_rows(column)
            splits = (leaf.split_rows(condition, is_met) for leaf in refined)
            refined = [
                each
                for leaf, children in zip(refined, splits, strict=True)
                for each in (children if _has_enough_rows(children) else [leaf])
            ]
        if len(refined) <= max_count:
            leaves = refined
    return [leaf._replace(variance=1 / float(leaf.row_mask.mean())) for leaf in leaves]


def update_variances(leaves: Sequence[Leaf], squares: Floats, weights: Floats) -> list[Leaf]:
    """Average each balanced stratum's variance with the mean of its measured rows' `squares`.

    The estimates alone would neglect a stratum whose few rows lack its rare large scores, and the
    standard error would then omit them too. Refitted strata would do so even more.
    """
    shares = np.array([leaf.row_mask.mean() for leaf in leaves])
    prior = np.array([leaf.variance for leaf in leaves])
    prior *= (np.average(squares, weights=weights) + 1e-100) / (shares @ prior)
    updated = []
    for leaf, variance in zip(leaves, prior.tolist(), strict=True):
        own_weights = weights * leaf.row_mask
        estimate = np.average(squares, weights=own_weights) if own_weights.any() else variance
        updated.append(leaf._replace(variance=variance + ESTIMATE_WEIGHT * (estimate - variance)))
    return updated


def append_incomplete_stratum(leaves: list[Leaf], name: str, row_mask: Bools) -> list[Leaf]:
    """Add the rows that lack `name`. They are of little use, but need a probability above 0."""
    variance = INCOMPLETE_PROBABILITY_RATIO**2 * min(leaf.variance for leaf in leaves)
    incomplete = Leaf((Condition(name, label="missing"),), row_mask, variance)
    return [*leaves, incomplete] if row_mask.any() else leaves


def draw_wave(
    leaves: Sequence[Leaf],
    earlier: Wave,
    draw_count: int,
    rng: np.random.Generator,
) -> Wave:
    """Draw exactly `draw_count` more subjects, towards probabilities min(1, k sd)."""
    is_available = ~earlier.is_drawn
    if draw_count >= is_available.sum():
        return Wave(np.ones(len(is_available)), is_available)
    strata = np.argmax([leaf.row_mask for leaf in leaves], axis=0)
    deviations = np.sqrt([leaf.variance for leaf in leaves])[strata]
    deviations /= deviations.min()

    def compute_probabilities(scale: float) -> tuple[Floats, Floats]:
        """Return the cumulative probabilities, and those of this wave's draw."""
        total = np.clip(scale * deviations, earlier.probabilities, 1)
        remainder = (1 - total) / (1 - earlier.probabilities).clip(min=1e-300)
        return total, (1 - remainder) * is_available

    scale = brentq(lambda k: compute_probabilities(k)[1].sum() - draw_count, 0, 1, xtol=1e-300)
    total, conditional = compute_probabilities(scale)
    # Systematic sampling, in random order within strata, fixes each stratum's count too.
    order = np.lexsort([rng.random(len(strata)), strata])
    points = np.arange(draw_count) + rng.random()
    cumulative = conditional[order].cumsum()
    is_drawn = np.zeros(len(strata), bool)
    is_drawn[order[np.searchsorted(cumulative * (draw_count / cumulative[-1]), points)]] = True
    return Wave(total.round(PROBABILITY_DIGITS), is_drawn)


def _has_enough_rows(leaves: Sequence[Leaf]) -> bool:
    return all(leaf.row_mask.sum() >= MIN_STRATUM_ROW_COUNT for leaf in leaves)
