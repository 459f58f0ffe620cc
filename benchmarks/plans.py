"""Coverage of a plan's variance interval, and the power achieved against a target of 80%.

Each pilot is a table of 400 rows or, on every other seed, a function. The arms are priced to tie,
which maximizes selection bias. Each plan's study is then run, on an effect of the planned size.

Usage: plans.py [RUNS [FIRST_SEED [JOBS]]]
"""

import numpy as np
from joblib import Parallel, delayed
from populations import POPULATIONS
from timing import parse_int_arguments, print_row

import dagbai

POPULATION_NAMES = [
    "skewed noise, log-normal covariate",
    "heteroscedastic noise",
    "front door",
    "chain of 8 covariates",
    "5 optional predictors",
]
STUDIES_PER_PLAN = 3


def run_plan(name, seed):
    population, best_arms = POPULATIONS[name]
    rng, prices = (
        np.random.default_rng([seed, 1]),
        population.compute_prices(best_arms[0], cost_ratio=1),
    )
    effect = 2.8 * (min(population.variances.values()) / 1500) ** 0.5
    source = population.make_sampler(seed) if seed % 2 else population.sample_frame(400, rng)
    options = {"pilot_budget": 4000 * sum(prices.values()), "kinds": population.kinds}
    plan = dagbai.plan(population.graph, source, prices, effect=effect, power=0.8, **options)
    true_se = (population.variances[*sorted(plan.best.nodes)] / plan.subjects) ** 0.5
    formula = {"covariates": plan.best.covariates, "mediators": plan.best.mediators}
    studies = [
        dagbai.estimate(population.graph, population.sample_frame(plan.subjects, rng), **formula)
        for _ in range(STUDIES_PER_PLAN)
    ]
    power = np.mean([s.low > population.effect - effect for s in studies])
    return plan.se_low <= true_se <= plan.se_high, power


if __name__ == "__main__":
    run_count, first_seed, job_count = parse_int_arguments(80, 30_000, -1)
    print_row("Population", "Pilots", "Coverage of the 90% interval", "Power reached")
    print_row(*["---"] * 4)
    results = {
        n: Parallel(job_count)(delayed(run_plan)(n, first_seed + i) for i in range(run_count))
        for n in POPULATION_NAMES
    }
    for name, outcomes in (results | {"all": np.concatenate([*results.values()])}).items():
        print_row(name, len(outcomes), *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0)))
