"""False-positive rate of `check`, and its power against an omitted confounder.

Usage: checks.py [RUNS [FIRST_SEED]]
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from populations import POPULATIONS, build_graph
from timing import parse_int_arguments, print_row

import dagbai

ROW_COUNT = 2000
NINE_FORMULA_GRAPH = build_graph(
    ["XM", "MY", *(e for v, z in ("AD", "BE", "CF") for e in (v + "X", v + z, z + "Y"))]
)


def sample_nine_formula_frame(row_count, rng, confounding=0.0):
    """Three two-node back-door paths and a front door; `confounding` of M and Y biases the last."""
    causes, (u, m, noise) = rng.normal(size=(3, row_count)), rng.normal(size=(3, row_count))
    blockers = 0.7 * causes + 0.7 * rng.normal(size=(3, row_count))
    x = 1 * (rng.logistic(size=row_count) < 0.4 * causes.sum(axis=0))
    m = 0.5 * x + 0.7 * (m + u)
    y = m + 0.5 * blockers.sum(axis=0) + confounding * u + noise
    return pd.DataFrame(dict(zip("ABCDEFXMY", [*causes, *blockers, x, m, y], strict=True)))


def calibrate_confounding():
    """Return the confounding that biases the front door by 5 × the smallest standard error."""
    confounding = 1.0
    for _ in range(4):
        frame = sample_nine_formula_frame(50_000, np.random.default_rng(0), confounding)
        pairs = dagbai.check(
            NINE_FORMULA_GRAPH, frame, covariates=[*"ABC"], alpha=0.4
        ).disagreements
        bias = confounding * 0.5 * 0.7 / 0.98
        confounding *= 5 * min(pair.se for pair in pairs) * (50_000 / ROW_COUNT) ** 0.5 / bias
    return confounding


def run_check(name, seed, confounding=0.0):
    rng = np.random.default_rng(seed)
    if name in POPULATIONS:
        graph, frame = POPULATIONS[name][0].graph, POPULATIONS[name][0].sample_frame(ROW_COUNT, rng)
    else:
        graph, frame = NINE_FORMULA_GRAPH, sample_nine_formula_frame(ROW_COUNT, rng, confounding)
    result = dagbai.check(graph, frame, kinds=["adjustment", "frontdoor"])
    return not result.passed, bool(result.disagreements)


if __name__ == "__main__":
    run_count, first_seed = parse_int_arguments(150, 10_000)
    names = [
        "skewed noise, log-normal covariate",
        "heteroscedastic noise",
        "U-shaped confounding",
        "front door",
        "nine formulas",
    ]
    cases = {f"True: {name}": (name, 0) for name in names}
    cases["Nine formulas, one biased by five standard errors"] = (None, calibrate_confounding())
    print_row("Graph", "Fails", "Formulas disagree")
    print_row(*["---"] * 3)
    for label, (name, confounding) in cases.items():
        outcomes = Parallel(-1)(
            delayed(run_check)(name, first_seed + i, confounding) for i in range(run_count)
        )
        print_row(label, *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0)))
