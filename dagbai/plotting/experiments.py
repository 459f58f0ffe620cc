"""The plots of simulated experiments."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from dagbai.arrays import Bools, Floats


class RunSizes(NamedTuple):
    """For each run: the number of formulas, the rows or cost, and whether it hit the budget."""

    formula_counts: Floats
    size: Floats
    is_capped: Bools


class ConfidenceBand(NamedTuple):
    """A quantity's true value, and its estimate and bounds over time."""

    true_value: float
    time: Floats
    estimate: Floats
    low: Floats
    high: Floats


def plot_boxes(axes: Axes, groups: Mapping[str, RunSizes]) -> None:
    """Draw a box plot of the run sizes in each group."""
    sizes = [runs.size for runs in groups.values()]
    axes.boxplot(sizes, tick_labels=list(groups), showfliers=False, medianprops={"color": "black"})
    for i, runs in enumerate(groups.values()):
        _plot_runs(axes, i + 1 + np.linspace(-0.15, 0.15, len(runs.size)), runs, f"C{i}")


def plot_growth(axes: Axes, groups: Mapping[str, RunSizes]) -> None:
    """Plot the mean size against the number of formulas."""
    for i, (name, runs) in enumerate(groups.items()):
        counts = np.unique(runs.formula_counts)
        axes.plot(
            counts,
            [runs.size[runs.formula_counts == k].mean() for k in counts],
            f"C{i}",
            label=name,
        )
        _plot_runs(axes, runs.formula_counts, runs, f"C{i}")
        axes.set_xticks(counts)
    axes.set_xlabel("Formulas")
    axes.legend()


def plot_bands(axes: Axes, series: Mapping[str, ConfidenceBand]) -> None:
    """Plot each estimate with its confidence band and true value, on logarithmic axes."""
    true_values = [band.true_value for band in series.values()]
    bottom, top = min(true_values) / 3, max(true_values) * 3
    for i, (name, band) in enumerate(series.items()):
        low, high = (np.clip(bound, bottom, top) for bound in (band.low, band.high))
        axes.fill_between(band.time, low, high, color=f"C{i}", alpha=0.2, linewidth=0)
        axes.vlines(band.time[-1:], low[-1:], high[-1:], color=f"C{i}")
        axes.plot(band.time, band.estimate, f"C{i}.-", markersize=4, linewidth=1, label=name)
        axes.axhline(band.true_value, color=f"C{i}", linestyle=":", linewidth=1)
    axes.plot([], [], "k:", linewidth=1, label="true value")
    axes.set(xscale="log", yscale="log", ylim=(bottom, top))
    for axis in (axes.xaxis, axes.yaxis):
        first, last = axis.get_view_interval()
        steps = (1,) if last > 100 * first else (1, 3) if last > 10 * first else (1, 2, 3, 5)
        axis.set_major_locator(LogLocator(subs=steps) if last > 3 * first else MaxNLocator(3))
        axis.set_major_formatter(EngFormatter(sep="") if axis is axes.xaxis else "{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _plot_runs(axes: Axes, x: Floats, runs: RunSizes, colour: str) -> None:
    axes.plot(x[~runs.is_capped], runs.size[~runs.is_capped], ".", color=colour, alpha=0.5)
    axes.plot(x[runs.is_capped], runs.size[runs.is_capped], "x", color=colour)
    axes.set_yscale("log")
    axes.grid(visible=True, axis="y", alpha=0.3)
