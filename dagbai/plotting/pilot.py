"""The plots of one pilot. Each draws on the axes given, or on new ones, and returns them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from dagbai.arrays import Floats, Ints

FIGURE_SIZE = (5.2, 3.5)
BLUE, ORANGE, GREY = "#1f5fa8", "#d9730d", "#a3a9b0"
MAX_BARS = 12


class ArmPoint(NamedTuple):
    cost: float
    variance: float
    status: str
    label: str


class SpendingBar(NamedTuple):
    item: str
    amount: float
    is_required: bool
    """Whether the best arm needs the item."""


def plot_costs(axes: Axes | None, points: Sequence[ArmPoint]) -> Axes:
    """Plot variance against cost, with isolines of their product. The best arm comes first."""
    axes = prepare_axes(axes, "Cost per subject", "Variance")
    if not points:
        return show_placeholder(axes, "No rows were read")
    styles = {
        "best": (BLUE, "*", 170, 4),
        "open": (ORANGE, "o", 28, 3),
        "resolved or beaten": (GREY, "o", 18, 2),
    }
    groups = [point.status if point.status in styles else "resolved or beaten" for point in points]
    for status, (colour, marker, size, zorder) in styles.items():
        coordinates = [p[:2] for p, group in zip(points, groups, strict=True) if group == status]
        if coordinates:
            x, y = np.transpose(coordinates)
            axes.scatter(x, y, size, colour, marker=marker, zorder=zorder, label=status)
    axes.set(xscale="log", yscale="log")
    axes.margins(0.12)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    _draw_point_labels(axes, points)
    x, best_loss = np.array(axes.get_xlim()), points[0].cost * points[0].variance
    max_ratio = max(point.cost * point.variance for point in points) / best_loss
    steps = [
        step for step in (1.05, 1.1, 1.25, 1.5, 2, 3, 5, 10, 30, 100) if step < 1.02 * max_ratio
    ]
    isoline_ratios = steps[:: -1 - (len(steps) - 1) // 2 if steps else 1][:2][::-1]
    for step, style in zip([1, *isoline_ratios], ("-", "--", ":"), strict=False):
        label = f"{step:g} × best" if step > 1 else "best cost × variance"
        axes.plot(x, step * best_loss / x, style, color="#555555", linewidth=0.8, label=label)
    return finalize_axes(axes, axes.xaxis, axes.yaxis)


def plot_race(
    axes: Axes | None,
    lines: Sequence[tuple[str, Floats]],
    threshold: float | None,
    row_noun: str,
) -> Axes:
    """Plot labelled lines of (row count, lower bound), and the `threshold` that resolves an arm."""
    x_label = f"{row_noun.capitalize()} used"
    axes = prepare_axes(axes, x_label, "Lower bound on cost × variance,\nrelative to the leader")
    if not lines:
        return show_placeholder(axes, "No other arm was raced")
    for i, (label, points) in enumerate(lines):
        colour, zorder = (f"C{i}", 3) if label else (GREY, 2)
        line_style = {
            "linewidth": 1.4 if label else 0.6,
            "markersize": 5 if label else 2,
            "zorder": zorder,
        }
        axes.plot(*points.T, ".-", color=colour, label=label, **line_style)  # type: ignore[arg-type]
    if threshold:
        axes.axhline(
            threshold, color="black", linestyle="--", linewidth=0.9, label="resolved above this"
        )
    bounds = np.concatenate([points[:, 1] for _, points in lines])
    top = np.nanquantile(np.r_[bounds, 1], 0.9)
    axes.set(xscale="log", ylim=(-0.03, max(1.2, 1.1 * min(top, 4))))
    return finalize_axes(axes, axes.xaxis)


def plot_spending(axes: Axes | None, bars: Sequence[SpendingBar], row_noun: str) -> Axes:
    """Plot the cost of each item, largest first, summing those after the first `MAX_BARS`."""
    axes = prepare_axes(axes, f"Price of the {row_noun} used", "")
    if not bars:
        return show_placeholder(axes, "No row had a price")
    bars = sorted(bars, key=lambda bar: -bar.amount)
    if remainder := bars[MAX_BARS:]:
        amount = sum(bar.amount for bar in remainder)
        bars = [*bars[:MAX_BARS], SpendingBar(f"{len(remainder)} more", amount, False)]
    for is_required, colour, label in (
        (True, BLUE, "used by the best arm"),
        (False, GREY, "other"),
    ):
        if indices := [i for i, bar in enumerate(bars) if bar.is_required == is_required]:
            amounts = [bars[i].amount for i in indices]
            axes.barh(indices, amounts, height=0.7, color=colour, label=label)
    axes.set_yticks(range(len(bars)), [escape_label(bar.item) for bar in bars])
    axes.invert_yaxis()
    axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=FuncFormatter(_format_tick))
    return finalize_axes(axes)


def plot_overlap(axes: Axes | None, treatment: str, histograms: Mapping[str, Ints]) -> Axes:
    """Plot a histogram of fitted propensities for each level of `treatment`."""
    if not histograms:
        return show_placeholder(prepare_axes(axes, "", ""), "No propensity was fitted")
    axes = prepare_axes(
        axes,
        f"Fitted propensity of {escape_label(treatment)} = {escape_label([*histograms][-1])}",
        "Subjects",
    )
    for i, (level, counts) in enumerate(histograms.items()):
        label, edges = f"received {escape_label(level)}", np.linspace(0, 1, len(counts) + 1)
        axes.stairs(counts, edges, color=f"C{i}", fill=True, alpha=0.5, label=label)
    axes.set_xlim(0, 1)
    return finalize_axes(axes)


def plot_precision(
    axes: Axes | None,
    losses: Mapping[str, float],
    reference_budget: float,
    relative_interval: tuple[float, float] | None = None,
) -> Axes:
    """Plot the standard error against the budget for each cost × variance in `losses`.

    With `relative_interval`, the first curve gets that band and a marker at `reference_budget`.
    """
    axes = prepare_axes(axes, "Budget of the main study", "Standard error")
    if not losses:
        return show_placeholder(axes, "No rows were read")
    budgets, styles = reference_budget * np.geomspace(0.2, 5, 60), ("-", "--", "-.", ":", "--")
    for i, (name, loss) in enumerate(losses.items()):
        colour, standard_errors = f"C{i}" if i else BLUE, np.sqrt(loss / budgets)
        axes.plot(budgets, standard_errors, styles[i], color=colour, label=name)
        if relative_interval and i == 0:
            axes.fill_between(
                budgets,
                relative_interval[0] * standard_errors,
                relative_interval[1] * standard_errors,
                color=BLUE,
                alpha=0.15,
            )
            axes.plot(reference_budget, np.sqrt(loss / reference_budget), "o", color=BLUE, zorder=3)
    axes.set(xscale="log", ylim=(0, None))
    return finalize_axes(axes, axes.xaxis)


def prepare_axes(axes: Axes | None, x_label: str, y_label: str) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(figsize=FIGURE_SIZE, layout="constrained").add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def show_placeholder(axes: Axes, message: str) -> Axes:
    axes.set_axis_off()
    axes.text(0.5, 0.5, message, ha="center", color="#555555", transform=axes.transAxes)
    return axes


def finalize_axes(axes: Axes, *log_axes: Axis) -> Axes:
    for axis in log_axes:
        low, high = axis.get_view_interval()
        steps = (1,) if high > 300 * low else (1, 3) if high > 30 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps) if high > 6 * low else MaxNLocator(5))
        axis.set(major_formatter=FuncFormatter(_format_tick), minor_formatter=NullFormatter())
        axis.set_ticks([], minor=True)
    axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=3, frameon=False, fontsize=8.5)
    return axes


def _draw_point_labels(axes: Axes, points: Sequence[ArmPoint]) -> None:
    """Label the points in order, skipping a label that would overlap an earlier one."""
    label_positions: list[Floats] = []
    for point in points:
        position = (axes.transScale + axes.transLimits).transform(point[:2])
        if point.label and all(np.abs(position - other).max() > 0.04 for other in label_positions):
            label_positions.append(position)
            axes.annotate(point.label, point[:2], (5, 5), textcoords="offset points", zorder=5)


def _format_tick(value: float, _position: object) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:,.5g}"


def escape_label(name: str, max_length: int = 22) -> str:
    """Truncate `name`, replace its control characters, and escape mathtext delimiters."""
    name = re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", name)
    return (name if len(name) <= max_length else name[: max_length - 1] + "…").replace("$", r"\$")
