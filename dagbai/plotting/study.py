"""The plots of an adaptive study. Each draws on the axes given, or on new ones."""

from collections.abc import Mapping, Sequence, Set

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

MAX_NODE_COUNT = 16


def plot_precision(
    axes: Axes | None, costs: Sequence[float], errors: Sequence[float], target_se: float | None
) -> Axes:
    """Plot the standard error after each batch against the sum of the batches' `costs`."""
    axes = prepare_axes(axes, "Spent", "Standard error")
    if not len(errors):
        return show_placeholder(axes, "There is no estimate yet")
    axes.plot(np.cumsum(costs), errors, "o-", color=BLUE, markersize=4, label="after each batch")
    if target_se:
        axes.axhline(target_se, color="black", linestyle="--", linewidth=0.9, label="target")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,g}" if sum(costs) < 1e3 else "{x:,.0f}")
    axes.locator_params(axis="x", nbins=5)
    return finalize_axes(axes)


def plot_purchases(
    axes: Axes | None,
    row_counts: Sequence[int],
    is_measured: Mapping[str, Sequence[bool]],
    final_nodes: Set[str],
) -> Axes:
    """Plot a bar over the subjects of each batch that measured a node.

    Of over MAX_NODE_COUNT nodes, those of every batch share a row, and the least measured are cut.
    """
    axes = prepare_axes(axes, "Subjects, in order of recruitment", "")
    if not is_measured:
        return show_placeholder(axes, "Only the treatment and the outcome were measured")
    rows = dict(sorted(is_measured.items(), key=lambda row: -np.dot(row[1], row_counts)))
    constant_nodes = [node for node in rows if all(rows[node])]
    if len(rows) > MAX_NODE_COUNT and len(constant_nodes) > 1:
        label = f"{len(constant_nodes)} nodes"
        rows = {label: [True] * len(row_counts)} | {v: rows[v] for v in rows if not all(rows[v])}
        final_nodes = {*final_nodes, label}
    names, ends = list(rows)[:MAX_NODE_COUNT], np.cumsum(row_counts)
    spans = list(zip(ends - row_counts, row_counts, strict=True))
    for is_final, colour, label in ((True, BLUE, "in the best formula"), (False, ORANGE, "other")):
        for index, node in enumerate(names):
            if (node in final_nodes) == is_final:
                measured = [span for span, flag in zip(spans, rows[node], strict=True) if flag]
                axes.broken_barh(measured, (index - 0.35, 0.7), color=colour, label=label)
                label = ""
    axes.vlines(ends, -0.5, len(names) - 0.5, GREY, linewidth=0.6, label="end of a batch")
    axes.set_yticks(range(len(names)), [escape_label(name) for name in names])
    axes.set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    return finalize_axes(axes)
