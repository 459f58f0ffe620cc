"""The instrument criteria against their definitions, over every pair of instrument and set."""

from functools import cache

import numpy as np
import pytest
from support import brute_force
from support.discrete_models import build_graph, draw_graph

import dagbai

GRAPH_COUNT = 80
EXPLAINED_PAIR_COUNT = 4  # for each graph, of the valid pairs and again of the invalid ones

pytestmark = pytest.mark.parametrize("estimand", ["ate", "late"])


@cache
def classify_pairs(seed, estimand):
    """Return a random graph, and the validity of each (instrument, covariates) pair in it."""
    graph = draw_graph(np.random.default_rng(seed), "abcde", ["aX", "XY"] if seed % 2 else ["XY"])
    nodes = brute_force.get_observed_nodes(graph)
    return graph, {
        (node, covariates): brute_force.is_instrument(graph, node, covariates, estimand)
        for node in sorted(nodes)
        for covariates in brute_force.list_subsets(nodes - {node})
    }


def list_pairs(graph, sets, estimand):
    arms = dagbai.enumerate_arms(
        graph, kinds=["instrument"], sets=sets, limit=None, estimand=estimand
    )
    assert arms.complete
    assert all(arm.kind == "instrument" for arm in arms)
    pairs = {(*arm.instruments, arm.covariates) for arm in arms}
    assert len(pairs) == len(arms)
    return pairs


def test_all_instrument_formulas_match_brute_force(estimand):
    nonempty_count = 0
    for seed in range(GRAPH_COUNT):
        graph, validity = classify_pairs(seed, estimand)
        expected = {pair for pair, is_valid in validity.items() if is_valid}
        assert list_pairs(graph, "all", estimand) == expected, f"{seed=}, {graph.edges}"
        nonempty_count += bool(expected)
    assert nonempty_count >= GRAPH_COUNT / 4


def test_minimal_instrument_formulas_have_minimal_separators(estimand):
    for seed in range(GRAPH_COUNT):
        graph, validity = classify_pairs(seed, estimand)
        expected = {
            (node, covariates)
            for (node, covariates), is_valid in validity.items()
            if is_valid
            and not any(
                brute_force.is_instrument_separated(graph, node, subset, estimand)
                for subset in brute_force.list_subsets(covariates)[:-1]
            )
        }
        assert list_pairs(graph, "minimal", estimand) == expected, f"{seed=}, {graph.edges}"


def test_explanation_matches_brute_force(estimand):
    rng = np.random.default_rng(0)
    for seed in range(GRAPH_COUNT):
        graph, validity = classify_pairs(seed, estimand)
        for expected in (True, False):
            pairs = [pair for pair, is_valid in validity.items() if is_valid == expected]
            for index in rng.permutation(len(pairs))[:EXPLAINED_PAIR_COUNT]:
                node, covariates = pairs[index]
                explanation = dagbai.explain(
                    graph, instruments=[node], covariates=covariates, estimand=estimand
                )
                assert explanation.valid == expected, f"{graph.edges}: {explanation.reason}"


@pytest.mark.parametrize(
    ("edges", "covariates", "valid_estimands"),
    [
        pytest.param("ZX XY", "", {"ate", "late"}, id="randomised"),
        pytest.param("ZX XM MY", "", {"ate", "late"}, id="mediated effect"),
        pytest.param("ZX XM MY ZM", "", set(), id="direct effect on a mediator"),
        pytest.param("ZX XY WZ WY", "", set(), id="open back door"),
        pytest.param("ZX XY WZ WY", "W", {"ate", "late"}, id="blocked back door"),
        pytest.param("LZ LX XY", "", {"ate"}, id="proxy of a latent instrument"),
        pytest.param("ZX XY ZW WY", "W", {"ate"}, id="blocked direct effect"),
        pytest.param("ZW LW LX XY", "W", {"ate"}, id="relevant only given a collider"),
        pytest.param("ZW WX XY", "W", set(), id="irrelevant given the covariate"),
        pytest.param("ZX XY XW", "W", set(), id="covariate descends from the treatment"),
    ],
)
def test_validity_in_named_graphs(estimand, edges, covariates, valid_estimands):
    graph = build_graph([*edges.split(), "UX", "UY"], latent_nodes="LU")
    expected = estimand in valid_estimands
    explanation = dagbai.explain(
        graph, instruments=["Z"], covariates=list(covariates), estimand=estimand
    )
    assert brute_force.is_instrument(graph, "Z", frozenset(covariates), estimand) == expected
    assert explanation.valid == expected
    assert (("Z", frozenset(covariates)) in list_pairs(graph, "all", estimand)) == expected
