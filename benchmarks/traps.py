"""Error rate of `select`, at its defaults, where every rival's loss is only 6% above the best.

Usage: traps.py [RUNS [FIRST_SEED [ROWS [NAME ...]]]]
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from populations import POPULATIONS
from timing import parse_int_arguments, print_row

import dagbai

DEFAULT_ROW_COUNT = 3000


def run_select(name, best_arm, seed, row_count):
    population = POPULATIONS[name][0]
    prices = population.compute_prices(best_arm)
    budget = row_count * sum(prices.values())
    result = dagbai.select(
        population.graph,
        population.make_sampler(seed),
        prices,
        kinds=population.kinds,
        budget=budget,
    )
    regret = population.compute_regret(prices, result.best.nodes)
    return regret > result.regret_bound + 1e-9, result.certified, result.rows


if __name__ == "__main__":
    run_count, first_seed, row_count = parse_int_arguments(400, 70_000, DEFAULT_ROW_COUNT)
    print_row("Population", "Best arm", "Error rate", "Certified")
    print_row(*["---"] * 4)
    for name in sys.argv[4:] or POPULATIONS:
        rates = []
        for best_arm in POPULATIONS[name][1]:
            jobs = (
                delayed(run_select)(name, best_arm, first_seed + i, row_count)
                for i in range(run_count)
            )
            rates.append(np.mean(Parallel(-1)(jobs), axis=0)[:2])
        cells = (" / ".join(f"{rate:.1%}" for rate in column) for column in np.transpose(rates))
        print_row(name, " / ".join(POPULATIONS[name][1]), *cells)
