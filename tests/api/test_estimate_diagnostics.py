import json
import re

import numpy as np
import pandas as pd
import pytest
from support.studies import CONFOUNDED_GRAPH, make_confounded_frame, make_graph

import dagbai
from dagbai.data.column import Column
from dagbai.diagnostics.regions import describe_group, describe_tail
from dagbai.results.serialization import encode_json


def test_weights_and_balance_match_closed_forms():
    frame = make_confounded_frame(40_000)
    result = dagbai.estimate(CONFOUNDED_GRAPH, frame, covariates=["V", "P"])

    # At each level, 70% of rows have the weight 1/0.7 and 30% have 1/0.3.
    for weights, row_count in zip(result.weighting, np.bincount(frame.X), strict=True):
        assert weights.rows == row_count
        assert weights.effective_sample_size == pytest.approx(0.84 * row_count, rel=0.02)
        assert weights.max_weight_share == pytest.approx(1 / 0.3 / 40_000, rel=0.1)
    groups = frame.groupby("X")
    expected = groups.mean().diff().loc[1] / np.sqrt(groups.var().mean())
    assert {b.column: b.before for b in result.balance} == pytest.approx(dict(expected[["P", "V"]]))
    assert max(abs(entry.after) for entry in result.balance) < 0.01
    assert json.loads(encode_json(result))["balance"][1]["after"] == result.balance[1].after


def test_balance_has_an_entry_for_each_category_and_omits_incomplete_rows():
    frame = make_confounded_frame(3000)
    frame["P"] = np.array([*"abc"])[np.digitize(frame.P, [-1, 1])]
    frame["V"] = frame.V.map({0: "north", 1: "south"})
    frame.loc[:49, "Y"] = np.nan
    frame.loc[50:99, "P"] = None
    result = dagbai.estimate(CONFOUNDED_GRAPH, frame, covariates=["V", "P"])

    assert [entry.name for entry in result.balance] == ["P = a", "P = b", "P = c", "V = south"]
    assert sum(weights.rows for weights in result.weighting) == 2900
    shares = (frame.dropna().V == "south").groupby(frame.X).mean()
    expected = (shares[1] - shares[0]) / np.sqrt((shares * (1 - shares)).mean())
    assert result.balance[-1].before == pytest.approx(expected)


def test_estimators_without_propensity_weights_give_a_reason(tmp_path):
    frame = make_confounded_frame(500)
    slope_graph = make_graph("VX", "VY", "XY", X={"type": "continuous"})
    mediated = frame.assign(M=frame.X + frame.P)
    results = {
        "no propensity": dagbai.estimate(slope_graph, frame.assign(X=frame.P), covariates=["V"]),
        "front door": dagbai.estimate(make_graph("XM", "MY"), mediated, mediators=["M"]),
    }
    for reason, result in results.items():
        assert (result.balance, result.weighting) == ((), ())
        assert reason in result.balance_reason
        dagbai.write_report(result, tmp_path / "r.html")
        assert reason in (tmp_path / "r.html").read_text("utf-8")


def get_overlap_error(is_untreated):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(20, 90, 3000), *rng.normal(size=(2, 3000))
    frame = pd.DataFrame(
        {"A": a, "B": b, "C": c, "S": rng.choice(["north", "south", "west"], 3000)}
    )
    frame["X"] = rng.integers(0, 2, 3000) * ~is_untreated(frame)
    frame["Y"] = rng.normal(size=3000)
    graph = make_graph("XY", *(v + child for v in "ABCS" for child in "XY"))
    with pytest.raises(dagbai.DataError, match="overlap") as error:
        dagbai.estimate(graph, frame, covariates=[*"ABCS"])
    return str(error.value)


@pytest.mark.parametrize(
    ("is_untreated", "pattern"),
    [
        (lambda t: t.A > 71, r"\(A above 71\)"),
        (lambda t: t.A < 35, r"\(A below 35\)"),
        (lambda t: t.S == "north", r"\(S = north\)"),
        (lambda t: t.B + t.C > 0, r"\(mostly [BC] from \S+ to \S+ and [BC] from \S+ to [\d.]+\)"),
    ],
)
def test_overlap_error_gives_the_region_in_data_values(is_untreated, pattern):
    assert re.search(pattern, get_overlap_error(is_untreated))


@pytest.mark.parametrize("scale", [1e-7, 1, 1e9])
@pytest.mark.parametrize("is_upper", [False, True])
def test_tail_limit_separates_the_rows_exactly(scale, is_upper):
    values = scale * np.random.default_rng(0).normal(size=500)
    is_in_tail = values > scale if is_upper else values < scale
    limit = float(describe_tail("v", values, is_in_tail, is_upper=is_upper).split()[-1])
    assert ((values > limit if is_upper else values < limit) == is_in_tail).all()


def test_group_description_lists_its_categories():
    site = Column(np.arange(90.0) % 3, ("north", "south", "west"))
    columns = {"site": site, "sex": Column(np.arange(90.0) % 2)}
    assert describe_group(columns, site.values > 0) == "mostly site = south or west"
