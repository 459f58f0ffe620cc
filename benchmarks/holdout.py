"""Error rate of `select`, at its defaults, on populations designed without seeing its results.

Usage: holdout.py [RUNS [FIRST_SEED [NAME ...]]]
"""

import sys

import numpy as np
from holdout_populations import POPULATIONS
from joblib import Parallel, delayed
from scipy import stats
from timing import parse_int_arguments, print_row

import dagbai

EPSILON = 0.05


def run_select(population, seed):
    """Return (is_wrong, is_certified, row_count), or None if `select` raises a DagbaiError."""
    try:
        result = dagbai.select(
            population.graph,
            population.make_sampler(seed),
            population.prices,
            budget=population.budget,
            seed=seed,
        )
    except dagbai.DagbaiError:
        return None
    bound = min(result.regret_bound, EPSILON) if result.certified else result.regret_bound
    is_wrong = np.isfinite(bound) and population.compute_regret(result.best) > bound + 1e-9
    return is_wrong, result.certified, result.rows


def print_summary(label, results):
    """Print counts over all `results`, and the geometric mean of rows over those not refused."""
    completed = np.array([r for r in results if r is not None], dtype=float).reshape(-1, 3)
    is_wrong, is_certified, row_counts = completed.T
    counts = is_wrong.sum(), is_certified.sum(), len(results) - len(completed)
    wrong, certified, refused = (f"{count:.0f}/{len(results)}" for count in counts)
    mean_rows = f"{stats.gmean(row_counts):,.0f}" if len(completed) else "n/a"
    print_row(label, wrong, certified, mean_rows, refused)


if __name__ == "__main__":
    run_count, first_seed = parse_int_arguments(40, 0)
    names = sys.argv[3:] or list(POPULATIONS)
    if unknown_names := [name for name in names if name not in POPULATIONS]:
        sys.exit(f"NAME must be one of {', '.join(POPULATIONS)}; got {unknown_names}.")
    seeds = range(first_seed, first_seed + run_count)
    print_row("Population", "Wrong claims", "Certified", "Rows (geometric mean)", "Refused")
    print_row(*["---"] * 5)
    all_results = []
    for name in names:
        results = Parallel(2)(delayed(run_select)(POPULATIONS[name], seed) for seed in seeds)
        print_summary(name, results)
        all_results += results
    print_summary("All", all_results)
