"""Ridge regression with an effect for each of many groups, in time linear in their number.

The indicators' Gram matrix is diagonal, so a Schur complement eliminates them. The coefficients are
those that `ridge.solve_coefficients` gives with the indicators as terms.
"""

import numpy as np

from dagbai.arrays import Floats
from dagbai.data.folds import Folds
from dagbai.learners.features import Terms
from dagbai.learners.ridge import MAX_POOLING, MIN_INTERCEPT_PENALTY


def compute_group_sums(
    terms: Terms, target: Floats, weight: Floats, folds: Folds, is_by_level: bool
) -> Floats:
    """Return the weighted sums of (1, features, target), by fold, level and group."""
    assert terms.groups is not None
    level_count, size = folds.level_count if is_by_level else 1, terms.groups.group_count + 1
    cells = (folds.fold * level_count + folds.level * is_by_level) * size + terms.groups.indices
    cell_count = folds.fold_count * level_count * size
    sums = [np.bincount(cells, weight * row, cell_count) for row in (1.0, *terms.matrix, target)]
    return np.stack(sums, axis=-1, dtype=float).reshape(folds.fold_count, level_count, size, -1)[
        :, :, 1:
    ]


def solve_absorbed(
    products: Floats, group_sums: Floats, terms: Terms, pooling: float | Floats
) -> Floats:
    """Return the intercept, the slopes and the group effects of each model at each level.

    The effects start with a 0, for the rows of no group. The last value of `pooling` is theirs.
    """
    assert terms.groups is not None
    level_count, size = products.shape[1], len(terms.matrix) + 1
    gram, moment = products[..., :-1, :-1], products[..., :-1, -1:]
    border, group_moment, counts = group_sums[..., :-1], group_sums[..., -1:], group_sums[..., :1]

    # `embedding` maps every level's intercept, and the common slopes, to one level's coefficients.
    embedding = np.zeros((level_count, size, level_count + size - 1))
    embedding[:, 0, :level_count] = np.eye(level_count)
    embedding[:, 1:, level_count:] = np.eye(size - 1)
    common, effects = _solve_bordered(
        (embedding.mT @ gram @ embedding).sum(axis=1)
        + np.diag([*[MIN_INTERCEPT_PENALTY] * level_count, *terms.penalty]),
        (embedding.mT @ moment).sum(axis=1),
        (border @ embedding).sum(axis=1),
        counts.sum(axis=1) + terms.groups.penalty,
        group_moment.sum(axis=1),
    )
    slopes, effects = embedding @ common[:, None], effects[:, None].repeat(level_count, axis=1)
    if level_count > 1 and np.isfinite(pooling).any():
        penalty = np.minimum(pooling, MAX_POOLING) * np.r_[terms.penalty, terms.groups.penalty]
        slope_changes, effect_changes = _solve_bordered(
            gram + np.diag([MIN_INTERCEPT_PENALTY, *penalty[:-1]]),
            moment - gram @ slopes - border.mT @ effects,
            border,
            counts + penalty[-1],
            group_moment - border @ slopes - counts * effects,
        )
        slopes, effects = slopes + slope_changes, effects + effect_changes
    return np.concatenate([slopes, 0 * effects[..., :1, :], effects], axis=-2)[..., 0]


def _solve_bordered(
    gram: Floats, moment: Floats, border: Floats, diagonal: Floats, group_moment: Floats
) -> tuple[Floats, Floats]:
    """Solve [gram, borderᵀ; border, diagonal] (a, b) = (moment, group_moment) for a and b."""
    scaled = border / diagonal
    slopes = np.linalg.solve(gram - border.mT @ scaled, moment - scaled.mT @ group_moment)
    return slopes.astype(float), group_moment / diagonal - scaled @ slopes
