"""Descriptions of a group of rows in the data's own values."""

import math
from collections.abc import Mapping

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.data.column import Column, format_number

MAX_DESCRIBED_COLUMNS, MAX_LISTED_CATEGORIES = 3, 5
RANGE_COVERAGE = 0.9  # the least share of a group that a column's range contains


def describe_cell(columns: Mapping[str, Column], index: int) -> str:
    """Return the values of the row at `index`."""
    return ", ".join(f"{name} = {c.get_label(c.values[index])}" for name, c in columns.items())


def describe_tail(name: str, values: Floats, is_in_tail: Bools, *, is_upper: bool) -> str:
    """Return the limit with the fewest digits that separates the tail from the other rows.

    >>> ages = np.array([40, 70.62, 71.3, 80])
    >>> describe_tail("age", ages, ages > 71, is_upper=True)
    'age above 71'
    """
    sign = 1 if is_upper else -1
    outside, inside = (sign * values[~is_in_tail]).max(), (sign * values[is_in_tail]).min()
    magnitude = math.ceil(math.log10(max(abs(outside), abs(inside))))
    limits = (_round_up(outside, digits - magnitude) for digits in range(1, 16))
    limit = next((each for each in limits if outside <= each < inside), outside)
    return f"{name} {'above' if is_upper else 'below'} {format_number(sign * limit + 0.0)}"


def describe_group(columns: Mapping[str, Column], is_in_group: Bools) -> str:
    """Return the group's ranges in the columns whose range excludes the most other rows."""
    ranges = [_find_range(name, column, is_in_group) for name, column in columns.items()]
    ranges.sort(key=lambda each: -each[0])
    descriptions = [text for share, text in ranges if share >= ranges[0][0] / 2]
    return f"mostly {' and '.join(descriptions[:MAX_DESCRIBED_COLUMNS])}"


def _find_range(name: str, column: Column, is_in_group: Bools) -> tuple[float, str]:
    """Return the share of the other rows outside the group's range, and that range as text."""
    values, others = column.values[is_in_group], column.values[~is_in_group]
    if column.labels is not None:
        counts = np.bincount(values.astype(int))
        order = np.argsort(-counts, kind="stable")
        codes = order[: np.searchsorted(counts[order].cumsum(), RANGE_COVERAGE * len(values)) + 1]
        text = " or ".join(column.labels[code] for code in codes[:MAX_LISTED_CATEGORIES])
        if len(codes) > MAX_LISTED_CATEGORIES:
            text += f" or {len(codes) - MAX_LISTED_CATEGORIES:,} others"
        return 1 - float(np.isin(others, codes).mean()), f"{name} = {text}"
    tail = (1 - RANGE_COVERAGE) / 2
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest").tolist()
    share = float(((others < low) | (others > high)).mean())
    if low == high:
        return share, f"{name} = {format_number(low)}"
    decimals = 1 - math.floor(math.log10(high - low))
    low, high = 0.0 - _round_up(-low, decimals), _round_up(high, decimals) + 0.0
    return share, f"{name} from {format_number(low)} to {format_number(high)}"


def _round_up(value: float, decimals: int) -> float:
    rounded = round(float(value), decimals)
    return rounded if rounded >= value else round(rounded + 10.0**-decimals, decimals)
