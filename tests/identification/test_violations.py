import re
from itertools import pairwise

import networkx as nx
from hypothesis import given
from support import brute_force
from support.brute_force import XY, dags
from support.cli import run_command
from support.studies import make_graph

import dagbai


def assert_path_is_open(dag, reason):
    """Assert that any path named in `reason` satisfies the definition of an open path."""
    if not (match := re.search(r"the path (.*) is open(?: given (.*))?\.", reason)):
        return
    words, given = match[1].split(), set(re.findall(r"\w", match[2] or ""))
    nodes, arrows = words[::2], words[1::2]
    assert len(set(nodes)) == len(nodes)
    for pair, arrow in zip(pairwise(nodes), arrows, strict=True):
        assert dag.has_edge(*(pair if arrow == "->" else pair[::-1]))
    for node, adjacent_arrows in zip(nodes[1:], pairwise(arrows), strict=False):
        is_collider = adjacent_arrows == ("->", "<-")
        assert given & {node, *nx.descendants(dag, node)} if is_collider else node not in given


@given(dags(max_nodes=5))
def test_explain_adjustment_matches_brute_force(dag):
    for nodes in brute_force.list_subsets(brute_force.get_observed_nodes(dag)):
        explanation = dagbai.explain(dag, covariates=nodes, **XY)
        assert explanation.valid == brute_force.is_adjustment_set(dag, nodes)
        assert_path_is_open(dag, explanation.reason)


@given(dags(max_nodes=4, mediated=True))
def test_explain_frontdoor_matches_brute_force(dag):
    for mediators in brute_force.list_subsets(brute_force.get_observed_nodes(dag))[1:]:
        for covariates in brute_force.list_subsets(brute_force.get_observed_nodes(dag) - mediators):
            explanation = dagbai.explain(dag, covariates=covariates, mediators=mediators, **XY)
            assert explanation.valid == brute_force.is_front_door(dag, mediators, covariates)
            assert_path_is_open(dag, explanation.reason)


def test_reason_names_identifying_latents():
    either = make_graph("UX", "UW", "WY", "XY", "HY", latent="UWH")
    both = make_graph("UX", "UY", "WX", "WY", "XY", "HY", latent="UWH")
    mediator = make_graph("UX", "UY", "XM", "MY", latent="UM")
    assert "Measuring any one of 'U', 'W', now" in dagbai.enumerate_arms(either).reason
    assert "Measuring 'U', 'W', now" in dagbai.enumerate_arms(both).reason
    assert "Measuring any one of 'M', 'U', now" in dagbai.enumerate_arms(mediator).reason


def test_cli_explain_draw_and_convert(write, tmp_path):
    path = write("g.txt", "dag { x [exposure] y [outcome] x -> m -> y }")
    assert "'m' lies on a causal path" in run_command("explain", path, "--adjust", "m").stdout
    assert run_command("arms", path, "--draw", tmp_path / "g.svg", "--arm", 2).exit_code == 0
    assert "mediator" in (tmp_path / "g.svg").read_text()
    assert [run_command("convert", path, tmp_path / "g.dot").exit_code for _ in range(2)] == [0, 2]
    assert nx.utils.graphs_equal(dagbai.read_graph(tmp_path / "g.dot"), dagbai.read_graph(path))
