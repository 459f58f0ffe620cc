"""Scaling of CS-LUCB with the row count, and of experiments with the worker count."""

import sys
import time

from timing import measure_peak_memory, print_row, time_interleaved

import dagbai
from dagbai.simulate import Experiment, population

POPULATION = population("linear", paths=3)


def run_lucb(row_count):
    """Two arms are priced to tie, so that the run lasts for as many rows as the budget buys."""
    arms = sorted(POPULATION.losses, key=lambda arm: arm.cost)
    frontdoor_arm, backdoor_arm = arms[0:2] if arms[0].mediators else arms[1::-1]
    ratio = POPULATION.variance(frontdoor_arm) / POPULATION.variance(backdoor_arm)
    costs = {"F": 1} | dict.fromkeys(backdoor_arm.nodes, ratio / 3)
    settings = {"algorithm": "cs-lucb", "learner": "linear", "epsilon": 0}
    budget = row_count * (1 + ratio) / 2
    forbid = ["Z1", "Z2", "Z3"]
    return dagbai.select(
        POPULATION.graph, POPULATION.source(), costs, forbid=forbid, budget=budget, **settings
    )


def measure_runs_per_minute(jobs):
    """The workers are started first, which takes a second or two in an experiment of any size."""
    list(Experiment(populations=2, runs=1, budget=1e4).run(jobs))
    experiment, start = Experiment(populations=10, runs=2, budget=2e6), time.perf_counter()
    return 60 * len(list(experiment.run(jobs))) / (time.perf_counter() - start)


if __name__ == "__main__" and sys.argv[1:]:
    run_lucb(int(sys.argv[1]))
elif __name__ == "__main__":
    print_row("Rows", "Seconds", "Peak MB")
    print_row("---", "---", "---")
    for size in (20_000, 200_000, 2_200_000):
        seconds, results = time_interleaved({0: lambda size=size: run_lucb(size)}, repeats=3)
        print_row(
            f"{results[0].rows:,}", seconds[0], measure_peak_memory(sys.executable, __file__, size)
        )
    serial_rate, parallel_rate = measure_runs_per_minute(1), measure_runs_per_minute(2)
    print(
        f"\nRuns a minute: {serial_rate:.0f} with one worker, "
        f"{parallel_rate:.0f} with two ({parallel_rate / serial_rate:.2f} times)"
    )
