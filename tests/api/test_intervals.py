import math
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.studies import CONFOUNDED_GRAPH, make_confounded_frame, make_graph

import dagbai
from dagbai.api.inputs import open_inputs
from dagbai.learners.registry import choose_learner
from dagbai.sequential import effect

GRAPH = make_graph("VX", "VY", "XY")


def estimate_effect(dag, frame, covariates, repeats=None, **keywords):
    inputs = open_inputs(dag, frame, None, keywords, has_formula=True)
    arm = inputs.candidates.resolve_formula(covariates, None)
    measurements = inputs.open_measurements(arm.nodes, should_shuffle=False)
    measurements.sample_subjects(len(frame), arm.nodes)
    subjects = np.arange(len(frame))
    return effect.estimate_effect(inputs.candidates, measurements, arm, subjects, 0, 0.95, repeats)


def make_count_frame(*counts):
    """Each pair holds one level's events and rows."""
    rows = [(x, int(i < events)) for x, (events, n) in enumerate(counts) for i in range(n)]
    return pd.DataFrame(rows, columns=["X", "Y"])


@pytest.mark.parametrize(
    "counts", [((20, 900), (0, 45)), ((3, 200), (9, 100)), ((0, 40), (40, 40))]
)
def test_unadjusted_risks_match_wilson_and_newcombe(counts):
    result = estimate_effect(make_graph("XY"), make_count_frame(*counts), [])
    p0, p1 = (events / n for events, n in counts)
    wilson0, wilson1 = (stats.binomtest(*each).proportion_ci(method="wilson") for each in counts)
    assert result.level_means["0"][2:] == pytest.approx(tuple(wilson0), abs=0.002)
    assert result.level_means["1"][2:] == pytest.approx(tuple(wilson1), abs=0.002)
    low = p1 - p0 - math.hypot(p1 - wilson1.low, wilson0.high - p0)
    high = p1 - p0 + math.hypot(wilson1.high - p1, p0 - wilson0.low)
    assert result.effect[2:] == pytest.approx((low, high), abs=0.002)
    assert result.level_means["1"].se > 0.5 / counts[1][1]


def test_level_means_match_closed_form():
    result = estimate_effect(CONFOUNDED_GRAPH, make_confounded_frame(20_000), ["P", "V"])
    variance = 0.25 + 4 + (1 / 0.3 + 1 / 0.7) / 2  # var(V + 2 P) + E[1/e]
    for label, expected in {"0": 0.5, "1": 1.5}.items():
        mean = result.level_means[label]
        assert mean.low < expected < mean.high
        assert mean.se == pytest.approx(math.sqrt(variance / 20_000), rel=0.02)
        assert mean.high - mean.low == pytest.approx(3.92 * mean.se, rel=0.01)


def test_level_means_cover_only_contrasted_levels():
    frame = make_count_frame((5, 50), (10, 50), (20, 50))
    assert [*estimate_effect(make_graph("XY"), frame, [], contrast="2 vs 0").level_means] == [
        "0",
        "2",
    ]
    assert not estimate_effect(make_graph("XY", X={"type": "continuous"}), frame, []).level_means


@pytest.mark.parametrize(("row_count", "expected"), [(300, 10), (12_000, 4), (50_000, 1)])
def test_default_repeats_release_earlier_fits(monkeypatch, row_count, expected):
    references, fit_arm = [], effect.fit_arm

    def record_fit(*arguments):
        assert all(reference() is None for reference in references)
        result = fit_arm(*arguments)
        references.extend(map(weakref.ref, (result.fit.numerators, result.sample)))
        return result

    monkeypatch.setattr(effect, "fit_arm", record_fit)
    estimate_effect(CONFOUNDED_GRAPH, make_confounded_frame(row_count), ["P", "V"])
    assert len(references) == 2 * expected


@pytest.mark.parametrize("seed", range(3))
def test_small_forest_recovers_effect(seed):
    rng = np.random.default_rng(seed)
    v = rng.normal(size=1000)
    x = 1 * (rng.random(1000) < expit(v))
    frame = pd.DataFrame({"V": v, "X": x, "Y": x + v + rng.normal(size=1000)})
    learner = RandomForestRegressor(30), RandomForestClassifier(30)
    result = dagbai.estimate(GRAPH, frame, covariates=["V"], learner=learner, repeats=1)
    assert result.effect == pytest.approx(1, abs=0.25)
    assert result.se < 0.15  # 0.07 with the true nuisances


def test_risk_difference_stays_in_range_with_propensity_near_zero():
    rng = np.random.default_rng(0)
    v = rng.normal(size=400)
    x, y = 1 * (rng.random(400) < expit(1.5 * v)), 1 * (rng.random(400) < expit(v - 1))
    v[0], x[0], y[0] = -7, 1, 1
    frame = pd.DataFrame({"V": v, "X": x, "Y": y})
    result = dagbai.estimate(GRAPH, frame, covariates=["V"], learner="linear")
    assert -1 <= result.low < result.effect < result.high <= 1
    assert result.low < 0 < result.high


@pytest.mark.parametrize(
    ("regressor", "is_weighted"),
    [
        (LinearRegression(), True),
        (make_pipeline(StandardScaler(), LinearRegression()), True),
        (KNeighborsRegressor(100), False),
    ],
)
def test_sklearn_learner_passes_sample_weights(regressor, is_weighted):
    fit = estimate_effect(CONFOUNDED_GRAPH, make_confounded_frame(1000), ["P", "V"], 1).last_fit
    target = 1.0 * (np.random.default_rng(0).random(1000) < 0.5)
    task = SimpleNamespace(
        features=fit.features,
        target=target,
        row_mask=fit.features.row_mask,
        folds=fit.sample.folds,
        is_by_level=False,
        weights=1 + 3 * target,
    )
    expected = np.average(target, weights=task.weights if is_weighted else None)
    assert choose_learner(regressor, 0).predict_mean(task).mean() == pytest.approx(
        expected, abs=0.03
    )
