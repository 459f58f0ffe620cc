"""Effects and variances against the exact values of discrete populations.

The samples are systematic, so cross-fitting is the only noise in an effect, and the tolerances are
well below the sampling error of independent rows.
"""

import numpy as np
import pytest
from support.discrete_models import (
    COMPLIER,
    build_graph,
    build_model,
    compute_monotone_treatment,
)

import dagbai

ROW_COUNT = 30_000
MODEL_SEED = 39  # in its models, att and atc differ by over 3 standard errors
EFFECT_TOLERANCE = 0.25  # in standard errors
VARIANCE_TOLERANCE = 0.02
CLUSTER_VARIANCE_TOLERANCE = 0.06  # rows meet in clusters at random: √(2 / 7,500) is 0.016

# Each formula's graph, its nodes by role, and the parents of the censoring time.
FORMULAS = {
    "adjustment": ("CX CY PY XY UY", {"covariates": ["C", "P"]}, "XC"),
    "frontdoor": ("UX UY XM MY", {"mediators": ["M"]}, "XM"),
    "frontdoor-adjusted": ("UX UY XM MY CX CM CY", {"mediators": ["M"], "covariates": ["C"]}, "XC"),
    "instrument": ("CZ CU CY ZX UX UY XY", {"instruments": ["Z"], "covariates": ["C"]}, "XC"),
}
COMPLIANCE = {
    "U": lambda C: [0.25 - 0.1 * C, 0.5 + 0.2 * C, 0.25 - 0.1 * C],
    "X": compute_monotone_treatment,
}
CONSTANT_EFFECT = COMPLIANCE | {"Y": lambda C, U, X: 0.05 + 0.3 * X + 0.2 * U + 0.2 * C * (U > 0)}
OPTIONS = {
    "ate": {},
    "att": {"estimand": "att"},
    "atc": {"estimand": "atc"},
    "late": {"estimand": "late"},
    "ratio": {"scale": "ratio"},
    "odds-ratio": {"scale": "odds-ratio"},
    "risk": {"horizon": 4, "summary": "risk"},  # events and censoring tie at the horizon
    "rmst": {"horizon": 5, "summary": "rmst"},  # the horizon lies between two times
    "cluster": {},
    "weights": {},
}
SINGLE_CASES = ["att", "atc", "ratio", "odds-ratio", "cluster", "weights", "risk", "rmst"]
COMBINED_CASES = ["att+ratio+weights", "risk+att+cluster", "rmst+atc+weights", "risk+odds-ratio"]
LATE_CASES = ["late", *(f"late+{name}" for name in SINGLE_CASES[2:]), "late+risk+ratio+weights"]


def build_case(case, edges, censoring_parents, conditionals=None, row_count=ROW_COUNT):
    """Return the model, its sample and the question, for option names joined by "+"."""
    names, rng = case.split("+"), np.random.default_rng(MODEL_SEED)
    question = {key: value for name in names for key, value in OPTIONS[name].items()}
    model = build_model(
        build_graph(edges.split(), latent_nodes="U"),
        rng,
        conditionals,
        censoring_parents=censoring_parents if "horizon" in question else None,
        weight_parents="XY" if "weights" in names else None,
        cluster_nodes="UX" if "cluster" in names else (),
    )
    return model, model.sample_frame(row_count, rng, is_systematic=True), question


def get_variance_tolerance(model):
    return CLUSTER_VARIANCE_TOLERANCE if model.cluster_nodes else VARIANCE_TOLERANCE


def assert_estimate_is_exact(model, frame, formula, question, **keywords):
    expected = model.compute_exact_values(**formula, **question)
    result = dagbai.estimate(
        model.graph, frame, **formula, **question, **model.design_keywords, **keywords
    )
    error = (
        np.log(result.effect / expected.effect)
        if "scale" in question
        else result.effect - expected.effect
    )
    assert abs(error) / np.sqrt(expected.variance / len(frame)) < EFFECT_TOLERANCE
    tolerance = get_variance_tolerance(model)
    assert len(frame) * result.se**2 == pytest.approx(expected.variance, rel=tolerance)
    assert result.low < expected.effect < result.high


def assert_arm_variances_are_exact(model, frame, question, **keywords):
    """Check the variance of every arm of `select`, and return the arms."""
    arms = dagbai.select(model.graph, frame, **question, **model.design_keywords, **keywords).arms
    expected = {str(arm): model.compute_arm_variance(arm, **question) for arm in arms}
    variances = {str(arm): arm.variance for arm in arms}
    assert variances == pytest.approx(expected, rel=get_variance_tolerance(model))
    return arms


@pytest.mark.parametrize("kind", ["adjustment", "frontdoor", "frontdoor-adjusted"])
@pytest.mark.parametrize("case", SINGLE_CASES + COMBINED_CASES)
def test_estimate_matches_exact_values(case, kind):
    edges, formula, censoring_parents = FORMULAS[kind]
    # Weights reduce the information in a row, and `auto` must detect the models' interactions.
    row_count = 2 * ROW_COUNT if "weights" in case else ROW_COUNT
    model, frame, question = build_case(case, edges, censoring_parents, row_count=row_count)
    assert_estimate_is_exact(model, frame, formula, question)


def compute_time_probabilities(*hazards):
    """Return the distribution of a time with `hazards` at all but its last value."""
    survival, probabilities = 1, []
    for hazard in hazards:
        probabilities.append(survival * hazard)
        survival = survival * (1 - hazard)
    return [*probabilities, survival]


@pytest.mark.parametrize(
    "compute_censoring_hazards",
    [
        pytest.param(lambda C, X: [0.1 + 0.3 * X] * 3, id="by treatment"),
        pytest.param(lambda C, X: [1 - 0.85 ** (1 + 3 * C * X)] * 3, id="proportional"),
        pytest.param(
            lambda C, X: [0.05 + 0.5 * X * C, 0.05 + 0.5 * X * (1 - C), 0.1], id="crossing"
        ),
    ],
)
def test_risk_matches_exact_values_when_event_hazards_cross(compute_censoring_hazards):
    conditionals = {
        "C": lambda: 0.5,
        "X": lambda C: 0.4 + 0.2 * C,
        "Y": lambda C, X: compute_time_probabilities(0.1, 0.05 + 0.6 * C, 0.65 - 0.6 * C),
        "censoring": lambda C, X: compute_time_probabilities(*compute_censoring_hazards(C, X)),
    }
    model, frame, question = build_case("risk", "CX CY XY", "CX", conditionals)
    assert model.compute_exact_values(["C"], **question).effect == pytest.approx(0)
    assert_estimate_is_exact(model, frame, {"covariates": ["C"]}, question)


@pytest.mark.parametrize("case", LATE_CASES)
def test_late_estimate_matches_exact_values(case):
    edges, formula, censoring_parents = FORMULAS["instrument"]
    model, frame, question = build_case(case, edges, censoring_parents, COMPLIANCE)
    assert_estimate_is_exact(model, frame, formula, question)


@pytest.mark.parametrize("case", ["ate", "cluster", "weights"])
def test_constant_effect_instrument_estimate_matches_exact_values(case):
    edges, formula, _ = FORMULAS["instrument"]
    model, frame, question = build_case(case, edges, None, CONSTANT_EFFECT)
    assert model.compute_exact_values(**formula).effect == pytest.approx(0.3)
    assert_estimate_is_exact(model, frame, formula, question, effect_model="constant")


@pytest.mark.parametrize("case", SINGLE_CASES + COMBINED_CASES[:2])
def test_selection_reports_exact_variances(case):
    model, frame, question = build_case(case, "CX CY XM MY UY", "X")
    arms = assert_arm_variances_are_exact(model, frame, question)
    assert {arm.kind for arm in arms} == {"adjustment", "frontdoor", "frontdoor-adjusted"}


@pytest.mark.parametrize("case", ["late", "late+ratio", "late+rmst"])
def test_late_selection_reports_exact_variances(case):
    model, frame, question = build_case(case, "CU CY ZX UX UY XY", "X", COMPLIANCE)
    arms = assert_arm_variances_are_exact(model, frame, question)
    assert {arm.covariates for arm in arms} == {frozenset(), frozenset("C")}


def test_constant_effect_selection_reports_exact_variances():
    conditionals = {
        "X": lambda C, Z: 0.05 + 0.3 * C + 0.4 * Z * (1 + C / 2),
        "Y": lambda C, X: 0.05 + 0.3 * X + 0.4 * C,
    }
    model, frame, question = build_case("ate", "ZX CX CY XY", None, conditionals)
    arms = assert_arm_variances_are_exact(
        model, frame, question, effect_model="constant", kinds=["adjustment", "instrument"]
    )
    assert {arm.estimator for arm in arms if arm.kind == "adjustment"} == {None, "partially linear"}
    assert any(arm.instruments == {"Z"} for arm in arms)


@pytest.mark.parametrize("case", ["ate", "att", "atc+odds-ratio", "risk+att", "rmst+weights"])
def test_exact_front_door_effect_equals_adjustment_for_latent_confounder(case):
    edges, formula, censoring_parents = FORMULAS["frontdoor-adjusted"]
    model, _, question = build_case(case, edges, censoring_parents)
    expected = model.compute_exact_values(["C", "U"], **question).effect
    assert model.compute_exact_values(**formula, **question).effect == pytest.approx(expected)


@pytest.mark.parametrize("summary", ["risk", "rmst"])
def test_exact_late_equals_effect_on_uncensored_times_of_compliers(summary):
    edges, formula, censoring_parents = FORMULAS["instrument"]
    model, _, question = build_case(f"late+{summary}", edges, censoring_parents, COMPLIANCE)
    cells, horizon = model.cells, question["horizon"]
    outcome = cells["Y"] <= horizon if summary == "risk" else np.minimum(cells["Y"], horizon)
    mass, expected = model.probability * (cells["U"] == COMPLIER), 0
    for stratum in (cells["C"] == 0, cells["C"] == 1):
        low, high = (
            np.average(outcome, weights=mass * stratum * (cells["X"] == x)) for x in (0, 1)
        )
        expected += (high - low) * np.average(stratum, weights=mass)
    assert model.compute_exact_values(**formula, **question).effect == pytest.approx(expected)
