"""Time-uniform coverage of each bound, and finite-sample runs against Theorem 3."""

import math
import sys

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from timing import print_row

import dagbai
from dagbai.inference.variance_bounds import RangeBound, SplitEstimate
from dagbai.simulate import population

DELTA = 0.1
FINITE_SAMPLE_OPTIONS = {"bound": "finite-sample", "outcome_range": (0, 1), "min_propensity": 0.2}
TIED_PRICES = {"base": 1, "V": 0, "P": 4}


def has_coverage_failure(graph, source, costs, get_true_variance, **settings):
    updates = []
    settings |= {"algorithm": "uniform", "learner": "linear", "epsilon": 0, "delta": DELTA}
    dagbai.select(graph, source, costs, progress=updates.append, **settings)
    arms = (arm for update in updates for arm in update.arms if arm.variance)
    return any(not arm.variance_low <= get_true_variance(arm) <= arm.variance_high for arm in arms)


def run_gaussian(seed, propensity, **settings):
    """Two tied arms, followed to 10,000 rows each."""
    rng, graph = np.random.default_rng(seed), nx.DiGraph(["VX", "VY", "PY", "XY"])

    def sample_batch(n, columns):
        v, p = rng.integers(0, 2, n), rng.normal(size=n)
        x = 1 * (rng.random(n) < np.where(v, propensity, 1 - propensity))
        return pd.DataFrame({"V": v, "P": p, "X": x, "Y": x + v + 2 * p + rng.normal(size=n)})

    def get_true_variance(arm):
        return (1 if "P" in arm.covariates else 5) / (propensity * (1 - propensity))

    settings |= {"treatment": "X", "outcome": "Y", "budget": 60_000}
    return has_coverage_failure(graph, sample_batch, TIED_PRICES, get_true_variance, **settings)


def run_bounded(seed):
    model = population("bounded", number=seed)
    source = model.source(seed)
    return has_coverage_failure(
        model.graph, source, None, model.variance, budget=310_000, **FINITE_SAMPLE_OPTIONS
    )


def compare_with_theorem_3(algorithm, seed, batch=400_000, epsilon=0.5):
    """Return whether the regret exceeds `epsilon`, and the batch count over the theorem's bound."""
    model = population("bounded", number=seed)
    settings = {"epsilon": epsilon, "absolute": True, "delta": DELTA, "batch": batch}
    result = dagbai.select(
        model.graph, model.source(seed), algorithm=algorithm, **settings, **FINITE_SAMPLE_OPTIONS
    )
    assert result.certified

    def compute_width(n):
        """Every variance is at most 1.6 + 0.16, and every cell has at least 5% of the rows."""
        fold_size = n * batch // 2
        counts = (np.array([0.05, 1]) * float(fold_size),) * 3
        split = SplitEstimate(
            variance=1.8,
            training_count=fold_size,
            scoring_count=fold_size,
            cell_counts=counts,
            contrast=(-1, 1),
        )
        return RangeBound(1, 0.2)(split, n, DELTA / 2)

    min_loss = min(model.losses.values())
    loss_differences, costs = zip(
        *((loss - min_loss, a.cost) for a, loss in model.losses.items()), strict=True
    )
    max_batch_count = dagbai.sample_complexity(
        loss_differences, [compute_width, compute_width], costs, epsilon, algorithm
    )
    batch_ratio = math.ceil(result.rows / batch) / max_batch_count
    return model.regret(result.best) * min_loss > epsilon, batch_ratio


if __name__ == "__main__":
    run_count, parallel = int(sys.argv[1]) if sys.argv[1:] else 1000, Parallel(2)
    cases = {
        "`asymptotic`, propensities 0.3 and 0.7": lambda s: run_gaussian(
            s, 0.3, bound="asymptotic"
        ),
        "`clt`, propensity 0.5, batches of 1,000": lambda s: run_gaussian(
            s, 0.5, bound="clt", batch=1000
        ),
        "`clt`, propensities 0.3 and 0.7, growing batches": lambda s: run_gaussian(
            s, 0.3, bound="clt"
        ),
        "`finite-sample`, the bounded family": run_bounded,
    }
    print_row("Bound", f"Of {run_count:,} runs, those covered at every look")
    print_row("---", "---")
    for name, case in cases.items():
        print_row(name, f"{1 - np.mean(parallel(delayed(case)(s) for s in range(run_count))):.1%}")
    print()
    print_row("Finite-sample runs", "Wrong, of 20", "Greatest share of Theorem 3's batches")
    print_row("---", "---", "---")
    for algorithm in ("cs-lucb", "cs-se"):
        errors, batch_ratios = zip(
            *parallel(delayed(compare_with_theorem_3)(algorithm, s) for s in range(20)), strict=True
        )
        print_row(algorithm, sum(errors), f"{max(batch_ratios):.0%}")
