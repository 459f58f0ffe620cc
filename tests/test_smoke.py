"""Exercise each dependency through the public API. CI also runs this at the lowest versions."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyreadstat
import pytest

import dagbai

NHEFS = Path(__file__).parents[1] / "examples" / "nhefs"
GRAPH, DATA, COSTS = NHEFS / "graph.dot", NHEFS / "data.csv", NHEFS / "costs.csv"
CHEAPEST_SET = ["age", "education", "race", "sex", "smokeintensity", "wt71"]
WRITERS = {
    "csv.gz": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False, engine="xlsxwriter"),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


def build_graph():
    graph = nx.DiGraph([("z", "x"), ("z", "y"), ("w", "y"), ("x", "y")])
    graph.add_nodes_from([("x", {"exposure": True}), ("y", {"outcome": True})])
    return graph


def generate_table(row_count=1000, seed=0):
    """The effect of x is 2, and the unadjusted difference is 3.2."""
    rng = np.random.default_rng(seed)
    z, w = rng.binomial(1, 0.5, row_count), rng.normal(size=row_count)
    x = rng.binomial(1, 0.3 + 0.4 * z)
    y = 2 * x + 3 * z + 2 * w + rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "y": y, "z": z, "w": w}).round(4)


def estimate_effect(source, **options):
    return dagbai.estimate(build_graph(), source, covariates=["z", "w"], **options).effect


def run_command(*arguments):
    command = [sys.executable, "-m", "dagbai", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_nhefs_estimate_matches_the_published_effect():
    result = dagbai.estimate(GRAPH, DATA, covariates=CHEAPEST_SET)
    assert result.rows == 1629
    assert result.effect == pytest.approx(3.4, abs=0.3)  # Hernán and Robins, What If, chapter 12
    assert result.se == pytest.approx(0.5, abs=0.06)


def test_nhefs_plan_and_report(tmp_path):
    plan = dagbai.plan(GRAPH, DATA, COSTS, se=0.25)
    assert plan.subjects == pytest.approx(1629 * (0.49 / 0.25) ** 2, rel=0.15)
    assert plan.budget == pytest.approx(plan.subjects * plan.best.cost)
    dagbai.write_report(plan, tmp_path / "plan.html")
    html = (tmp_path / "plan.html").read_text("utf-8")
    assert f"{plan.subjects:,}" in html
    assert html.count("<svg") > 1


def test_nhefs_selection_from_the_command_line():
    arguments = ("select", GRAPH, "--data-source", DATA, "--costs", COSTS)
    best = json.loads(run_command(*arguments, "--json"))["best"]
    assert set(best["covariates"]) in map(set, dagbai.adjustment_sets(GRAPH, minimal=False))
    assert f"{best['cost']:.2f}" in run_command(*arguments)


def test_nhefs_cheapest_set():
    (arm,) = dagbai.enumerate_arms(GRAPH, COSTS, sets="cheapest")
    assert sorted(arm.covariates) == CHEAPEST_SET
    assert arm.cost == 120 + 0.5 + 2 + 0.5 + 0.5 + 3 + 20


def test_check_detects_a_missing_edge():
    graph, table = build_graph(), generate_table()
    assert dagbai.check(graph, table).passed
    failed = dagbai.check(graph, table.assign(w=table.w + table.z)).failed
    assert {"w", "z"} in [{test.a, test.b} for test in failed]
    assert dagbai.check(GRAPH, DATA, COSTS).independences


@pytest.mark.parametrize("extension", WRITERS)
def test_file_format_preserves_the_estimate(extension, tmp_path):
    table, path = generate_table(), str(tmp_path / f"data.{extension}")
    WRITERS[extension](table, path)
    assert estimate_effect(path) == pytest.approx(estimate_effect(table))


def test_sqlite_url_preserves_the_estimate(tmp_path):
    table, path = generate_table(), tmp_path / "data.db"
    with closing(sqlite3.connect(path)) as connection:
        table.to_sql("subjects", connection, index=False)
    assert estimate_effect(f"sqlite:///{path}") == pytest.approx(estimate_effect(table))


@pytest.mark.parametrize("learner", ["linear", "trees"])
def test_learner_recovers_the_effect(learner):
    assert estimate_effect(generate_table(), learner=learner) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("extension", ["dot", "dagitty"])
def test_graph_round_trip(extension, tmp_path):
    path = tmp_path / f"graph.{extension}"
    dagbai.write_graph(build_graph(), path)
    assert nx.utils.graphs_equal(dagbai.read_graph(path), build_graph())


def test_bif_model_is_sampled(tmp_path):
    path = tmp_path / "model.bif"
    path.write_text(
        "network model {\n}\n"
        "variable x {\n type discrete [ 2 ] { no, yes };\n}\n"
        "variable y {\n type discrete [ 2 ] { no, yes };\n}\n"
        "probability ( x ) {\n table 0.5, 0.5;\n}\n"
        "probability ( y | x ) {\n (no) 0.8, 0.2;\n (yes) 0.3, 0.7;\n}\n"
    )
    result = dagbai.estimate(path, path, treatment="x", outcome="y", covariates=[], rows=2000)
    assert result.effect == pytest.approx(0.7 - 0.2, abs=0.07)


def test_pilot_file_stores_and_exports_a_batch(tmp_path):
    path, table = tmp_path / "study.pilot", generate_table()
    pilot = dagbai.Pilot.new(path, build_graph(), {"base": 10, "z": 1, "w": 2})
    pilot.ask(tmp_path / "request.xlsx")
    pilot.tell(table)
    status = dagbai.Pilot(path).status()
    assert (status.rows, status.spent) == (1000, 13_000)
    assert set(status.selection.best.covariates) == {"z", "w"}
    for name in ("export.csv", "export.xlsx"):
        pilot.export(tmp_path / name)
        assert estimate_effect(tmp_path / name) == pytest.approx(estimate_effect(table))


def test_simulation_runs_in_worker_processes(tmp_path):
    options = ("--paths", 1, "--populations", 1, "--runs", 2, "--algorithms", "race", "--jobs", 2)
    output = run_command("simulate", *options, "--output", tmp_path / "runs", "--json")
    (summary,) = json.loads(output)["summary"]
    assert (summary["runs"], summary["wrong"]) == (2, 0)
