"""Sources that generate rows: named functions and Bayesian networks."""

import json
import sys

import pytest
from support.cli import run_command
from support.studies import CONFOUNDED_GRAPH

import dagbai

BIF = """network n {
}
variable V {\n  type discrete [ 2 ] { a, b };\n}
variable X {\n  type discrete [ 2 ] { yes, no };\n}
variable Y {\n  type discrete [ 2 ] { yes, no };\n}
probability ( V ) {\n  table 0.5, 0.5;\n}
probability ( X | V ) {\n  (a) 0.3, 0.7;\n  (b) 0.7, 0.3;\n}
probability ( Y | X, V ) {
  (yes, a) 0.4, 0.6;
  (no, a) 0.1, 0.9;
  (yes, b) 0.9, 0.1;
  (no, b) 0.6, 0.4;
}"""


def test_bif_file_serves_as_graph_and_source(write):
    path = write("model.bif", BIF)
    first, second = (
        dagbai.estimate(path, path, treatment="X", outcome="Y", rows=8000) for _ in "12"
    )
    assert first.effect == second.effect == pytest.approx(0.3, abs=3 * first.se)


def test_sampler_is_resolved_from_module_or_script(write, tmp_path, monkeypatch):
    code = (
        "from support import studies\n"
        "def recruit(n, columns):\n"
        "    print('log line')\n"
        "    return studies.make_confounded_frame(n)"
    )
    write("recruitment.py", code)
    dagbai.write_graph(CONFOUNDED_GRAPH, tmp_path / "g.dot")
    monkeypatch.chdir(tmp_path)
    for name in ("recruitment:recruit", "recruitment.py:recruit"):
        output = json.loads(run_command("select", "g.dot", "--data-source", name, "--json").stdout)
        assert output["best"]["covariates"] == ["P", "V"]
    assert (
        "no function 'other'"
        in run_command("select", "g.dot", "--data-source", "recruitment:other").stderr
    )


def test_script_imports_sibling_lazily_and_restores_sys_path(write):
    write("lazy_sibling.py", "from support.studies import make_confounded_frame")
    script = write(
        "script.py",
        "def recruit(n, columns):\n"
        "    import lazy_sibling\n"
        "    return lazy_sibling.make_confounded_frame(n)",
    )
    original_path = [*sys.path]
    assert (
        dagbai.estimate(CONFOUNDED_GRAPH, f"{script}:recruit", covariates=["V"], rows=200).rows
        == 200
    )
    assert sys.path == original_path
