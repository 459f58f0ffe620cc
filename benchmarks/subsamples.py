"""Coverage and error of `select_subsample` in two waves, against a simple random subsample.

Each run draws a new cohort of 5,000 subjects, and measures the expensive node on 400 of them.

Usage: subsamples.py [RUNS [FIRST_SEED [JOBS]]]
"""

from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from populations import build_graph
from scipy import special
from timing import parse_int_arguments, print_row

import dagbai

COHORT_SIZE, WAVE_SIZE = 5000, 200
NODE_NAMES = {"B": "a strong confounder", "X": "the treatment", "Y": "the outcome"}


def sample_cohort(row_count, expensive, is_binary, rng):
    """S is a noisy reading of the expensive node."""
    a, b, noise = rng.normal(size=(3, row_count))
    x = 1 * (rng.random(row_count) < special.expit(0.4 * a + 0.9 * b - 1))
    y0, y1 = (0.5 * a + 0.9 * b + 0.6 * level + noise for level in (0, 1))
    y0, y1 = (1.0 * (y > 2.3) if is_binary else y for y in (y0, y1))
    frame = pd.DataFrame({"A": a, "B": b, "X": x, "Y": np.where(x, y1, y0), "difference": y1 - y0})
    values = frame[expensive]
    return frame.assign(S=values + 0.7 * values.std() * rng.normal(size=row_count))


def run_once(expensive, is_binary, seed):
    rng, graph = (
        np.random.default_rng(seed),
        build_graph(["AX", "AY", "BX", "BY", "XY", f"{expensive}S"]),
    )
    full = sample_cohort(COHORT_SIZE, expensive, is_binary, rng)
    frame, prices = full.drop(columns=expensive), {"base": 1, expensive: 1}
    for _ in range(2):
        frame = dagbai.select_subsample(graph, frame, prices, budget=WAVE_SIZE, seed=seed).frame
        frame[expensive] = full[expensive].where(frame.is_sampled)
    uniform = full.assign(
        is_sampled=rng.permutation(COHORT_SIZE) < 2 * WAVE_SIZE,
        sampling_probability=2 * WAVE_SIZE / COHORT_SIZE,
    )
    uniform[expensive] = full[expensive].where(uniform.is_sampled)
    result, baseline = (
        dagbai.estimate(graph, each, covariates=["A", "B"], repeats=2) for each in (frame, uniform)
    )
    return result.effect, result.low, result.high, baseline.effect


def main(run_count, first_seed, job_count):
    print_row("expensive node", "outcome", "coverage", "bias", "RMSE", "RMSE at random")
    print_row(*["---"] * 6)
    for expensive, is_binary in product(NODE_NAMES, (False, True)):
        population = sample_cohort(2_000_000, expensive, is_binary, np.random.default_rng(0))
        seeds = range(first_seed, first_seed + run_count)
        runs = Parallel(job_count)(delayed(run_once)(expensive, is_binary, seed) for seed in seeds)
        errors, low, high, baseline_errors = np.transpose(runs) - population.difference.mean()
        print_row(
            NODE_NAMES[expensive],
            "binary" if is_binary else "continuous",
            f"{np.mean((low <= 0) & (high >= 0)):.1%}",
            f"{errors.mean():.4f}",
            *(f"{np.sqrt(np.mean(each**2)):.4f}" for each in (errors, baseline_errors)),
        )


if __name__ == "__main__":
    main(*parse_int_arguments(200, 60_000, -1))
