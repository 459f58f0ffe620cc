import json

import numpy as np
import pandas as pd
import pytest
from doubleml import DoubleMLData, DoubleMLIRM
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from support.cli import run_command
from support.paths import SHARED_DIRECTORY
from support.studies import (
    CONFOUNDED_GRAPH,
    TRUE_VARIANCES,
    RecordingSource,
    make_confounded_frame,
    make_graph,
)

import dagbai
from dagbai.data import shuffle
from dagbai.designs.simple import SIMPLE_RANDOM_SAMPLING

CASE_NAMES = sorted(path.parent.name for path in SHARED_DIRECTORY.glob("cases/*/data.csv"))


def is_within_sampling_error(result, true_effect):
    return abs(result.effect - true_effect) < 3.5 * result.se


@pytest.mark.parametrize("case_name", CASE_NAMES or [None])
def test_estimate_matches_shared_case(shared, case_name):
    assert case_name, f"{shared} contains no cases"  # the fixture skips if it is absent
    directory = shared / "cases" / case_name
    case = json.loads((directory / "expected.json").read_text())
    inputs = directory / "graph.dot", directory / "data.csv"
    formula = {"covariates": case.get("adjust"), "mediators": case.get("mediators")}
    if (directory / "costs.csv").exists():
        formula = {"costs": directory / "costs.csv"}
    if case.get("refuses"):
        with pytest.raises(dagbai.DagbaiError) as error_info:
            dagbai.estimate(*inputs, **formula)
        assert all(word in str(error_info.value) for word in case["message_names"])
        return
    result = dagbai.estimate(*inputs, **formula)
    assert sorted(result.covariates) == case.get("adjust", [])
    assert result.effect == pytest.approx(case["effect"], abs=case["tolerance"])
    if "se" in case:
        assert result.se == pytest.approx(case["se"], rel=0.05)


@pytest.mark.parametrize(
    ("study", "learner"), [("nhefs", "auto"), ("nhefs", "linear"), ("rhc", "linear")]
)
def test_estimate_matches_linear_reference_on_real_study(shared, study, learner):
    inputs = [shared / "studies" / study / name for name in ("graph.dot", "data.csv")]
    for entry in json.loads(inputs[0].with_name("reference.json").read_text())["estimates"]:
        reference = entry.get("with_cancer_levels_pooled", entry["results"][1])  # codes as numbers
        result = dagbai.estimate(*inputs, covariates=entry["adjustment_set"], learner=learner)
        assert result.effect == pytest.approx(reference["ate"], abs=reference["se"] / 2)


def test_aipw_matches_doubleml_on_same_folds():
    frame, learners = (
        make_confounded_frame(600),
        (LinearRegression(), LogisticRegression(tol=1e-12)),
    )
    result = dagbai.estimate(
        CONFOUNDED_GRAPH, frame, covariates=["P", "V"], learner=learners, repeats=1
    )

    frame = frame.iloc[
        shuffle.shuffle_rows(shuffle.hash_rows(frame[c].to_numpy() for c in sorted(frame)), 0)
    ]
    folds = SIMPLE_RANDOM_SAMPLING.assign_folds(np.arange(600), frame.X.to_numpy(), 5)
    peer = DoubleMLIRM(DoubleMLData(frame, "Y", "X"), *learners, draw_sample_splitting=False)
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]
    peer.set_sample_splitting(splits).fit()
    assert result.effect == pytest.approx(peer.coef[0], abs=1e-8)
    assert result.se == pytest.approx(peer.se[0] * (600 / 599) ** 0.5, abs=1e-8)


@pytest.mark.parametrize("covariates", [["V"], None])
def test_estimate_is_invariant_to_row_order_and_unused_columns(covariates):
    frame = make_confounded_frame(500).round(1)
    permuted = frame.sample(frac=1, random_state=1).assign(unused=1.5)[["unused", *"YXPV"]]
    results = [
        dagbai.estimate(CONFOUNDED_GRAPH, rows, covariates=covariates) for rows in (frame, permuted)
    ]
    assert results[0] == results[1]


def test_estimate_without_formula_uses_best_arm_on_all_rows():
    selected = dagbai.estimate(
        CONFOUNDED_GRAPH, make_confounded_frame(4000), {"base": 10, "V": 0, "P": 1}
    )
    named = dagbai.estimate(CONFOUNDED_GRAPH, make_confounded_frame(4000), covariates=["P", "V"])
    assert (selected.effect, selected.se, selected.rows) == (named.effect, named.se, 4000)
    assert selected.se == pytest.approx((TRUE_VARIANCES["PV"] / 4000) ** 0.5, rel=0.05)


@pytest.mark.parametrize("covariates", [["V"], None])
def test_estimate_requests_exact_row_count_from_callable(covariates):
    costs = {"base": 10, "V": 0, "P": 1}
    source = RecordingSource()
    result = dagbai.estimate(CONFOUNDED_GRAPH, source, costs, covariates=covariates, rows=900)
    assert result.rows == sum(n for n, _ in source.requests) == 900


def test_repeats_reduce_split_variance():
    def compute_effect_sd(repeats):
        keywords = {"covariates": ["P", "V"], "repeats": repeats}
        runs = [
            dagbai.estimate(CONFOUNDED_GRAPH, make_confounded_frame(100), seed=20 * s, **keywords)
            for s in range(40)
        ]
        return np.std([run.effect for run in runs])

    assert compute_effect_sd(None) < 0.6 * compute_effect_sd(1)


def make_three_level_frame(n):
    """E[Y | do(x)] is 0.5, 2 and 5.5 at low, mid and high."""
    rng = np.random.default_rng(0)
    v = rng.normal(size=n)
    x = (rng.random((n, 1)) > softmax(np.outer(v, [-0.5, 0, 0.5]), axis=1).cumsum(1)).sum(1)
    y = np.array([0.5, 2, 5.5])[x] + v * (1 + x) + rng.normal(size=n)
    return pd.DataFrame({"V": v, "X": np.array(["low", "mid", "high"])[x], "Y": y})


@pytest.mark.parametrize(
    ("contrast", "true_effect"), [("high vs low", 5), ("mid", 2), ("high=1,mid=-2,low=1", 2)]
)
def test_three_level_contrast(contrast, true_effect):
    result = dagbai.estimate(
        make_graph("VX", "VY", "XY"), make_three_level_frame(4000), contrast=contrast
    )
    assert is_within_sampling_error(result, true_effect)
    assert result.se < 0.1


def test_continuous_treatment_slope():
    v, u, noise = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pd.DataFrame({"V": v, "X": v**2 + u, "Y": 0.7 * (v**2 + u) + np.cos(v) + noise})
    result = dagbai.estimate(make_graph("VX", "VY", "XY", X={"type": "continuous"}), frame)
    assert is_within_sampling_error(result, 0.7)
    assert result.se == pytest.approx(3000**-0.5, rel=0.1)
    assert "partially linear" in result.contrast


def test_adjusted_frontdoor_with_two_continuous_mediators():
    rng = np.random.default_rng(0)
    c, u, m, n, noise = rng.normal(size=(5, 4000))
    x = 1 * (rng.random(4000) < expit(0.5 * c + u))
    m, n = 0.6 * x + c + m, 0.3 * x + n
    frame = pd.DataFrame({"C": c, "X": x, "M": m, "N": n, "Y": m + 2 * n + c + 2 * u + noise})
    dag = make_graph("UX", "UY", "CX", "CM", "CY", "XM", "XN", "MY", "NY", latent="U")
    result = dagbai.estimate(dag, frame)
    assert (result.covariates, result.mediators) == ({"C"}, {"M", "N"})
    assert is_within_sampling_error(result, 1.2)


def test_estimate_reports_missing_counts():
    frame = make_confounded_frame(1000)
    frame.loc[:49, "P"], frame.loc[100:129, "Y"] = np.nan, np.nan
    result = dagbai.estimate(CONFOUNDED_GRAPH, frame, covariates=["P", "V"])
    assert (result.rows, result.used) == (1000, 950)
    assert "30 of 1,000" in result.notes[0]
    assert "P (50)" in result.notes[1]


FRAME = make_confounded_frame(400)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"covariates": []}, "X <- V -> Y.*adjust for V"),
        ({"mediators": ["P"]}, "X -> Y.*'P'"),
        ({"covariates": ["v"]}, "Did you mean 'V'"),
        ({"source": RecordingSource()}, "rows"),
        ({"rows": 100}, "rows.*(table|DataFrame)"),
        ({"level": 95}, "level.*95"),
        ({"repeats": 0}, "repeats.*0"),
        ({"learner": ["linear", "auto"]}, "learner"),
        ({"source": FRAME.assign(X=FRAME.V)}, "(overlap|ositivity).*'V'"),
        (
            {"source": FRAME.assign(V=FRAME.V.where(FRAME.Y < 2))},
            "overlap.*'V' is missing in all.*'Y'",
        ),
        ({"source": FRAME.assign(V=[f"s{i}" for i in range(400)])}, "'V'.* 400 "),
    ],
)
def test_estimate_rejects_invalid_input(overrides, message):
    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.estimate(
            **{"graph": CONFOUNDED_GRAPH, "source": FRAME, "covariates": ["V"]} | overrides
        )


def test_estimate_command_accepts_empty_adjustment_set(write):
    dag = write("g.dot", "digraph { X [exposure=true]; Y [outcome=true]; {X P} -> Y }")
    data = write("d.csv", FRAME.to_csv())
    output = json.loads(
        run_command("estimate", dag, "--data-source", data, "--adjust", "", "--json").stdout
    )
    assert output["effect"] == pytest.approx(FRAME.groupby("X").Y.mean().diff()[1], abs=0.01)
    assert "adjust for P" in run_command("estimate", dag, "--data-source", data).stdout
