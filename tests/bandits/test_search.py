"""Arm spaces that are too large to enumerate."""

from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.brute_force import XY
from support.studies import RecordingSource

import dagbai
from dagbai.bandits.envelope import Changes, compute_envelope

ITEMS = [f"q{i}" for i in range(12)]


@given(st.integers(0, 10**6), st.floats(0, 6))
def test_the_envelope_bounds_every_combination(seed, z):
    rng = np.random.default_rng(seed)
    cost = rng.uniform(-0.1, 0.15, 7)
    changes = Changes(
        cost, rng.normal(-cost, 0.02), rng.uniform(0, 1e-4, 7), np.array([0, 1, 4, 5])
    )
    combinations = product(
        *([[], *([i] for i in group)] for group in ([0], [1, 2, 3], [4], [5, 6]))
    )
    exact = max(
        -np.log(
            (1 + cost[indices].sum())
            * (
                1
                + changes.variance[indices].sum()
                - z * changes.error_variance[indices].sum() ** 0.5
            )
        )
        for indices in (np.concatenate(combination).astype(int) for combination in combinations)
    )
    assert exact - 1e-9 <= compute_envelope(changes, z, 0, 0).max_gain.max() <= exact + 0.03


class Questionnaire:
    """A randomised treatment and 4,096 sets of items, which may share a latent trait."""

    def __init__(self, seed, loading=0.0):
        rng = np.random.default_rng(seed)
        self.slopes = rng.uniform(0, 0.7, len(ITEMS)) * (1 - loading)
        self.cov = loading**2 + (1 - loading**2) * np.eye(len(ITEMS))
        self.costs = dict(zip(ITEMS, rng.integers(1, 25, len(ITEMS)), strict=True)) | {"base": 60}
        self.graph = nx.DiGraph([("X", "Y"), *((item, "Y") for item in ITEMS)])
        if loading:
            self.graph.add_node("trait", latent=True)
            self.graph.add_edges_from(("trait", item) for item in ITEMS)

    def __call__(self, n, rng):
        items, x = rng.multivariate_normal(0 * self.slopes, self.cov, n), rng.integers(0, 2, n)
        y = x + items @ self.slopes + rng.normal(size=n)
        return pd.DataFrame(items, columns=ITEMS).assign(X=x, Y=y)

    def compute_regret(self, nodes):
        def compute_loss(mask):
            moment = (self.cov @ self.slopes)[mask]
            explained = moment @ np.linalg.solve(self.cov[mask][:, mask], moment)
            cost = 60 + sum(self.costs[item] for item in np.array(ITEMS)[mask])
            return cost * (1 + self.slopes @ self.cov @ self.slopes - explained)

        masks = product([False, True], repeat=len(ITEMS))
        return (
            compute_loss(np.isin(ITEMS, list(nodes)))
            / min(compute_loss(np.array(mask)) for mask in masks)
            - 1
        )


@pytest.mark.parametrize("loading", [0, 0.6])
@pytest.mark.parametrize("budget", [4e5, None])
def test_the_bound_covers_arms_that_were_not_raced(loading, budget):
    model = Questionnaire(seed=1, loading=loading)
    result = dagbai.select(model.graph, RecordingSource(model), model.costs, budget=budget, **XY)
    assert (result.complete, result.certified) == (False, budget is None)
    assert model.compute_regret(result.best.nodes) <= result.regret_bound < 1
    assert any("too many to race" in note for note in result.notes)


def test_a_search_skips_unusable_columns():
    model = Questionnaire(seed=2)
    frame = model(3000, np.random.default_rng(0))
    frame.loc[frame.Y > 1, "q0"] = np.nan
    result = dagbai.select(model.graph, frame, model.costs | {"q0": 0}, **XY)
    assert "q0" not in result.best.nodes
    assert all("q0" in arm.nodes for arm in result.arms if arm.status == "excluded")


def test_front_doors_are_searched_too():
    model = Questionnaire(seed=3)
    model.graph.remove_edge("X", "Y")
    model.graph.add_edges_from(["XM", "MY"])

    def make_frame(n, rng):
        frame = model(n, rng)
        m = 1 * (rng.random(n) < 0.45 + 0.1 * frame.X)
        return frame.assign(M=m, Y=frame.Y - frame.X + 0.1 * m)

    result = dagbai.select(
        model.graph, RecordingSource(make_frame), model.costs | {"M": 1}, epsilon=0.5, **XY
    )
    assert (result.best.mediators, result.certified) == ({"M"}, True)


def test_the_papers_algorithms_refuse_to_search():
    model = Questionnaire(seed=0)
    with pytest.raises(dagbai.SettingError, match="too many arms"):
        dagbai.select(model.graph, RecordingSource(model), model.costs, algorithm="cs-se", **XY)
