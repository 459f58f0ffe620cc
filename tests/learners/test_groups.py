"""Categories, integer codes, collinear columns and curves, against closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.studies import RecordingSource, estimate_arm_variance, format_nodes, make_graph

import dagbai
from dagbai.learners.groups import estimate_group_variance

CONFOUNDER_GRAPH = make_graph("SX", "SY", "XY")
PREDICTOR_GRAPH = make_graph("SY", "XY")


def test_group_variance_matches_enumerated_pairs():
    rng = np.random.default_rng(0)
    groups, is_used = rng.integers(0, 25, 80), rng.random(80) < 0.8
    residual = is_used * (rng.normal(size=25)[groups] + rng.normal(size=80))
    variance, information = is_used * rng.uniform(0.2, 2, (2, 80))
    products = scale = null_variance = 0.0
    for i, j in itertools.combinations(np.flatnonzero(is_used), 2):
        if groups[i] == groups[j]:
            weight = 1 / np.sum(is_used & (groups == groups[i]))
            products += weight * residual[i] * residual[j]
            scale += weight * information[i] * information[j]
            null_variance += weight**2 * variance[i] * variance[j]
    actual = estimate_group_variance(groups, residual, variance, information)
    assert actual == pytest.approx((products / scale, products / np.sqrt(null_variance)))


def test_group_variance_z_is_standardised_without_group_effects():
    rng = np.random.default_rng(1)
    groups, variance = rng.integers(0, 100, 400), rng.uniform(0.2, 5, 400)
    z_scores = [
        estimate_group_variance(groups, residual, variance, np.ones(400)).z
        for residual in rng.normal(0, np.sqrt(variance), (2000, 400))
    ]
    assert (np.mean(z_scores), np.std(z_scores)) == pytest.approx((0, 1), abs=0.07)


def test_group_variance_is_zero_without_pairs():
    ones = np.ones(5)
    assert estimate_group_variance(np.arange(5), np.arange(5.0), ones, ones) == (0, 0)


@pytest.mark.parametrize("learner", ["auto", "linear"])
@pytest.mark.parametrize("gap", [0.1, 0.01, 1e-4])
def test_difference_of_collinear_confounders_is_adjusted(learner, gap):
    rng = np.random.default_rng(2)
    common, difference, noise = rng.normal(size=(3, 2000))
    x = 1 * (rng.random(2000) < expit(difference))
    frame = pd.DataFrame(
        {"A": common, "B": common + gap * difference, "X": x, "Y": x + 2 * difference + noise}
    )
    graph = make_graph("AX", "AY", "BX", "BY", "XY")
    result = dagbai.estimate(graph, frame, covariates=["A", "B"], learner=learner, repeats=1)
    assert abs(result.effect - 1) < 3 * result.se
    assert result.se == pytest.approx(np.sqrt((2 + 2 * np.exp(0.5)) / 2000), rel=0.2)


def make_site_frame(row_count, seed, site_count=50, confounding=0.0):
    """The effect is 1, the site effects have variance 4, and the noise has variance 1."""
    rng = np.random.default_rng(seed)
    effects = np.random.default_rng(site_count).normal(size=site_count)
    site = rng.integers(0, site_count, row_count)
    site_effect = ((effects - effects.mean()) / effects.std())[site]
    x = 1 * (rng.random(row_count) < expit(confounding * site_effect))
    return pd.DataFrame({"S": site, "X": x, "Y": x + 2 * site_effect + rng.normal(size=row_count)})


@pytest.mark.parametrize("stride", [1, 37])
def test_integer_site_codes_are_adjusted_as_a_confounder(stride):
    frame = make_site_frame(3000, 3, confounding=0.8)
    design = np.column_stack([frame.X, np.eye(50)[frame.S]])
    fixed_effects_slope = np.linalg.lstsq(design, frame.Y, rcond=None)[0][0]
    frame["S"] = 100 + stride * frame.S
    result = dagbai.estimate(CONFOUNDER_GRAPH, frame, covariates=["S"], repeats=1)
    assert result.effect == pytest.approx(fixed_effects_slope, abs=result.se)
    assert result.se < 0.05


def test_integer_site_codes_reduce_the_variance_as_a_predictor():
    frame = make_site_frame(3000, 4)
    assert estimate_arm_variance(PREDICTOR_GRAPH, frame, "S", learner="auto") == pytest.approx(
        4, rel=0.12
    )
    assert format_nodes(dagbai.select(PREDICTOR_GRAPH, frame, {"base": 1, "S": 1}).best) == "S"


def test_sampler_with_150_categories_is_not_an_identifier():
    def make_frame(row_count, rng):
        frame = make_site_frame(row_count, rng, site_count=150)
        return frame.assign(S=[f"site-{site}" for site in frame.S])

    selection = dagbai.select(PREDICTOR_GRAPH, RecordingSource(make_frame), {"base": 1, "S": 1})
    assert (format_nodes(selection.best), selection.certified) == ("S", True)


def make_marker_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    x, (marker, noise) = rng.integers(0, 2, row_count), rng.normal(size=(2, row_count))
    return pd.DataFrame({"S": marker, "X": x, "Y": x + 2 * np.sin(5 * marker) + noise})


def test_oscillating_marker_reduces_the_variance_to_the_noise():
    frame = make_marker_frame(3000, 5)
    variance = estimate_arm_variance(PREDICTOR_GRAPH, frame, "S", learner="auto")
    assert variance == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_select_buys_an_oscillating_marker(seed):
    """Cost × variance is 1.5 × 4 with the marker, and 1 × 12 without."""
    source = RecordingSource(make_marker_frame, seed)
    assert format_nodes(dagbai.select(PREDICTOR_GRAPH, source, {"base": 2, "S": 1}).best) == "S"
