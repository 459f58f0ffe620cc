"""Values that are missing at random, in populations whose effects have closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.studies import RecordingSource, format_nodes, make_graph

import dagbai

CONFOUNDER_GRAPH = make_graph("VX", "VY", "XY")
MEDIATOR_GRAPH = make_graph("XM", "MY", "XY")
MEDIATOR_PRICES = {"base": 10, "M": 3}
PREDICTOR_GRAPH = make_graph("PY", "XY")


def mask_column(frame, column, response_probability, rng):
    is_observed = rng.random(len(frame)) < response_probability
    return frame.assign(**{column: frame[column].where(is_observed)})


def assert_consistent(result, expected, max_se):
    assert result.effect == pytest.approx(expected, abs=3 * result.se)
    assert result.se < max_se


def make_mediator_frame(row_count, seed=0):
    """The total effect is 3. Dropout follows M, so complete rows give about 2.5."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, row_count)
    m = x + rng.normal(size=row_count)
    frame = pd.DataFrame({"X": x, "M": m, "Y": x + 2 * m + rng.normal(size=row_count)})
    return mask_column(frame, "Y", expit(1.5 - 1.2 * m), rng)


def make_predictor_frame(row_count, seed=0):
    """The effect is 1. Treated subjects with a high P drop out, which biases the crude arm."""
    rng = np.random.default_rng(seed)
    x, p = rng.integers(0, 2, row_count), rng.normal(size=row_count)
    frame = pd.DataFrame({"X": x, "P": p, "Y": x + p + rng.normal(size=row_count)})
    return mask_column(frame, "Y", expit(1 - 1.2 * x * p), rng)


def make_confounder_frame(row_count, rng, is_binary=False):
    v = rng.normal(size=row_count)
    x = 1 * (rng.random(row_count) < expit(0.8 * v))
    y = x + 1.5 * v + rng.normal(size=row_count)
    if is_binary:
        y = 1 * (rng.random(row_count) < expit(x + 1.5 * v - 1))
    return pd.DataFrame({"V": v, "X": x, "Y": y})


def compute_risk(treatment):
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    return np.average(expit(treatment + 1.5 * nodes - 1), weights=weights)


@pytest.mark.parametrize("covariates", [[], None])
def test_estimate_corrects_dropout_that_follows_a_mediator(covariates):
    frame = make_mediator_frame(8000)
    assert frame.groupby("X").Y.mean().diff().iloc[-1] < 2.7
    result = dagbai.estimate(MEDIATOR_GRAPH, frame, covariates=covariates, repeats=1)
    assert_consistent(result, 3, max_se=0.07)


@pytest.mark.parametrize("column", ["V", "X"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_estimate_corrects_missingness_that_follows_the_outcome(column, is_binary):
    rng = np.random.default_rng(1)
    frame = make_confounder_frame(12_000, rng, is_binary)
    other = frame.X if column == "V" else frame.V
    logit = 1.5 - (2 if is_binary else 0.6) * frame.Y + 0.5 * other
    frame = mask_column(frame, column, expit(logit), rng)
    result = dagbai.estimate(CONFOUNDER_GRAPH, frame, covariates=["V"], repeats=1)
    expected_means = [compute_risk(0), compute_risk(1)] if is_binary else [0, 1]
    max_se = 0.015 if is_binary else 0.04
    assert_consistent(result, expected_means[1] - expected_means[0], max_se)
    assert (result.rows, result.used) == (12_000, frame[column].count())
    for mean, expected in zip(
        sorted(result.means, key=lambda mean: mean.level), expected_means, strict=True
    ):
        assert mean.mean == pytest.approx(expected, abs=3 * mean.se)
        assert mean.low < mean.mean < mean.high
        assert mean.se < max_se


def test_standard_error_matches_the_efficiency_bound_under_dropout():
    """With half of the outcomes missing, the bound is 4 Var(Y | X, P) / 0.5."""
    rng = np.random.default_rng(2)
    x, (p, noise) = rng.integers(0, 2, 6000), rng.normal(size=(2, 6000))
    frame = mask_column(pd.DataFrame({"X": x, "P": p, "Y": x + p + noise}), "Y", 0.5, rng)
    result = dagbai.estimate(PREDICTOR_GRAPH, frame, covariates=["P"], repeats=1)
    assert result.se == pytest.approx(np.sqrt(8 / 6000), rel=0.05)


@pytest.mark.parametrize(("column", "predictor"), [("Y", "M"), ("M", "Y"), ("X", "Y")])
def test_front_door_corrects_missing_values(column, predictor):
    rng = np.random.default_rng(3)
    u, mediator_noise, noise = rng.normal(size=(3, 8000))
    x = 1 * (rng.random(8000) < expit(u))
    m = x + mediator_noise
    frame = pd.DataFrame({"X": x, "M": m, "Y": m + u + noise})
    frame = mask_column(frame, column, expit(1.2 - 0.6 * frame[predictor]), rng)
    graph = make_graph("UX", "UY", "XM", "MY", latent="U")
    assert_consistent(dagbai.estimate(graph, frame, mediators=["M"], repeats=1), 1, max_se=0.06)


@pytest.mark.parametrize(("column", "predictor"), [("Y", "V"), ("V", "Y"), ("X", "Y")])
def test_continuous_treatment_corrects_missing_values(column, predictor):
    rng = np.random.default_rng(4)
    v, treatment_noise, noise = rng.normal(size=(3, 8000))
    x = 0.5 * v + treatment_noise
    frame = pd.DataFrame({"V": v, "X": x, "Y": 0.5 * x + v + noise})
    frame = mask_column(frame, column, expit(1 - 0.8 * frame[predictor]), rng)
    graph = make_graph("VX", "VY", "XY", X={"type": "continuous"})
    assert_consistent(dagbai.estimate(graph, frame, covariates=["V"], repeats=1), 0.5, max_se=0.03)


def test_select_buys_and_reports_the_auxiliary_node():
    selection = dagbai.select(MEDIATOR_GRAPH, make_mediator_frame(2000), MEDIATOR_PRICES)
    assert (format_nodes(selection.best), selection.best.cost) == ("", 13)
    assert selection.buy == {"M": 3}
    assert "the formula's variables, and M;" in " ".join(selection.notes)


def test_select_does_not_buy_a_mediator_unrelated_to_dropout():
    rng = np.random.default_rng(5)
    frame = make_mediator_frame(2000)
    frame["Y"] = frame.X + 2 * frame.M + rng.normal(size=2000)
    selection = dagbai.select(MEDIATOR_GRAPH, mask_column(frame, "Y", 0.7, rng), MEDIATOR_PRICES)
    assert (selection.buy, selection.best.cost) == ({}, 10)


def test_unpriced_auxiliary_node_raises_cost_error():
    with pytest.raises(dagbai.CostError, match="'M', which predicts missing"):
        dagbai.select(MEDIATOR_GRAPH, make_mediator_frame(2000), {"base": 10})


def test_plan_charges_for_the_auxiliary_node_and_includes_the_dropout():
    plan = dagbai.plan(MEDIATOR_GRAPH, make_mediator_frame(6000), MEDIATOR_PRICES, se=0.1)
    # The bound is the sum over levels of 2 (Var(2M | X) + E[1/π | X]), and 1/π is 1 + log-normal.
    variance = sum(2 * (4 + 1 + np.exp(1.2 * x - 1.5 + 1.2**2 / 2)) for x in (0, 1))
    assert plan.subjects == pytest.approx(variance / 0.1**2, rel=0.1)
    assert (plan.buy, plan.budget) == ({"M": 3}, 13 * plan.subjects)


def test_select_from_a_table_buys_the_predictor_of_dropout():
    """On complete data, P would halve the variance at 6 times the cost."""
    selection = dagbai.select(PREDICTOR_GRAPH, make_predictor_frame(2000), {"base": 1, "P": 5})
    assert (selection.buy, selection.best.cost) == ({"P": 5}, 6)


@pytest.mark.parametrize("seed", range(5))
def test_select_from_a_sampler_buys_the_predictor_of_dropout(seed):
    source = RecordingSource(make_predictor_frame, seed)
    selection = dagbai.select(PREDICTOR_GRAPH, source, {"base": 1, "P": 5})
    assert (selection.buy, selection.certified) == ({"P": 5}, True)
    assert selection.spent == sum(
        row_count * (1 + 5 * ("P" in columns)) for row_count, columns in source.requests
    )


def test_pilot_with_dropout_matches_select(tmp_path):
    prices = {"base": 1, "P": 5}
    expected = dagbai.select(PREDICTOR_GRAPH, RecordingSource(make_predictor_frame), prices)
    pilot = dagbai.Pilot.new(tmp_path / "study.pilot", PREDICTOR_GRAPH, prices)
    source = RecordingSource(make_predictor_frame)
    while not (request := pilot.ask()).done:
        pilot.tell(source(request.rows, list(request.columns)))
    assert pilot.status().selection.to_dict() == expected.to_dict()


@pytest.mark.parametrize("is_categorical", [True, False])
def test_estimate_refuses_a_group_without_complete_rows(is_categorical):
    frame = make_confounder_frame(3000, np.random.default_rng(6))
    frame["Y"] = frame.Y.where(frame.V < 0.7)
    if is_categorical:
        frame["V"] = np.where(frame.V < 0.7, "low", "high")
    with pytest.raises(dagbai.DataError, match="no overlap"):
        dagbai.estimate(CONFOUNDER_GRAPH, frame, covariates=["V"])


def test_estimate_refuses_a_covariate_that_high_outcomes_lack():
    frame = make_confounder_frame(3000, np.random.default_rng(7))
    frame["V"] = frame.V.where(frame.Y < 1.5)
    with pytest.raises(dagbai.DataError, match="no overlap between complete and incomplete rows"):
        dagbai.estimate(CONFOUNDER_GRAPH, frame, covariates=["V"])
