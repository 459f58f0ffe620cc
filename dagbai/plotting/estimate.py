"""The plots of one estimate. Each draws on the axes given, or on new ones, and returns them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from dagbai.plotting.pilot import (
    BLUE,
    GREY,
    ORANGE,
    escape_label,
    finalize_axes,
    prepare_axes,
    show_placeholder,
)

MAX_BALANCE_POINTS = 16
BALANCE_THRESHOLD = 0.1  # the conventional limit on a standardised mean difference


class BalancePoint(NamedTuple):
    label: str
    before: float
    after: float


def plot_balance(axes: Axes | None, points: Sequence[BalancePoint]) -> Axes:
    """Plot absolute differences. Of too many points, the largest after or before are kept."""
    axes = prepare_axes(axes, "Absolute standardised mean difference", "")
    if not points:
        return show_placeholder(axes, "No covariate was weighted")
    points = [BalancePoint(label, abs(before), abs(after)) for label, before, after in points]
    if len(points) > MAX_BALANCE_POINTS:
        axes.set_ylabel(f"{MAX_BALANCE_POINTS} largest of {len(points):,}")
        points.sort(key=lambda point: -point.after)
        half = MAX_BALANCE_POINTS // 2
        points[half:] = sorted(points[half:], key=lambda point: -point.before)[:half]
    labels, before, after = zip(*sorted(points, key=lambda point: point.before), strict=True)
    positions = range(len(labels))
    axes.hlines(positions, before, after, color=GREY, linewidth=0.8)
    axes.plot(before, positions, "o", color=ORANGE, markerfacecolor="white", label="unweighted")
    axes.plot(after, positions, "o", color=BLUE, label="weighted", clip_on=False)
    axes.axvline(BALANCE_THRESHOLD, color="black", linestyle="--", linewidth=0.8)
    axes.set_yticks(positions, [escape_label(label) for label in labels], fontsize=9)
    axes.set(xlim=(0, None), ylim=(-0.6, len(labels) - 0.4))
    return finalize_axes(axes)


def plot_survival(
    axes: Axes | None, time_name: str, curves: Mapping[str, tuple[Sequence[float], ...]]
) -> Axes:
    """Plot curves of (times, survival, margins of error), each of which starts at 1."""
    axes = prepare_axes(axes, escape_label(time_name), "Probability of no event")
    if not curves:
        return show_placeholder(axes, "There are no survival curves")
    for index, (label, columns) in enumerate(curves.items()):
        times, survival, margins = np.c_[[0, 1, 0], np.array(columns)]
        axes.plot(times, survival, ".-", color=f"C{index}", label=escape_label(label))
        low, high = (survival - margins).clip(0, 1), (survival + margins).clip(0, 1)
        axes.fill_between(times, low, high, color=f"C{index}", alpha=0.15, linewidth=0)
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    return finalize_axes(axes)
