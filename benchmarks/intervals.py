"""Coverage of the 95% interval of `estimate`, at 2,000 rows.

Usage: intervals.py [RUNS [FIRST_SEED [JOBS]]]
"""

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from populations import BACKDOOR_POPULATIONS, BackdoorAndFrontdoor, build_graph
from scipy import special
from timing import parse_int_arguments, print_row

import dagbai

ROW_COUNT = 2000
CONFOUNDED_GRAPH = build_graph(["VX", "VY", "XY"])


def make_population_case(population, **keywords):
    return lambda rng: (
        population.graph,
        population.sample_frame(ROW_COUNT, rng),
        keywords,
        population.effect,
    )


def sample_missing_outcome_case(rng):
    v = rng.integers(0, 4, ROW_COUNT)
    x = 1 * (rng.random(ROW_COUNT) < 0.2 + 0.15 * v)
    y = np.where(rng.random(ROW_COUNT) < 0.1 * v, np.nan, rng.random(ROW_COUNT) < 0.1 + 0.1 * v * x)
    frame = pd.DataFrame({"V": np.array([*"cadb"])[v], "X": x, "Y": y})
    return CONFOUNDED_GRAPH, frame, {"covariates": ["V"]}, 0.15


def make_three_level_case(contrast, true_effect):
    def sample_frame(rng):
        v = rng.normal(size=ROW_COUNT)
        propensities = special.softmax(np.outer(v, [-0.5, 0, 0.5]), axis=1)
        x = (rng.random((ROW_COUNT, 1)) > propensities.cumsum(axis=1)).sum(axis=1)
        frame = pd.DataFrame({"V": v, "X": x, "Y": rng.poisson((1 + x) * np.exp(v / 2 - 1 / 8))})
        return CONFOUNDED_GRAPH, frame, {"covariates": ["V"], "contrast": contrast}, true_effect

    return sample_frame


def sample_slope_case(rng):
    v, u, noise = rng.normal(size=(3, ROW_COUNT))
    graph, x = CONFOUNDED_GRAPH.copy(), np.sin(2 * v) + u
    graph.nodes["V"]["type"] = graph.nodes["X"]["type"] = "continuous"
    frame = pd.DataFrame({"V": v, "X": x, "Y": 0.7 * x + np.abs(v) + v + noise * (1 + (v > 0))})
    return graph, frame, {"covariates": ["V"]}, 0.7


def sample_adjusted_frontdoor_case(rng):
    c, u, m, n, noise = rng.normal(size=(5, ROW_COUNT))
    x = 1 * (rng.random(ROW_COUNT) < special.expit(0.5 * c + u))
    m, n = 0.6 * x + c + m, 1 * (n < 0.5 * x)
    frame = pd.DataFrame({"C": c, "X": x, "M": m, "N": n, "Y": m + 2 * n + c**2 + u + noise})
    graph = build_graph(["UX", "UY", "CX", "CM", "CY", "XM", "XN", "MY", "NY"])
    nx.set_node_attributes(graph, {"U": True}, "latent")
    return graph, frame, {"covariates": ["C"], "mediators": ["M", "N"]}, 0.6 + 2 * 0.191462


FRONTDOOR, SKEWED = (
    BackdoorAndFrontdoor(),
    BACKDOOR_POPULATIONS["skewed noise, log-normal covariate"],
)
CASES = {
    "Adjustment: skewed noise, log-normal covariate": make_population_case(
        SKEWED, covariates=["Z"]
    ),
    "Adjustment: U-shaped confounding": make_population_case(
        BACKDOOR_POPULATIONS["U-shaped confounding"], covariates=["V"]
    ),
    "Adjustment: effect modifier": make_population_case(
        BACKDOOR_POPULATIONS["effect modifier"], covariates=["Z"]
    ),
    "Adjustment: binary outcome with missing values": sample_missing_outcome_case,
    "Three levels, counts: a difference": make_three_level_case("2 vs 0", 2),
    "Three levels, counts: one mean": make_three_level_case("1", 2),
    "Slope of a continuous treatment": sample_slope_case,
    "Front door": make_population_case(FRONTDOOR, mediators=["M"]),
    "Front door with a covariate": sample_adjusted_frontdoor_case,
    "Chosen from two tied formulas": make_population_case(
        FRONTDOOR, costs=FRONTDOOR.compute_prices("M", 1), kinds=FRONTDOOR.kinds
    ),
}


def is_covered(name, seed):
    graph, frame, keywords, true_effect = CASES[name](np.random.default_rng(seed))
    result = dagbai.estimate(graph, frame, **keywords)
    return result.low < true_effect < result.high


if __name__ == "__main__":
    run_count, first_seed, job_count = parse_int_arguments(2000, 10_000, -1)
    print_row("Formula and target", "Covered")
    print_row("---", "---")
    for name in CASES:
        covered = Parallel(job_count)(
            delayed(is_covered)(name, first_seed + i) for i in range(run_count)
        )
        print_row(name, f"{np.mean(covered):.1%}")
