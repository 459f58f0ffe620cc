"""Pruning keeps a formula of least exact cost × variance, for every estimand and design."""

import numpy as np
import pytest
from support import brute_force
from support.discrete_models import build_graph, build_model, draw_graph

import dagbai

GRAPH_COUNT = 30
PRICE_LIST_COUNT = 3
BASE_PRICE = 100


def draw_prices(graph, rng):
    """Return prices that are often 0 or equal, since those let the frontier drop the most."""
    nodes = sorted(brute_force.get_observed_nodes(graph))
    return {"base": BASE_PRICE} | {node: int(rng.choice([0, 0, 0, 1, 1, 10])) for node in nodes}


def draw_subset(nodes, rng):
    return [node for node in sorted(nodes) if rng.random() < 0.5]


def compute_least_loss(variances, prices, covariate_sets):
    return min(
        (prices["base"] + sum(prices[node] for node in nodes)) * variances[nodes]
        for nodes in covariate_sets
    )


def list_frontier(model, prices, kind="adjustment", **keywords):
    arms = dagbai.enumerate_arms(
        model.graph, prices, kinds=[kind], **keywords, **model.design_keywords
    )
    assert arms.complete
    return {arm.covariates for arm in arms}


def assert_frontier_has_optimum(model, variances, rng, **keywords):
    for _ in range(PRICE_LIST_COUNT):
        prices = draw_prices(model.graph, rng)
        frontier = list_frontier(model, prices, **keywords)
        context = f"edges={list(model.graph.edges)}, {prices=}, {frontier=}"
        assert frontier <= variances.keys(), context
        expected = compute_least_loss(variances, prices, variances)
        assert compute_least_loss(variances, prices, frontier) == pytest.approx(expected), context


@pytest.mark.parametrize(
    ("question", "design"),
    [
        ({"scale": "ratio"}, ()),
        ({"scale": "odds-ratio"}, ()),
        ({"horizon": 4, "summary": "risk"}, ()),
        ({"horizon": 5, "summary": "rmst"}, ()),
        ({"estimand": "att"}, ()),
        ({"estimand": "atc"}, ()),
        ({"estimand": "att", "scale": "odds-ratio"}, ()),
        ({"estimand": "att", "horizon": 4}, ()),
        ({}, ("cluster",)),
        ({}, ("weights",)),
        ({"estimand": "att", "scale": "ratio"}, ("cluster", "weights")),
    ],
    ids=str,
)
def test_frontier_has_optimal_adjustment_set(question, design):
    for seed in range(GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        graph = draw_graph(rng)
        if not (valid_sets := brute_force.list_adjustment_sets(graph)):
            continue
        censoring_parents = frozenset.intersection(*valid_sets) | {"X"}
        model = build_model(
            graph,
            rng,
            censoring_parents=censoring_parents if "horizon" in question else None,
            weight_parents=draw_subset(graph, rng) if "weights" in design else None,
            cluster_nodes=(draw_subset(graph, rng) or ["X"]) if "cluster" in design else (),
            concentration=0.3,
        )
        exact = {nodes: model.compute_exact_values(nodes, **question) for nodes in valid_sets}
        effects = [values.effect for values in exact.values()]
        assert effects == pytest.approx([effects[0]] * len(effects))
        variances = {nodes: values.variance for nodes, values in exact.items()}
        assert_frontier_has_optimum(model, variances, rng, estimand=question.get("estimand", "ate"))


@pytest.mark.parametrize("design", [(), ("cluster",), ("weights",)], ids=str)
def test_late_frontier_has_optimal_covariate_set(design):
    tested_count = 0
    for seed in range(2 * GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        graph = draw_graph(rng, "Zabc", ["ZX", "XY"])
        candidate_sets = brute_force.list_subsets(brute_force.get_observed_nodes(graph) - {"Z"})
        valid_sets = [s for s in candidate_sets if brute_force.is_instrument(graph, "Z", s, "late")]
        if not valid_sets:
            continue
        model = build_model(
            graph,
            rng,
            weight_parents=draw_subset(graph, rng) if "weights" in design else None,
            cluster_nodes=(draw_subset(graph, rng) or ["Z"]) if "cluster" in design else (),
        )
        variances = {
            nodes: model.compute_exact_values(nodes, instruments=["Z"], estimand="late").variance
            for nodes in valid_sets
        }
        assert_frontier_has_optimum(
            model, variances, rng, kind="instrument", estimand="late", instruments=["Z"]
        )
        tested_count += 1
    assert tested_count >= GRAPH_COUNT / 2


def build_constant_effect_model(graph, rng):
    """Return a population in which X raises the risk of Y by 0.2, by its direct edge only."""
    graph = graph.copy()
    graph.remove_edges_from([("X", node) for node in graph if node != "Y"])
    other_parents = sorted(set(graph.pred["Y"]) - {"X"})
    risks = rng.uniform(0.02, 0.78, (2,) * len(other_parents))

    def compute_risk(X, **values):
        return 0.2 * X + risks[tuple(values[node] for node in other_parents)]

    return build_model(graph, rng, {"Y": compute_risk})


def test_constant_effect_frontier_has_optimal_instrument_covariates():
    tested_count = 0
    for seed in range(2 * GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        model = build_constant_effect_model(draw_graph(rng, "Zabc", ["ZX", "XY"]), rng)
        candidate_nodes = brute_force.get_observed_nodes(model.graph) - {"Z"}
        exact = {
            nodes: model.compute_exact_values(nodes, instruments=["Z"])
            for nodes in brute_force.list_subsets(candidate_nodes)
            if brute_force.is_instrument(model.graph, "Z", nodes, "ate")
        }
        if not exact:
            continue
        assert [values.effect for values in exact.values()] == pytest.approx([0.2] * len(exact))
        variances = {nodes: values.variance for nodes, values in exact.items()}
        assert_frontier_has_optimum(
            model, variances, rng, kind="instrument", effect_model="constant", instruments=["Z"]
        )
        tested_count += 1
    assert tested_count >= GRAPH_COUNT / 2


def test_treatment_predictor_can_lower_partially_linear_variance():
    # P predicts X only where Y is noisy, so adjusting for it gives those subjects less weight.
    conditionals = {
        "C": lambda: 0.5,
        "P": lambda: 0.5,
        "X": lambda C, P: 0.5 + 0.9 * C * (P - 0.5),
        "Y": lambda C, X: 0.02 + 0.45 * C + 0.02 * X,
    }
    model = build_model(build_graph(["PX", "CX", "CY", "XY"]), None, conditionals)
    least_variances = {
        nodes: min(
            model.compute_exact_values(nodes, estimator=estimator).variance
            for estimator in (None, "partially linear")
        )
        for nodes in ("C", "CP")
    }
    assert least_variances["C"] > 1.2 * least_variances["CP"]
    prices = {"base": BASE_PRICE, "C": 1, "P": 1}
    assert frozenset("CP") in list_frontier(model, prices, effect_model="constant")


def assert_free_predictor_is_optional(model, estimand="ate"):
    """Check that P, which the rule for the average effect always adds if free, raises variance."""
    prices = {"base": BASE_PRICE, "P": 0}
    assert [arm.covariates for arm in dagbai.enumerate_arms(model.graph, prices)] == [{"P"}]
    unadjusted, adjusted = (
        model.compute_exact_values(nodes, estimand=estimand) for nodes in ([], ["P"])
    )
    assert adjusted.effect == pytest.approx(unadjusted.effect)
    assert adjusted.variance > 1.2 * unadjusted.variance
    assert frozenset() in list_frontier(model, prices, estimand=estimand)


@pytest.mark.parametrize("estimand", ["att", "atc"])
def test_outcome_predictor_can_raise_variance_of_effect_in_one_level(estimand):
    # The effect changes sign with P, so the mean of P within the level adds sampling error.
    conditionals = {"P": lambda: 0.5, "X": lambda: 0.5, "Y": lambda P, X: 0.1 + 0.8 * (P == X)}
    model = build_model(build_graph(["PY", "XY"]), None, conditionals)
    assert_free_predictor_is_optional(model, estimand)


def test_outcome_predictor_can_raise_variance_with_clusters():
    # A cluster shares X and U. The two paths from U to Y cancel, so outcomes are uncorrelated
    # within a cluster, but their residuals given P are correlated.
    conditionals = {
        "U": lambda: 0.5,
        "X": lambda: 0.5,
        "P": lambda U: 0.2 + 0.6 * U,
        "Y": lambda P, U, X: 0.35 + 0.5 * P - 0.3 * U + 0.1 * X,
    }
    graph = build_graph(["UP", "UY", "PY", "XY"], latent_nodes="U")
    model = build_model(graph, None, conditionals, cluster_nodes="UX", cluster_size=20)
    assert_free_predictor_is_optional(model)


def test_outcome_predictor_can_raise_variance_with_weights():
    # The subjects whom P mispredicts have the large weight, and adjustment raises their residuals.
    conditionals = {
        "P": lambda: 0.5,
        "X": lambda: 0.5,
        "Y": lambda P, X: 0.2 + 0.6 * P,
        "weight": lambda P, Y: 1.0 * (P != Y),
    }
    model = build_model(build_graph(["PY", "XY"]), None, conditionals, weight_parents="PY")
    assert_free_predictor_is_optional(model)
