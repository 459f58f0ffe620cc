"""Variances from assumptions, against closed forms, enumeration and the estimators on many rows."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate
from support.assumed_graphs import CONFOUNDED, build_graph

import dagbai

TREATMENT = "X [prevalence=0.35] B [prevalence=0.3] A -> X [odds_ratio=1.8] B -> X [odds_ratio=2] "
BINARY = TREATMENT + (
    "Y [prevalence=0.2] A -> Y [odds_ratio=2] B -> Y [odds_ratio=2] X -> Y [odds_ratio=0.5] "
)
SURVIVAL = TREATMENT + (
    'Y [type=survival, columns="t,d", event_rate=0.2, censoring_rate=0.2] '
    "A -> Y [hazard_ratio=1.5] B -> Y [hazard_ratio=2] X -> Y [hazard_ratio=0.6] "
)
HIDDEN = "X [prevalence=0.4] U [latent] U -> X [odds_ratio=2] U -> Y [beta=0.4] "
INSTRUMENT = HIDDEN + "Z [prevalence=0.4] Z -> X [odds_ratio=8] X -> Y [beta=0.5] "
FRONT_DOOR = HIDDEN + "X -> M [beta=0.6] M -> Y [beta=0.4] "


def compute_variance(text, **options):
    return dagbai.plan(build_graph(text), se=0.01, **options).best.variance


@pytest.mark.parametrize("logit_sd", [0.5, 1.5, 2])
@pytest.mark.parametrize("confounder_count", [1, 9])
def test_normal_logit_has_the_closed_form_variance(logit_sd, confounder_count):
    odds_ratio = math.exp(logit_sd / math.sqrt(confounder_count))
    edges = (
        f"A{k} -> X [odds_ratio={odds_ratio}] A{k} -> Y [beta=0.2]" for k in range(confounder_count)
    )

    variance = compute_variance(f"X [prevalence=0.5] X -> Y [beta=0] Y [sd=3] {' '.join(edges)}")

    expected = 9 * (1 - 0.04 * confounder_count) * (2 + 2 * math.exp(logit_sd**2 / 2))
    assert variance == pytest.approx(expected, rel=0.01)


def test_pspower_reference_size():
    odds_ratio = math.exp(math.sqrt(1.0538))
    text = f"X [prevalence=0.5] A -> X [odds_ratio={odds_ratio}] A -> Y [beta=0] X -> Y [beta=0.2]"

    assert dagbai.plan(build_graph(text), effect=0.2, power=0.8).subjects == pytest.approx(
        1058, rel=0.02
    )


def test_slope_has_the_variance_of_least_squares():
    variance = compute_variance("A -> X [beta=0.6] A -> Y [beta=0.3] X -> Y [beta=0.4] X [sd=2]")

    residual = 1 - (0.3**2 + 0.4**2 + 2 * 0.3 * 0.4 * 0.6)
    assert variance == pytest.approx(residual / (4 * (1 - 0.6**2)), rel=0.005)


@pytest.mark.parametrize(("size", "icc"), [(10, 0.1), (80, 0.02)])
def test_randomised_clusters_have_the_textbook_design_effect(size, icc):
    text = f"cluster_size={size} X [prevalence=0.5, icc=1] Y [icc={icc}] X -> Y [beta=0]"

    plan = dagbai.plan(build_graph(text), None, {"base": 10}, se=0.05, cluster_cost=400)

    assert plan.best.variance == pytest.approx(4 * (1 + (size - 1) * icc), rel=0.01)
    assert plan.budget == pytest.approx(plan.clusters * (400 + 10 * size))


def test_an_unmeasured_individual_cause_adds_no_covariance_within_clusters():
    text = "cluster_size=50 X [prevalence=0.5, icc=1] Y [icc=0.05] X -> Y [beta=0] "

    variance = compute_variance(text + "P [latent] P -> Y [beta=0.7]")

    assert variance == pytest.approx(4 * (1 + 49 * 0.05 * 0.51), rel=0.01)


def test_censored_risk_has_greenwoods_variance():
    text = (
        'X [prevalence=0.5] Y [type=survival, columns="t,d", event_rate=0.2, censoring_rate=0.3] '
        "X -> Y [hazard_ratio=1]"
    )
    greenwood = math.exp(-2 * 0.2 * 4) * integrate.quad(lambda t: 0.2 * math.exp(0.5 * t), 0, 4)[0]

    assert compute_variance(text, horizon=4) == pytest.approx(4 * greenwood, rel=0.005)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (BINARY, {"scale": "ratio"}),
        (BINARY, {"scale": "odds-ratio", "estimand": "att"}),
        (CONFOUNDED, {"estimand": "atc"}),
        (CONFOUNDED, {"effect_model": "constant"}),
        (CONFOUNDED + "Y [mean=4]", {"scale": "ratio"}),
        (FRONT_DOOR, {}),
        (FRONT_DOOR, {"estimand": "att"}),
        (INSTRUMENT, {"estimand": "late"}),
        (INSTRUMENT + "Y [mean=5]", {"estimand": "late", "scale": "ratio"}),
        (INSTRUMENT, {"effect_model": "constant"}),
        (SURVIVAL, {"horizon": 4}),
        (SURVIVAL, {"horizon": 4, "summary": "rmst"}),
        (BINARY + "cluster_size=8 X [icc=0.3] Y [icc=0.2] A [icc=0.5]", {"cluster": "site"}),
    ],
)
def test_estimate_on_many_simulated_subjects_has_the_planned_error(text, options):
    graph, row_count = build_graph(text), 120_000
    best = dagbai.plan(graph, se=0.01, **options).best

    result = dagbai.estimate(
        graph,
        dagbai.make_simulator(graph),
        rows=row_count,
        covariates=best.covariates,
        mediators=best.mediators,
        instruments=best.instruments or None,
        **options,
    )

    assert row_count * result.se**2 == pytest.approx(best.variance, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_search_finds_the_best_of_a_family_too_large_to_list(seed):
    rng, count = np.random.default_rng(seed), 11
    slopes, prices = rng.uniform(0.05, 0.35, count), rng.uniform(0.5, 8, count)
    edges = " ".join(f"P{k} -> Y [beta={slope}]" for k, slope in enumerate(slopes))
    costs = {f"P{k}": price for k, price in enumerate(prices)} | {"base": 25}

    plan = dagbai.plan(
        build_graph(f"X [prevalence=0.5] X -> Y [beta=0] {edges}"), None, costs, se=1
    )

    subsets = np.array(list(itertools.product([0, 1], repeat=count)))
    losses = (25 + subsets @ prices) * 4 * (1 - subsets @ slopes**2)
    assert not plan.selection.complete
    assert plan.best.cost * plan.best.variance == pytest.approx(losses.min(), rel=0.003)


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (4, 1), (7, 2), (7, 3)])
def test_ranges_give_the_minimax_formula_and_extreme_sizes_of_brute_force(count, seed):
    rng = np.random.default_rng(seed)
    lows = rng.uniform(0.02, 0.2, count).round(2)
    highs, prices = (lows + rng.uniform(0.05, 0.2, count)).round(2), rng.uniform(0.5, 3, count)
    edges = " ".join(f'P{k} -> Y [beta="{lows[k]}..{highs[k]}"]' for k in range(count))
    costs = {f"P{k}": price for k, price in enumerate(prices)} | {"base": 25}
    graph = build_graph(f"X [prevalence=0.5] X -> Y [beta=0] {edges}")

    plan = dagbai.plan(graph, None, costs, se=0.02)

    subsets = np.array(list(itertools.product([0, 1], repeat=count)))
    variances = 4 * (1 - subsets @ np.square(np.where(subsets, highs, lows)).T)  # by arm and corner
    losses = (25 + subsets @ prices)[:, None] * variances
    regrets = (losses / losses.min(axis=0) - 1).max(axis=1)
    chosen = subsets.tolist().index([f"P{k}" in plan.best.nodes for k in range(count)])
    assert regrets[chosen] <= regrets.min() + 0.003
    assert plan.sensitivity.worst_regret == pytest.approx(regrets[chosen], abs=0.004)
    sizes = variances[chosen] / 0.02**2
    assert [plan.subjects_low, plan.subjects_high] == pytest.approx(
        [sizes.min(), sizes.max()], rel=0.003
    )
