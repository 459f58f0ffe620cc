"""Detection of regions in which a treatment level never occurs.

A region in which E subjects of a level are expected is empty with probability about exp(-E). Many
regions are tested, and E is itself an estimate, so the thresholds on E are high.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.diagnostics.regions import describe_cell, describe_group, describe_tail
from dagbai.diagnostics.support import list_required_levels
from dagbai.estimators.sample import Sample
from dagbai.exceptions import quote_names
from dagbai.learners.features import Features, Variable

MIN_REGION_SHARE = 0.05
MIN_EXPECTED_COUNT, CONCLUSIVE_EXPECTED_COUNT = 30, 90
MIN_EXPECTED_COUNT_LARGE_REGION = 12  # for a region with a third of the rows


class _Region(NamedTuple):
    row_count: int
    expected_count: float
    describe_values: Callable[[], str]
    """Returns the region in the data's own values."""


def find_positivity_violation(
    sample: Sample, features: Features, propensity: Floats
) -> AssumptionViolation | None:
    """Look for a sizeable region in which a level is expected but never occurs."""
    if sample.spec.has_continuous_treatment:
        return None
    total, violations = int(features.row_mask.sum()), []
    levels, failed_levels = list_required_levels(sample, features), set()
    for level in levels:
        if level == sample.estimand.target_level and not features.mediators:
            continue  # a region without these subjects is no part of the estimand
        for region, nodes in _iter_empty_regions(sample, features, level, propensity[level]):
            is_large = 3 * region.row_count >= total
            threshold = MIN_EXPECTED_COUNT_LARGE_REGION if is_large else MIN_EXPECTED_COUNT
            if region.row_count >= MIN_REGION_SHARE * total and region.expected_count >= threshold:
                reason = (
                    f"no overlap in {quote_names(nodes)}: a group of {region.row_count:,} of the "
                    f"{total:,} rows has no outcome under {sample.level_node!r} = "
                    f"{sample.level_labels[level]} ({region.describe_values()})"
                )
                is_conclusive = region.expected_count >= CONCLUSIVE_EXPECTED_COUNT
                violations.append(AssumptionViolation(reason, is_conclusive))
                failed_levels.add(level)
    violation = max(violations, key=lambda violation: violation.is_conclusive, default=None)
    is_average = sample.spec.estimand == "ate" and not features.mediators
    if violation and is_average and len(levels) == 2 and len(failed_levels) == 1:
        level = min(failed_levels)
        is_treated = (
            sample.estimand.compute_gradient(np.full(len(sample.level_labels), 0.5))[level] > 0
        )
        group, name = ("treated", "att") if is_treated else ("untreated", "atc")
        hint = f"; the effect on the {group} (estimand={name!r}) does not need that group"
        return replace(violation, reason=violation.reason + hint)
    return violation


def _iter_empty_regions(
    sample: Sample, features: Features, level: int, propensity: Floats
) -> Iterator[tuple[_Region, list[str]]]:
    """Yield regions without a level, each with the nodes that define it."""
    rows = slice(None) if features.row_mask.all() else features.row_mask
    has_level = ((sample.folds.level == level) & sample.is_outcome_observed)[rows]
    level_rows, min_size = np.flatnonzero(has_level), _compute_min_tail_size(len(has_level))
    nodes = sorted(variable.node for variable in features.variables)

    def find_regions(variable: Variable) -> list[_Region]:
        if variable.cell_indices is not None:
            return [
                _find_empty_cell(variable.cell_indices[rows], has_level, variable.columns, rows)
            ]
        regions = []
        for name, column in variable.columns.items():
            values = column.values[rows]
            if column.labels is not None:
                regions.append(
                    _find_empty_cell(values.astype(int), has_level, {name: column}, rows)
                )
                continue
            level_values = values.take(level_rows)
            is_outside = (values < level_values.min()) | (values > level_values.max())
            for sign in (1, -1) if np.count_nonzero(is_outside) >= min_size else ():
                describe_rows = partial(describe_tail, name, values, is_upper=sign < 0)
                regions += _find_empty_tail(sign * values, has_level, describe_rows)
        return regions

    variables = sample.get_variables(nodes)
    known_regions: dict[Variable, list[_Region]]
    known_regions = sample.get_or_compute(("regions", level), features.row_mask, dict)
    for variable in variables:
        if variable not in known_regions:
            known_regions[variable] = find_regions(variable)
        yield from ((region, [variable.node]) for region in known_regions[variable])
    columns = {name: c for variable in variables for name, c in variable.columns.items()}
    if features.cell_indices is not None:
        yield _find_empty_cell(features.cell_indices[rows], has_level, columns, rows), nodes

    def describe_propensity_tail(is_in_tail: Bools) -> str:
        return describe_group({name: c[rows] for name, c in columns.items()}, is_in_tail)

    for region in _find_empty_tail(propensity[rows], has_level, describe_propensity_tail):
        yield region, nodes


def _find_empty_cell(
    cells: Ints, has_level: Bools, columns: Mapping[str, Column], rows: Bools | slice
) -> _Region:
    """Find the largest cell without the level. `cells` and `has_level` are of `rows` only."""
    sizes = np.bincount(cells)
    sizes[cells[has_level]] = 0
    index = int((cells == sizes.argmax()).argmax())

    def describe_values() -> str:
        return describe_cell({name: column[rows] for name, column in columns.items()}, index)

    return _Region(int(sizes.max()), float(sizes.max() * has_level.mean()), describe_values)


def _compute_min_tail_size(row_count: int) -> float:
    return max(MIN_REGION_SHARE * row_count, MIN_EXPECTED_COUNT_LARGE_REGION)


def _find_empty_tail(
    scores: Floats, has_level: Bools, describe_rows: Callable[[Bools], str]
) -> Iterator[_Region]:
    """Yield the lower tail without the level, if it is large. `describe_rows` takes its row mask.

    Under a smooth propensity some tail is always empty, so the expected count uses the level's
    frequency just beyond the tail's edge.
    """
    level_scores = scores.compress(has_level)
    is_in_tail = scores < level_scores.min()
    size = int(np.count_nonzero(is_in_tail))
    if size >= _compute_min_tail_size(len(has_level)):
        tenth = np.sort(level_scores)[:10][-1]
        local_rate = (level_scores <= tenth).sum() / ((scores <= tenth).sum() - size)
        overall_rate = len(level_scores) / len(has_level)
        expected_count = size * min(max(local_rate, overall_rate / 8), overall_rate)
        yield _Region(size, expected_count, partial(describe_rows, is_in_tail))
