import json
import re
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.stats import binom
from support import brute_force
from support.cli import run_command
from support.studies import make_graph

import dagbai
from dagbai.graph.io.read import build_dag
from dagbai.identification.implications import iter_independences

GRAPH = make_graph("VX", "VZ", "ZY", "PY", "XY")
PRICES = {"base": 10, "V": 1, "Z": 9, "P": 100}


def make_frame(n, seed=0, direct_effect=0.0):
    """With a `direct_effect` of V on Y, which the graph omits, adjusting for Z is biased."""
    rng = np.random.default_rng(seed)
    v, z, noise = rng.normal(size=(3, n))
    x, z = 1 * (rng.logistic(size=n) < v), v + z
    p = rng.choice([*"abc"], n, p=[0.9, 0.08, 0.02])
    y = x + z + np.abs(z) + direct_effect * v + (p == "b") + noise
    return pd.DataFrame({"V": np.exp(v), "Z": z, "P": p, "X": x, "Y": y})


@given(brute_force.dags())
def test_independences_match_d_separation(graph):
    dag = build_dag(graph, "X", "Y")
    measured = dag.observed | {"X", "Y"}
    independences = {frozenset((a, b)): given for a, b, given in iter_independences(dag, measured)}
    for a, b in combinations(sorted(measured), 2):
        separable = nx.find_minimal_d_separator(graph, a, b, restricted=set(measured)) is not None
        assert (frozenset((a, b)) in independences) == separable
    for (a, b), nodes in independences.items():
        assert nodes <= measured
        assert nx.is_d_separator(graph, a, b, set(nodes))


def test_check_false_positive_rate():
    false_positive_count = sum(
        not dagbai.check(GRAPH, make_frame(500, s), covariates=["Z"]).passed for s in range(40)
    )
    assert false_positive_count <= binom.ppf(0.99, 40, 0.05)


@pytest.mark.parametrize(("formula", "harmful"), [("Z", ("V -> Y", "V <-> Y")), ("V", ())])
def test_check_reports_missing_edge_and_harmful_edges(formula, harmful):
    result = dagbai.check(GRAPH, make_frame(2000, direct_effect=1), covariates=[formula])
    assert [(f.a, f.b, f.given, f.harmful) for f in result.failed] == [
        ("V", "Y", ("P", "X", "Z"), harmful)
    ]
    assert [{*pair.arms[0].nodes, *pair.arms[1].nodes} for pair in result.disagreements] == [
        {"V", "Z"}
    ]


@pytest.mark.parametrize("algorithm", ["race", "cs-lucb"])
def test_select_is_uncertified_when_formulas_disagree(algorithm):
    frame = make_frame(20_000, direct_effect=3)
    result = dagbai.select(GRAPH, frame, PRICES | {"Z": 4}, algorithm=algorithm, batch=2000)
    assert not result.certified
    assert {*result.disagreement.arms[0].nodes, *result.disagreement.arms[1].nodes} >= {"V", "Z"}


def test_commands_exit_zero_on_misspecified_graph(tmp_path):
    dagbai.write_graph(
        make_graph("VX", "VZ", "ZY", "XY", V={"cost": 1}, Z={"cost": 2}), tmp_path / "g.dot"
    )
    make_frame(3000, direct_effect=3).to_csv(tmp_path / "d.csv")
    inputs = [tmp_path / "g.dot", "--data-source", tmp_path / "d.csv"]
    output = json.loads(run_command("select", *inputs, "--min-batch", 2000, "--json").stdout)
    assert (output["certified"], len(output["disagreement"]["arms"])) == (False, 2)
    check_result = run_command("check", *inputs, "--adjust", "Z")
    assert check_result.exit_code == 0
    assert "V -> Y or V <-> Y" in " ".join(check_result.stdout.split())


def test_check_without_formula_or_with_unmeasured_node():
    dag = make_graph("UX", "UY", "PY", "XY", "YD", "IX", latent="U")
    result = dagbai.check(dag, make_frame(500).rename(columns={"V": "I"}))
    assert (result.formula, len(result.independences)) == (None, 2)
    assert "'D'" in result.notes[1]


def test_check_reports_untestable_independences(tmp_path):
    data = tmp_path / "few.csv"
    make_frame(45).to_csv(data)
    dag = tmp_path / "g.dot"
    dagbai.write_graph(make_graph("VX", "VY", "ZY", "XY"), dag)
    text = " ".join(
        run_command("check", dag, "--data-source", data, "--adjust", "V").stdout.split()
    )
    assert "45 rows" in text
    assert re.search(r"\b2 [^.]*independences[^.]* not", text)


def test_named_formula_requires_only_its_columns():
    frame = make_frame(500).drop(columns="V")
    assert "'V'" in dagbai.check(GRAPH, frame, covariates=frame.columns[:2]).notes[0]


def test_covariates_accepts_iterator():
    assert dagbai.check(GRAPH, make_frame(200), covariates=iter(["Z"])).formula.covariates == {"Z"}


@pytest.mark.parametrize(
    "transform", [np.square, np.abs, lambda v: -np.square(v), lambda v: 2 * np.cos(2.5 * v)]
)
@pytest.mark.parametrize("cause", ["A", "B"])
def test_check_detects_dependence_with_uncorrelated_residuals(transform, cause):
    rng = np.random.default_rng(1)
    z, v, noise, outcome_noise = rng.normal(size=(4, 1000))
    x, effect = 1 * (rng.logistic(size=1000) < z), {"A": "B", "B": "A"}[cause]
    columns = {cause: v, effect: z + transform(v) + noise}
    frame = pd.DataFrame({"Z": z, "X": x, "Y": x + z + outcome_noise} | columns)
    result = dagbai.check(make_graph("ZX", "ZY", "XY", "ZA", "ZB"), frame, covariates=["Z"])
    assert [(f.a, f.b, f.nonlinear_in) for f in result.failed] == [("A", "B", cause)]


def check_derived_columns(derive, row_count, seed=0):
    """`derive` maps a height H and a weight W to their children, the columns A and B."""
    rng = np.random.default_rng(seed)
    h, w = rng.normal(1.7, 0.1, row_count), rng.lognormal(4.3, 0.2, row_count)
    x, (a, b) = 1 * (rng.logistic(size=row_count) < (w - 75) / 20), derive(h, w)
    y = x + w / 10 + np.abs(w / h**2 - 25) / 2 + rng.normal(size=row_count)
    frame = pd.DataFrame({"H": h, "W": w, "A": a, "B": b, "X": x, "Y": y})
    graph = make_graph("WX", "WY", "HY", "XY", "HA", "WA", "HB", "WB")
    return dagbai.check(graph, frame, covariates=["W"])


DERIVATIONS = {
    "linear": lambda h, w: (2.2 * w, w - 100 * h),
    "nonlinear": lambda h, w: (w / h**2, w / h**3),
    "rounded": lambda h, w: (np.round(w / h**2, 1), np.round(w / h**2)),
    "thresholded": lambda h, w: (w > 80, np.array([*"abcd"])[np.digitize(w, [60, 80, 95])]),
    "thresholded ratio": lambda h, w: (w / h**2 > 30, np.digitize(w / h**2, [18.5, 25, 30])),
    "hinge": lambda h, w: (np.maximum(w - 80, 0), np.maximum(w / h**2 - 27, 0)),
}


@pytest.mark.parametrize("row_count", [400, 3000])
@pytest.mark.parametrize("name", DERIVATIONS)
def test_check_passes_exact_functions_of_the_conditioning_set(name, row_count):
    assert check_derived_columns(DERIVATIONS[name], row_count).passed


@pytest.mark.parametrize("is_binary", [False, True])
def test_check_detects_shared_noise_in_nearly_determined_columns(is_binary):
    shared, own = np.random.default_rng(5).normal(size=(2, 2000))

    def derive(h, w):
        if is_binary:
            return w + 6 * shared > 80, w + 6 * shared + own > 78
        return w / h**2 + 0.3 * shared, w + shared + 0.3 * own

    assert [(f.a, f.b) for f in check_derived_columns(derive, 2000).failed] == [("A", "B")]


@pytest.mark.parametrize("noise_sd", [0.3, 1.5])
def test_nonlinear_terms_of_a_noisy_index_are_not_confounded_by_it(noise_sd):
    """Y is V-shaped in the index that A measures, so their curves share approximation error."""
    noise = noise_sd * np.random.default_rng(7).normal(size=(2, 2000))
    assert check_derived_columns(lambda h, w: (w / h**2 + noise[0], w + noise[1]), 2000).passed
