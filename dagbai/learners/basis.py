"""The curves that one numeric column can contribute to a regression, smoothest first."""

from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints

MAX_BIN_COUNT = 512
MAX_CURVE_COUNT = 40
MAX_SKEWNESS, MAX_KURTOSIS = 1, 5  # a column that exceeds either is long-tailed


class Basis(NamedTuple):
    """A straight line, and orthonormal departures from it: curve k is `curves[k, bins]`."""

    line: Floats
    bins: Ints
    curves: Floats
    squared_curves: Floats


def build_basis(values: Floats) -> Basis | None:
    """Return the basis of a standardised column, or None if it has under three distinct values.

    Where tails are long, the line is in the normal scores of the ranks, so that no outlier has
    much leverage, and the raw values are the first curve. Then come a parabola, and cosines in the
    rank. Curves are tabulated on a grid, so that testing all of them takes one pass over the rows.
    """
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 3:
        return None
    rank = (counts.cumsum() - counts / 2) / len(values)
    # Tukey's approximation to the normal quantile. Not scipy.special.ndtri: that import takes
    # 0.22 s, 9% of `select` on examples/nhefs; and NormalDist is not vectorised.
    score = 4.91 * (rank**0.14 - (1 - rank) ** 0.14)
    frequency = counts / len(values)
    score -= frequency @ score
    score /= np.sqrt(frequency @ score**2)
    squares = distinct * distinct
    skewness, kurtosis = frequency @ (squares * distinct), frequency @ (squares * squares)
    is_long_tailed = abs(skewness) > MAX_SKEWNESS or kurtosis > MAX_KURTOSIS
    leading_curves = [score, distinct, score**2] if is_long_tailed else [distinct, squares]

    bin_count = min(4 * round(len(values) ** 0.5), MAX_BIN_COUNT)
    curve_count = _choose_curve_count(len(values))
    bins = ((score - score[0]) * ((bin_count - 1e-6) / (score[-1] - score[0]))).astype(np.intp)
    mass = np.bincount(bins, frequency, bin_count)
    occupied_bins = np.flatnonzero(mass)
    *leading_means, mean_rank = (
        np.bincount(bins, frequency * curve, bin_count)[occupied_bins] / mass[occupied_bins]
        for curve in (*leading_curves, rank)
    )
    cosines = np.cos(
        np.pi * np.arange(1, curve_count + 2 - len(leading_curves))[:, None] * mean_rank
    )
    root_mass = np.sqrt(mass[occupied_bins])
    weighted = np.vstack([root_mass**0, *leading_means, cosines]) * root_mass
    basis = np.linalg.qr(weighted.T)[0].T[2:] / root_mass
    curves = np.zeros((curve_count, bin_count))
    curves[: len(basis), occupied_bins] = basis
    return Basis(score[inverse] if is_long_tailed else values, bins[inverse], curves, curves**2)


def _choose_curve_count(row_count: int) -> int:
    return min(max(round(row_count**0.5), 3), MAX_CURVE_COUNT)
