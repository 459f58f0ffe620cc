"""Shortcuts that only large inputs take give the answers of the plain route."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.studies import CONFOUNDED_GRAPH, TRUE_VARIANCES, make_confounded_frame, make_graph

import dagbai
from dagbai.arms import frontier
from dagbai.data import loading
from dagbai.storage import compatibility

PRICES = {"base": 10, "V": 1, "P": 2}


def make_wide_study(predictor_count, row_count, seed=0):
    """Only P0, by its square, and P1 predict Y by much."""
    rng = np.random.default_rng(seed)
    names = [f"P{index}" for index in range(predictor_count)]
    frame = pd.DataFrame(rng.normal(size=(row_count, len(names) + 1)), columns=[*names, "V"])
    frame["X"] = 1 * (rng.random(row_count) < expit(frame.V / 2))
    frame["Y"] = frame.X + frame.V + frame.P0**2 + frame.P1 + rng.normal(size=row_count)
    graph = nx.DiGraph([("V", "X"), *((name, "Y") for name in [*names, "V", "X"])])
    graph.add_nodes_from([("X", {"exposure": True}), ("Y", {"outcome": True})])
    return graph, frame, dict.fromkeys([*names, "V"], 2) | {"base": 30}


def test_search_that_shares_null_tests_still_learns_a_curve():
    graph, frame, prices = make_wide_study(44, 1500)
    required = [f"P{index}" for index in range(10, 44)]
    best = dagbai.select(graph, frame, prices, require=required).best
    assert best.covariates - set(required) == {"V", "P0", "P1"}
    assert best.variance == pytest.approx(2 + 2 * np.exp(1 / 8), rel=0.15)


def test_study_among_many_predictors_finds_the_strong_ones():
    graph, frame, prices = make_wide_study(40, 3000)
    frame["Y"] += 1.5 * frame.P0 - frame.P0**2
    study = dagbai.run_study(graph, frame, prices, se=0.06)
    assert {"P0", "P1"} <= study.best.covariates
    assert len(study.best.covariates) <= 5


def test_screened_check_finds_exactly_the_planted_dependences():
    graph, frame, _ = make_wide_study(20, 1500)
    frame["P5"] += 0.25 * frame.P4
    frame["P7"] += 0.25 * frame.P6**2
    result = dagbai.check(graph, frame, covariates=["V"])
    assert len(result.independences) > 200
    assert {(each.a, each.b) for each in result.failed} == {("P4", "P5"), ("P6", "P7")}


@pytest.mark.parametrize("goal", [{}, {"se": 0.001}])
def test_large_sorted_batch_is_ranked_as_a_random_sample(goal, tmp_path):
    frame = make_confounded_frame(65_000).sort_values(["X", "Y"])
    pilot = dagbai.Pilot.new(tmp_path / "large.pilot", CONFOUNDED_GRAPH, PRICES, **goal)
    pilot.tell(frame, existing=True)

    status = pilot.status(show_effect=True)

    assert status.rows == status.estimate.rows == len(frame)
    assert status.estimate.best.covariates == {"P", "V"}
    assert status.estimate.se**2 * len(frame) == pytest.approx(TRUE_VARIANCES["PV"], rel=0.03)
    np.testing.assert_array_equal(pilot.export().Y, frame.Y)


@pytest.mark.parametrize("far_sheet", ["notes", "data"])
def test_far_cell_in_a_workbook_is_never_allocated(far_sheet, tmp_path):
    frame, path = make_confounded_frame(300), tmp_path / "data.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        frame.to_excel(writer, sheet_name="data", index=False)
        writer.book.add_worksheet("notes").write("A1", "notes")
        writer.book.get_worksheet_by_name(far_sheet).write("XFD1048576", "stray")

    def estimate_effect(source):
        return dagbai.estimate(CONFOUNDED_GRAPH, source, covariates=["V"], repeats=1).effect

    if far_sheet == "data":
        with pytest.raises(dagbai.DataError, match="'data' spans A1:XFD1048576"):
            estimate_effect(path)
    else:
        assert estimate_effect(path) == pytest.approx(estimate_effect(frame))


def test_tables_beyond_the_limits_are_refused(tmp_path, monkeypatch):
    frame = make_confounded_frame(300)
    monkeypatch.setattr(compatibility, "MAX_STORED_CELL_COUNT", 1000)
    pilot = dagbai.Pilot.new(tmp_path / "full.pilot", CONFOUNDED_GRAPH, PRICES)
    with pytest.raises(dagbai.DataError, match="would hold 1,200 cells"):
        pilot.tell(frame)
    assert not pilot.status().batches
    monkeypatch.setattr(loading, "MAX_CELL_COUNT", 800)
    with pytest.raises(dagbai.DataError, match="300 rows of 3 needed columns"):
        dagbai.estimate(CONFOUNDED_GRAPH, frame, covariates=["V"])


@pytest.mark.parametrize("name", ["ecoli70", "hepar2", "insurance"])
def test_frontier_of_a_published_network_is_complete(name, shared):
    graph = dagbai.read_graph(shared / "graphs" / f"{name}.dot")
    prices = dict(zip(sorted(graph), np.random.default_rng(5).uniform(1, 10, 99), strict=False))
    arms = dagbai.enumerate_arms(graph, prices, kinds=["adjustment"], limit=None)
    (cheapest,), (optimal,) = (
        dagbai.enumerate_arms(graph, prices, sets=sets) for sets in ("cheapest", "optimal")
    )
    assert arms.complete
    assert (arms[0].cost, arms[-1].covariates) == (cheapest.cost, optimal.covariates)


def test_frontier_ends_although_nearly_every_branch_is_pruned(monkeypatch):
    """Q is just cheaper than each of the 2⁴⁰ other ways to block the back doors."""
    monkeypatch.setattr(frontier, "MAX_WORK", 20_000)
    paths = ([f"B{index}", f"A{index}", "Q", "Y"] for index in range(40))
    graph = nx.DiGraph([("X", "Y"), *((f"B{index}", "X") for index in range(40))])
    for path in paths:
        nx.add_path(graph, path)
    prices = dict.fromkeys(graph.nodes - {"X", "Y"}, 1) | {"Q": 39}
    arms = dagbai.enumerate_arms(graph, prices, treatment="X", outcome="Y")
    assert ([arm.covariates for arm in arms], arms.complete) == ([{"Q"}], False)


def test_site_with_many_categories_is_found_to_predict_dropout():
    rng, row_count = np.random.default_rng(0), 6000
    site, x = rng.integers(80, size=row_count), rng.integers(2, size=row_count)
    frame = pd.DataFrame({"S": [f"s{each}" for each in site], "X": x})
    frame["Y"] = x * (site % 2) + rng.normal(size=row_count)
    frame["Y"] = frame.Y.where(rng.random(row_count) < np.where(site % 2, 0.4, 0.9))
    result = dagbai.select(make_graph("SY", "XY"), frame, {"base": 10, "S": 50})
    assert "S" in result.buy
