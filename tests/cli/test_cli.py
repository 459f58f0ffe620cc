import json
import os
import subprocess
import sys

import networkx as nx
import pytest
from support import brute_force
from support.cli import run_command

import dagbai
from dagbai.cli import COMMAND_NAMES
from dagbai.cli.pilot import pilot as pilot_group
from dagbai.settings import Settings


@pytest.fixture
def study_arguments(nhefs):
    return [
        nhefs / "graph.dot",
        "--costs",
        nhefs / "costs.csv",
        "--data-source",
        nhefs / "data.csv",
    ]


def test_nhefs_gives_a_cheap_valid_set_without_a_certificate(study_arguments):
    document = json.loads(run_command("select", *study_arguments, "--json").stdout)
    graph = nx.relabel_nodes(dagbai.read_graph(study_arguments[0]), {"qsmk": "X", "wt82_71": "Y"})
    assert brute_force.is_adjustment_set(graph, set(document["best"]["covariates"]))
    assert document["best"]["cost"] <= 170
    assert (document["certified"], document["rows"], document["complete"]) == (False, 1629, True)


def test_json_writes_an_infinite_bound_as_null(study_arguments):
    assert (
        json.loads(run_command("select", *study_arguments, "--budget", 12000, "--json").stdout)[
            "regret_bound"
        ]
        is None
    )


def test_output_is_the_same_under_any_hash_seed(study_arguments):
    command = [sys.executable, "-m", "dagbai", "select", *study_arguments, "--json"]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"
    )
    assert first == second


def test_unidentified_effect_exits_0_for_arms_and_2_for_select(write):
    path = write("g.dot", "digraph { u [latent=true]; u -> {x y}; x -> y }")
    arms, select = (
        run_command(c, path, "--treatment", "x", "--outcome", "y") for c in ("arms", "select")
    )
    assert (arms.exit_code, select.exit_code, select.stdout) == (0, 2, "")
    assert "No adjustment set or front door exists" in arms.stdout
    assert select.stderr.startswith("Error: No adjustment set or front door exists")


def test_control_characters_in_node_names_are_escaped(write):
    path = write("g.dot", 'digraph { "[red]\x1b[2J" -> {x y}; x -> y }')
    assert r"[red]\x1b[2J" in run_command("arms", path, "--treatment", "x", "--outcome", "y").stdout


def test_listing_arms_loads_no_numerical_library(study_arguments):
    script = "import sys, dagbai.cli; dagbai.cli.main(standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", script, "arms", *study_arguments[:3]], text=True
    )
    loaded = set(output.splitlines()[-1].split())
    assert "networkx" in loaded
    assert not loaded & {"numpy", "pandas", "sklearn", "scipy", "pgmpy", "rich", "matplotlib"}


@pytest.mark.parametrize(
    "command",
    [[name] for name in COMMAND_NAMES] + [["pilot", name] for name in pilot_group.commands],
    ids=" ".join,
)
def test_every_command_prints_help(command):
    assert run_command(*command, "--help").exit_code == 0


def test_help_shows_the_default_from_settings(monkeypatch):
    monkeypatch.setattr(Settings, "epsilon", 0.123)
    assert "[default: 0.123]" in " ".join(run_command("select", "--help").stdout.split())


def test_only_typed_options_are_passed_to_the_function(monkeypatch, nhefs):
    calls = []
    explanation = dagbai.explain(nhefs / "graph.dot")
    monkeypatch.setattr(
        dagbai, "explain", lambda _, **keywords: calls.append(keywords) or explanation
    )
    run_command("explain", nhefs / "graph.dot", "--adjust", "", "--forbid", "age")
    assert calls == [{"covariates": [], "forbid": ("age",)}]
