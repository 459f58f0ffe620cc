"""Score tests of candidate terms, from the residuals of a regression and their variances."""

import math
from collections.abc import Sequence

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.learners import ridge
from dagbai.learners.basis import Basis


def compute_curve_chi2(
    bases: Sequence[Basis], residual: Floats, variance: Floats, level_slices: Sequence[slice]
) -> tuple[Floats, Floats]:
    """Return the χ² by column and curve; and the sums of both inputs, by column and bin."""
    curve_count, bin_count = bases[0].curves.shape
    sums = np.empty((2, len(bases), len(level_slices), bin_count))
    moments = np.empty((2, len(bases), len(level_slices), curve_count))
    for index, basis in enumerate(bases):
        for level, rows in enumerate(level_slices):
            bins = basis.bins[rows]
            sums[0, index, level] = np.bincount(bins, residual[rows], bin_count)
            sums[1, index, level] = np.bincount(bins, variance[rows], bin_count)
        np.dot(sums[0, index], basis.curves.T, out=moments[0, index])
        np.dot(sums[1, index], basis.squared_curves.T, out=moments[1, index])
    return _compute_chi2(*moments.swapaxes(1, 2)), sums.sum(axis=2)


def compute_product_chi2(
    factors: Floats, residual: Floats, variance: Floats, level_slices: Sequence[slice]
) -> Floats:
    """Return the χ² of the product of each pair of centred factors, in the upper triangle.

    Half of a score's variance is from the squared residuals, so no outlier selects a term.
    """
    variance = (variance + np.square(residual)) / 2
    scores, score_variances = np.zeros((2, len(level_slices), len(factors), len(factors)))
    for level, level_slice in enumerate(level_slices):
        for chunk in ridge.iter_chunks(range(len(residual))[level_slice]):
            block = factors[:, chunk]
            scores[level] += (block * residual[chunk]) @ block.T
            block = np.square(block)
            score_variances[level] += (block * variance[chunk]) @ block.T
    return np.triu(_compute_chi2(scores, score_variances), 1)


def compute_level_slope_chi2(
    matrix: Floats, residual: Floats, variance: Floats, level_slices: Sequence[slice]
) -> Floats:
    """Return the χ² of each term's slopes at the treatment levels, against a common slope."""
    chi2 = np.zeros(len(matrix))
    for level in level_slices:
        terms, weight = matrix[:, level], variance[level]
        total = max(weight.sum(), 1e-300)
        score_variance = np.square(terms) @ weight - np.square(terms @ weight) / total
        chi2 += np.square(terms @ residual[level]) / np.maximum(score_variance, 1e-9 * total)
    return chi2


def compute_cell_chi2(
    cells: Ints, residual: Floats, variance: Floats, level_slices: Sequence[slice]
) -> tuple[float, int]:
    """Return the χ² of the mean residuals by cell and level, and the number of such means."""
    chi2, mean_count = 0.0, 0
    for level in level_slices:
        scores = np.bincount(cells[level], residual[level])
        score_variances = np.bincount(cells[level], variance[level])
        is_occupied = score_variances > 0
        chi2 += float(np.square(scores[is_occupied]) @ (1 / score_variances[is_occupied]))
        mean_count += int(np.count_nonzero(is_occupied))
    return chi2, mean_count


def _compute_chi2(scores: Floats, variances: Floats) -> Floats:
    """Return each term's χ², from its score and the score's variance at each treatment level."""
    variances = variances + 1e-9 * variances.max(initial=0) + 1e-300
    pooled = np.square(scores.sum(axis=0)) / variances.sum(axis=0)
    return np.maximum(pooled, (np.square(scores) / variances).sum(axis=0) - 3 * (len(scores) - 1))


def is_significant(chi2: float, degrees_of_freedom: int) -> bool:
    """Return whether `chi2` exceeds an approximation to its 99th percentile."""
    # Not scipy.special.chdtri: that import takes 0.22 s, 9% of `select` on examples/nhefs.
    return chi2 > degrees_of_freedom + 2.4 * math.sqrt(2 * degrees_of_freedom) + 2.5
