"""`estimate` compared with DoubleML and EconML, with ten covariates and five folds.

Usage: estimate.py linear|auto
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from timing import measure_peak_memory, print_row, time_interleaved

COVARIATES = [f"Z{i}" for i in range(10)]


def sample_frame(row_count, seed, is_nonlinear):
    """The effect is 1."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(10, row_count))
    nonlinear_term = is_nonlinear * (np.cos(2 * z[0]) + z[1] * z[2] / 2)
    x = 1 * (
        rng.random(row_count) < 1 / (1 + np.exp(-0.3 * z[:5].sum(axis=0) - nonlinear_term / 2))
    )
    y = (
        x
        + z[3:].sum(axis=0) / 2
        + nonlinear_term
        + is_nonlinear * x * z[4]
        + rng.normal(size=row_count)
    )
    return pd.DataFrame(dict(zip(COVARIATES, z, strict=True)) | {"X": x, "Y": y})


def run_dagbai(frame, learner, repeats=None):
    import networkx as nx

    import dagbai

    graph = nx.DiGraph([("X", "Y"), *((z, end) for z in COVARIATES for end in "XY")])
    options = {"treatment": "X", "outcome": "Y", "learner": learner, "repeats": repeats}
    return dagbai.estimate(graph, frame, covariates=COVARIATES, **options).effect


def make_models(learner):
    from sklearn import ensemble, linear_model

    if learner == "linear":
        return linear_model.LinearRegression(), linear_model.LogisticRegression()
    return ensemble.HistGradientBoostingRegressor(), ensemble.HistGradientBoostingClassifier()


def run_doubleml(frame, learner):
    from doubleml import DoubleMLData, DoubleMLIRM

    return DoubleMLIRM(DoubleMLData(frame, "Y", "X"), *make_models(learner)).fit().coef[0]


def run_econml(frame, learner):
    from econml.dr import LinearDRLearner

    regression, propensity = make_models(learner)
    model = LinearDRLearner(model_regression=regression, model_propensity=propensity, cv=5)
    return model.fit(frame.Y.to_numpy(), frame.X.to_numpy(), W=frame[COVARIATES].to_numpy()).ate()


TOOLS = {
    "dagbai": run_dagbai,
    "One split": partial(run_dagbai, repeats=1),
    "DoubleML": run_doubleml,
    "EconML": run_econml,
}


def compare_linear():
    print_row("Rows", *(f"{name} s" for name in TOOLS), *(f"{name} MB" for name in TOOLS))
    print_row(*["---"] * (1 + 2 * len(TOOLS)))
    for row_count, repeats in {2000: 21, 100_000: 5, 1_000_000: 3}.items():
        frame = sample_frame(row_count, 0, is_nonlinear=False)
        jobs = {name: partial(tool, frame, "linear") for name, tool in TOOLS.items()}
        peaks = [measure_peak_memory(sys.executable, __file__, name, row_count) for name in TOOLS]
        print_row(f"{row_count:,}", *time_interleaved(jobs, repeats)[0].values(), *peaks)


def compare_auto():
    print_row("Rows", "Tables", "dagbai s", "DoubleML s", "dagbai RMSE", "DoubleML RMSE")
    print_row(*["---"] * 6)
    for row_count, count in {2000: 30, 100_000: 10}.items():
        results = []
        for seed in range(10_000, 10_000 + count):
            frame = sample_frame(row_count, seed, is_nonlinear=True)
            seconds, effects = time_interleaved(
                {f: partial(f, frame, "auto") for f in (run_dagbai, run_doubleml)}, 1
            )
            results.append([*seconds.values(), *effects.values()])
        seconds, effects = np.hsplit(np.array(results), 2)
        errors = np.sqrt(np.square(effects - 1).mean(axis=0))
        print_row(f"{row_count:,}", count, *np.median(seconds, axis=0), *errors)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] in TOOLS:
        TOOLS[sys.argv[1]](sample_frame(int(sys.argv[2]), 0, is_nonlinear=False), "linear")
    else:
        {"linear": compare_linear, "auto": compare_auto}[sys.argv[1]]()
