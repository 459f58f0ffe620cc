"""Coverage and power of `run_study`, after its adaptive choices and stopping.

A coverage passes if its misses are within the 99% binomial quantile at a rate of 5.5%. A budget
or a power goal gets a quarter of the runs.

Usage: studies.py [RUNS [FIRST_SEED [JOBS]]]
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from populations import build_graph
from scipy import special, stats
from timing import parse_int_arguments, print_row

import dagbai

GRAPH = build_graph(["VX", "VZ", "ZY", "PY", "QY", "XM", "MY"])
KINDS = ["adjustment", "frontdoor"]  # with covariates too, a front door needs under 150 subjects
PRICES = {"base": 10, "V": 1, "Z": 3, "P": 3, "Q": 2, "M": 25}


class Case(NamedTuple):
    """`compute_outcome(frame, m, noise)` gives Y for the mediator m, from uniform noise."""

    compute_outcome: object
    goal: dict
    has_dropout: bool = False

    def sample_frame(self, row_count, rng):
        v, z, p, q, m = rng.normal(size=(5, row_count))
        x = 1 * (rng.random(row_count) < special.expit(0.6 * v - 0.7))
        frame = pd.DataFrame({"V": v, "Z": 0.7 * v + 0.7 * z, "P": p, "Q": q, "X": x})
        noise = rng.random(row_count)
        y0, y1 = (1.0 * self.compute_outcome(frame, m + level, noise) for level in (0, 1))
        frame = frame.assign(M=m + x, Y=np.where(x, y1, y0), difference=y1 - y0)
        if self.has_dropout:
            frame["Y"] = frame.Y.mask(rng.random(row_count) < special.expit(p * (2 * x - 1) - 1.5))
        return frame


def compute_predictor(frame, m):
    return 0.6 * frame.Z + 0.7 * frame.P + 0.3 * frame.Q + 0.5 * m


def compute_normal_outcome(frame, m, noise):
    return compute_predictor(frame, m) + special.ndtri(noise)


def compute_rare_outcome(frame, m, noise):
    return noise < special.expit(compute_predictor(frame, m) - 4.3)


def compute_skewed_outcome(frame, m, noise):
    return np.exp(0.5 * compute_predictor(frame, m) + special.ndtri(noise))


CASES = {
    "a rare binary outcome (3%)": Case(compute_rare_outcome, {"se": 0.01}),
    "log-normal noise": Case(compute_skewed_outcome, {"se": 0.22}),
    "missing outcomes, by an optional node": Case(compute_normal_outcome, {"se": 0.1}, True),
    "300 subjects": Case(compute_normal_outcome, {"se": 0.14}),
    "a budget": Case(compute_normal_outcome, {"budget": 10_000}),
    "80% power": Case(compute_normal_outcome, {"effect": "true", "power": 0.8}),
    "80% power, a rare binary outcome": Case(
        compute_rare_outcome, {"effect": "true", "power": 0.8}
    ),
}


def run_once(case, goal, seed):
    rng = np.random.default_rng(seed)
    study = dagbai.run_study(
        GRAPH,
        lambda n, columns: case.sample_frame(n, rng)[columns],
        PRICES,
        kinds=KINDS,
        seed=seed,
        **goal,
    )
    return study.low, study.high, study.rows, len(study.batches), bool(study.disagreement)


def main(max_run_count, first_seed, job_count):
    print_row("case", "coverage", "excludes 0", "subjects", "batches", "disagreement", "passes")
    print_row(*["---"] * 7)
    for name, case in CASES.items():
        effect = case.sample_frame(2_000_000, np.random.default_rng(0)).difference.mean()
        goal = {key: effect if value == "true" else value for key, value in case.goal.items()}
        run_count = max_run_count if "se" in goal else max_run_count // 4
        seeds = range(first_seed, first_seed + run_count)
        runs = Parallel(job_count)(delayed(run_once)(case, goal, seed) for seed in seeds)
        low, high, row_counts, batch_counts, disagreements = np.transpose(runs)
        miss_count = np.count_nonzero((effect < low) | (high < effect))
        print_row(
            name,
            f"{1 - miss_count / run_count:.1%}",
            f"{np.mean(low > 0):.1%}",
            f"{row_counts.mean():,.0f}",
            f"{batch_counts.mean():.1f}",
            f"{disagreements.mean():.1%}",
            "yes" if miss_count <= stats.binom.ppf(0.99, run_count, 0.055) else "no",
        )


if __name__ == "__main__":
    main(*parse_int_arguments(800, 40_000, -1))
