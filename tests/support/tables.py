"""A reference table, and helpers that read variants of it."""

import numpy as np
import pandas as pd

import dagbai
from support.studies import make_graph

DAG = make_graph("AX", "AY", "XY")
SLOPE_DAG = make_graph("AX", "AY", "XY", X={"type": "continuous"})
ROW_COUNT = 300


def make_frame(row_count=ROW_COUNT, seed=0):
    """Return a table whose effect is 200, with outcomes on both sides of 1,000."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, row_count)
    treatment = 1 * (rng.random(row_count) < age / 100)
    outcome = (600 + 200 * treatment + 8 * age + rng.normal(0, 50, row_count)).round(2)
    ids = [f"S{seed}-{index:04}" for index in range(row_count)]
    return pd.DataFrame({"id": ids, "X": treatment, "A": age, "Y": outcome})


def estimate_summary(source, dag=DAG, **options):
    result = dagbai.estimate(dag, source, learner="linear", covariates=["A"], **options)
    return result.effect, result.se, result.rows


def read_through_pilot(source, directory, dag=DAG, **options):
    pilot = dagbai.Pilot.new(directory / "study.pilot", dag)
    pilot.tell(source, **options)
    return pilot


FRAME = make_frame()
LINES = FRAME.to_csv(index=False).splitlines()
