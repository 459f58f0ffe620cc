"""What a two-phase plan saves over one phase, in simulated studies of the planned design.

Each plan is from a pilot of 1,500 subjects, and its study is run several times. The saving is the
one-phase cost of the studies' actual mean squared error, over their actual cost.

Usage: phase_savings.py [PLANS [FIRST_SEED [JOBS]]]
"""

import numpy as np
from joblib import Parallel, delayed
from populations import build_graph
from subsamples import NODE_NAMES, sample_cohort
from timing import parse_int_arguments, print_row

import dagbai

EFFECT, TARGET_SE, STUDIES_PER_PLAN = 0.6, 0.06, 10
CHEAP_PRICES, EXPENSIVE_PRICE = {"base": 5, "A": 1, "B": 1, "S": 2}, 150


def run_studies(graph, prices, expensive, seed):
    """Return each study's error, cost and coverage."""
    rng, studies = np.random.default_rng(seed), []
    pilot = sample_cohort(1500, expensive, False, rng)
    plan = dagbai.plan(graph, pilot, prices, se=TARGET_SE, phases=2)
    phase = plan.second_phase
    for _ in range(STUDIES_PER_PLAN):
        frame = sample_cohort(plan.subjects, expensive, False, rng)
        frame["probability"] = plan.get_sampling_probabilities(frame)
        is_sampled = rng.random(len(frame)) < frame.probability
        frame.loc[~is_sampled, sorted(phase.variables)] = np.nan
        result = dagbai.estimate(
            graph,
            frame,
            covariates=plan.best.covariates,
            sampling_probability="probability",
            phase1_variables=plan.phase1_variables,
            repeats=2,
        )
        cost = len(frame) * phase.phase1_price + is_sampled.sum() * phase.phase2_price
        studies.append((result.effect - EFFECT, cost, result.low < EFFECT < result.high))
    return studies


def main(plan_count, first_seed, job_count):
    print_row("Expensive node", "Saving", "RMSE over the target", "Coverage")
    print_row(*["---"] * 4)
    for expensive, name in NODE_NAMES.items():
        graph = build_graph(["AX", "AY", "BX", "BY", "XY", f"{expensive}S"])
        prices = CHEAP_PRICES | {expensive: EXPENSIVE_PRICE}
        population = sample_cohort(200_000, expensive, False, np.random.default_rng(0))
        one_phase = dagbai.plan(graph, population, prices, se=TARGET_SE)
        seeds = range(first_seed, first_seed + plan_count)
        runs = Parallel(job_count)(delayed(run_studies)(graph, prices, expensive, s) for s in seeds)
        errors, costs, is_covered = np.concatenate(runs).T
        ratio = np.sqrt(np.mean(errors**2)) / TARGET_SE
        saving = one_phase.budget / ratio**2 / costs.mean()
        print_row(name, f"{saving:.1f}", f"{ratio:.2f}", f"{is_covered.mean():.1%}")


if __name__ == "__main__":
    main(*parse_int_arguments(30, 61_000, -1))
