"""The certificate's allowances for rare subgroups and for many columns on few rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.studies import RecordingSource, format_nodes, make_graph

import dagbai
from dagbai.inference.calibration import MIN_SUBGROUP_PREVALENCE
from dagbai.inference.subgroups import count_subgroup_rows


@pytest.mark.parametrize("delta", [1e-9, 0.001, 0.05, 0.1, 0.5, 0.9])
def test_subgroup_row_count_is_the_poisson_quantile(delta):
    row_count = count_subgroup_rows(delta)
    means = np.array([row_count, row_count - 1]) * MIN_SUBGROUP_PREVALENCE
    miss_probability, previous_miss_probability = stats.poisson.cdf(1, means)
    assert miss_probability <= delta < previous_miss_probability


@pytest.mark.parametrize("delta", [1e-9, 0.001, 0.05, 0.1, 0.5])
def test_subgroup_row_count_bounds_the_binomial_tail(delta):
    assert stats.binom.cdf(1, count_subgroup_rows(delta), MIN_SUBGROUP_PREVALENCE) <= delta


def make_subgroup_frame(row_count, rng):
    """The 1% subgroup raises the outcome's variance from 1 to about 5."""
    x, marker = rng.integers(0, 2, row_count), 1 * (rng.random(row_count) < 0.01)
    return pd.DataFrame({"X": x, "S": marker, "Y": x + 20 * marker + rng.normal(size=row_count)})


def test_marker_of_a_rare_subgroup_is_not_dropped_early():
    """At twice the price, the marker still lowers cost × variance by 60%."""
    graph, prices = make_graph("SY", "XY"), {"base": 1, "S": 1}
    selections = [
        dagbai.select(graph, RecordingSource(make_subgroup_frame, seed), prices, budget=2000)
        for seed in range(20)
    ]
    wrong_count = sum(s.certified and format_nodes(s.best) != "S" for s in selections)
    assert wrong_count <= 1


@pytest.mark.parametrize("learner", ["auto", "linear"])
@pytest.mark.parametrize("coefficient", [0, 0.3])
def test_150_columns_on_80_rows_certify_nothing(learner, coefficient):
    rng = np.random.default_rng(0)
    panel, x = rng.normal(size=(80, 150)), rng.integers(0, 2, 80)
    columns = [f"gene{index}" for index in range(150)]
    y = x + coefficient * panel.sum(axis=1) + rng.normal(size=80)
    frame = pd.DataFrame(panel, columns=columns).assign(X=x, Y=y)
    graph = make_graph("PY", "XY", P={"columns": ",".join(columns)})
    selection = dagbai.select(graph, frame, {"base": 1, "P": 1}, learner=learner)
    assert not selection.certified
