"""Break-even prices from known variances, against brute force over sets and purchases."""

import math
from itertools import combinations

import numpy as np
import pytest
from support.studies import make_graph

from dagbai.planning.break_even import compute_break_even_prices
from dagbai.planning.variance_sources import LogRatio
from dagbai.sequential.candidates import CandidateSet
from dagbai.settings import Settings

GRAPH = make_graph("VX", "VY", "PY", "QY", "RY", "XY")
EXPLAINED_VARIANCES = {"V": 0, "P": 3, "Q": 1, "R": 0}
COVERS = {"V": "V", "P": "P", "Q": "Q", "R": "R", "panel": "PQR", "exam": "VQ"}
BASE_PRICE = 20


def list_subsets(values):
    return [set(s) for size in range(len(values) + 1) for s in combinations(values, size)]


def compute_variance(nodes):
    return 6 - sum(EXPLAINED_VARIANCES[node] for node in nodes)


def compute_cost(nodes, prices):
    purchases = (s for s in list_subsets(COVERS) if nodes <= {v for i in s for v in COVERS[i]})
    return BASE_PRICE + min(sum(prices[item] for item in purchase) for purchase in purchases)


class KnownVariances:
    def prepare_arms(self, arms):
        pass

    def estimate_log_ratio(self, arm, reference):
        ratio = math.log(compute_variance(arm.nodes) / compute_variance(reference.nodes))
        return LogRatio(ratio, 0.0, ratio)


@pytest.fixture(params=range(12))
def solution(request, tmp_path):
    amounts = np.random.default_rng(request.param).integers(1, 25, len(COVERS)).tolist()
    prices = dict(zip(COVERS, amounts, strict=True))
    lines = [f"{i},{prices[i]},{' '.join(COVERS[i]) if len(i) > 1 else ''}" for i in COVERS]
    (tmp_path / "c.csv").write_text("\n".join(["item,cost,covers", f"base,{BASE_PRICE},", *lines]))
    candidates = CandidateSet.from_graph(GRAPH, tmp_path / "c.csv", Settings())
    arms = candidates.list_candidates().arms
    best = min(arms, key=lambda arm: arm.cost * compute_variance(arm.nodes))
    return (
        prices,
        best,
        list(compute_break_even_prices(best, arms, candidates, (), KnownVariances())),
    )


def test_variable_is_in_the_best_set_only_below_its_break_even_cost(solution):
    prices, best, entries = solution
    variables = {each.variable: each for entry in entries for each in entry.variables}

    def is_measured_at(node, extra_cost):
        def compute_total(nodes):
            cost = compute_cost(nodes - {node}, prices) + (extra_cost if node in nodes else 0)
            return cost * compute_variance(nodes)

        return node in min(({"V", *s} for s in list_subsets("PQR")), key=compute_total)

    assert variables.keys() == set("VPQR")
    assert (variables.pop("V").price, variables["R"].price) == (math.inf, 0)
    for node, entry in variables.items():
        assert not is_measured_at(node, entry.price + 1e-4)
        assert not entry.price or is_measured_at(node, entry.price - 1e-4)
        assert entry.measured == (node in best.nodes)
        assert (
            entry.extra_cost <= entry.price if entry.measured else entry.extra_cost >= entry.price
        )


def test_item_is_the_cheaper_purchase_only_below_its_purchase_price(solution):
    prices, best, entries = solution
    for entry in entries:
        without, below, at_limit = (
            compute_cost(best.nodes, prices | {entry.item: price})
            for price in (math.inf, entry.purchase_price - 0.01, entry.purchase_price)
        )
        assert at_limit == without
        assert below < without
