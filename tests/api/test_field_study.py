"""A pilot file with a goal, and the pooling and crediting of any pilot file's rows."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support.cli import run_command
from support.paths import ROOT
from support.studies import (
    CONFOUNDED_GRAPH,
    TRUE_VARIANCES,
    RecordingSource,
    make_confounded_frame,
)

import dagbai
from dagbai import Pilot

PRICES = {"base": 10, "V": 1, "P": 5}


def answer_requests(pilot, source, max_count=50):
    for _ in range(max_count):
        if (request := pilot.ask()).done:
            break
        pilot.tell(source(request.rows, list(request.columns)))
    return request


def make_identified_frame(row_count, seed, first_id):
    return make_confounded_frame(row_count, seed).assign(id=first_id + np.arange(row_count))


@pytest.mark.parametrize(
    "goal", [{"se": 0.08}, {"total_budget": 9000}, {"effect": 0.3, "power": 0.8}]
)
def test_ask_and_tell_end_as_run_study_does(tmp_path, goal):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, **goal)
    keywords = {name.removeprefix("total_"): value for name, value in goal.items()}
    expected = dagbai.run_study(CONFOUNDED_GRAPH, RecordingSource(), PRICES, **keywords)
    assert answer_requests(pilot, RecordingSource()).stop == expected.stop
    result = pilot.status().estimate
    assert result.to_frame().rows.tolist() == expected.to_frame().rows.tolist()
    assert (result.effect, result.se) == pytest.approx((expected.effect, expected.se))


def test_status_forecasts_the_cost_and_hides_the_effect(tmp_path):
    def make_frame(row_count, rng):
        frame = make_confounded_frame(row_count, rng)
        return frame.assign(Y=frame.Y + 76542 * frame.X)

    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, se=0.04)
    assert pilot.status().study.best is None
    answer_requests(pilot, RecordingSource(make_frame), 4)
    status, report = pilot.status(), tmp_path / "r.html"
    remaining_count = TRUE_VARIANCES["PV"] * (0.04**-2 - status.study.se**-2)
    assert status.study.remaining_cost == pytest.approx(16 * remaining_count, rel=0.25)
    assert (status.estimate, status.best.nodes) == (None, {"P", "V"})
    for flags in ([], ["--json"], ["--show-effect"]):
        text = run_command("pilot", "status", pilot.path, "--report", report, *flags).stdout
        for output in (text, report.read_text()):
            assert ("76,54" in output or "7654" in output) == ("--show-effect" in flags)


def test_format_1_pilot_continues_with_a_goal(tmp_path):
    pilot = Pilot(shutil.copy(ROOT / "tests" / "version-1.pilot", tmp_path / "p"))
    rows, before = pilot.export(), dagbai.estimate(pilot)
    assert run_command("pilot", "amend", pilot.path, "--se", before.se / 1.5).exit_code == 0
    rng = np.random.default_rng(0)

    def resample_rows(row_count, columns):
        frame = rows.dropna().sample(row_count, replace=True, random_state=rng)
        frame["Y"] = frame["Y"].astype(float) + rng.normal(0, 1e-3, row_count)
        if missing := [name for name in columns if name.lower() in ("id", "subject")]:
            frame[missing[0]] = rng.integers(10**6, 10**12, row_count)
        return frame[columns]

    assert answer_requests(pilot, resample_rows).stop == "goal"
    after = dagbai.estimate(pilot)
    assert after.se <= before.se / 1.5
    assert after.batches[0].share > 0
    pd.testing.assert_frame_equal(pilot.export()[: len(rows)], rows, check_dtype=False)


def test_goal_replaces_the_limits_of_an_exhausted_pilot(tmp_path):
    pilot, source = (
        Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, budget=800),
        RecordingSource(),
    )
    assert answer_requests(pilot, source).stop == "budget"
    pilot.amend(se=0.01, total_budget=3000)
    assert answer_requests(pilot, source).stop == "budget"
    assert 3000 - 16 < pilot.status().spent <= 3000
    pilot.amend(effect=0.4, power=0.8, total_budget=None)
    assert answer_requests(pilot, source).stop == "goal"
    assert pilot.status().study.goal.se is None


@pytest.mark.parametrize("keywords", [{"budget": 100}, {"epsilon": 0.1}, {"algorithm": "cs-se"}])
def test_certificate_keywords_are_refused_beside_a_goal(tmp_path, keywords):
    with pytest.raises(dagbai.SettingError, match=f"'{next(iter(keywords))}' has no effect"):
        Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, se=0.1, **keywords)
    assert not (tmp_path / "p").exists()


@pytest.fixture
def pilot(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, id_column="id", min_batch=500)
    pilot.tell(make_identified_frame(pilot.ask().rows, 0, 0))
    return pilot


def test_pilot_and_main_table_are_pooled_with_each_subject_once(pilot):
    main = make_identified_frame(2000, 1, 1000)
    expected_se = (500 / TRUE_VARIANCES["PV"] + 2000 / TRUE_VARIANCES["V"]) ** -0.5
    result = dagbai.estimate(pilot, main.drop(columns="P"))
    assert (result.rows, result.se) == (2500, pytest.approx(expected_se, rel=0.07))
    stacked = pd.concat([make_identified_frame(500, 0, 0), main]).drop(columns="P")
    repeated = dagbai.estimate(pilot, stacked)
    assert (repeated.rows, repeated.effect) == (2500, pytest.approx(result.effect))
    assert any("500 subjects" in note for note in repeated.notes)
    named = dagbai.estimate(pilot, main, covariates=["V"])
    assert named.effect == pytest.approx(
        dagbai.estimate(CONFOUNDED_GRAPH, stacked, covariates=["V"]).effect
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (make_identified_frame(300, 1, 490), "id '490'.* has other values"),
        (make_identified_frame(300, 1, 1000).assign(id=np.arange(300) // 2 + 1000), "repeats"),
        (make_confounded_frame(300, 1), "'id'"),
    ],
)
def test_conflicting_ids_are_refused(pilot, frame, message):
    with pytest.raises(dagbai.DataError, match=message):
        dagbai.estimate(pilot, frame)


def test_repeated_rows_are_refused_without_ids(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES)
    pilot.tell(make_confounded_frame(300)[:100])
    with pytest.raises(dagbai.DataError, match="100 subjects"):
        dagbai.estimate(pilot, make_confounded_frame(300))


def test_plan_credits_the_pilot_and_nets_its_cost(pilot):
    plan = dagbai.plan(pilot, se=0.04)
    from_table = dagbai.plan(CONFOUNDED_GRAPH, make_confounded_frame(500), PRICES, se=0.04)
    assert (plan.credited_subjects, plan.pilot_cost) == (pytest.approx(500, abs=1), 500 * 16)
    assert plan.subjects + 500 == pytest.approx(from_table.subjects, rel=0.05)
    (cheapest,) = (option for option in plan.options if option.role == "cheapest")
    assert cheapest.net_saving == pytest.approx(11 * cheapest.subjects - 16 * (plan.subjects + 500))
    assert "Net of that" in " ".join(run_command("plan", pilot.path, "--se", 0.04).stdout.split())
    with_budget = dagbai.plan(pilot, budget=16 * 1500)
    assert with_budget.se == pytest.approx((with_budget.best.variance / 2000) ** 0.5, rel=1e-3)
    assert dagbai.plan(pilot, se=1).subjects == 0


def test_ask_says_when_a_request_cannot_pay_for_itself(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, {"base": 10, "V": 1, "P": 60})
    answer_requests(pilot, RecordingSource(), 2)
    request = pilot.ask(study_budget=1000)
    assert request.pays is False
    assert request.break_even_budget > request.rows * 60
    assert pilot.ask(study_budget=2 * request.break_even_budget).pays is True
    arguments = "pilot", "ask", pilot.path, "--study-budget", 1000
    assert "not expected to pay for itself" in run_command(*arguments).stdout
    assert json.loads(run_command(*arguments, "--json").stdout)["pays"] is False
