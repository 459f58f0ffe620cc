"""An experiment's tables and plots, and the paper's four figures."""

import csv
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from dagbai.exceptions import SettingError
from dagbai.parsing.files import translate_write_errors
from dagbai.plotting import experiments as plots
from dagbai.simulate.experiment import Experiment, RunResult

FIGURES: dict[str, dict[str, Any]] = {
    "1a": {"populations": 1, "runs": 1, "trace": True},
    "1b": {},
    "2a": {"family": "nonlinear"},
    "2b": {"family": "nonlinear", "paths": (3, 4, 5, 6), "populations": 1, "runs": 4},
}
ALGORITHM_LABELS = {
    "study": "Adaptive study",
    "race": "Race",
    "cs-lucb": "CS-LUCB",
    "cs-se": "CS-SE",
    "uniform": "Uniform",
}
MEASURE_LABELS = {"rows": "Rows sampled", "spent": "Cost of the selection"}
STUDY_MEASURE_LABELS = {
    "rows": "Rows sampled adaptively",
    "cost_ratio": "Total cost, relative to the best formula's",
}


def write_results(
    results: Iterable[RunResult], output_directory: Path, overwrite: bool = False
) -> None:
    """Write runs.csv, and bounds.csv for a traced experiment, a run at a time."""
    if (output_directory / "runs.csv").exists() and not overwrite:
        raise SettingError(
            f"--output {output_directory} already contains runs.csv. Choose another directory, or "
            "pass --overwrite."
        )
    writers: dict[str, csv.DictWriter[str]] = {}
    with ExitStack() as files:
        for result in results:
            for name, rows in (("runs.csv", [result.run]), ("bounds.csv", result.bounds)):
                if rows and name not in writers:
                    writers[name] = csv.DictWriter(
                        files.enter_context(_create_file(output_directory / name)), rows[0]
                    )
                    writers[name].writeheader()
                for row in rows:
                    writers[name].writerow(row)


def _create_file(path: Path) -> Any:
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w", buffering=1, encoding="utf-8", newline="")


def summarize_runs(output_directory: Path) -> pd.DataFrame:
    """Return, for each algorithm and number of formulas, the counts and the mean rows and cost."""
    runs = pd.read_csv(output_directory / "runs.csv")
    groups = runs.groupby(["formulas", "algorithm"], sort=False)
    totals = groups[["wrong", "capped"]].sum().assign(runs=groups.size())
    measures = [name for name in ("rows", "spent", "cost_ratio") if name in runs]
    return totals.join(groups[measures].mean()).reset_index()


def plot_experiment(experiment: Experiment, output_directory: Path) -> Path:
    """Plot the tables in `output_directory`, and return the path of the image."""
    runs = pd.read_csv(output_directory / "runs.csv")
    figure = Figure(figsize=(11, 6.4 if experiment.trace else 4.4), layout="constrained")
    if experiment.trace:
        _draw_bounds(figure, runs, pd.read_csv(output_directory / "bounds.csv"))
    else:
        _draw_sizes(figure, runs)
    paper_bounds = runs.bound[~runs.algorithm.isin(["race", "study"])]
    bounds = (
        [f"{paper_bounds.iloc[0]} bound for the paper's algorithms"] if len(paper_bounds) else []
    )
    if "race" in experiment.algorithms:
        bounds.append("asymptotic bound for the race")
    marker_note = "" if experiment.trace else " (crosses)"
    figure.suptitle(
        f"{experiment.family.capitalize()} family: {experiment.populations} population(s) × "
        f"{experiment.runs} run(s), ε = {experiment.epsilon:g}, δ = {experiment.delta:g}\n"
        f"{'; '.join(bounds)}; {runs.capped.sum()} of {len(runs)} runs capped at a cost of "
        f"{experiment.budget:,.0f}{marker_note}",
        fontsize=10,
    )
    path = output_directory / "plot.png"
    figure.savefig(path, dpi=110)
    return path


def _draw_sizes(figure: Figure, runs: pd.DataFrame) -> None:
    labels = STUDY_MEASURE_LABELS if "cost_ratio" in runs else MEASURE_LABELS
    for axes, (measure, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        groups = {
            ALGORITHM_LABELS[str(name)]: plots.RunSizes(
                *(group[column_name].to_numpy() for column_name in ("formulas", measure, "capped"))
            )
            for name, group in runs.groupby("algorithm", sort=False)
        }
        (plots.plot_growth if runs.formulas.nunique() > 1 else plots.plot_boxes)(axes, groups)
        axes.set_ylabel(label)


def _draw_bounds(figure: Figure, runs: pd.DataFrame, bounds: pd.DataFrame) -> None:
    """Plot the bounds of the four best arms of each algorithm's first run."""
    key = ["paths", "population", "run"]
    bounds = bounds[(bounds[key] == runs[key].iloc[0]).all(axis=1)]
    arms = bounds.groupby("arm").truth.first().nsmallest(4)
    grid = figure.subplots(2, bounds.algorithm.nunique(), squeeze=False)
    for column, (name, run) in zip(grid.T, bounds.groupby("algorithm", sort=False), strict=True):
        scale = arms.min() if name == "race" else 1.0
        for axes, (measure, label) in zip(column, MEASURE_LABELS.items(), strict=True):
            bands = {}
            for arm, truth in arms.items():
                steps = run[run.arm == arm].drop_duplicates("arm_rows")
                series = (
                    steps[column_name].to_numpy()
                    for column_name in (measure, "estimate", "low", "high")
                )
                bands[str(arm)] = plots.ConfidenceBand(truth / scale, *series)
            plots.plot_bands(axes, bands)
            axes.set_xlabel(label)
            axes.set_ylabel(
                "Cost × variance relative to the leader" if name == "race" else "Cost × variance"
            )
        column[0].set_title(f"{ALGORITHM_LABELS[str(name)]}: {run.rows.max():,} rows", fontsize=10)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
