import runpy

import nbformat
import pytest
from nbclient import NotebookClient
from support.paths import ROOT


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_nhefs_plan_example(run_example, tmp_path):
    plan = run_example("nhefs_plan")["plan"]
    assert 5700 <= plan.subjects <= 9400
    assert plan.disagreement is None
    assert (tmp_path / "nhefs.html").stat().st_size < 2_000_000


def test_sensor_study_example_selects_frontdoor(run_example):
    plan = run_example("sensor_study")["plan"]
    assert (plan.best.kind, plan.certified) == ("frontdoor", True)


def test_list_arms_example(run_example, capsys):
    run_example("list_arms")
    assert "'adjust for income' dominates" in capsys.readouterr().out


def test_nhefs_study_example_agrees_with_the_whole_table(run_example):
    study = run_example("nhefs_study")["study"]
    assert (study.stop, study.se <= 0.6) == ("goal", True)
    assert study.low < 3.4 < study.high  # Hernán and Robins (2020), chapter 12


def test_nhefs_subsample_example_agrees_with_the_whole_table(run_example):
    result = run_example("nhefs_subsample")["result"]
    assert result.low < 3.4 < result.high


def test_notebook_runs_and_draws_its_plots():
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "examples"}}).execute()
    outputs = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", ())]
    assert sum("image/png" in each for each in outputs) == 3
    assert {"text/plain": "True"} in outputs  # the repaired graph passes
