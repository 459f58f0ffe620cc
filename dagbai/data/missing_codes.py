"""Detection of numbers such as 999 or -9 that stand for a missing value."""

import math
import re

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.data.column import Column, ColumnSpec, format_number
from dagbai.data.raw import RowLocator
from dagbai.exceptions import DataError

MAX_MAGNITUDE = 1e60  # fourth powers must not overflow
MIN_ROW_COUNT = 20
MIN_MEASUREMENT_COUNT = 5  # beside a code such as 999 that fills the other rows
MIN_HEAP_GAP_RATIO = 5  # of the gap before a repeated integer to the range of the other values
MAX_CODE_COUNT = 6  # at one end of a column
TAIL_ROW_COUNT = 20
MIN_TAIL_STATISTIC = 9  # a Pareto tail exceeds this with a probability of about exp(-9)

# A repeated digit, or nines and then another high digit: 7, 88, 555, 997, 9998, 99.9.
_CODE_DIGITS = re.compile(r"[789]|(\d)\1+|9+[5-8]")


def validate_numbers(column: Column, spec: ColumnSpec, locate_row: RowLocator) -> None:
    """Raise DataError for an infinite value, or for missing-value codes in an untyped column."""
    if column.labels is not None:
        return
    values = column.values
    extremes = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    codes = [extreme for extreme in extremes if abs(extreme) > MAX_MAGNITUDE]
    if not codes and spec.type is None and spec.parser_version > 1:
        codes = find_missing_codes(values)
    if codes:
        texts = list(map(format_number, codes))
        raise DataError(
            f"Column {spec.name!r} holds {' and '.join(texts)} in "
            f"{locate_row(int(np.isin(values, codes).argmax()))}, far from its other values. For a "
            f"missing-value code, set na_values (--na-values '{spec.name}={','.join(texts)}'). "
            "For a true measurement, give the node type=continuous."
        )


def find_missing_codes(values: Floats) -> list[float]:
    """Return the extreme values that look like codes and that the column's tail cannot explain.

    >>> find_missing_codes(np.r_[np.linspace(10, 20, 50), 777, 999, -99])
    [-99.0, 777.0, 999.0]
    """
    extremes = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    if not any(abs(extreme) > 1 or extreme == -1 for extreme in extremes if _may_be_code(extreme)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    upper_count = _count_candidates(distinct[::-1], counts[::-1])
    lower_count = _count_candidates(distinct, counts)
    codes = []
    for sign, candidate_count, opposite_count in (
        (-1, lower_count, upper_count),
        (1, upper_count, lower_count),
    ):
        ascending, row_counts = sign * distinct[::sign], counts[::sign]
        for code_count in range(candidate_count, 0, -1):
            start = min(opposite_count, max(len(distinct) - code_count - 2, 0))
            start = start if start and _is_isolated(-ascending[::-1], start) else 0
            if _are_codes(ascending[start:], row_counts[start:], code_count, sign):
                codes += (sign * ascending[-code_count:]).tolist()
                break
    return sorted(codes)


def _may_be_code(value: float) -> bool:
    return value % 1 == 0 or _has_code_digits(value)


def _has_code_digits(value: float) -> bool:
    digits = format_number(abs(value)).replace(".", "")
    return value == -1 or _CODE_DIGITS.fullmatch(digits) is not None


def _count_candidates(distinct: Floats, counts: Ints) -> int:
    """Count the leading values that have a code's digits, or are a repeated nonzero integer."""
    for index, value in enumerate(distinct[:MAX_CODE_COUNT].tolist()):
        is_repeated = value and value % 1 == 0 and counts[index] >= 3 and len(distinct) > 10
        if not (_has_code_digits(value) or is_repeated):
            return index
    return min(len(distinct), MAX_CODE_COUNT)


def _is_isolated(ascending: Floats, code_count: int) -> bool:
    """Return whether the last values begin beyond twice the median of the other distinct ones."""
    rest = ascending[:-code_count]
    return bool(ascending[-code_count] - rest[-1] > rest[-1] - np.median(rest))


def _are_codes(ascending: Floats, counts: Ints, code_count: int, sign: int) -> bool:
    """Test the last `code_count` distinct values; `ascending` is the column times `sign`."""
    rest, rest_counts = ascending[:-code_count], counts[:-code_count]
    if len(rest) < 2 or counts.sum() < MIN_ROW_COUNT:
        return False
    codes, code_row_count = sign * ascending[-code_count:], counts[-code_count:].sum()
    nearest, gap, spread = codes[0], ascending[-code_count] - rest[-1], rest[-1] - rest[0]
    has_code_digits = all(map(_has_code_digits, codes))
    is_long_code = has_code_digits and abs(nearest) >= 99
    if rest_counts.sum() < (MIN_MEASUREMENT_COUNT if is_long_code else MIN_ROW_COUNT):
        return False
    steps = np.diff(rest[-TAIL_ROW_COUNT:])
    step = steps.min()
    are_only_negatives = has_code_digits and sign < 0 and rest[-1] <= 0 < -nearest
    are_repeated = code_row_count >= code_count + 2
    if are_only_negatives and (nearest <= -77 or (gap > 2 * step and are_repeated)):
        return True
    if has_code_digits and abs(nearest) >= 100 and gap > spread:
        return True
    # Measurements heap too: at 40 hours, 365 days, or 7 days a week.
    if not has_code_digits and (len(rest) < 10 or gap <= MIN_HEAP_GAP_RATIO * spread):
        return False
    is_majority = code_row_count > 3 * rest_counts.sum() and not is_long_code
    if (is_majority or codes[-1] == 7) and gap < 2 * spread:
        return False
    follows_scale = codes[-1] in (8, 9) and (steps == 1).all()
    is_spike = code_row_count >= 5 and gap > max(spread / 5, (2 if follows_scale else 4) * step)
    if not (gap > spread or is_spike):
        return False
    return code_row_count * _compute_tail_statistic(rest, rest_counts, gap) > MIN_TAIL_STATISTIC


def _compute_tail_statistic(distinct: Floats, counts: Ints, gap: float) -> float:
    """Return the log spacing across `gap`, over Hill's (1975) estimate of the tail index.

    Under a Pareto tail the ratio is standard exponential; under a lighter one it is smaller.
    """
    tail_counts = np.minimum(counts[-TAIL_ROW_COUNT:], TAIL_ROW_COUNT).astype(int)
    tail_size = min(TAIL_ROW_COUNT, int(counts.sum()) // 4)
    tail = np.repeat(distinct[-TAIL_ROW_COUNT:], tail_counts)[-tail_size:]
    origin = distinct[0] - (distinct[1] - distinct[0])
    tail_index = np.log((tail - origin) / (tail[0] - origin)).mean()
    return math.log1p(gap / (distinct[-1] - origin)) / max(tail_index, 1e-9)
