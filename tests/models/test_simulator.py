"""Simulated subjects have the figures that the graph states, as regressions and moments show."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from support.assumed_graphs import CONFOUNDED, build_graph

import dagbai

ROW_COUNT = 200_000


def simulate_frame(text, columns, **options):
    return dagbai.make_simulator(build_graph(text), 1, **options)(ROW_COUNT, list(columns))


def compute_icc(values, clusters):
    """The one-way analysis-of-variance estimate, for clusters of equal size."""
    groups = values.groupby(clusters)
    size = groups.size().iloc[0]
    between, within = size * groups.mean().var(), groups.var().mean()
    return (between - within) / (between + (size - 1) * within)


def test_marginals_and_conditional_coefficients_are_as_stated():
    frame = simulate_frame(
        'A [sd=10, mean=50] B [prevalence="15%"] X [prevalence=0.3] Y [sd=8] '
        "A -> B [odds_ratio=2] A -> X [odds_ratio=0.5] B -> X [odds_ratio=3] "
        "A -> Y [beta=0.4] B -> Y [beta=-0.5] X -> Y [beta=0.6]",
        "ABXY",
    )

    assert frame[["A", "B", "X"]].mean().tolist() == pytest.approx([50, 0.15, 0.3], rel=0.015)
    assert frame[["A", "Y"]].std().tolist() == pytest.approx([10, 8], rel=0.01)
    logistic = LogisticRegression(C=1e9).fit(np.c_[frame.A / 10 - 5, frame.B], frame.X)
    assert np.exp(logistic.coef_[0]) == pytest.approx([0.5, 3], rel=0.04)
    linear = LinearRegression().fit(frame[["A", "B", "X"]], frame.Y)
    assert linear.coef_ == pytest.approx([0.4 * 8 / 10, -0.5 * 8, 0.6 * 8], rel=0.03)


def test_survival_times_have_the_stated_rates_and_hazard_ratio():
    frame = simulate_frame(
        'X [prevalence=0.5] Y [type=survival, columns="t,d", event_rate=0.3, censoring_rate=0.2] '
        "X -> Y [hazard_ratio=2]",
        "Xtd",
    )

    fit = PoissonRegressor(alpha=0).fit(frame[["X"]], frame.d / frame.t, sample_weight=frame.t)
    assert np.exp([fit.intercept_, *fit.coef_]) == pytest.approx([0.2, 2], rel=0.02)
    assert (1 - frame.d).sum() / frame.t.sum() == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize(
    "outcome", ["Y [icc=0.1] X -> Y [beta=0]", "Y [prevalence=0.2, icc=0.1] X -> Y [odds_ratio=1]"]
)
def test_icc_is_on_the_observed_scale(outcome):
    frame = simulate_frame(f"cluster_size=10 X [prevalence=0.5, icc=1] {outcome}", ["X", "Y", "c"])

    assert compute_icc(frame.Y, frame.c) == pytest.approx(0.1, abs=0.008)
    assert frame.groupby("c").X.nunique().max() == 1


def test_a_cluster_continues_across_batches():
    graph = build_graph("cluster_size=7 X [prevalence=0.5, icc=1] Y [icc=0.1] X -> Y [beta=0]")
    source = dagbai.make_simulator(graph)

    frame = pd.concat([source(10, ["X", "site"]) for _ in range(70)])

    assert set(frame.groupby("site").size()) == {7}
    assert frame.groupby("site").X.nunique().max() == 1


def test_beta_of_a_bidirected_edge_is_the_covariance():
    frame = simulate_frame(CONFOUNDED + "A <-> P [beta=-0.3]", "AP")

    assert frame.A.corr(frame.P) == pytest.approx(-0.3, abs=0.01)


@pytest.mark.parametrize(
    "edges",
    [
        "A -> B A -> C B -> C {A B C} -> Y",
        "A <-> B A <-> C B <-> C {A B C} -> Y",
        "U [latent] U -> {A B C Y} A -> Y",
    ],
)
def test_correlations_are_reproduced(edges):
    values = [[1, 0.6, 0.6, 0.5], [0.6, 1, 0.6, 0.2], [0.6, 0.6, 1, 0.3], [0.5, 0.2, 0.3, 1]]
    matrix = pd.DataFrame(values, list("ABCY"), list("ABCY"))
    text = f"X [prevalence=0.3] A -> X [odds_ratio=2] X -> Y [beta=0.5] {edges}"

    frame = simulate_frame(text, "ABCY", correlations=matrix)

    assert frame.corr().to_numpy() == pytest.approx(matrix.to_numpy(), abs=0.01)


@pytest.mark.parametrize(
    "content",
    [
        ",A,P,Y\nA,1,0,0.4\nP,0,1,0.5\nY,0.4,0.5,1\n",
        "name;a;p;y\ny;0,4;0,5;1\na;1;;\np;0;1;\n",
        "A,P,Y\n-,0,.4\n,-,.5\n,,-\n",
    ],
)
def test_a_matrix_file_may_be_one_triangle_in_any_dialect(content, tmp_path):
    (path := tmp_path / "matrix.csv").write_text(content)
    text = "X [prevalence=0.4] A -> X [odds_ratio=2] X -> Y [beta=0] A -> Y P -> Y"

    plan = dagbai.plan(build_graph(text), se=0.01, correlations=path)

    # With e = expit(a + b A), E[1/e + 1/(1 - e)] = 2 + 2 cosh(a) exp(b²/2), and a ≈ -0.4508.
    expected = (1 - 0.16 - 0.25) * (2 + 2 * math.cosh(0.4508) * math.exp(math.log(2) ** 2 / 2))
    assert plan.best.variance == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1, 0.5, 0.4], [0.5, 1, 0.5], [0.4, 0.5, 1]], "A and P is stated as 0.5"),
        ([[1, 0, 0.9], [0, 1, 0.9], [0.9, 0.9, 1]], "positive definite"),
        ([[1, 0, 0.4], [0, 1, 0.5], [0.1, 0.5, 1]], "0.4 and 0.1"),
        ([[4, 0, 0.4], [0, 1, 0.5], [0.4, 0.5, 1]], "diagonal"),
    ],
)
def test_an_impossible_matrix_is_refused(values, message):
    graph = build_graph("X [prevalence=0.4] A -> X [odds_ratio=2] X -> Y [beta=0] {A P} -> Y")

    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.plan(graph, se=0.1, correlations=pd.DataFrame(values, list("APY"), list("APY")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("B -> Y C -> X", "odds_ratio of 'C -> X'; beta of 'B -> Y'"),
        ('P -> Y [beta="?"]', "beta of 'P -> Y'"),
        ('P [prevalence="?"]', "prevalence of 'P'"),
        ("P -> Y [beta=0.95]", r"A -> Y \(0.4\), P -> Y \(0.95\), X -> Y \(0.3\) give 'Y' a var"),
        ('P -> Y [beta="0.1..0.95"]', r"P -> Y \(0.95\).*within their ranges"),
        ("B -> X [beta=0.3]", "B -> X has beta, but 'X' is binary"),
        ("B -> Y [odds_ratio=2]", "B -> Y has odds_ratio, but 'Y' is continuous"),
        ("P [prevalance=0.3]", "Did you mean 'prevalence'"),
        ("P [prevalence=30]", "Expected a probability"),
        ('P -> Y [beta="0,3"]', "decimal point"),
        ('P -> Y [beta="0.1...0.3"]', "range of two"),
        ("X [sd=2]", "'X' is binary"),
        ("Y [icc=0.1]", "needs the attribute cluster_size"),
        ("cluster_size=10 X [icc=1] Y [icc=0]", "Give 'A' icc=1"),
    ],
)
def test_an_incomplete_or_impossible_model_is_refused_by_name(text, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.plan(build_graph(CONFOUNDED + text), se=0.1)


def test_seed_fixes_the_subjects_and_each_call_gives_new_ones():
    first, second = (dagbai.make_simulator(build_graph(CONFOUNDED), seed=3) for _ in range(2))

    batch = first(20, ["Y", "A"])

    assert list(batch) == ["Y", "A"]
    assert batch.equals(second(20, ["Y", "A"]))
    assert not np.isin(first(20, ["Y"]).Y, batch.Y).any()
