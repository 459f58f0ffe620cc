"""A table is existing data, unless an option makes it a simulated pilot."""

import pytest
from support.studies import CONFOUNDED_GRAPH, TRUE_VARIANCES, format_nodes, make_confounded_frame

import dagbai
from dagbai.reporting.text import describe_confidence

FRAME = make_confounded_frame(3000)
PRICES = {"base": 10, "V": 0, "P": 5}


@pytest.mark.parametrize("predictor_price", [5, 36, 40, 44, 200])
def test_select_plan_and_estimate_agree_and_use_all_rows(predictor_price):
    """The two arms tie at a `predictor_price` of 40."""
    prices = PRICES | {"P": predictor_price}
    selection = dagbai.select(CONFOUNDED_GRAPH, FRAME, prices)
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, prices, se=0.1)
    estimate = dagbai.estimate(CONFOUNDED_GRAPH, FRAME, prices, repeats=1)
    assert selection.best.nodes == plan.best.nodes == estimate.covariates
    assert selection.certified == plan.certified
    assert selection.regret_bound == pytest.approx(plan.selection.regret_bound)
    assert selection.rows == plan.selection.rows == estimate.rows == len(FRAME)
    for arm in selection.arms:
        assert arm.rows == len(FRAME)
        assert arm.variance == pytest.approx(TRUE_VARIANCES[format_nodes(arm)], rel=0.12)


def test_text_reports_existing_rows_and_no_spending():
    selection = dagbai.select(CONFOUNDED_GRAPH, FRAME, PRICES)
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, se=0.1)
    for text in (repr(selection), repr(plan.selection), " ".join(describe_confidence(selection))):
        assert "3,000 existing rows" in text
        assert "spent" not in text


@pytest.mark.parametrize("budget", [2000, 1e6])
def test_budget_replays_a_table_as_a_pilot(budget):
    selection = dagbai.select(CONFOUNDED_GRAPH, FRAME, PRICES, budget=budget)
    assert selection.rows < len(FRAME)
    assert selection.spent == 15 * selection.rows <= budget
    for text in (repr(selection), " ".join(describe_confidence(selection))):
        assert f"spent {selection.spent:,.0f}" in text
        assert "existing rows" not in text


def test_plan_replays_a_table_only_with_pilot_budget():
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, budget=2000)
    assert plan.selection.rows == len(FRAME)
    plan = dagbai.plan(CONFOUNDED_GRAPH, FRAME, PRICES, se=0.1, pilot_budget=2000)
    assert 0 < plan.selection.spent <= 2000
