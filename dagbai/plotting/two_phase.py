"""The plot of a two-phase plan."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dagbai.arrays import Floats
from dagbai.plotting.pilot import BLUE, finalize_axes, prepare_axes, show_placeholder


def plot_phase2_fraction(
    axes: Axes | None, fractions: Floats, costs: Floats, one_phase_cost: float
) -> Axes:
    """Plot the total cost at each share of subjects in phase 2, and mark the least."""
    axes = prepare_axes(axes, "Share of subjects in phase 2", "Cost of the planned precision")
    if not len(fractions):
        return show_placeholder(axes, "There is no second phase")
    axes.plot(fractions, costs, color=BLUE, label="two phases")
    axes.plot(fractions[costs.argmin()], costs.min(), "o", color=BLUE, label="the plan")
    axes.axhline(one_phase_cost, color="black", linestyle="--", linewidth=0.9, label="one phase")
    axes.set(xscale="log", ylim=(0, 1.3 * one_phase_cost))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    finalize_axes(axes, axes.xaxis).xaxis.set_major_formatter(PercentFormatter(1))
    return axes
