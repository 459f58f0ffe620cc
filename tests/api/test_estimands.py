"""Each estimand through plans, studies, pilot files and reports; and what is refused."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support.cli import run_command
from support.paths import SHARED_DIRECTORY
from support.studies import RecordingSource, make_graph

import dagbai

SURVIVAL = {"type": "survival", "columns": ["time", "status"]}
EDGES = "IX", "VX", "VY", "PY", "XY"
GRAPH, SURVIVAL_GRAPH = make_graph(*EDGES), make_graph(*EDGES, Y=SURVIVAL)
CONFOUNDED_INSTRUMENT = make_graph("IX", "VI", "VY", "UX", "UY", "XY", latent="U")
PRICES = {"base": 10, "I": 1, "V": 1, "P": 2}


def make_frame(row_count, rng, strength=2.0):
    rng = np.random.default_rng(rng)
    v, p, uniform = *rng.normal(size=(2, row_count)), rng.random(row_count)
    i = rng.integers(0, 2, row_count)
    x = 1 * (rng.random(row_count) < special.expit(strength * (i - 0.5) + v / 2))
    time = rng.exponential(np.exp(1.5 - (x + v + p) / 2))
    censoring = rng.exponential(10, row_count)
    return pd.DataFrame({
        "I": i, "V": v, "P": p, "X": x,
        "Y": 1 * (uniform < special.expit(x + (v + p) / 2 - 1)),
        "time": np.minimum(time, censoring), "status": 1 * (time <= censoring),
        "site": [f"s{k}" for k in rng.integers(1, 10**6) + np.arange(row_count) // 4],
        "weight": rng.uniform(1, 3, row_count),
    })  # fmt: skip


@pytest.mark.parametrize(
    ("keywords", "phrase"),
    [
        ({"scale": "odds-ratio", "estimand": "att", "weights": "weight"}, "sampling weights"),
        ({"scale": "ratio", "horizon": 4, "cluster": "site"}, "Adjusted survival"),
        ({"horizon": 4, "summary": "rmst", "estimand": "atc"}, "restricted mean"),
        ({"estimand": "late", "cluster": "site"}, "Anderson and Rubin"),
        ({"effect_model": "constant"}, "the same effect"),
    ],
)
def test_estimand_runs_alike_in_a_study_and_a_pilot_file(tmp_path, keywords, phrase):
    graph = SURVIVAL_GRAPH if "horizon" in keywords else GRAPH
    keywords |= {"learner": "linear", "visits": 3}
    study = dagbai.run_study(graph, RecordingSource(make_frame), PRICES, budget=15_000, **keywords)
    pilot = dagbai.Pilot.new(tmp_path / "p", graph, PRICES, total_budget=15_000, **keywords)
    source = RecordingSource(make_frame)
    while not (request := pilot.ask()).done:
        pilot.tell(source(request.rows, list(request.columns)))
    result = dagbai.estimate(pilot)
    assert (result.effect, result.low) == pytest.approx((study.effect, study.low))
    plan = dagbai.plan(pilot, se=study.se / 2)
    assert plan.subjects == pytest.approx(3 * plan.credited_subjects, rel=0.35)
    for name, each in {"study": study, "plan": plan}.items():
        dagbai.write_report(each, tmp_path / f"{name}.html")
        page = (tmp_path / f"{name}.html").read_text()
        assert ("Subjects are independent" in page) == ("cluster" not in keywords)
    assert phrase in " ".join((tmp_path / "study.html").read_text().split())


def test_unadjusted_ratios_match_the_two_by_two_table():
    frame = pd.DataFrame({"X": np.repeat([0, 0, 1, 1], [1700, 300, 1400, 600])})
    frame["Y"] = np.repeat([0, 1, 0, 1], [1700, 300, 1400, 600])
    expected = {
        "ratio": (2, math.sqrt(1 / 600 + 1 / 300 - 2 / 2000)),
        "odds-ratio": (
            600 * 1700 / 300 / 1400,
            math.sqrt(sum(1 / n for n in (1700, 300, 1400, 600))),
        ),
    }
    for scale, (ratio, se) in expected.items():
        result = dagbai.estimate(make_graph("XY"), frame, covariates=[], scale=scale)
        assert (result.effect, result.se) == pytest.approx((ratio, se), rel=0.005)
        assert [result.low, result.high] == pytest.approx(
            ratio * np.exp([-1.96 * se, 1.96 * se]), rel=0.005
        )
    plan = dagbai.plan(make_graph("XY"), frame, effect=1.2, power=0.8, scale="ratio")
    variance = 2 * (0.85 / 0.15 + 0.82 / 0.18)
    assert plan.subjects == pytest.approx(variance * (2.8016 / math.log(1.2)) ** 2, rel=0.03)


def test_unadjusted_survival_matches_kaplan_meier():
    frame = make_frame(3000, 0).assign(time=lambda rows: np.ceil(4 * rows.time) / 4)
    graph = make_graph("XY", Y=SURVIVAL)
    risk, rmst = (
        dagbai.estimate(graph, frame, covariates=[], horizon=5, summary=summary)
        for summary in ("risk", "rmst")
    )
    for level, rows in frame.groupby("X"):
        data = stats.CensoredData.right_censored(rows.time, rows.status == 0)
        survival, curve = stats.ecdf(data).sf.evaluate, risk.curves[level]
        assert risk.means[level].mean == pytest.approx(1 - survival(5), abs=1e-3)
        assert rmst.means[level].mean == pytest.approx(
            survival(np.arange(20) / 4).sum() / 4, abs=5e-3
        )
        assert curve.survival == pytest.approx(survival(curve.times), abs=2e-3)


def test_predictor_of_censoring_becomes_mandatory():
    def make_censored_frame(row_count, rng):
        p, x = rng.normal(size=row_count), rng.integers(0, 2, row_count)
        time, censoring = rng.exponential(4 * np.exp(-p)), rng.exponential(5 * np.exp(-1.2 * p * x))
        columns = {"time": np.minimum(time, censoring), "status": 1 * (time <= censoring)}
        return pd.DataFrame({"P": p, "X": x, **columns})

    graph, prices = make_graph("PY", "XY", Y=SURVIVAL), {"base": 10, "P": 100}
    frame = make_censored_frame(6000, np.random.default_rng(0))
    assert "P" in dagbai.select(graph, frame, prices, horizon=3).buy
    result = dagbai.estimate(graph, frame, covariates=[], horizon=3)
    assert result.effect == pytest.approx(0, abs=2.5 * result.se)


def test_repeated_visits_count_as_one_subject(tmp_path):
    single = make_frame(500, 0).assign(id=range(500))
    visits = single.loc[single.index.repeat(4)]
    expected = dagbai.estimate(GRAPH, single, covariates=["V"], learner="linear")
    keywords = {"cluster": "id", "id_column": "id", "learner": "linear"}
    result = dagbai.estimate(GRAPH, visits, covariates=["V"], **keywords)
    assert (result.clusters, result.se) == (500, pytest.approx(expected.se, rel=0.03))
    pilot = dagbai.Pilot.new(tmp_path / "p", GRAPH, PRICES, **keywords)
    assert (pilot.tell(visits).rows, pilot.tell(visits).new) == (2000, False)
    plan = dagbai.plan(GRAPH, visits, PRICES, se=0.02, cluster_cost=200, **keywords)
    assert plan.subjects == 4 * plan.clusters
    assert plan.clusters == pytest.approx(500 * (expected.se / 0.02) ** 2, rel=0.15)
    assert plan.budget == pytest.approx(
        200 * plan.clusters + (10 + sum(plan.buy.values())) * plan.subjects
    )


def test_replayed_table_is_sampled_in_whole_clusters():
    frame = make_frame(4000, 0)
    study = dagbai.run_study(GRAPH, frame, PRICES, budget=6000, cluster="site", learner="linear")
    assert study.clusters == math.ceil(study.rows / 4)


def test_anderson_rubin_interval_inverts_the_reduced_form_test():
    frame = make_frame(2000, 0, strength=0.4)
    keywords = {"instruments": ["I"], "estimand": "late"}
    result = dagbai.estimate(make_graph("IX", "XY"), frame[["I", "X", "Y"]], **keywords)
    for end in (result.low, result.high):
        residual = frame.Y - end * frame.X
        test = stats.ttest_ind(residual[frame.I == 1], residual[frame.I == 0], equal_var=False)
        assert test.pvalue == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize("keywords", [{"estimand": "late"}, {"effect_model": "constant"}])
def test_irrelevant_instrument_gives_an_unbounded_interval(keywords):
    frame = make_frame(1000, 0, strength=0)
    result = dagbai.estimate(GRAPH, frame, instruments=["I"], **keywords)
    assert (result.low, result.high) == (-math.inf, math.inf)
    assert any("too weak" in note for note in result.notes)


def test_instrument_races_only_if_priced_and_present():
    def list_kinds(frame, prices, **keywords):
        result = dagbai.select(GRAPH, frame, prices, effect_model="constant", **keywords)
        return {arm.kind for arm in result.arms}

    frame, unpriced = make_frame(400, 0), {"base": 10, "V": 1, "P": 2}
    assert list_kinds(frame, PRICES) == {"adjustment", "instrument"}
    assert (
        list_kinds(frame, unpriced) == list_kinds(frame.drop(columns="I"), PRICES) == {"adjustment"}
    )
    with pytest.raises(dagbai.CostError, match="'I'"):
        list_kinds(frame, unpriced, kinds=["adjustment", "instrument"])


def test_overlap_refusal_names_the_estimable_effect():
    frame = make_frame(3000, 0)
    frame.loc[frame.V < -0.5, "X"] = 0
    with pytest.raises(dagbai.DataError, match=r"no overlap.*estimand='att'"):
        dagbai.estimate(GRAPH, frame, covariates=["V"])
    assert dagbai.estimate(GRAPH, frame, covariates=["V"], estimand="att").se < 0.05
    with pytest.raises(dagbai.DataError, match="no overlap"):
        dagbai.estimate(GRAPH, frame, covariates=["V"], estimand="atc")


@pytest.mark.parametrize(
    ("graph", "changes", "keywords", "message"),
    [
        (SURVIVAL_GRAPH, {}, {}, "horizon is required"),
        (GRAPH, {}, {"horizon": 5}, "type=survival"),
        (SURVIVAL_GRAPH, {"status": 0}, {"horizon": 500}, "beyond the follow-up"),
        (SURVIVAL_GRAPH, {"status": np.arange(600) % 3}, {"horizon": 3}, "Competing risks"),
        (SURVIVAL_GRAPH, {"time": np.linspace(-1, 9, 600)}, {"horizon": 3}, "0 or more"),
        (GRAPH, {"Y": np.linspace(-3, 1, 600)}, {"scale": "ratio"}, "needs positive means"),
        (GRAPH, {"Y": np.linspace(1, 3, 600)}, {"scale": "odds-ratio"}, "binary outcome"),
        (GRAPH, {}, {"scale": "ratio", "contrast": "1"}, "compares two levels"),
        (GRAPH, {}, {"scale": "ratio", "effect_model": "constant"}, "does not support scale"),
        (GRAPH, {}, {"estimand": "att", "effect_model": "constant"}, "Omit one"),
        (GRAPH, {}, {"instruments": ["I"]}, "does not identify estimand='ate'"),
        (GRAPH, {"I": np.arange(600) % 3}, {"estimand": "late"}, "binary instrument"),
        (make_graph("IX", "PX", "XY"), {}, {"estimand": "late"}, "'I', 'P' each have their own"),
        (CONFOUNDED_INSTRUMENT, {}, {}, "instrument 'I': set estimand='late'"),
        (GRAPH, {"site": np.arange(600) % 4}, {"cluster": "site"}, "Too few clusters"),
        (GRAPH, {"site": [None, *range(599)]}, {"cluster": "site"}, "missing in 1 "),
        (GRAPH, {"weight": np.linspace(-1, 5, 600)}, {"weights": "weight"}, "0 or more"),
        (GRAPH, {}, {"cluster": "site", "algorithm": "cs-se"}, "does not support cluster"),
    ],
)
def test_unidentified_or_invalid_question_is_refused_by_name(graph, changes, keywords, message):
    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.select(graph, make_frame(600, 0).assign(**changes), **keywords)


def test_command_line_takes_the_keywords(tmp_path):
    dagbai.write_graph(SURVIVAL_GRAPH, tmp_path / "g.dot")
    frame = make_frame(800, 0)
    frame.assign(status=frame.status.map({0: "Censored", 1: "Cancer"})).to_csv(tmp_path / "d.csv")
    keywords = {"horizon": 4, "estimand": "late", "cluster": "site", "weights": "weight"}
    options = [part for name, value in keywords.items() for part in (f"--{name}", value)]
    arguments = tmp_path / "g.dot", "--data-source", tmp_path / "d.csv", "--instrument", "I"
    result = json.loads(run_command("estimate", *arguments, *options, "--json").stdout)
    expected = dagbai.estimate(SURVIVAL_GRAPH, frame, instruments=["I"], **keywords)
    assert result["effect"] == pytest.approx(expected.effect, abs=0.2 * expected.se)
    assert result["instruments"] == ["I"]


@pytest.mark.skipif(not SHARED_DIRECTORY.exists(), reason="needs the shared studies")
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("e401_att", {"treatment": "e401", "estimand": "att"}),
        ("p401_late", {"instruments": ["e401"], "estimand": "late"}),
    ],
)
def test_pension_matches_its_reference(name, keywords):
    directory = SHARED_DIRECTORY / "studies" / "pension"
    reference = json.loads((directory / "reference.json").read_text())
    result = dagbai.estimate(
        directory / "graph.dot",
        directory / "data.csv",
        covariates=reference["adjustment_set"],
        **keywords,
    )
    assert result.effect == pytest.approx(reference[name]["effect"], abs=reference[name]["se"] / 2)
    assert result.se == pytest.approx(reference[name]["se"], rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_variance_for_a_rare_treated_group_matches_the_closed_form(seed):
    """Two treated subjects have almost no chance of treatment, but a weight of 1 like the rest."""
    rng, row_count = np.random.default_rng(seed), 12_000
    v, site = rng.normal(size=row_count), rng.integers(12, size=row_count)
    propensity = 0.5 * special.expit(3 * v - 5) * np.where(site < 6, 1, 0.004)
    x = 1 * (rng.random(row_count) < propensity)
    x[np.argsort(v)[:2]] = 1
    frame = pd.DataFrame({"V": v, "S": [f"s{each}" for each in site], "X": x})
    frame["Y"] = x + v + rng.normal(size=row_count)
    expected = np.mean(propensity / (1 - propensity)) / propensity.mean() ** 2

    plan = dagbai.plan(make_graph("VX", "VY", "SX", "SY", "XY"), frame, se=0.02, estimand="att")

    assert plan.best.variance == pytest.approx(expected, rel=0.15)
    assert plan.subjects_high < 1.5 * plan.subjects
