"""Every command on NHEFS, as whole processes and as Python calls, with baselines."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from doubleml_frontier import iter_variances
from timing import DAGBAI, NHEFS, measure_peak_memory, print_row, run_process, time_interleaved

import dagbai

GRAPH, COSTS, DATA = (NHEFS / name for name in ("graph.dot", "costs.csv", "data.csv"))
SETS = [sorted(arm.covariates) for arm in dagbai.enumerate_arms(GRAPH, COSTS)]
INPUTS = [GRAPH, "--costs", COSTS, "--data-source", DATA]
SELECT, REPORT_PATH = [DAGBAI, "select", *INPUTS], Path(tempfile.mkdtemp()) / "report.html"
BASELINE_SCRIPT = Path(__file__).with_name("doubleml_frontier.py")

processes = {
    '`python -c "import networkx"`': [sys.executable, "-c", "import networkx"],
    "`dagbai arms`": [DAGBAI, "arms", GRAPH, "--costs", COSTS],
    f"A script that fits DoubleML for all {len(SETS)} arms": [
        sys.executable,
        BASELINE_SCRIPT,
        json.dumps(SETS),
    ],
    "`dagbai select --learner linear`": [*SELECT, "--learner", "linear"],
    "`dagbai select`": SELECT,
    "`dagbai select --report`": [*SELECT, "--report", REPORT_PATH],
    "`dagbai estimate`": [DAGBAI, "estimate", *INPUTS, *(f"--adjust={v}" for v in SETS[0])],
    "`dagbai plan`": [DAGBAI, "plan", *INPUTS, "--se", 0.25],
    "`dagbai check`": [DAGBAI, "check", *INPUTS],
}
calls = {
    "DoubleML for each arm, in Python": lambda: list(iter_variances(SETS)),
    '`select(learner="linear")`': lambda: dagbai.select(GRAPH, DATA, COSTS, learner="linear"),
    "`select()`": lambda: dagbai.select(GRAPH, DATA, COSTS),
}

if __name__ == "__main__":
    print_row("On NHEFS", "Seconds", "Peak MB")
    print_row("---", "---", "---")
    seconds, _ = time_interleaved(
        {name: partial(run_process, *command) for name, command in processes.items()}, repeats=3
    )
    for name, command in processes.items():
        print_row(name, seconds[name], measure_peak_memory(*command))
    for name, duration in time_interleaved(calls)[0].items():
        print_row(name, duration, "")
    print(f"\nThe report has {REPORT_PATH.stat().st_size // 1000} kB.")
