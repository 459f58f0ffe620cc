"""`run_study`: its goals and limits, what it buys, and the pooled estimate."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from support.cli import run_command
from support.studies import (
    CONFOUNDED_GRAPH,
    TRUE_VARIANCES,
    RecordingSource,
    format_nodes,
    make_confounded_frame,
    make_graph,
)

import dagbai
from dagbai.simulate import Experiment

CHEAP_PREDICTOR, EXPENSIVE_PREDICTOR = ({"base": 10, "V": 1, "P": price} for price in (5, 500))
TWO_ROUTES = make_graph("VX", "VY", "XM", "MY")


def make_two_routes_frame(row_count, rng, direct_effect=0.0):
    v, m, noise = rng.normal(size=(3, row_count))
    x = 1 * (rng.random(row_count) < 1 / (1 + np.exp(-v / 2)))
    m += x
    return pd.DataFrame({"V": v, "X": x, "M": m, "Y": m + v + direct_effect * x + noise})


def compute_spending(source, prices):
    return sum(n * sum(prices.get(c, 0) for c in {"base", *cs}) for n, cs in source.requests)


@pytest.mark.parametrize(("prices", "best"), [(CHEAP_PREDICTOR, "PV"), (EXPENSIVE_PREDICTOR, "V")])
def test_total_cost_is_near_the_oracle(prices, best):
    oracle_cost, ratios = 2000 * sum(prices[item] for item in ["base", *best]), []
    target_se = math.sqrt(TRUE_VARIANCES[best] / 2000)
    for seed in range(6):
        source = RecordingSource(seed=seed)
        study = dagbai.run_study(CONFOUNDED_GRAPH, source, prices, se=target_se, seed=seed)
        assert (study.stop, format_nodes(study.best)) == ("goal", best)
        assert study.se <= target_se
        assert study.spent == pytest.approx(compute_spending(source, prices))
        assert [(b.rows, set(b.columns)) for b in study.batches] == source.requests
        assert sum(batch.share for batch in study.batches) == pytest.approx(1)
        assert study.effect == pytest.approx(1, abs=3.5 * target_se)
        ratios.append(study.spent / oracle_cost)
    assert 0.92 < np.mean(ratios) < 1.12


def test_column_is_explored_only_in_a_study_that_can_repay_it():
    def make_frame(row_count, rng):
        frame = make_confounded_frame(row_count, rng)
        return frame.assign(P=rng.normal(size=row_count))  # useless, which only rows can show

    def count_predictor_rows(budget):
        source, prices = RecordingSource(make_frame), {"base": 10, "V": 1, "P": 8}
        dagbai.run_study(CONFOUNDED_GRAPH, source, prices, budget=budget)
        return sum(n for n, columns in source.requests if "P" in columns)

    assert count_predictor_rows(2_000) == 0
    assert 0 < count_predictor_rows(500_000) < 1000


@pytest.mark.parametrize("seed", range(8))
def test_budget_is_spent_and_never_exceeded(seed):
    rng = np.random.default_rng(seed)
    budget, prices = rng.uniform(800, 20_000), CHEAP_PREDICTOR | {"P": rng.uniform(0.1, 30)}
    source, goal = RecordingSource(seed=seed), {"se": 1e-3} if seed % 2 else {}
    study = dagbai.run_study(CONFOUNDED_GRAPH, source, prices, budget=budget, **goal)
    assert budget - sum(prices.values()) < compute_spending(source, prices) <= budget
    assert study.stop == "budget"


def test_power_goal_matches_the_normal_formula():
    study = dagbai.run_study(
        CONFOUNDED_GRAPH, RecordingSource(), CHEAP_PREDICTOR, effect=0.12, power=0.9, alpha=0.01
    )
    assert study.se == pytest.approx(0.12 / (2.5758 + 1.2816), rel=0.02)


@pytest.mark.parametrize(
    ("limits", "is_allowed"),
    [
        ({"visits": 1}, lambda sizes: len(sizes) == 1),
        ({"visits": 3}, lambda sizes: len(sizes) <= 3),
        ({"min_batch": 300}, lambda sizes: min(sizes) >= 300),
        ({"max_batch": 150}, lambda sizes: max(sizes) <= 150),
        ({"batch": 250}, lambda sizes: set(sizes) == {250}),
    ],
)
def test_batch_limits_hold(limits, is_allowed):
    study = dagbai.run_study(
        CONFOUNDED_GRAPH, RecordingSource(), CHEAP_PREDICTOR, se=0.08, **limits
    )
    assert is_allowed([batch.rows for batch in study.batches])
    assert study.stop == ("goal" if study.se <= 0.08 else "visits")


def test_exhausted_table_ends_the_study_short_of_its_goal(tmp_path):
    dagbai.write_graph(CONFOUNDED_GRAPH, tmp_path / "g.dot")
    make_confounded_frame(400).to_csv(tmp_path / "d.csv", index=False)
    arguments = "study", tmp_path / "g.dot", "--data-source", tmp_path / "d.csv", "--se", 0.01
    result = json.loads(run_command(*arguments, "--json").stdout)
    assert (result["stop"], result["rows"]) == ("rows", 400)
    assert "short of its goal" in " ".join(run_command(*arguments).stdout.split())


def test_rare_outcome_does_not_stop_on_a_variance_without_events():
    def make_frame(row_count, rng):
        return make_confounded_frame(row_count, rng).assign(Y=1 * (rng.random(row_count) < 0.01))

    events = []

    def source(row_count, columns, rng=np.random.default_rng(0)):  # noqa: B008
        frame = make_frame(row_count, rng)
        events.append(frame.Y.sum())
        return frame[columns]

    dagbai.run_study(CONFOUNDED_GRAPH, source, EXPENSIVE_PREDICTOR, se=0.1)
    assert sum(events) >= 12


def test_disagreeing_formulas_are_reported_and_not_averaged(tmp_path):
    rng, prices = np.random.default_rng(0), {"base": 10, "V": 1, "M": 1}
    pilot = dagbai.Pilot.new(tmp_path / "p", TWO_ROUTES, prices, kinds=["adjustment", "frontdoor"])
    for columns in (["X", "Y", "V"], ["X", "Y", "M"]):
        pilot.tell(make_two_routes_frame(1500, rng, direct_effect=1)[columns], existing=True)
    result = dagbai.estimate(pilot)
    assert sorted(result.disagreement.effects) == pytest.approx([1, 2], abs=0.3)
    assert [(each.formula, each.rows) for each in result.formulas] == [(result.best, 1500)]
    assert result.effect == pytest.approx(result.disagreement.effects[0], abs=0.05)
    assert "disagree" in run_command("estimate", pilot.path).stdout


def test_pool_of_disjoint_batches_is_the_inverse_variance_mean(tmp_path):
    rng = np.random.default_rng(1)
    pilot = dagbai.Pilot.new(tmp_path / "p", TWO_ROUTES, kinds=["adjustment", "frontdoor"])
    first, second = make_two_routes_frame(3000, rng), make_two_routes_frame(1500, rng)
    pilot.tell(first.drop(columns="M"), existing=True)
    pilot.tell(second.drop(columns="V"), existing=True)
    parts = [
        dagbai.estimate(TWO_ROUTES, first, covariates=["V"]),
        dagbai.estimate(TWO_ROUTES, second, mediators=["M"]),
    ]
    precisions = np.array([part.se**-2 for part in parts])
    result = dagbai.estimate(pilot)
    assert result.se == pytest.approx(precisions.sum() ** -0.5, rel=0.01)
    expected = np.average([part.effect for part in parts], weights=precisions)
    assert result.effect == pytest.approx(expected, abs=0.1 * result.se)
    assert [b.share for b in result.batches] == pytest.approx(
        precisions / precisions.sum(), abs=0.03
    )


def test_study_moves_to_another_formula_when_the_first_has_no_overlap():
    def make_frame(row_count, rng):
        frame = make_two_routes_frame(row_count, rng)
        x = 1 * ((frame.V > 0.5) | (frame.X == 1))
        m = x + rng.normal(size=row_count)
        return frame.assign(X=x, M=m, Y=m + frame.V + rng.normal(size=row_count))

    prices, kinds = {"base": 1, "V": 1, "M": 50}, ["adjustment", "frontdoor"]
    study = dagbai.run_study(TWO_ROUTES, RecordingSource(make_frame), prices, se=0.07, kinds=kinds)
    assert (study.stop, format_nodes(study.best)) == ("goal", "M")
    assert study.effect == pytest.approx(1, abs=0.25)


def test_family_of_many_predictors_is_searched():
    names = [f"P{index}" for index in range(11)]
    graph = make_graph("XY", *((name, "Y") for name in names))

    def make_frame(row_count, rng):
        frame = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
        x = rng.integers(0, 2, row_count)
        return frame.assign(X=x, Y=x + 2 * frame.P3 + frame.P7 + rng.normal(size=row_count))

    prices = {"base": 50} | dict.fromkeys(names, 3)
    study = dagbai.run_study(graph, RecordingSource(make_frame), prices, se=0.04)
    assert study.best.nodes == {"P3", "P7"}
    assert study.spent < 1.2 * 56 * 4 / 0.04**2


def test_recorded_study_resumes_and_equals_the_estimate_from_its_file(tmp_path):
    path, source, seen = tmp_path / "p", RecordingSource(), []

    def interrupt(progress):
        seen.append(progress.rows)
        if len(seen) == 2:
            raise KeyboardInterrupt

    keywords = {"se": 0.08, "record": path, "progress": interrupt}
    with pytest.raises(KeyboardInterrupt):
        dagbai.run_study(CONFOUNDED_GRAPH, source, CHEAP_PREDICTOR, **keywords)
    study = dagbai.run_study(CONFOUNDED_GRAPH, source, CHEAP_PREDICTOR, **keywords)
    uninterrupted = dagbai.run_study(CONFOUNDED_GRAPH, RecordingSource(), CHEAP_PREDICTOR, se=0.08)
    assert study.to_dict() == dagbai.estimate(path).to_dict()
    assert (study.effect, study.spent) == pytest.approx((uninterrupted.effect, uninterrupted.spent))
    with pytest.raises(dagbai.PilotError, match="goal"):
        dagbai.select(CONFOUNDED_GRAPH, source, CHEAP_PREDICTOR, record=path)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "needs one goal"),
        ({"se": 0.1, "effect": 1, "power": 0.8}, "needs one goal"),
        ({"effect": 1}, "needs one goal"),
        ({"se": -1}, "se must be"),
        ({"budget": 30}, "too few"),
        ({"se": 0.1, "epsilon": 0.1}, "no keyword 'epsilon'"),
    ],
)
def test_invalid_goal_is_refused_before_any_purchase(goal, message):
    source = RecordingSource()
    with pytest.raises(dagbai.SettingError, match=message):
        dagbai.run_study(CONFOUNDED_GRAPH, source, CHEAP_PREDICTOR, **goal)
    assert not source.requests


def test_report_has_the_plots_and_an_adaptive_methods_paragraph(tmp_path):
    study = dagbai.run_study(CONFOUNDED_GRAPH, RecordingSource(), CHEAP_PREDICTOR, se=0.1)
    dagbai.write_report(study, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    for phrase in ("Spending against precision", "What was measured when", "design was adaptive"):
        assert phrase in page
    assert "ertifi" not in page
    points = study.plot_precision().lines[0].get_xydata()
    assert points[-1] == pytest.approx([study.spent, study.se])


def test_simulate_charges_a_published_algorithm_for_its_main_study():
    experiment = Experiment(
        paths=[1], populations=1, runs=1, subjects=500, algorithms=["study", "cs-lucb"]
    )
    study, pilot = (result.run for result in experiment.run())
    oracle_cost = study["spent"] / study["cost_ratio"]
    assert pilot["cost_ratio"] == pytest.approx(pilot["spent"] / oracle_cost + 1 + pilot["regret"])
    assert study["cost_ratio"] < pilot["cost_ratio"]
