"""Time-uniform boundaries: a running mean ever crosses one with at most a given probability."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from dagbai.arrays import Floats
from dagbai.inference.calibration import (
    MIXTURE_TUNING_ROW_COUNT,
    SPENDING_HALF_ROW_COUNT,
    SPENDING_START_ROW_COUNT,
)

_NORMAL = NormalDist()
_BISECTION_STEP_COUNT = 12


def compute_mixture_z(
    row_count: float, alpha: float, tuning_row_count: float = MIXTURE_TUNING_ROW_COUNT
) -> float:
    """Return z such that a mean ever exceeds its limit by z standard errors with probability α.

    This is the one-sided asymptotic confidence sequence of Waudby-Smith et al. (arXiv 2103.06476).
    It holds at every `row_count`, and is tightest near `tuning_row_count`.

    >>> round(compute_mixture_z(1000, 0.05), 2)
    2.78
    """
    log_level = -2 * math.log(min(2 * alpha, 0.5))
    information = row_count * (log_level + math.log1p(log_level)) / tuning_row_count
    log_term = math.log1p(math.sqrt(information + 1) / (2 * alpha))
    return math.sqrt(2 * (1 + 1 / information) * log_term)


@lru_cache(4096)
def compute_spending_z(row_count: int, previous_row_count: int, alpha: float) -> float:
    """Return the critical value of an interim analysis (a look) at `row_count`.

    The probability of a first crossing at this look is the α spent since `previous_row_count` (Lan
    and DeMets 1983), so only looks that occur use α. That probability is Siegmund's (1985)
    approximation for a mean that is monitored at intervals.

    >>> [round(compute_spending_z(1000, previous, 0.025), 2) for previous in (0, 800)]
    [2.35, 2.74]
    """
    look_alpha = alpha * (
        _compute_spent_fraction(row_count) - _compute_spent_fraction(previous_row_count)
    )
    low, high = 1.0, -_NORMAL.inv_cdf(max(look_alpha, 1e-300))
    if previous_row_count <= SPENDING_START_ROW_COUNT:
        return high
    log_growth = math.log(row_count / previous_row_count)
    # Not brentq: importing scipy.optimize takes 0.38 s, 15% of `select` on examples/nhefs.
    for _ in range(_BISECTION_STEP_COUNT):
        z = (low + high) / 2
        if _compute_first_crossing_probability(z, log_growth) > look_alpha:
            low = z
        else:
            high = z
    return high


def _compute_spent_fraction(row_count: int) -> float:
    """Return the fraction of α that is spent by `row_count`. It reaches 1 only in the limit."""
    elapsed = max(row_count - SPENDING_START_ROW_COUNT, 0)
    return 1 - SPENDING_HALF_ROW_COUNT / (SPENDING_HALF_ROW_COUNT + elapsed)


def _compute_first_crossing_probability(z: float, log_growth: float) -> float:
    """Return the crossing rate under continuous monitoring, times the fraction a look detects."""
    half = z * math.sqrt(log_growth) / 2
    cdf = _NORMAL.cdf(half)
    continuous_rate = log_growth * z * _NORMAL.pdf(z) / 2
    return continuous_rate * (cdf - 0.5) / half / (half * cdf + _NORMAL.pdf(half))


def compute_normal_mixture_bound(row_count: float, variance_proxy: float, alpha: float) -> float:
    """Bound |mean - limit|, at all times, for terms that are sub-Gaussian with `variance_proxy`.

    This is the two-sided normal mixture of Howard et al. (2021), and is not asymptotic.
    """
    total = row_count + MIXTURE_TUNING_ROW_COUNT
    log_term = math.log(total / (MIXTURE_TUNING_ROW_COUNT * alpha**2))
    return math.sqrt(variance_proxy * total * log_term) / row_count


def compute_stitched_bound(row_count: float, variance: float, scale: float, alpha: float) -> float:
    """Bound |mean - limit|, at all times, for sub-exponential terms.

    Both tails must have log E[exp(tW)] ≤ variance · t² / 2(1 - scale · |t|). This is the stitched
    boundary of Howard et al. (2021), with epochs that double and the k-th given α · 6/(πk)².
    """
    log_level = -math.log(compute_look_alpha(alpha / 2, math.log2(2 * row_count)))
    root_term = (2**0.25 + 2**-0.25) / math.sqrt(2) * math.sqrt(variance * row_count * log_level)
    linear_term = scale * (math.sqrt(2) + 1) / 2 * log_level
    return (math.hypot(root_term, linear_term) + linear_term) / row_count


def compute_squared_subgaussian_bound(
    row_count: float, variance_proxy: float, alpha: float
) -> float:
    """Bound |mean of W² - E[W²]| for a centred W that is sub-Gaussian with `variance_proxy` λ.

    Such a W has E[W²ᵏ] ≤ 2 k! (2λ)ᵏ. Summing from k = 2, W² has variance term 16λ² and scale 2λ.
    """
    return compute_stitched_bound(row_count, 16 * variance_proxy**2, 2 * variance_proxy, alpha)


def compute_look_alpha(alpha: float, look: float) -> float:
    """Return the significance level of one look, such that those of looks 1, 2, ... sum to α.

    This turns any fixed-sample interval into a confidence sequence (section 3.5 of the paper).
    """
    return 6 * alpha / (math.pi * look) ** 2


def compute_ridge_radius(
    eigenvalues: Floats, penalty: float, variance_proxy: float, max_norm: float, alpha: float
) -> float:
    """Bound ‖θ̂ - θ‖ in the metric of V = XᵀX + penalty · I, at all times, for ridge regression.

    `eigenvalues` are those of XᵀX, the noise is sub-Gaussian with `variance_proxy`, and
    ‖θ‖ ≤ `max_norm` (Abbasi-Yadkori et al. 2011, Theorem 2).
    """
    log_volume = float(np.log1p(eigenvalues / penalty).sum())
    noise_term = math.sqrt(variance_proxy * (log_volume - 2 * math.log(alpha)))
    return noise_term + math.sqrt(penalty) * max_norm
