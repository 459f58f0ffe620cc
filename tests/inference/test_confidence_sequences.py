"""Time-uniform boundaries, checked by seeded simulation and against closed forms."""

import math

import numpy as np
import pytest
from scipy.stats import chi2

from dagbai.inference import calibration, confidence_sequences
from dagbai.inference.confidence_sequences import (
    compute_look_alpha,
    compute_mixture_z,
    compute_normal_mixture_bound,
    compute_ridge_radius,
    compute_spending_z,
    compute_squared_subgaussian_bound,
)


def test_mixture_boundary_is_rarely_crossed_at_any_time():
    walks = np.random.default_rng(0).normal(size=(2000, 5000)).cumsum(axis=1)
    boundary = [compute_mixture_z(n, 0.05) * math.sqrt(n) for n in range(1, 5001)]
    assert 0.01 < (walks > boundary).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("growth", [1.03, 1.25, 3])
def test_crossing_rate_matches_the_alpha_spent(growth):
    counts = np.unique(np.round(80 * growth ** np.arange(math.log(100) / math.log(growth))))
    steps = np.random.default_rng(0).normal(size=(40_000, len(counts)))
    steps *= np.diff(counts, prepend=0) ** 0.5
    looks = zip(counts, [0, *counts], strict=False)
    z = np.array([compute_spending_z(int(n), int(previous), 0.05) for n, previous in looks])
    crossing_rate = (steps.cumsum(axis=1) > z * counts**0.5).any(axis=1).mean()
    elapsed = counts[-1] - calibration.SPENDING_START_ROW_COUNT
    spent_alpha = 0.05 * elapsed / (elapsed + calibration.SPENDING_HALF_ROW_COUNT)
    assert 0.8 < crossing_rate / spent_alpha < 1.07


@pytest.mark.parametrize("variance_proxy", [0.5, 1, 3])
def test_squared_bound_dominates_the_gaussian_cumulant_and_the_printed_lemma_does_not(
    variance_proxy, monkeypatch
):
    monkeypatch.setattr(confidence_sequences, "compute_stitched_bound", lambda n, v, c, _: (v, c))
    variance, scale = compute_squared_subgaussian_bound(100, variance_proxy, 0.05)
    t = np.linspace(-0.499, 0.499, 999) / variance_proxy
    cumulant = -t * variance_proxy - np.log(1 - 2 * t * variance_proxy) / 2  # of W² - λ
    assert (cumulant > 8 * variance_proxy**2 * t**2 / 2).any()
    assert (cumulant <= variance * t**2 / (2 * (1 - scale * abs(t))) + 1e-15).all()
    # The bound must also hold for any W with the sub-Gaussian moments E[W²ᵏ] = 2 k! (2λ)ᵏ.
    t = t[t > 0]
    moment_series = sum(2 * (2 * variance_proxy * t) ** k for k in range(2, 200))
    assert (moment_series <= variance * t**2 / (2 * (1 - scale * t)) * (1 + 1e-9)).all()


@pytest.mark.parametrize("row_count", [1, 10, 1000, 10**6])
@pytest.mark.parametrize("alpha", [0.1, 1e-9])
def test_squared_bound_exceeds_the_exact_chi_square_quantile(row_count, alpha):
    bound = compute_squared_subgaussian_bound(row_count, 1, alpha)
    assert chi2.sf(row_count * (1 + bound), row_count) < alpha / 2


def test_look_alphas_sum_to_alpha():
    total = sum(compute_look_alpha(0.1, look) for look in range(1, 10**5))
    assert total == pytest.approx(0.1, 1e-4)


@pytest.mark.parametrize(
    ("boundary", "term"),
    [
        (compute_normal_mixture_bound, lambda w: w),
        (compute_squared_subgaussian_bound, lambda w: w**2 - 1),
    ],
)
def test_a_running_mean_rarely_ever_crosses_its_boundary(boundary, term):
    counts = np.arange(1, 5001)
    means = term(np.random.default_rng(0).normal(size=(400, len(counts)))).cumsum(axis=1) / counts
    assert (abs(means) > [boundary(n, 1.0, 0.1) for n in counts]).any(axis=1).mean() <= 0.1


def test_the_ridge_sequence_covers_under_an_adaptive_design():
    def has_coverage_failure(rng):
        coefficients, gram, moment = np.array([0.6, -0.8]), np.eye(2), np.zeros(2)
        for _ in range(100):
            x = np.linalg.solve(gram, moment) + rng.normal(0, 0.5, 2)
            gram, moment = gram + np.outer(x, x), moment + x * (x @ coefficients + rng.normal())
            deviation = np.linalg.solve(gram, moment) - coefficients
            radius = compute_ridge_radius(np.linalg.eigvalsh(gram) - 1, 1, 1, 1, 0.2)
            if deviation @ gram @ deviation > radius**2:
                return True
        return False

    assert sum(has_coverage_failure(np.random.default_rng(seed)) for seed in range(50)) <= 10
