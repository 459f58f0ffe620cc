from functools import cache

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import brute_force
from support.brute_force import XY, dags

import dagbai
from dagbai.arms.explanation import explain_formula
from dagbai.arms.space import ArmSpace
from dagbai.costs import Item, Prices
from dagbai.graph.io.read import build_dag
from dagbai.identification.registry import build_formula


def build_priced_space(dag, rng):
    """Return the adjustment sets at random prices with bundles, and those prices by brute force."""
    nodes = sorted(brute_force.get_observed_nodes(dag))
    items = [(rng.choice([0, 1, 2, 3, 5, 8]), frozenset(v)) for v in nodes]
    for _ in range(rng.randint(0, 2)):
        items.append((rng.randint(1, 8), frozenset(rng.sample(nodes, min(len(nodes), 2)))))
    space = ArmSpace(build_dag(dag, **XY), None, ["adjustment"])
    space.prices = Prices(10, [Item(str(i), *item) for i, item in enumerate(items)], "The list")
    return space, cache(lambda s: brute_force.compute_unit_cost(s, 10, items))


@given(dags(), st.randoms(use_true_random=True))
def test_frontier_matches_brute_force(dag, rng):
    space, cost = build_priced_space(dag, rng)
    incomplete_nodes = frozenset(
        v for v in sorted(brute_force.get_observed_nodes(dag)) if rng.random() < 0.15
    )

    arms = space.list_arms("frontier", 1000, incomplete_nodes)

    assert arms.complete
    assert {arm.covariates for arm in arms} == brute_force.compute_frontier(
        dag, cost, incomplete_nodes
    )
    assert [arm.cost for arm in arms] == sorted(cost(arm.covariates) for arm in arms)


@given(dags(), st.randoms(use_true_random=True))
def test_cheapest_set_matches_brute_force(dag, rng):
    space, cost = build_priced_space(dag, rng)
    valid, found = brute_force.list_adjustment_sets(dag), space.list_arms("cheapest")
    assert [arm.cost for arm in found] == sorted(map(cost, valid))[:1]
    assert all(arm.covariates in brute_force.filter_minimal_sets(valid) for arm in found)


@given(dags(max_nodes=6), st.randoms(use_true_random=True))
def test_dominating_arm_has_no_more_cost_or_exact_variance(dag, rng):
    if not nx.has_path(dag, "X", "Y"):
        dag = nx.DiGraph([("X", "Y")])
    space, cost = build_priced_space(dag, rng)
    variance, arms = (
        brute_force.build_variance_function(dag, rng),
        {arm.covariates for arm in space.list_arms()},
    )
    for nodes in brute_force.list_adjustment_sets(dag):
        dominator = explain_formula(space, build_formula(nodes)).dominated_by
        assert (dominator is None) == (nodes in arms)
        if dominator:
            assert dominator.covariates in arms
            assert dominator.cost <= cost(nodes)
            assert variance(dominator.covariates) <= variance(nodes) + 1e-9


@given(dags(max_nodes=6), st.randoms(use_true_random=True))
def test_optimal_set_minimizes_variance_among_ancestors(dag, rng):
    if not nx.has_path(dag, "X", "Y"):
        dag = nx.DiGraph([("X", "Y")])
    variance, found = (
        brute_force.build_variance_function(dag, rng),
        dagbai.enumerate_arms(dag, sets="optimal", **XY),
    )
    valid = {s for s in brute_force.list_adjustment_sets(dag) if s <= nx.ancestors(dag, "Y")}
    expected = sorted(map(variance, valid))[:1]
    assert [variance(arm.covariates) for arm in found] == pytest.approx(expected)


def test_frontier_includes_cheap_noncausal_proxy():
    dag = nx.DiGraph([("X", "Y"), ("P", "Y"), ("P", "proxy")])
    arms = dagbai.enumerate_arms(dag, {"base": 10, "P": 50, "proxy": 1}, **XY)
    assert [sorted(arm.covariates) for arm in arms] == [[], ["proxy"], ["P"]]


def build_questionnaire_graph(items, common_cause=False):
    dag = nx.DiGraph([("X", "Y"), *((f"q{i}", "Y") for i in range(items))])
    if common_cause:
        dag.add_node("trait", latent=True)
        dag.add_edges_from(("trait", f"q{i}") for i in range(items))
    return dag


def test_truncated_list_has_cheapest_arms_and_is_incomplete():
    costs = {"base": 1} | {f"q{i}": 2**i for i in range(25)}
    arms = dagbai.enumerate_arms(build_questionnaire_graph(25), costs, limit=100, **XY)
    assert [arm.cost for arm in arms] == list(range(1, 101))
    assert not arms.complete
    assert "cut" in arms.reason


@pytest.mark.parametrize("common_cause", [False, True])
def test_frontier_without_prices_is_optimal_set(common_cause):
    arms = dagbai.enumerate_arms(build_questionnaire_graph(40, common_cause), **XY)
    assert arms.complete
    assert [(len(arm.covariates), arm.cost) for arm in arms] == [(40, 1)]


def test_empty_arm_list_has_reason():
    dag = nx.DiGraph([("U", "X"), ("U", "Y"), ("X", "Y")])
    dag.nodes["U"]["latent"] = True
    arms = dagbai.enumerate_arms(dag, **XY)
    assert not arms
    assert arms.complete
    assert "No adjustment set or front door exists" in arms.reason
    assert arms.to_frame().empty
