"""The plot of how much each assumed range changes a plan."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dagbai.plotting.pilot import (
    BLUE,
    MAX_BARS,
    ORANGE,
    escape_label,
    finalize_axes,
    prepare_axes,
    show_placeholder,
)


class RangeBar(NamedTuple):
    subject: str
    attribute: str
    at_low: float
    at_high: float


def plot_sensitivity(
    axes: Axes | None, bars: Sequence[RangeBar], midpoint: float, x_label: str
) -> Axes:
    """Plot, for the first `MAX_BARS` ranges, a bar from `midpoint` to the value at each end."""
    axes, bars = prepare_axes(axes, x_label, ""), bars[:MAX_BARS]
    if not bars:
        return show_placeholder(axes, "No assumption is a range")
    for offset, colour, label, values in (
        (-0.18, BLUE, "at its low end", [bar.at_low for bar in bars]),
        (0.18, ORANGE, "at its high end", [bar.at_high for bar in bars]),
    ):
        positions, widths = [i + offset for i in range(len(bars))], [v - midpoint for v in values]
        axes.barh(positions, widths, 0.36, midpoint, color=colour, label=label)
    axes.axvline(midpoint, color="black", linewidth=0.9)
    labels = [f"{escape_label(bar.subject, 34)}: {bar.attribute}" for bar in bars]
    axes.set_yticks(range(len(bars)), labels, fontsize=8.5)
    axes.use_sticky_edges = False
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter("{x:,g}")
    return finalize_axes(axes)
