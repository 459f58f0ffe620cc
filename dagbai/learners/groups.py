"""Variance between groups of rows, estimated from pairs of residuals and without any model."""

import math
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints

MIN_CODE_Z = 3.5  # to treat a column of integers as unordered codes


class GroupVariance(NamedTuple):
    """The variance of the group effects that remain in some residuals."""

    estimate: float
    z: float
    """Its ratio to its standard error, if there are no group effects."""


def estimate_group_variance(
    groups: Ints, residual: Floats, variance: Floats, information: Floats
) -> GroupVariance:
    """Average the products of two different residuals of one group.

    Noise cancels from such products, so no outlier and no number of groups biases the estimate.
    `variance` is each residual's, and `information` is its derivative in a group's effect. Rows
    that are not used must be 0 in all three. `groups` are nonnegative.

    >>> ones = np.ones(4)
    >>> estimate_group_variance(np.array([0, 0, 1, 1]), np.array([2, 2, -2, -2]), ones, ones)[0]
    4.0
    """

    def sum_pairs(values: Floats) -> Floats:
        return np.square(np.bincount(groups, values)) - np.bincount(groups, values * values)

    weight = 1 / np.maximum(np.bincount(groups, information > 0), 1)
    products, scale = float(weight @ sum_pairs(residual)), float(weight @ sum_pairs(information))
    null_variance = 2 * float(np.square(weight) @ sum_pairs(variance))
    if scale <= 1e-9 or null_variance <= 0:
        return GroupVariance(0.0, 0.0)
    return GroupVariance(products / scale, products / math.sqrt(null_variance))


def remove_smooth_part(groups: Ints, residual: Floats, information: Floats) -> Floats:
    """Return the residuals after a fit of a few cosines in the group's index."""
    count = int(groups.max()) + 1
    cosines = np.cos(np.pi * np.arange(min(count // 3, 8))[:, None] * np.linspace(0, 1, count))
    gram = (cosines * np.bincount(groups, information)) @ cosines.T
    coefficients = np.linalg.lstsq(gram, cosines @ np.bincount(groups, residual))[0]
    return residual - information * (coefficients @ cosines)[groups]
