"""A shift in the mean among a column's most extreme values, which smooth curves fit poorly."""

from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats

MAX_TAIL_FRACTION = 0.05


class TailStep(NamedTuple):
    """The bins of one tail, with the χ² of their mean residual and their share of the variance."""

    bin_mask: Bools
    chi2: float
    variance_fraction: float


def find_tail_step(residual_sums: Floats, variance_sums: Floats) -> TailStep:
    """Return the tail whose mean residual has the largest χ², from sums over ordered bins.

    >>> step = find_tail_step(np.array([0.0, 0, 0, 6]), np.array([1.0, 49, 49, 1]))
    >>> step.bin_mask.tolist(), round(step.chi2), step.variance_fraction
    ([False, False, False, True], 36, 0.01)
    """
    chi2 = compute_tail_chi2(residual_sums, variance_sums)
    is_upper, index = divmod(int(chi2.argmax()), len(residual_sums))
    bin_mask = np.arange(len(residual_sums)) <= index
    bin_mask = bin_mask[::-1] if is_upper else bin_mask
    fraction = variance_sums @ bin_mask / (variance_sums.sum() + 1e-300)
    return TailStep(bin_mask, float(chi2[is_upper, index]), float(fraction))


def compute_tail_chi2(residual_sums: Floats, variance_sums: Floats) -> Floats:
    """Return the χ² by tail (lower, upper) and bin count, for each row of sums over bins."""
    scores, variances = (
        np.stack([sums, sums[..., ::-1]], axis=-2).cumsum(axis=-1)
        for sums in (residual_sums, variance_sums)
    )
    total = variances[..., -1:] + 1e-300
    return scores * scores / (variances + 1e-12 * total) * (variances <= MAX_TAIL_FRACTION * total)
