"""Two-phase plans, and estimates from two-phase data."""

import json

import numpy as np
import pandas as pd
import pytest
from support.cli import run_command
from support.paths import SHARED_DIRECTORY
from support.studies import (
    TWO_PHASE_EDGES,
    TWO_PHASE_GRAPH,
    TWO_PHASE_PRICES,
    make_cohort,
    make_graph,
)

import dagbai

SURVIVAL = {"type": "survival", "columns": ["time", "status"]}


def draw_second_phase(frame, probabilities, columns, seed=0):
    frame = frame.assign(probability=probabilities)
    is_unsampled = np.random.default_rng(seed).random(len(frame)) >= frame.probability
    return frame.assign(**{name: frame[name].mask(is_unsampled) for name in columns})


def test_plan_for_a_proxy_of_the_outcome_matches_the_closed_form():
    """With a correlation ρ, the best fraction is √(c₁ (1 - ρ²) / (c₂ ρ²))."""
    rng = np.random.default_rng(0)
    x, (proxy, noise) = rng.integers(0, 2, 6000), rng.normal(size=(2, 6000))
    frame = pd.DataFrame({"X": x, "S": proxy, "Y": 0.9 * proxy + 0.19**0.5 * noise})
    prices = {"base": 1, "S": 1, "Y": 100}
    plan = dagbai.plan(make_graph("XY", "YS"), frame, prices, se=0.02, phases=2)
    assert plan.phase1_variables == {"X", "S"}
    fraction = plan.phase2_subjects / plan.subjects
    assert fraction == pytest.approx((2 * 0.19 / 81) ** 0.5, rel=0.2)
    assert plan.budget == pytest.approx(4 * (0.9 * 2**0.5 + 19**0.5) ** 2 / 0.02**2, rel=0.1)
    assert plan.get_sampling_probabilities(frame).mean() == pytest.approx(fraction, rel=0.05)


def test_planned_study_reaches_its_standard_error_at_its_cost():
    plan = dagbai.plan(TWO_PHASE_GRAPH, make_cohort(1500), TWO_PHASE_PRICES, se=0.03, phases=2)
    assert (plan.second_phase.variables, "P" in plan.phase1_variables) == ({"B"}, True)
    errors, costs = [], []
    for seed in range(1, 8):  # one study's standard error has a long upper tail
        frame = make_cohort(plan.subjects, seed)
        frame = draw_second_phase(frame, plan.get_sampling_probabilities(frame), "B", 100 + seed)
        keywords = {"sampling_probability": "probability", "repeats": 1}
        result = dagbai.estimate(TWO_PHASE_GRAPH, frame, covariates=["A", "B"], **keywords)
        assert result.effect == pytest.approx(1, abs=3 * result.se)
        errors.append(result.se)
        costs.append(6 * len(frame) + 200 * frame.B.count())
    assert np.median(errors) == pytest.approx(0.03, rel=0.1)
    assert np.mean(costs) == pytest.approx(plan.budget, rel=0.04)


def test_second_phase_is_suggested_only_where_it_pays():
    frame, cheap_prices = make_cohort(800), TWO_PHASE_PRICES | {"base": 50, "B": 1}
    notes = dagbai.plan(TWO_PHASE_GRAPH, frame, TWO_PHASE_PRICES, se=0.03).notes
    assert any("phases=2" in note for note in notes)
    notes = dagbai.plan(TWO_PHASE_GRAPH, frame, cheap_prices, se=0.03).notes
    assert not any("phases=2" in note for note in notes)
    plan = dagbai.plan(TWO_PHASE_GRAPH, frame, cheap_prices, se=0.03, phases=2)
    assert plan.phase2_subjects == plan.subjects
    assert (plan.get_sampling_probabilities(frame) == 1).all()


def test_bundle_is_paid_once_in_its_phase(tmp_path):
    prices = tmp_path / "costs.csv"
    prices.write_text("item,cost,covers\nbase,4,\nP,1,\npanel,200,A B\n")
    plan = dagbai.plan(TWO_PHASE_GRAPH, make_cohort(1000), prices, se=0.03, phases=2)
    phase = plan.second_phase
    assert (phase.variables, phase.phase1_price, phase.phase2_price) == ({"A", "B"}, 5, 200)


def test_noise_proxies_do_not_inflate_the_saving():
    frame, rng = make_cohort(400), np.random.default_rng(1)
    noise = {name: rng.normal(size=400) for name in "CDEFGHIJKLMN"}
    graph = make_graph(*TWO_PHASE_EDGES, *(f"B{name}" for name in noise))
    prices = TWO_PHASE_PRICES | dict.fromkeys(noise, 0.001)
    expected = dagbai.plan(TWO_PHASE_GRAPH, frame, TWO_PHASE_PRICES, se=0.03, phases=2)
    plan = dagbai.plan(graph, frame.assign(**noise), prices, se=0.03, phases=2)
    assert plan.two_phase_saving == pytest.approx(expected.two_phase_saving, rel=0.1)


@pytest.mark.parametrize(
    ("expensive", "keywords"),
    [
        ("B", {"scale": "ratio"}),
        ("X", {"scale": "odds-ratio", "estimand": "att"}),
        ("Y", {"weights": "weight", "cluster": "site"}),
        ("B", {"horizon": 1}),
        ("B", {"estimand": "late"}),
        ("B", {"effect_model": "constant"}),
        ("M", {"kinds": ["frontdoor"]}),
    ],
)
def test_estimand_is_planned_sampled_and_estimated_in_two_phases(expensive, keywords):
    frame, rng = make_cohort(4000), np.random.default_rng(1)
    time, censoring = rng.exponential(np.exp(-frame.Y / 2)), rng.exponential(3, 4000)
    frame = frame.assign(
        M=frame.X + rng.normal(size=4000),
        I=np.where(rng.random(4000) < 0.7, frame.X, 1 - frame.X),
        time=np.minimum(time, censoring),
        status=1 * (time < censoring),
        weight=rng.uniform(1, 2, 4000),
        site=np.arange(4000) // 5,
        Y=1 * (frame.Y > 1),
    )
    edges = [*TWO_PHASE_EDGES, *(["IX", "BI"] if keywords.get("estimand") == "late" else [])]
    if expensive == "M":
        edges, frame["Y"] = ["XM", "MY"], frame.M + 0.3 * rng.normal(size=4000)
    graph = make_graph(*edges, Y=SURVIVAL if "horizon" in keywords else {})
    prices = dict.fromkeys(["base", *graph.nodes - {"X", "Y"}], 1) | {expensive: 200}
    keywords |= {"learner": "linear"}
    expected = dagbai.estimate(graph, frame, prices, repeats=1, **keywords)
    plan = dagbai.plan(graph, frame, prices, se=expected.se, phases=2, **keywords)
    assert expensive in plan.second_phase.variables
    cohort = frame.drop(columns=expensive)
    for _ in range(2):
        cohort = dagbai.select_subsample(graph, cohort, prices, budget=100_000, **keywords).frame
        cohort[expensive] = frame[expensive].where(cohort.is_sampled)
    result = dagbai.estimate(graph, cohort, prices, repeats=1, **keywords)
    convert = np.log if "scale" in keywords else float
    assert convert(result.effect) == pytest.approx(convert(expected.effect), abs=3 * result.se)
    assert 0.95 < result.se / expected.se < 2.5


@pytest.mark.parametrize("name", ["probability", None])
def test_outcome_dependent_sample_gives_the_cohorts_effect(name):
    full = make_cohort(8000).assign(Y=lambda rows: 1 * (rows.Y > 2.5))
    frame = draw_second_phase(full, np.where(full.Y, 1, 0.15), "B")
    expected = dagbai.estimate(TWO_PHASE_GRAPH, full, covariates=["A", "B"], repeats=1)
    result = dagbai.estimate(
        TWO_PHASE_GRAPH, frame, covariates=["A", "B"], sampling_probability=name, repeats=2
    )
    assert result.effect == pytest.approx(expected.effect, abs=2 * result.se)
    assert result.se < 1.6 * expected.se


@pytest.mark.parametrize(
    ("change_frame", "message"),
    [
        (lambda rows: rows.assign(probability=1 / rows.probability), "at most 1"),
        (lambda rows: rows.assign(probability=rows.probability * rows.X), "above 0"),
        (lambda rows: rows.assign(probability=rows.probability.where(rows.B.notna())), "missing"),
        (lambda rows: rows.assign(B=rows.B.where(rows.X == 1)), "no sampled row|Too few rows"),
        (lambda rows: rows.assign(probability=rows.probability / 3), "does not fit"),
    ],
)
def test_invalid_probabilities_are_refused(change_frame, message):
    full = make_cohort(2000)
    frame = change_frame(draw_second_phase(full, np.where(full.X, 0.5, 0.2), "B"))
    with pytest.raises(dagbai.DataError, match=message):
        dagbai.estimate(
            TWO_PHASE_GRAPH, frame, covariates=["A", "B"], sampling_probability="probability"
        )


def test_strata_are_in_the_text_the_json_and_the_report(tmp_path):
    graph, data, costs, report = (tmp_path / v for v in ("g.dot", "d.csv", "c.csv", "r.html"))
    dagbai.write_graph(TWO_PHASE_GRAPH, graph)
    make_cohort(1000).to_csv(data, index=False)
    pd.Series(TWO_PHASE_PRICES, name="cost").to_csv(costs, index_label="item")
    command = "plan", graph, "--data-source", data, "--costs", costs, "--se", 0.03, "--phases", 2
    document = json.loads(run_command(*command, "--json").stdout)
    text, strata = (
        run_command(*command, "--report", report).stdout,
        document["second_phase"]["strata"],
    )
    assert sum(each["sampled"] for each in strata) == pytest.approx(
        document["phase2_subjects"], abs=8
    )
    assert all(each["description"] in text for each in strata)
    assert "Cost against the phase-2 fraction" in report.read_text()


def test_case_cohort_agrees_with_the_full_cohort():
    directory = SHARED_DIRECTORY / "studies" / "nwtco"
    if not directory.exists():
        pytest.skip("The shared studies are absent.")
    expected = json.loads((directory / "reference.json").read_text())["difference"]["effect"]
    result = dagbai.estimate(
        directory / "graph.dot", directory / "case_cohort.csv", sampling_probability="probability"
    )
    assert result.effect == pytest.approx(expected, abs=result.se)


def test_many_cheap_covariates_cost_a_second_phase_little_precision():
    """B is irrelevant, so the full cohort's standard error is attainable."""
    rng, names = np.random.default_rng(0), [*"ABCDEFGHIJKLMNOP"]
    frame = pd.DataFrame(rng.normal(size=(2000, len(names))), columns=names)
    frame["X"] = rng.integers(2, size=len(frame))
    frame["Y"] = frame.X + frame.A + rng.normal(size=len(frame))
    frame["B"] = frame.B.where(rng.random(len(frame)) < 0.2)
    graph = make_graph("XY", *(f"{name}Y" for name in names))
    result = dagbai.estimate(
        graph, frame.assign(p=0.2), covariates=names, sampling_probability="p", repeats=1
    )
    assert 1 <= result.se / np.sqrt(4 / len(frame)) < 1.3
