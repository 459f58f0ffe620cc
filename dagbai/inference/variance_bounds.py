"""Confidence sequences for one arm's variance, from its own rows (section 3 of the paper)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

from dagbai.arrays import Floats
from dagbai.inference.calibration import CORRECTION_VARIANCE_FACTOR, MIN_SUPPORT
from dagbai.inference.confidence_sequences import (
    compute_look_alpha,
    compute_mixture_z,
    compute_normal_mixture_bound,
    compute_ridge_radius,
    compute_squared_subgaussian_bound,
)

MAX_EXPONENT = 700  # math.exp overflows a little above this


@dataclass(frozen=True, slots=True, kw_only=True)
class Constants:
    """The assumptions of the finite-sample bound. Each must hold for every arm.

    Parameters
    ----------
    lipschitz : float
        L: no influence value changes by more than L times the error in the nuisances (and in τ).
    subgaussian : float
        λ: the influence values φ satisfy E[exp(tφ)] ≤ exp(λt²/2).
    nuisance_error : callable
        R(n, α): nuisances fitted on n rows are further than this from the true ones with
        probability at most α.
    """

    lipschitz: float
    subgaussian: float
    nuisance_error: Callable[[int, float], float]


@dataclass(frozen=True, slots=True, kw_only=True)
class SplitEstimate:
    """A variance estimated on rows that the nuisances were not fitted on: equation 1 or 2."""

    variance: float
    training_count: int
    """The number of rows that the nuisances were fitted on."""
    solving_count: int = 0
    """The number of rows that τ was solved on; 0 if the influence function is uncentred."""
    scoring_count: int
    """The number of rows that the variance was evaluated on."""
    loss_variance: float = 0.0
    """The variance of the squared influence, l."""
    implied_loss_variance: float = 0.0
    """The lower bound on `loss_variance` that the fitted propensities imply."""
    correction_variance: float = 0.0
    """The variance of the correction t, through which nuisance error affects the estimate."""
    support: float = math.inf
    """The number of rows in the smallest group that the variance depends on."""
    can_lead: bool = True
    cell_counts: tuple[Floats, ...] = ()
    """If the nuisances are ridge regressions on cells, each one's row count in every cell."""
    contrast: tuple[float, ...] = ()


VarianceBound = Callable[[SplitEstimate, int, float], float]
"""Returns the half-width at an arm's n-th look, of a sequence with error probability α."""


def compute_clt_width(split: SplitEstimate, look: int, alpha: float) -> float:
    """Return section 5's half-width: a normal interval at each look, with nuisances as known."""
    return compute_normal_width(split, compute_look_alpha(alpha, look))


def compute_normal_width(split: SplitEstimate, alpha: float) -> float:
    """Return the half-width of a fixed-sample normal interval with error probability `alpha`."""
    if split.support < MIN_SUPPORT:
        return math.inf
    return -NormalDist().inv_cdf(alpha / 2) * math.sqrt(split.loss_variance / split.scoring_count)


def compute_asymptotic_width(split: SplitEstimate, look: int, alpha: float) -> float:
    """Return a time-uniform half-width that includes the nuisances' first-order error.

    The bound is on the log variance, which is closer to normal; its wider side is returned.
    """
    if split.support < MIN_SUPPORT:
        return math.inf
    scoring_term = max(split.loss_variance, split.implied_loss_variance) / split.scoring_count
    training_term = CORRECTION_VARIANCE_FACTOR * split.correction_variance / split.training_count
    standard_error = math.sqrt(scoring_term + training_term)
    z = compute_mixture_z(split.scoring_count, alpha / 2)
    return split.variance * math.expm1(min(z * standard_error / split.variance, MAX_EXPONENT))


def compute_finite_sample_width(
    split: SplitEstimate,
    lipschitz: float,
    variance_proxy: float,
    nuisance_error: Callable[[float], float],
    alpha: float,
) -> float:
    """Return the half-width of Theorems 1 and 2 with Corollary 1, corrected.

    `nuisance_error(α)` is the boundary for ‖η̂ - η‖. If no influence value has an error above d,
    neither has their standard deviation, so the variance's error is at most 2σ̂d + d². The paper
    omits the first of those terms. A variance is shift-invariant, so the sampling terms concern
    ψ - τ, and need no bound on τ.
    """
    alpha /= 4 if split.solving_count else 3  # a union bound over the boundaries used below
    max_error = lipschitz * nuisance_error(alpha)
    if split.solving_count:  # τ̂ - τ is a mean of influence values, each within `max_error`
        solving_error = compute_normal_mixture_bound(split.solving_count, variance_proxy, alpha)
        max_error += lipschitz * (max_error + solving_error)
    mean_term = compute_normal_mixture_bound(split.scoring_count, variance_proxy, alpha) ** 2
    squares_term = compute_squared_subgaussian_bound(split.scoring_count, variance_proxy, alpha)
    return 2 * math.sqrt(split.variance) * max_error + max_error**2 + squares_term + mean_term


def build_finite_sample_bound(constants: Constants) -> VarianceBound:
    """Return the finite-sample bound under the user's `constants`."""

    def compute_width(split: SplitEstimate, look: int, alpha: float) -> float:
        def compute_nuisance_error(alpha: float) -> float:
            return constants.nuisance_error(split.training_count, compute_look_alpha(alpha, look))

        return compute_finite_sample_width(
            split, constants.lipschitz, constants.subgaussian, compute_nuisance_error, alpha
        )

    return compute_width


@dataclass(frozen=True, slots=True)
class RangeBound:
    """The finite-sample bound for adjustment over cells, with constants derived from ranges.

    The outcome's range is `width`, and every propensity is at least `min_propensity`. Errors in μ
    are measured in units of `width`, so that each nuisance is a mean of values in [0, 1].
    """

    width: float
    min_propensity: float

    def __call__(self, split: SplitEstimate, look: int, alpha: float) -> float:
        return compute_finite_sample_width(
            split,
            self.compute_lipschitz_constant(split),
            self.compute_variance_proxy(split),
            partial(self.compute_nuisance_error, split),
            alpha,
        )

    def compute_lipschitz_constant(self, split: SplitEstimate) -> float:
        """Return L: ψ's slope is at most 1/e - 1 in the row's own μ, 1 in the other, 1/e² in e."""
        magnitudes, e = [abs(weight) for weight in split.contrast], self.min_propensity
        return self.width * (sum(magnitudes) + max(magnitudes) * (1 / e - 2 + 1 / e**2))

    def compute_variance_proxy(self, split: SplitEstimate) -> float:
        """Return λ: a value within h of a centre is sub-Gaussian with h² (Hoeffding's lemma)."""
        magnitudes, e = [abs(weight) for weight in split.contrast], self.min_propensity
        return (self.width * (sum(magnitudes) / 2 + max(magnitudes) * (1 / e - 1))) ** 2

    def compute_nuisance_error(self, split: SplitEstimate, alpha: float) -> float:
        """Bound the error of any cell mean, under a ridge penalty of 1.

        Measured from the middle of the range, a cell's coefficient is at most 1/2.
        """
        nuisance_alpha = alpha / len(split.cell_counts)
        return max(
            compute_ridge_radius(counts, 1, 1 / 4, math.sqrt(len(counts)) / 2, nuisance_alpha)
            / math.sqrt(counts.min() + 1)
            for counts in split.cell_counts
        )
