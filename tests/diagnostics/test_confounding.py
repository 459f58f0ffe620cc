"""Confounders that cannot be adjusted for are refused, and similar ones that can are not."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.studies import format_nodes, make_graph

import dagbai
from dagbai.api.inputs import open_inputs
from dagbai.sequential.effect import estimate_effect

FAMILY_GRAPH = make_graph("FX", "FY", "XY")
SLOPE_GRAPH = make_graph("AX", "AY", "BX", "BY", "XY", X={"type": "continuous"})


def make_family_frame(family_size, is_text, row_count=1200):
    """The effect is 1, and the crude difference is about 2.6."""
    rng = np.random.default_rng(0)
    family = np.arange(row_count) // family_size
    family_effect = rng.normal(size=row_count)[family]
    x = 1 * (rng.random(row_count) < expit(family_effect))
    y = x + 2 * family_effect + rng.normal(size=row_count)
    return pd.DataFrame({"F": [f"f{i}" for i in family] if is_text else family, "X": x, "Y": y})


@pytest.mark.parametrize("scale", [10, 100, 1000])
@pytest.mark.parametrize("slope", [2, 30])
def test_integer_measurement_with_few_ties_is_not_refused(scale, slope):
    rng = np.random.default_rng(2)
    z, noise = rng.normal(size=(2, 1500))
    x = 1 * (rng.random(len(z)) < expit(0.6 * z))
    frame = pd.DataFrame({"F": np.round(scale * (z + 6)), "X": x, "Y": x + slope * z + noise})
    result = dagbai.estimate(FAMILY_GRAPH, frame, covariates=["F"], repeats=1)
    assert abs(result.effect - 1) < 3 * result.se


@pytest.mark.parametrize("is_text", [True, False])
@pytest.mark.parametrize(
    ("family_size", "row_count"), [(2, 300), (2, 1200), (2, 3000), (4, 1200), (5, 6000)]
)
def test_family_confounder_is_adjusted_or_refused(family_size, row_count, is_text):
    frame = make_family_frame(family_size, is_text, row_count)
    try:
        result = dagbai.estimate(FAMILY_GRAPH, frame, covariates=["F"], repeats=1)
    except dagbai.DataError as error:
        if "'F'" not in str(error):
            raise
    else:
        assert abs(result.effect - 1) < 3 * result.se


@pytest.mark.parametrize("is_text", [True, False])
def test_confounder_with_large_families_is_adjusted(is_text):
    result = dagbai.estimate(
        FAMILY_GRAPH, make_family_frame(20, is_text), covariates=["F"], repeats=1
    )
    assert abs(result.effect - 1) < 3 * result.se < 0.3


def make_dose_frame(compute_dose, dose_noise=0.0):
    a, b, dose_error, noise = np.random.default_rng(1).normal(size=(4, 1000))
    x = compute_dose(a, b) + dose_noise * dose_error
    return pd.DataFrame({"A": a, "B": b, "X": x, "Y": x + a + b + noise})


@pytest.mark.parametrize(
    "compute_dose",
    [
        np.subtract,
        np.multiply,
        lambda a, b: a**2 + b,
        lambda a, b: (70 + 10 * a) / (2 + b / 8) ** 2,
    ],
    ids=["difference", "product", "parabola", "ratio"],
)
def test_determined_treatment_is_refused(compute_dose):
    with pytest.raises(dagbai.DataError, match="determine 'X'"):
        dagbai.estimate(SLOPE_GRAPH, make_dose_frame(compute_dose), covariates=["A", "B"])


def test_treatment_with_small_residual_variance_is_estimated():
    frame = make_dose_frame(np.subtract, dose_noise=0.2)
    result = dagbai.estimate(SLOPE_GRAPH, frame, covariates=["A", "B"], repeats=1)
    assert abs(result.effect - 1) < 3 * result.se
    assert result.se == pytest.approx(1 / (0.2 * np.sqrt(1000)), rel=0.15)


def test_select_refuses_a_required_instrument_that_determines_the_treatment():
    a, b, noise = np.random.default_rng(2).normal(size=(3, 1000))
    frame = pd.DataFrame({"A": a, "B": b, "X": a + b, "Y": 2 * a + b + noise})
    graph = make_graph("AX", "AY", "BX", "XY", X={"type": "continuous"})
    with pytest.raises(dagbai.DataError, match="determine 'X'"):
        dagbai.select(graph, frame, require=["B"], effect_model="constant", kinds="adjustment")
    assert format_nodes(dagbai.select(graph, frame, effect_model="constant").best) == "A"


@pytest.mark.parametrize("seed", range(4))
def test_small_families_raise_standard_error_to_cluster_robust_value(seed):
    frame = make_family_frame(5, is_text=True, row_count=300)
    inputs = open_inputs(FAMILY_GRAPH, frame, None, {}, has_formula=True)
    arm = inputs.candidates.resolve_formula(["F"], None)
    measurements = inputs.open_measurements(arm.nodes)
    measurements.sample_subjects(300, arm.nodes)
    fit = estimate_effect(inputs.candidates, measurements, arm, np.arange(300), seed, 0.95, 1)
    influence = fit.last_fit.scores.influence[0]
    families = fit.last_fit.features.variables[0].codes[0]
    clustered = pd.Series(influence).groupby(families).sum().pow(2).sum()
    expected = max(clustered, influence @ influence) / 300 / 299
    assert fit.effect.se**2 == pytest.approx(expected)


def test_integer_measurement_is_not_taken_for_codes_where_ties_have_less_noise():
    rng = np.random.default_rng(0)
    income = np.round(rng.lognormal(9, 1, 10_000))  # ties are at low incomes, as is the least noise
    x = 1 * (rng.random(10_000) < 0.2 + 0.5 * (income > 8000))
    frame = pd.DataFrame(
        {"V": income, "X": x, "Y": x + income / 1e4 * (1 + rng.normal(size=10_000))}
    )
    result = dagbai.estimate(make_graph("VX", "VY", "XY"), frame, covariates=["V"])
    assert result.effect == pytest.approx(1, abs=3 * result.se)
