"""A step among a column's most extreme values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri
from support.studies import make_graph

import dagbai
from dagbai.learners.steps import MAX_TAIL_FRACTION, find_tail_step

GRAPH = make_graph("VX", "VY", "PY", "XY")
MEAN_WEIGHT = 2 + 2 * np.exp(1 / 8)  # E[1/e + 1/(1-e)] for e = expit(V/2)


def make_frame(row_count, rng, shift):
    v, p, noise = rng.normal(size=(3, row_count))
    x = 1 * (rng.random(row_count) < expit(v / 2))
    return pd.DataFrame({"V": v, "P": p, "X": x, "Y": x + v + shift * (p > ndtri(0.99)) + noise})


@pytest.mark.parametrize("seed", range(5))
def test_tail_step_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    scores, variances = rng.normal(size=200), rng.uniform(0.5, 2, 200)
    tails = [tail for k in range(1, 200) for tail in (slice(k), slice(-k, None))]
    expected = max(
        scores[tail].sum() ** 2 / variances[tail].sum()
        for tail in tails
        if variances[tail].sum() <= MAX_TAIL_FRACTION * variances.sum()
    )
    step = find_tail_step(scores, variances)
    assert step.chi2 == pytest.approx(expected)
    assert scores[step.bin_mask].sum() ** 2 / variances[step.bin_mask].sum() == pytest.approx(
        expected
    )


def test_default_learner_explains_step_in_top_percent():
    frame = make_frame(6000, np.random.default_rng(0), shift=8)
    result = dagbai.estimate(GRAPH, frame, covariates=["P", "V"])
    assert result.se**2 * len(frame) == pytest.approx(MEAN_WEIGHT, rel=0.12)


def test_marker_of_rare_subgroup_is_seldom_dropped():
    variance_ratio, error_count = 1 + 5**2 * 0.01 * 0.99, 0
    prices = {"base": 100, "V": 0, "P": 100 * (variance_ratio / 1.06 - 1)}
    for seed in range(30):
        rng = np.random.default_rng(seed)
        result = dagbai.select(
            GRAPH,
            lambda n, columns, rng=rng: make_frame(n, rng, 5)[columns],
            prices,
            budget=120_000,
        )
        error_count += result.certified and "P" not in result.best.covariates
    assert error_count <= 3
