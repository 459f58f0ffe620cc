"""Unknown, ineffective and repeated options."""

import pytest
from support.cli import run_command
from support.tables import (
    DAG,
    FRAME,
    estimate_summary,
)

import dagbai


def test_unknown_ineffective_and_repeated_options_are_rejected(nhefs, tmp_path):
    for function in (dagbai.plan, dagbai.select, dagbai.estimate, dagbai.check):
        with pytest.raises(dagbai.SettingError, match=r"epsilno.*'epsilon'"):
            function(DAG, FRAME, epsilno=1, **({"se": 1} if function is dagbai.plan else {}))
    with pytest.raises(dagbai.SettingError, match="limt"):
        dagbai.enumerate_arms(DAG, limt=1)
    for options in ({"algorithm": "race"}, {"budget": 1}):
        with pytest.raises(dagbai.SettingError, match=next(iter(options))):
            estimate_summary(FRAME, **options)
    assert estimate_summary(FRAME, costs={"A": 1}, kinds=["adjustment"]) == estimate_summary(FRAME)
    result = run_command(
        "pilot", "new", tmp_path / "p", nhefs / "graph.dot", "--seed", 1, "--seed=2"
    )
    assert (result.exit_code, "--seed takes one value; got '1', '2'" in result.stderr) == (2, True)
