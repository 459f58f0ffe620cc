import dataclasses
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from support.studies import (
    CONFOUNDED_GRAPH,
    MEAN_INVERSE_PROPENSITY_SUM,
    TRUE_VARIANCES,
    RecordingSource,
    estimate_arm_variance,
    format_nodes,
    make_confounded_frame,
    make_graph,
)

import dagbai


def make_prices(p):
    return {"base": 10, "V": 0, "P": p}  # P breaks even at 40


@pytest.mark.parametrize(("price", "best"), [(15, "PV"), (100, "V")])
def test_predictor_is_selected_only_below_break_even_price(price, best):
    result = dagbai.select(CONFOUNDED_GRAPH, RecordingSource(), costs=make_prices(price))
    assert (format_nodes(result.best), result.certified, result.complete) == (best, True, True)
    assert result.regret_bound <= 0.05


def test_adjustment_variances_match_closed_form():
    variances = {
        nodes: estimate_arm_variance(CONFOUNDED_GRAPH, make_confounded_frame(40_000), nodes)
        for nodes in TRUE_VARIANCES
    }
    assert variances == pytest.approx(TRUE_VARIANCES, rel=0.04)


def test_ratio_interval_coverage_with_tied_arms():
    runs = [
        dagbai.select(
            CONFOUNDED_GRAPH, make_confounded_frame(600, s), costs=make_prices(40), epsilon=0
        )
        for s in range(100)
    ]
    miss_count = sum(not run.arms[1].low < 1 < run.arms[1].high for run in runs)
    assert miss_count <= 10
    assert [run.stop for run in runs].count("rows") == 100 - miss_count


def test_select_terminates_with_tied_arms():
    assert dagbai.select(
        CONFOUNDED_GRAPH, RecordingSource(), costs=make_prices(40), epsilon=0.1
    ).certified


@pytest.mark.parametrize("budget", [1200, 7777.7, 50_000, 200_000])
def test_spend_is_exact_and_within_budget(budget):
    dag, costs = make_graph("VX", "VY", "PY", "QY", "XY"), make_prices(40) | {"Q": 0.1}
    source = RecordingSource(
        lambda n, rng: make_confounded_frame(n, rng).assign(Q=rng.normal(size=n))
    )
    result = dagbai.select(dag, source, costs=costs, budget=budget, epsilon=0)
    expected_spend = sum(
        n * (10 + sum(costs.get(c, 0) for c in columns)) for n, columns in source.requests
    )
    assert result.spent == pytest.approx(expected_spend)
    assert budget - 50.1 < result.spent <= budget
    assert (result.rows, result.stop) == (sum(n for n, _ in source.requests), "budget")


def test_resolved_rival_columns_are_not_requested():
    source = RecordingSource(
        lambda n, rng: make_confounded_frame(n, rng).assign(Q=rng.normal(size=n))
    )
    dagbai.select(
        make_graph("VX", "VY", "PY", "QY", "XY"), source, costs=make_prices(40) | {"Q": 500}
    )
    assert "Q" not in source.requests[-1][1]
    assert 0 < sum(n for n, columns in source.requests if "Q" in columns) < 150


def make_rare_stratum_frame(n, rng):
    """The propensity is 0.03 where V = 1, so adjusting for V has larger weights than for Z."""
    v = 1 * (rng.random(n) < 0.15)
    z = np.where(rng.random(n) < 0.7, v, 1 * (rng.random(n) < 0.15))
    x = 1 * (rng.random(n) < np.where(v, 0.03, 0.5))
    return pd.DataFrame({"V": v, "Z": z, "X": x, "Y": x + rng.normal(size=n)})


@pytest.mark.parametrize(("row_count", "best"), [(60, "Z"), (200, "Z"), (3000, "Z"), (1000, "V")])
def test_select_error_rate_with_rare_large_weights(row_count, best):
    def compute_mean_weight(probabilities, propensities):
        return sum(
            probability / (e * (1 - e))
            for probability, e in zip(probabilities, propensities, strict=True)
        )

    v_given_z = (0.3 * 0.15, 0.7 + 0.3 * 0.15)
    variance_v = compute_mean_weight((0.85, 0.15), (0.5, 0.03))
    variance_z = compute_mean_weight((0.85, 0.15), [0.5 - 0.47 * v for v in v_given_z])
    costs = {"base": 0, "V": 1, "Z": variance_v / variance_z * (1.07 if best == "V" else 1 / 1.07)}
    error_count = 0
    for seed in range(60):
        frame = make_rare_stratum_frame(row_count, np.random.default_rng(seed))
        result = dagbai.select(make_graph("VX", "VZ", "ZY", "XY"), frame, costs=costs)
        error_count += format_nodes(result.best) != best and result.regret_bound < 0.07
    assert error_count <= binom.ppf(0.99, 60, 0.05)


def test_select_error_rate_with_saturating_propensity():
    """A linear logit overestimates V's largest weights. Z is pure noise, with variance 4."""

    def compute_propensity(v):
        return 1 / (1 + np.exp(-2.5 * np.tanh(v)))

    def make_frame(n, rng):
        v, z, noise = rng.normal(size=(3, n))
        return pd.DataFrame(
            {"V": v, "Z": z, "X": 1 * (rng.random(n) < compute_propensity(v)), "Y": noise}
        )

    variance_v = norm.expect(lambda v: 1 / (compute_propensity(v) * compute_propensity(-v)))
    costs, dag = {"V": 1, "Z": 1.06 * variance_v / 4}, make_graph("VX", "VZ", "ZY", "XY")
    results = [
        dagbai.select(dag, make_frame(700, np.random.default_rng(s)), costs) for s in range(100)
    ]
    assert sum(format_nodes(r.best) == "Z" and r.regret_bound < 0.06 for r in results) <= 5


def test_regret_bound_is_infinite_with_few_rows():
    assert math.isinf(
        dagbai.select(
            CONFOUNDED_GRAPH, make_confounded_frame(40), costs=make_prices(1)
        ).regret_bound
    )


@pytest.mark.parametrize("mediator", ["discrete", "continuous"])
def test_frontdoor_variance_matches_closed_form(mediator):
    def make_frame(n, rng):
        x = rng.integers(0, 2, n)
        m = 1.0 * (rng.random(n) < 0.3 + 0.4 * x)
        m = m if mediator == "discrete" else 0.5 * x + rng.normal(size=n)
        return pd.DataFrame({"X": x, "M": m, "Y": m + rng.normal(size=n)})

    # The χ² divergence between M | X=1 and M | X=0, plus 4 Var(M | X).
    expected = 0.16 / 0.21 + 4 * 0.21 if mediator == "discrete" else math.expm1(0.25) + 4
    frame = make_frame(30_000, np.random.default_rng(0))
    assert estimate_arm_variance(make_graph("XM", "MY"), frame, mediators="M") == pytest.approx(
        expected, rel=0.05
    )


def test_missing_values_increase_variance_per_recruited_subject():
    frame, rng = make_confounded_frame(40_000), np.random.default_rng(1)
    frame.loc[(frame.V == 1) & (rng.random(len(frame)) < 0.5), "Y"] = np.nan
    frame.loc[rng.random(len(frame)) < 0.2, "P"] = np.nan
    result = dagbai.select(CONFOUNDED_GRAPH, frame, costs=make_prices(30))
    expected = {
        "V": 1.5 * 5 * MEAN_INVERSE_PROPENSITY_SUM,
        "PV": 1.5 * MEAN_INVERSE_PROPENSITY_SUM / 0.8,
    }
    assert {
        k: estimate_arm_variance(CONFOUNDED_GRAPH, frame[["X", "Y", *k]], k) for k in expected
    } == pytest.approx(expected, rel=0.05)
    assert any("outcome" in note and "missing" in note for note in result.notes)


def test_missing_values_reactivate_dominated_arm():
    frame = make_confounded_frame(4000)
    assert [format_nodes(arm) for arm in dagbai.select(CONFOUNDED_GRAPH, frame).arms] == ["PV"]
    frame.loc[np.random.default_rng(1).random(4000) < 0.92, "P"] = np.nan
    assert format_nodes(dagbai.select(CONFOUNDED_GRAPH, frame).best) == "V"


def test_outcome_dependent_missingness_excludes_arm():
    frame = make_confounded_frame(3000)
    frame.loc[frame.Y > 2, "P"] = np.nan
    result = dagbai.select(CONFOUNDED_GRAPH, frame, costs=make_prices(1))
    assert [(format_nodes(arm), arm.status) for arm in result.arms] == [
        ("V", "best"),
        ("PV", "excluded"),
    ]
    assert "'P'" in result.arms[1].reason


def test_single_arm_requires_no_source_and_only_one_batch():
    assert "complete" in dagbai.select(CONFOUNDED_GRAPH).notes[-1]
    source = RecordingSource()
    result = dagbai.select(CONFOUNDED_GRAPH, source)
    assert (len(source.requests), result.spent, result.certified) == (1, result.rows, True)
    assert result.best.variance == pytest.approx(MEAN_INVERSE_PROPENSITY_SUM, rel=0.4)


def test_select_keeps_sampling_with_rare_treatment():
    def make_frame(n, rng):
        frame = make_confounded_frame(n, rng)
        return frame.assign(X=1 * (rng.random(n) < expit(-4.5 + frame.V)))

    result = dagbai.select(CONFOUNDED_GRAPH, RecordingSource(make_frame), costs=make_prices(1))
    assert (format_nodes(result.best), result.certified) == ("PV", True)
    assert result.rows > 400


@pytest.mark.parametrize(
    "learner", ["trees", LinearRegression(), (LinearRegression(), LogisticRegression())], ids=str
)
def test_select_accepts_sklearn_learners(learner):
    result = dagbai.select(
        CONFOUNDED_GRAPH, RecordingSource(), costs=make_prices(5), learner=learner
    )
    assert (format_nodes(result.best), result.certified) == ("PV", True)


def test_select_with_multi_column_node():
    frame = make_confounded_frame(2000).assign(noise=np.random.default_rng(1).normal(size=2000))
    dag = make_graph("VX", "VY", "QY", "XY", Q={"columns": ["noise", "P"]})
    assert format_nodes(dagbai.select(dag, frame, costs={"base": 10, "V": 0, "Q": 9}).best) == "QV"


def test_selection_is_frozen_and_converts_to_frame():
    updates = []
    result = dagbai.select(
        CONFOUNDED_GRAPH, make_confounded_frame(500), costs=make_prices(5), progress=updates.append
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.certified = False
    assert list(result.to_frame().cost) == [15, 10]
    assert re.search("adjust for P, V.*15.*certified", repr(result))
    assert (updates[-1].rows, updates[-1].rivals) == (result.rows, 0)


FRAME = make_confounded_frame(400)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"treatment": "x"}, "'x'.*Did you mean 'X'"),
        ({"graph": make_graph("XY", latent="X"), "treatment": "X"}, "'X'.*latent"),
        ({"graph": make_graph("VX", "VY"), "costs": None}, "path from 'X' to 'Y'"),
        (
            {"graph": make_graph("VX", "VY", "PY", "XY", latent="V")},
            "(?i)no .*adjustment set",
        ),
        ({"costs": {"base": 1, "V": 1}}, "no price for 'P'"),
        ({"costs": make_prices(-2)}, "'P'.*-2"),
        ({"costs": {"V": 0, "P": 1}}, "cost"),
        ({"source": None}, "source"),
        ({"source": 3}, "got int"),
        ({"source": FRAME.rename(columns={"P": "PP"})}, "'P'.*Did you mean 'PP'"),
        ({"source": FRAME[:6]}, "(?i)(too few|insufficient).*'X'"),
        ({"source": FRAME[:0]}, "no rows"),
        ({"source": FRAME.assign(X=1)}, "'X'.*only.*'1'"),
        ({"source": FRAME.assign(Y=1)}, "'Y'.*(same value|constant)"),
        ({"source": FRAME.assign(X=[*FRAME.X[1:], 2])}, "'X'.*3 levels.*'0', '1', '2'"),
        ({"source": FRAME.assign(X=FRAME.V)}, "(overlap|ositivity).*'V'"),
        ({"source": FRAME.assign(P=np.inf)}, "'P'.*inf.*row 1"),
        (
            {"source": lambda n, columns: make_confounded_frame(n - 1)},
            "80.*79|79.*80",
        ),
        ({"source": lambda n, columns: np.zeros((n, 4))}, "ndarray"),
        (
            {"source": RecordingSource(lambda n, rng: make_confounded_frame(n, rng).assign(X=0))},
            "'X'.*only",
        ),
        ({"budget": 100}, " 6 subjects"),
        ({"delta": 1}, "delta.*1"),
        ({"epsilon": math.nan}, "epsilon.*nan"),
        ({"kinds": ["backdoor"]}, "kinds.*'backdoor'"),
        ({"learner": object()}, "learner"),
    ],
)
def test_select_rejects_invalid_input(overrides, message):
    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.select(
            **{"graph": CONFOUNDED_GRAPH, "source": FRAME, "costs": make_prices(5)} | overrides
        )


def test_variance_is_median_unbiased_with_heavy_tailed_weights():
    def make_frame(seed):
        v, noise, u = np.random.default_rng(seed).normal(size=(3, 2000))
        return pd.DataFrame({"V": v, "X": 1 * (norm.cdf(u) < expit(2.2 * v)), "Y": v + noise})

    variances = [
        estimate_arm_variance(make_graph("VX", "VY", "XY"), make_frame(seed), "V")
        for seed in range(60)
    ]
    assert np.median(variances) == pytest.approx(2 + 2 * math.exp(2.2**2 / 2), rel=0.12)


def make_labelled_frame(n, rng):
    frame = make_confounded_frame(n, rng)
    return frame.assign(X=np.where(frame.X, "high", "low"))


def test_misspelled_contrast_is_rejected_early():
    source = RecordingSource(make_labelled_frame)
    with pytest.raises(dagbai.DataError, match="Did you mean 'high'"):
        dagbai.select(CONFOUNDED_GRAPH, source, contrast="hihg vs low")
    assert sum(n for n, _ in source.requests) < 300


def test_rare_level_outside_contrast_does_not_block_selection():
    frame = make_labelled_frame(5000, 0)
    frame.loc[0, "X"] = "middle"
    result = dagbai.select(
        CONFOUNDED_GRAPH, frame, {"base": 10, "V": 0, "P": 1}, contrast="high vs low"
    )
    assert (format_nodes(result.best), result.certified) == ("PV", True)


def test_selection_is_isolated_from_graph_mutation():
    dag = CONFOUNDED_GRAPH.copy()
    result = dagbai.select(dag, make_confounded_frame(200))
    before = result.draw().svg
    dag.add_edge("U", "Y")
    assert result.draw().svg == before
