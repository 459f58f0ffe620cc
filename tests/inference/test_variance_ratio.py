"""The bound on a variance ratio, on synthetic losses."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import binom, norm, sem

from dagbai.arrays import TruncationTerms
from dagbai.bandits.moves import estimate_move
from dagbai.inference.variance_ratio import ArmLosses, compare_variances, estimate_log_ratio

ONES = np.ones(1000)


def make_losses(loss=ONES, in_sample=None, correction=0.0, expected_loss=0.0, **fields):
    ones = np.ones((1, len(loss)))
    losses = ArmLosses(
        subjects=np.arange(len(loss)),
        loss=np.array([loss, loss if in_sample is None else in_sample]),
        nuisance_correction=correction * ones.repeat(2, axis=0),
        propensity=ones,
        expected_loss=expected_loss * ones,
        support=len(loss),
    )
    return replace(losses, **fields)


def compute_upper_width(a, b, z):
    interval = compare_variances(a, b).compute_interval(z)
    return interval.high - interval.estimate


# Each maps a severity to two arms whose ratio is increasingly likely to be understated.
GUARDS = {
    "nuisance correction": lambda x: (
        make_losses(correction=x * np.resize([-1, 1], 1000)),
        make_losses(),
    ),
    "model-implied variance": lambda x: (make_losses(expected_loss=3 * x), make_losses()),
    "overfitting": lambda x: (make_losses(), make_losses((1 + x) * ONES, ONES / (1 + x))),
    "selected terms": lambda x: (make_losses(), make_losses(selected_term_count=round(10 * x))),
    "tail count": lambda x: (
        make_losses(truncation=TruncationTerms(count_correction=x)),
        make_losses(),
    ),
    "extrapolation": lambda x: (make_losses(truncation=TruncationTerms(x)), make_losses()),
    "misspecification": lambda x: (
        make_losses(expected_loss=x / 4, truncation=TruncationTerms()),
        make_losses(),
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_margin_increases_with_the_severity_of_each_guard(guard):
    z = 2 if guard in ("nuisance correction", "model-implied variance") else 0
    widths = [compute_upper_width(*GUARDS[guard](x), z) for x in (0, 0.5, 1, 2)]
    assert all(wider > narrower + 1e-3 for narrower, wider in pairwise(widths))


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("severity", [0, 1])
def test_search_and_race_have_the_same_margin(guard, severity):
    centre, other = GUARDS[guard](severity)
    comparison, move = compare_variances(centre, other), estimate_move(centre, other)
    margin = comparison.upper_margin
    assert move.error_variance**0.5 / move.ratio == pytest.approx(margin.standard_error)
    assert move.to_lower_bound(0).ratio == pytest.approx(
        math.exp(-comparison.compute_interval(0).high)
    )


def test_standard_error_is_that_of_the_mean_corrected_loss():
    correction = np.resize([-0.5, 0.5], 1000)
    width = compute_upper_width(make_losses(correction=correction), make_losses(), 1)
    assert width == pytest.approx(sem(ONES - 2 * correction))


def test_model_implied_standard_error_is_that_of_squared_normal_residuals():
    squares = 3 * np.random.default_rng(0).normal(size=10**6) ** 2
    width = compute_upper_width(make_losses(expected_loss=3), make_losses(), 1)
    assert width == pytest.approx(squares.std() / math.sqrt(1000), rel=0.01)


def test_standard_error_follows_the_sampling_design():
    class PairedDesign:
        def index_units(self, subjects):
            return subjects // 2

    loss = np.random.default_rng(0).chisquare(1, 500)
    a, b = (make_losses(values, design=PairedDesign()) for values in (loss.repeat(2), ONES))
    assert estimate_log_ratio(a, b)[1] == pytest.approx(sem(loss / loss.mean()))


def test_common_noise_cancels_on_shared_subjects_but_the_margin_stays_positive():
    loss = np.random.default_rng(0).chisquare(1, 1000)
    later = make_losses(2 * loss[400:], subjects=np.arange(400, 1000))
    widths = []
    for stop in (550, 700, 1000):
        earlier = make_losses(loss[:stop])
        assert estimate_log_ratio(earlier, later) == pytest.approx((-math.log(2), 0), abs=1e-12)
        interval = compare_variances(earlier, later).compute_interval(3)
        assert (interval.low + interval.high) / 2 == pytest.approx(-math.log(2))
        widths.append(interval.high - interval.estimate)
    assert widths[-1] > 0
    assert widths == pytest.approx([4 * widths[-1], 2 * widths[-1], widths[-1]])


@pytest.mark.parametrize("row_count", [100, 400, 2000])
@pytest.mark.parametrize("population", ["independent", "rare large loss"])
def test_upper_bound_covers_the_true_ratio(population, row_count):
    rng, failure_count = np.random.default_rng(0), 0
    for _ in range(500):
        loss_a, loss_b = rng.chisquare(1, (2, row_count))
        log_ratio = 0
        if population == "rare large loss":  # over a third of samples contain no such subject
            loss_a = loss_b + 10 * (rng.random(row_count) < 1 / row_count)
            log_ratio = math.log1p(10 / row_count)
        comparison = compare_variances(make_losses(loss_a), make_losses(loss_b))
        failure_count += comparison.compute_interval(norm.isf(0.05)).high < log_ratio
    assert failure_count <= binom.ppf(0.99, 500, 0.05)


def test_extrapolated_variance_counts_against_a_leader_but_for_it_only_in_large_samples():
    def compute_high(row_count, extrapolated_a, extrapolated_b, **terms):
        a, b = (
            make_losses(np.ones(row_count), truncation=TruncationTerms(extrapolated, **terms))
            for extrapolated in (extrapolated_a, extrapolated_b)
        )
        return compare_variances(a, b).compute_interval(0).high

    assert compute_high(500, 0, 0.5) == pytest.approx(0, abs=1e-12)
    assert compute_high(500, 0.5, 0.5) == pytest.approx(0, abs=1e-12)
    assert compute_high(500, 0.5, 0) >= math.log(2)  # covers a term twice as large as fitted
    highs = [compute_high(row_count, 0, 0.5) for row_count in (40_000, 400_000)]
    assert -math.log(1.5) < highs[1] < highs[0] < 0
    assert highs[1] < -0.8 * math.log(1.5)
    assert highs[1] + 0.1 <= compute_high(400_000, 0, 0.5, count_correction=-0.1) <= 1e-12
