import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import binom, nct, norm, t
from support.cli import run_command
from support.studies import (
    CONFOUNDED_GRAPH,
    MEAN_INVERSE_PROPENSITY_SUM,
    TRUE_VARIANCES,
    RecordingSource,
    format_nodes,
    make_confounded_frame,
    make_graph,
)

import dagbai
from dagbai.goals import Goal
from dagbai.planning.sample_size import compute_study_size
from dagbai.planning.variance_sources import VarianceInterval

PRICES = {"base": 10, "V": 0, "P": 15}  # P breaks even at 40
FRAME = make_confounded_frame(20_000)


def get_options_by_role(plan):
    return {option.role: option for option in plan.options}


def test_subject_count_matches_closed_form():
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, se=0.1)
    assert (format_nodes(plan.best), plan.best.rows, plan.budget) == (
        "PV",
        20_000,
        25 * plan.subjects,
    )
    assert (
        plan.subjects_low < TRUE_VARIANCES["PV"] / 0.01 < plan.subjects_high < 1.06 * plan.subjects
    )
    assert get_options_by_role(plan)["cheapest"].subjects == pytest.approx(
        TRUE_VARIANCES["V"] / 0.01, rel=0.04
    )


def test_budget_and_power_goals_match_closed_form():
    by_budget = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, budget=10_010)
    assert (by_budget.subjects, by_budget.budget) == (400, 10_000)
    assert by_budget.se_low < math.sqrt(MEAN_INVERSE_PROPENSITY_SUM / 400) < by_budget.se_high
    by_power = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, effect=-0.3, power=0.9)
    # The normal power exceeds the goal by the allowances for the t quantile and for overfitting.
    assert 0.9 < norm.cdf(0.3 / by_power.se - 1.959964) < 0.91


def test_subject_count_includes_attrition():
    incomplete = FRAME.assign(Y=FRAME.Y.mask(FRAME.index % 4 == 0))
    plan = dagbai.plan(CONFOUNDED_GRAPH, incomplete, PRICES, se=0.1)
    assert plan.subjects == pytest.approx(MEAN_INVERSE_PROPENSITY_SUM / 0.75 / 0.01, rel=0.04)


@pytest.mark.parametrize("price", [0, 15, 100])
def test_break_even_price_is_independent_of_current_price(price):
    """At price 0 the frontier has one arm, so the dominated arm must be enumerated again."""
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES | {"P": price}, se=0.1)
    entries = {entry.item: entry for entry in plan.break_even}
    assert entries["P"].price == pytest.approx(40, rel=0.06)
    assert (entries["P"].bought, entries["V"].price) == (price < 40, math.inf)


def test_instrument_raises_cost_and_variance_of_everything_baseline():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(I=FRAME.X + rng.normal(size=len(FRAME)))
    dag, prices = make_graph("VX", "VY", "PY", "IX", "XY"), PRICES | {"I": 5}
    everything = get_options_by_role(dagbai.plan(dag, frame, prices, se=0.1))["everything"]
    assert (format_nodes(everything.arm), everything.arm.cost, everything.at_least) == (
        "IPV",
        30,
        False,
    )
    assert everything.variance > 1.3 * MEAN_INVERSE_PROPENSITY_SUM
    assert get_options_by_role(dagbai.plan(dag, RecordingSource(), prices, se=0.1))[
        "everything"
    ].at_least


def test_plan_samples_callable_until_variance_is_precise():
    source = RecordingSource()
    plan = dagbai.plan(CONFOUNDED_GRAPH, source, PRICES, se=0.1)
    assert 1.1 < plan.subjects_high / plan.subjects_low <= 1.1**2 + 0.01
    assert plan.selection.spent == 25 * sum(n for n, _ in source.requests)
    assert (
        dagbai.plan(CONFOUNDED_GRAPH, RecordingSource(), PRICES, se=0.1, rows=500).best.rows == 500
    )
    assert (
        dagbai.plan(
            CONFOUNDED_GRAPH, RecordingSource(), PRICES, se=0.1, pilot_budget=6000
        ).selection.spent
        == 6000
    )


def test_subject_interval_coverage_with_tied_arms():
    plans = [
        dagbai.plan(CONFOUNDED_GRAPH, make_confounded_frame(300, s), PRICES | {"P": 40}, se=0.1)
        for s in range(80)
    ]
    covered_count = sum(
        p.subjects_low <= TRUE_VARIANCES[format_nodes(p.best)] / 0.01 <= p.subjects_high
        for p in plans
    )
    assert binom.ppf(0.01, 80, 0.9) <= covered_count < 80


def test_plan_from_pilot_file_does_not_modify_it(tmp_path):
    pilot = dagbai.Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES)
    pilot.tell(FRAME[:3000])
    before = pilot.path.read_bytes()
    assert dagbai.plan(pilot, se=0.01).subjects == pytest.approx(
        MEAN_INVERSE_PROPENSITY_SUM / 0.01**2 - 3000, rel=0.1
    )
    assert (
        format_nodes(dagbai.plan(CONFOUNDED_GRAPH, pilot.path, PRICES | {"P": 90}, se=0.1).best)
        == "V"
    )
    assert (
        json.loads(run_command("plan", pilot.path, "--budget", 2500, "--json").stdout)["subjects"]
        == 100
    )
    assert "seed" in run_command("plan", pilot.path, "--se", 1, "--seed", 2).stderr
    assert dagbai.check(pilot).passed
    assert pilot.path.read_bytes() == before


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "goal|se.*budget.*effect|effect.*power"),
        ({"se": 1, "budget": 5}, "goal|se.*budget.*effect|effect.*power"),
        ({"effect": 1}, "goal|se.*budget.*effect|effect.*power"),
        ({"se": 0}, r"\bse\b.*0"),
        ({"effect": 1, "power": 80}, "power.*80"),
        ({"budget": 3}, "(?i)budget.*subject"),
    ],
)
def test_plan_rejects_invalid_goal(goal, message):
    with pytest.raises(dagbai.SettingError, match=message):
        dagbai.plan(CONFOUNDED_GRAPH, FRAME[:500], PRICES, **goal)


def test_plan_matches_shared_cases(shared):
    def plan_case(case, *costs):
        directory = shared / "cases" / case
        return dagbai.plan(*(directory / f for f in ("graph.dot", "data.csv", *costs)), se=0.1)

    assert plan_case("yes-no-treatment").subjects == pytest.approx(634, rel=0.02)
    prices = {e.item: e.price for e in plan_case("price-below-break-even", "costs.csv").break_even}
    assert prices["scan"] == pytest.approx(64, rel=0.03)


def test_plan_has_minimum_subject_count():
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME[:500], PRICES, se=5)
    assert plan.subjects == 20
    assert "subjects" in plan.notes[-1]


def test_plan_uses_all_rows_for_ties_and_diagnostics():
    incomplete = FRAME.assign(Y=FRAME.Y.mask(FRAME.index % 40 == 0))
    plan = dagbai.plan(CONFOUNDED_GRAPH, incomplete, PRICES | {"P": 28}, se=0.1, epsilon=0.5)
    assert plan.selection.rows == len(FRAME)
    assert "tied" not in get_options_by_role(plan)  # the other arm is 32% more expensive
    assert any("500 of 20,000" in note for note in plan.notes)

    confounded = FRAME.assign(P=FRAME.P + 0.1 * FRAME.X)  # the graph lacks the edge X -> P
    selection = dagbai.select(CONFOUNDED_GRAPH, confounded, PRICES)
    plan = dagbai.plan(CONFOUNDED_GRAPH, confounded, PRICES, se=0.1)
    for result in (selection, plan):
        assert (result.certified, bool(result.disagreement)) == (False, True)


def test_plan_notes_cheaper_rival_with_few_rows(tmp_path):
    pilot = dagbai.Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES)
    pilot.tell(FRAME[:40])
    pilot.tell(FRAME[40:900].drop(columns="P"))
    notes = dagbai.plan(pilot, se=0.1).notes
    assert any("'adjust for P, V'" in note and "40 rows" in note for note in notes)


@pytest.mark.parametrize(("effect", "power"), [(0.5, 0.8), (-0.2, 0.95)])
def test_power_goal_matches_noncentral_t(effect, power):
    def compute_power(n):
        return nct.sf(t.ppf(0.975, n - 1), n - 1, abs(effect) * math.sqrt(n))

    expected = next(n for n in range(5, 1000) if compute_power(n) >= power)
    size = compute_study_size(Goal(effect=effect, power=power), 1, VarianceInterval(1, 1, 1, 1000))
    assert size.subjects == pytest.approx(expected, abs=1)


def test_power_goal_holds_on_average_over_variance_error():
    error = 0.4
    factor = math.exp(norm.ppf(0.95) * error)
    variance = VarianceInterval(1, 1 / factor, factor, 100)
    n = compute_study_size(Goal(effect=0.02, power=0.9), 1, variance).subjects

    def compute_weighted_power(z):
        true_variance = math.exp(error**2 / 2 + error * z)
        return norm.pdf(z) * norm.cdf(0.02 * math.sqrt(n / true_variance) - norm.ppf(0.975))

    assert quad(compute_weighted_power, -8, 8)[0] == pytest.approx(0.9, abs=0.001)


def make_binary_pilot(reference_risk):
    """A quarter of 8,000 rows are treated. Both levels have exactly `reference_risk`."""
    index = np.arange(8000)
    return pd.DataFrame({"X": 1 * (index < 2000), "Y": 1 * (index % 100 < 100 * reference_risk)})


@pytest.mark.parametrize(("reference_risk", "effect"), [(0.05, 0.1), (0.3, -0.15), (0.9, 0.06)])
def test_binary_power_matches_exact_power_of_newcombe_interval(reference_risk, effect):
    plan = dagbai.plan(
        make_graph("XY"), make_binary_pilot(reference_risk), effect=effect, power=0.8
    )
    risks = {"0": reference_risk, "1": reference_risk + effect}
    assert plan.risks == pytest.approx(risks, abs=1e-4)
    assert json.loads(json.dumps(plan.to_dict()))["risks"] == plan.risks

    def enumerate_wilson_intervals(n, risk):
        counts, z = np.arange(n + 1), norm.ppf(0.975)
        centre = (counts + z**2 / 2) / (n + z**2)
        margin = z * np.sqrt(counts * (n - counts) / n + z**2 / 4) / (n + z**2)
        return binom.pmf(counts, n, risk), counts / n, centre - margin, centre + margin

    sizes = {"0": round(0.75 * plan.subjects), "1": round(0.25 * plan.subjects)}
    lower, higher = (
        enumerate_wilson_intervals(sizes[x], risks[x]) for x in sorted(risks, key=risks.get)
    )
    margin = np.hypot.outer(higher[1] - higher[2], lower[3] - lower[1])
    power = higher[0] @ (np.subtract.outer(higher[1], lower[1]) > margin) @ lower[0]
    assert power == pytest.approx(0.805, abs=0.015)


@pytest.mark.parametrize("effect", [-0.06, 0.96])
def test_binary_power_rejects_impossible_risk(effect):
    with pytest.raises(dagbai.SettingError, match=f"effect={effect}.*risk"):
        dagbai.plan(make_graph("XY"), make_binary_pilot(0.05), effect=effect, power=0.8)


@pytest.mark.parametrize("slope", [0.5, 1.5, 2.5])
@pytest.mark.parametrize("seed", range(4))
def test_plan_and_estimate_agree_on_variance(slope, seed):
    rng = np.random.default_rng(seed)
    v = rng.normal(size=1500)
    x = 1 * (rng.random(1500) < expit(slope * v))
    frame = pd.DataFrame({"V": v, "X": x, "Y": x + v + rng.normal(size=1500)})
    dag = make_graph("VX", "VY", "XY")
    expected = 1500 * dagbai.estimate(dag, frame, covariates=["V"]).se ** 2
    assert dagbai.plan(dag, frame, se=0.1).best.variance == pytest.approx(expected, rel=0.05)


def test_unraced_baseline_is_compared_on_same_rows():
    """N is independent noise, so the saving is its share of the cost."""
    rng = np.random.default_rng(0)
    frame = make_confounded_frame(90_000)
    frame = frame.assign(
        N=rng.normal(size=len(frame)), Y=frame.Y + rng.lognormal(0, 1.7, len(frame))
    )
    dag = make_graph("VX", "VY", "XY", "VN")
    plan = dagbai.plan(dag, frame, {"base": 8, "V": 0, "N": 2}, se=0.1)
    everything = get_options_by_role(plan)["everything"]
    assert format_nodes(everything.arm) == "NV"
    assert 1 - plan.budget / everything.budget == pytest.approx(0.2, abs=0.01)


def test_rival_is_tied_only_within_epsilon():
    roles = set()
    for seed in range(12):
        frame = make_confounded_frame(100, seed)
        plan = dagbai.plan(CONFOUNDED_GRAPH, frame, PRICES | {"P": 40}, se=0.01, epsilon=0.1)
        for rival in (option for option in plan.options if option.role in ("tied", "open")):
            assert (rival.role == "tied") == (rival.budget <= 1.1 * plan.budget)
            roles.add(rival.role)
    assert roles == {"tied", "open"}


def test_plan_for_a_standard_error_allows_for_overfitting():
    rng, names = np.random.default_rng(0), [f"V{index}" for index in range(30)]
    frame = pd.DataFrame(rng.normal(size=(6000, len(names))), columns=names)
    frame["X"] = rng.integers(2, size=len(frame))
    frame["Y"] = frame.X + frame[names].sum(axis=1) + rng.normal(size=len(frame))
    graph = make_graph("VY", "XY", V={"columns": names})
    options = {"learner": "linear", "require": ["V"]}

    count = dagbai.plan(graph, frame, se=0.06, **options).subjects

    parts = (frame[start : start + count] for start in range(0, 4 * count, count))
    errors = [dagbai.estimate(graph, part, covariates=["V"], **options).se for part in parts]
    assert count > 1.05 * 4 / 0.06**2
    assert np.mean(errors) == pytest.approx(0.06, rel=0.05)
