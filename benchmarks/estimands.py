"""`estimate` compared with DoubleML (ATT, LATE, clusters) and riskRegression (survival).

Usage: OMP_NUM_THREADS=1 estimands.py [att] [late] [cluster] [survival]

Times are median process CPU seconds, with ten covariates and linear or logistic learners. dagbai
and DoubleML use one split into five folds; riskRegression does not cross-fit. riskRegression needs
Rscript on the PATH, and gets fewer rows where it exceeds its timeout or memory limit.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIIVM, DoubleMLIRM
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from timing import print_row, time_interleaved

import dagbai

COVARIATES = [f"Z{i}" for i in range(10)]
HORIZON = 5
CLUSTER_SIZE = 20
OPTIONS_BY_CASE = {
    "att": {"estimand": "att"},
    "late": {"estimand": "late", "instruments": ["I"]},
    "cluster": {"cluster": "clinic"},
    "survival": {"horizon": HORIZON},
}
RUN_COUNT_BY_ROW_COUNT = {2000: 15, 100_000: 5}
FALLBACK_ROW_COUNTS = (20_000, 10_000, 5000)
R_TIMEOUT_SECONDS = 60
R_MEMORY_LIMIT_BYTES = 4 * 2**30
R_ALLOCATION_ERRORS = ("cannot allocate", "bad_alloc", "memory exhausted")


class PeerLimitError(Exception):
    """The peer exceeded its timeout or memory limit."""


def sample_frame(case, row_count):
    """The LATE and the clustered ATE are 1. For `survival`, the log hazard ratio is -0.5."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(len(COVARIATES), row_count))
    propensity, baseline = expit(0.3 * z[:5].sum(axis=0)), z[3:].sum(axis=0) / 2
    x, noise = rng.binomial(1, propensity), rng.normal(size=row_count)
    if case == "att":
        columns = {"X": x, "Y": x * (1 + z[4]) + baseline + noise}
    elif case == "late":
        instrument, confounder = x, rng.normal(size=row_count)
        x = 1 * (2.5 * instrument + 0.3 * z[5] + confounder + rng.logistic(size=row_count) > 1.25)
        columns = {"I": instrument, "X": x, "Y": x + baseline + confounder + noise}
    elif case == "cluster":
        clinic = np.arange(row_count) // CLUSTER_SIZE
        intercept, slope = rng.normal(size=(2, clinic[-1] + 1))[:, clinic]
        y = x * (1 + slope) + baseline + intercept + noise
        columns = {"clinic": clinic, "X": x, "Y": y}
    else:
        event_time = rng.exponential(10 * np.exp(0.5 * x - 0.4 * baseline))
        censoring_time = rng.exponential(20 * np.exp(-0.3 * z[0]))
        status = 1 * (event_time <= censoring_time)
        columns = {"X": x, "time": np.minimum(event_time, censoring_time), "status": status}
    return pd.DataFrame(dict(zip(COVARIATES, z, strict=True)) | columns)


def build_graph(case):
    graph = nx.DiGraph([("X", "Y"), *((z, child) for z in COVARIATES for child in "XY")])
    if case == "late":
        graph.add_edges_from([("I", "X"), ("U", "X"), ("U", "Y"), *((z, "I") for z in COVARIATES)])
        graph.nodes["U"]["latent"] = True
    elif case == "survival":
        graph.nodes["Y"].update(type="survival", columns=["time", "status"])
    return graph


def run_dagbai(case, frame, repeats):
    """Return the effect and its standard error."""
    options = {"treatment": "X", "outcome": "Y", "learner": "linear", "repeats": repeats}
    result = dagbai.estimate(
        build_graph(case), frame, covariates=COVARIATES, **options, **OPTIONS_BY_CASE[case]
    )
    return result.effect, result.se


def run_doubleml(case, frame):
    """Return the effect and its standard error."""
    roles = {"late": {"z_cols": "I"}, "cluster": {"cluster_cols": "clinic"}}.get(case, {})
    data = DoubleMLData(frame, "Y", "X", COVARIATES, **roles)
    learners = LinearRegression(), LogisticRegression()
    if case == "late":
        model = DoubleMLIIVM(data, *learners, LogisticRegression(), n_folds=5)
    else:
        model = DoubleMLIRM(data, *learners, n_folds=5, score="ATTE" if case == "att" else "ATE")
    model.fit()
    return model.coef[0], model.se[0]


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (R_MEMORY_LIMIT_BYTES, R_MEMORY_LIMIT_BYTES))


def time_risk_regression(frame):
    """Return the CPU seconds and `(effect, se)`, or raise `PeerLimitError`."""
    script = Path(__file__).with_name("risk_regression.R")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "survival.csv"
        frame.to_csv(path, index=False)
        try:
            process = subprocess.run(
                ["Rscript", script, path, str(HORIZON)],
                capture_output=True,
                text=True,
                timeout=R_TIMEOUT_SECONDS,
                preexec_fn=limit_memory,
            )
        except subprocess.TimeoutExpired:
            raise PeerLimitError(f"riskRegression timed out after {R_TIMEOUT_SECONDS} s") from None
    if process.returncode:
        if any(message in process.stderr for message in R_ALLOCATION_ERRORS):
            raise PeerLimitError(f"riskRegression exceeded {R_MEMORY_LIMIT_BYTES >> 30} GiB")
        raise RuntimeError(f"Rscript exited with status {process.returncode}:\n{process.stderr}")
    seconds, effect, se = map(float, process.stdout.split())
    return seconds, (effect, se)


def compare_tools(case, row_count, run_count):
    """Print one table row. The ratio and dagbai's estimate are those of `repeats=1`."""
    frame = sample_frame(case, row_count)
    jobs = {
        "one_split": partial(run_dagbai, case, frame, repeats=1),
        "default": partial(run_dagbai, case, frame, repeats=None),
    }
    if case == "survival":
        peer_seconds, peer_result = time_risk_regression(frame)
        seconds, results = time_interleaved(jobs, run_count, time.process_time)
    else:
        jobs["peer"] = partial(run_doubleml, case, frame)
        seconds, results = time_interleaved(jobs, run_count, time.process_time)
        peer_seconds, peer_result = seconds["peer"], results["peer"]
    print_row(
        case,
        f"{row_count:,}",
        "riskRegression" if case == "survival" else "DoubleML",
        seconds["default"],
        seconds["one_split"],
        peer_seconds,
        f"{peer_seconds / seconds['one_split']:,.1f}",
        *(f"{effect:.4f} ({se:.4f})" for effect, se in (results["one_split"], peer_result)),
    )


def compare_within_limits(case, max_row_count, run_count):
    """Compare at the largest row count that the peer completes. Return a note per failure."""
    notes = []
    for row_count in (max_row_count, *(n for n in FALLBACK_ROW_COUNTS if n < max_row_count)):
        try:
            compare_tools(case, row_count, run_count)
            break
        except PeerLimitError as error:
            notes.append(f"At {row_count:,} rows, {error}.")
    return notes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = sys.argv[1:] or list(OPTIONS_BY_CASE)
    if not set(cases) <= set(OPTIONS_BY_CASE):
        sys.exit(__doc__)
    timing_headers = ["dagbai s", "One split s", "Peer s", "Times faster"]
    print_row("Case", "Rows", "Peer", *timing_headers, "One split effect (SE)", "Peer effect (SE)")
    print_row(*["---"] * 9)
    notes = []
    for case in cases:
        for row_count, run_count in RUN_COUNT_BY_ROW_COUNT.items():
            notes += compare_within_limits(case, row_count, run_count)
    if notes:
        print("", *notes, sep="\n")
