import json
from itertools import islice

import networkx as nx
from hypothesis import given
from hypothesis import strategies as st
from support import brute_force
from support.brute_force import XY, dags

import dagbai


def collect_unique(sets):
    sets = list(sets)
    assert len(sets) == len(set(sets))
    return set(sets)


def sample_constraints(dag, rng):
    nodes = sorted(brute_force.get_observed_nodes(dag))
    require = {v for v in nodes if rng.random() < 0.08}
    return require, {v for v in nodes if rng.random() < 0.08} - require


@given(dags(), st.randoms(use_true_random=True))
def test_adjustment_sets_match_brute_force(dag, rng):
    require, forbid = sample_constraints(dag, rng)
    valid = {s for s in brute_force.list_adjustment_sets(dag) if require <= s and not s & forbid}
    options = XY | {"require": require, "forbid": forbid}
    assert collect_unique(dagbai.adjustment_sets(dag, minimal=False, **options)) == valid
    assert collect_unique(
        dagbai.adjustment_sets(dag, **options)
    ) == brute_force.filter_minimal_sets(valid)


@given(dags(mediated=True), st.randoms(use_true_random=True))
def test_frontdoor_sets_match_brute_force(dag, rng):
    require, forbid = sample_constraints(dag, rng)
    valid = {s for s in brute_force.list_frontdoor_sets(dag) if require <= s and not s & forbid}
    options = XY | {"require": require, "forbid": forbid}
    assert collect_unique(dagbai.frontdoor_sets(dag, minimal=False, **options)) == valid
    assert collect_unique(dagbai.frontdoor_sets(dag, **options)) == brute_force.filter_minimal_sets(
        valid
    )


@given(dags(mediated=True))
def test_adjusted_front_doors_match_brute_force(dag):
    affected = brute_force.get_observed_nodes(dag) & nx.descendants(dag, "X")
    covariates = brute_force.list_subsets(brute_force.get_observed_nodes(dag) - affected)
    valid = {
        m: {c for c in covariates if brute_force.is_front_door(dag, m, c)}
        for m in brute_force.list_subsets(affected)
    }
    mediators = brute_force.filter_minimal_sets({m for m in valid if valid[m]})
    mediators |= brute_force.filter_minimal_sets({m for m in valid if frozenset() in valid[m]})

    def list_formulas(sets):
        arms = dagbai.enumerate_arms(dag, kinds=["frontdoor-adjusted"], sets=sets, **XY)
        return collect_unique((arm.mediators, arm.covariates) for arm in arms)

    assert list_formulas("all") == {(m, c) for m in mediators for c in valid[m] if c}
    assert list_formulas("minimal") == {
        (m, c) for m in mediators for c in brute_force.filter_minimal_sets(valid[m]) if c
    }
    assert list_formulas("frontier") == {
        (m, c)
        for m, c in list_formulas("all")
        if not any(brute_force.is_d_separated(dag, {v}, m | {"X", "Y"}, c - {v}) for v in c)
    }


def test_adjustment_sets_are_enumerated_lazily():
    dag = nx.DiGraph([("X", "Y")])
    for i in range(30):
        dag.add_edges_from([(f"a{i}", "X"), (f"a{i}", f"b{i}"), (f"b{i}", "Y")])
    for nodes in collect_unique(islice(dagbai.adjustment_sets(dag, **XY), 200)):
        assert sorted(int(v[1:]) for v in nodes) == list(range(30))


def test_published_graphs_match_expected_sets(shared):
    for name, expected in json.loads((shared / "graphs/expected.json").read_text()).items():
        graph = dagbai.read_graph(shared / f"graphs/{name}.dot")
        assert (len(graph), len(graph.edges)) == (expected["n_nodes"], expected["n_edges"])
        if expected["optimal_adjustment_set"] is not None:
            (optimal,) = dagbai.enumerate_arms(graph, sets="optimal")
            assert sorted(optimal.covariates) == expected["optimal_adjustment_set"], name
        for listing, minimal, count in [
            (dagbai.adjustment_sets, "minimal_adjustment_sets", "n_valid_adjustment_sets"),
            (dagbai.frontdoor_sets, "minimal_frontdoor_sets", "n_frontdoor_sets"),
        ]:
            if expected[minimal] is not None:
                assert sorted(map(sorted, listing(graph))) == sorted(expected[minimal]), name
            if expected[count] is not None:
                assert len(collect_unique(listing(graph, minimal=False))) == expected[count], name
