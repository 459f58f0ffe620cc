"""The confidence widths as printed in the paper. They undercover, so `select` omits them."""

import math
from functools import partial

from dagbai.inference import confidence_sequences, variance_bounds
from dagbai.inference.variance_bounds import RangeBound, SplitEstimate, VarianceBound
from dagbai.sequential.algorithms import build_variance_bound
from dagbai.settings import Settings


def compute_printed_clt_width(
    delta: float, split: SplitEstimate, look: int, _alpha: float
) -> float:
    """Return the width of section 5.1, which spends 6δ/(πn²) on look n at each arm."""
    return variance_bounds.compute_normal_width(split, 6 * delta / (math.pi * look**2))


def compute_printed_theorem_width(
    ranges: RangeBound, split: SplitEstimate, _look: int, alpha: float
) -> float:
    """Return the width of Theorem 1 with Lemma 1, at CSUpdate's level of 3δ/K.

    The outcome's range is substituted for τ̃.
    """
    alpha, variance_proxy = min(3 * alpha, 0.99), ranges.compute_variance_proxy(split)
    mean = confidence_sequences.compute_normal_mixture_bound(
        split.scoring_count, variance_proxy, alpha
    )
    squares = confidence_sequences.compute_stitched_bound(
        split.scoring_count, 8 * variance_proxy**2, 2 * variance_proxy, alpha
    )
    nuisance = ranges.compute_lipschitz_constant(split) * ranges.compute_nuisance_error(
        split, alpha
    )
    return 2 * nuisance**2 + squares + mean**2 + 2 * ranges.width * mean


def build_printed_bound(settings: Settings) -> VarianceBound:
    """Return the printed counterpart of the bound that `settings` names."""
    corrected = build_variance_bound(settings)
    if isinstance(corrected, RangeBound):
        return partial(compute_printed_theorem_width, corrected)
    if settings.bound == "clt":
        return partial(compute_printed_clt_width, settings.delta)
    return corrected
