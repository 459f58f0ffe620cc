"""Inputs that would give a wrong answer, or would spend on a goal that cannot be reached."""

import numpy as np
import pandas as pd
import pytest
from support.studies import CONFOUNDED_GRAPH, RecordingSource, make_confounded_frame, make_graph

import dagbai

PRICES = {"base": 10, "V": 1, "P": 5}
SURVIVAL_GRAPH = make_graph("XY", Y={"type": "survival", "columns": ["time", "status"]})
INSTRUMENT_GRAPH = make_graph("IX", "JX", "UX", "UY", "XY", latent="U")


def make_instrument_frame(row_count, rng, strength=1.0, direct_effect=0.0):
    i, j, u, noise = np.random.default_rng(rng).normal(size=(4, row_count))
    x = 1 * (strength * (i + j) + u > 0)
    return pd.DataFrame({"I": i, "J": j, "X": x, "Y": x + u + direct_effect * j + noise})


def make_site_frame(row_count, rng, site_count):
    """The sites, their treatments and their effects are the same in every batch."""
    site = rng.integers(0, site_count, row_count)
    return pd.DataFrame(
        {"site": site, "X": site % 2, "Y": np.sin(site**2) + rng.normal(size=row_count)}
    )


@pytest.mark.parametrize(
    ("event", "censored", "keywords"),
    [
        ("Dead", "Lost to follow-up", {}),
        ("relapse", "Censored", {}),
        ("yes", "no", {}),
        ("relapse", "remission", {"event": "relapse"}),
        ("alive", "dead", {"event": "alive"}),
    ],
)
def test_status_labels_give_the_estimate_of_codes(event, censored, keywords):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 500)
    frame = pd.DataFrame({"X": x, "time": rng.exponential(2 - x), "status": rng.random(500) < 0.8})
    options = {"covariates": [], "horizon": 1, "repeats": 1}
    expected = dagbai.estimate(SURVIVAL_GRAPH, frame, **options)
    frame["status"] = np.where(frame.status, event, censored)
    result = dagbai.estimate(SURVIVAL_GRAPH, frame, **options, **keywords)
    assert result.effect == pytest.approx(expected.effect, abs=0.003)
    if censored == "remission":
        with pytest.raises(dagbai.DataError, match="do not show which is the event"):
            dagbai.estimate(SURVIVAL_GRAPH, frame, **options)


@pytest.mark.parametrize("instruments", [None, ["I", "J"]])
@pytest.mark.parametrize("direct_effect", [0, 1])
def test_estimate_reports_instruments_that_disagree(instruments, direct_effect):
    frame = make_instrument_frame(3000, 0, direct_effect=direct_effect)
    result = dagbai.estimate(
        INSTRUMENT_GRAPH, frame, instruments=instruments, effect_model="constant"
    )
    assert bool(result.disagreement) == ("disagree" in repr(result)) == bool(direct_effect)


@pytest.mark.parametrize(
    ("changes", "keywords", "message"),
    [
        ({"Y": lambda rows: 1 + (rows.Y > 1)}, {"scale": "ratio"}, "coded 1 and 2"),
        (
            {"X": lambda rows: np.where(rows.X, "surgery", "waiting")},
            {"estimand": "att"},
            "treated",
        ),
        ({}, {"weights": np.ones(400)}, "name of a column"),
    ],
)
def test_ambiguous_input_is_refused(changes, keywords, message):
    frame = make_confounded_frame(400).assign(**changes)
    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.estimate(CONFOUNDED_GRAPH, frame, covariates=["V"], **keywords)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Y": lambda rows: rows.Y + 1}, "same coding"),
        ({"weight": lambda rows: 1000 * rows.weight}, "same coding"),
        ({"id": range(200, 500)}, "is in both"),
    ],
)
def test_incompatible_rows_are_not_pooled(tmp_path, changes, message):
    frame = make_confounded_frame(600).assign(
        Y=lambda rows: 1 * (rows.Y > 1),
        id=range(600),
        site=np.arange(600) // 5,
        weight=1 + np.arange(600) % 3,
    )
    keywords = {"id_column": "id", "cluster": "site", "weights": "weight"}
    pilot = dagbai.Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, **keywords)
    pilot.tell(frame[:300])
    assert dagbai.estimate(pilot, frame[300:], repeats=1).rows == 600
    with pytest.raises(dagbai.DataError, match=message):
        dagbai.estimate(pilot, frame[300:].assign(**changes))
    with pytest.raises(dagbai.DataError, match=message):
        pilot.tell(frame[300:].assign(**changes))


def test_check_holds_its_level_on_a_weighted_case_control_sample():
    failure_count = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        p, x = rng.normal(size=20_000), rng.integers(0, 2, 20_000)
        frame = pd.DataFrame(
            {"P": p, "X": x, "Y": 1 * (rng.logistic(size=20_000) + 2 * (p + x) > 5)}
        )
        frame = frame[rng.random(20_000) < np.where(frame.Y, 1, 0.1)].assign(w=10 - 9 * frame.Y)
        graph = make_graph("PY", "XY")
        failure_count += not dagbai.check(graph, frame.dropna(), covariates=[], weights="w").passed
    assert failure_count <= 1


def test_power_interval_reflects_the_number_of_clusters():
    rng = np.random.default_rng(0)
    site = np.arange(4000) // 100
    frame = pd.DataFrame({"site": site, "X": site % 2})
    frame["Y"] = 1 * (rng.random(4000) < rng.uniform(0.3, 0.7, 40)[site])
    plan = dagbai.plan(make_graph("XY"), frame, effect=0.05, power=0.8, cluster="site")
    # A variance from 40 clusters has a relative error of about √(1/40) even with light tails.
    assert plan.subjects_high / plan.subjects_low > np.exp(2 * 1.645 / 40**0.5)
    with pytest.raises(dagbai.SettingError, match="8 clusters"):
        dagbai.plan(make_graph("XY"), frame, budget=600, cluster="site")


def test_study_stops_when_its_clusters_cannot_reach_the_goal():
    source = RecordingSource(lambda row_count, rng: make_site_frame(row_count, rng, 30))
    study = dagbai.run_study(make_graph("XY"), source, se=0.1, cluster="site")
    assert (study.stop, study.rows < 2000) == ("clusters", True)
    source = RecordingSource(lambda row_count, rng: make_site_frame(row_count, rng, 6))
    with pytest.raises(dagbai.DataError, match="Too few clusters"):
        dagbai.run_study(make_graph("XY"), source, se=0.1, cluster="site")
    assert sum(row_count for row_count, _ in source.requests) < 600


def test_irrelevant_instrument_sizes_no_plan_and_ends_a_study():
    source = RecordingSource(lambda row_count, rng: make_instrument_frame(row_count, rng, 0))
    graph, prices = make_graph("IX", "UX", "UY", "XY", latent="U"), {"base": 1, "I": 1}
    keywords = {"se": 0.05, "effect_model": "constant", "learner": "linear"}
    with pytest.raises(dagbai.DataError, match="first-stage F"):
        dagbai.plan(graph, make_instrument_frame(1000, 0, 0), prices, **keywords)
    study = dagbai.run_study(graph, source, prices, **keywords)
    assert (study.stop, study.rows < 25_000) == ("weak", True)


def test_methods_paragraph_names_the_rows_that_were_not_requested(tmp_path):
    pilot = dagbai.Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, PRICES, se=0.15)
    request = pilot.ask()
    pilot.tell(make_confounded_frame(request.rows))
    dagbai.write_report(dagbai.estimate(pilot, make_confounded_frame(800, 1)), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "800 came from existing tables" in page
    assert "Recruitment stopped" not in page
    with pytest.raises(dagbai.SettingError, match="total_budget"):
        pilot.ask(study_budget=1000)
