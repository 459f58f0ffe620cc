"""Rows of a table that are not subjects: labels under the header, totals and footnotes."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column, format_number
from dagbai.data.raw import RawColumn
from dagbai.parsing.names import MISSING_MARKERS, format_cell, normalize_name
from dagbai.parsing.numbers import parse_quantity

MAX_LEADING_ROWS, MAX_TRAILING_ROWS, MAX_UNLABELLED_SUMMARIES = 3, 20, 3
MIN_ROW_COUNT = 5
LARGE_ROW_COUNT = 30  # in a smaller table, a subject may well have only unique categories

_SUMMARY_LABEL = re.compile(
    r"(grand |column |overall |sub-?)?(totals?|sums?|means?|medians?|averages?|avg|summe|gesamt\w*)"
    r"( ?\(.*\))?:?"
)
_STATISTIC_LABEL = re.compile(r"(sd|std\.?( ?dev\w*)?|min(imum)?|max(imum)?|count|n):?")


def find_annotation_rows(raw_columns: Mapping[str, RawColumn], first_column: pd.Series) -> Ints:
    """Return the indices of the rows whose text shows them to be labels, summaries or notes."""
    columns = {name: raw.cells for name, raw in raw_columns.items()}
    text_columns = [cells for cells in (first_column, *columns.values()) if _may_hold_text(cells)]
    if not text_columns:
        return np.arange(0)
    filled = np.flatnonzero(np.logical_or.reduce([cells.notna() for cells in columns.values()]))
    found = _find_repeated_headers(columns).tolist()
    dependents: dict[int, list[int]] = {}  # the rows that are skipped if a labelled row is
    subtotals: set[int] = set()
    for rows in (filled[:MAX_LEADING_ROWS], filled[::-1][:MAX_TRAILING_ROWS]):
        statistic_rows: list[int] = []  # "Max" or "N" counts only in a block with a total or a mean
        for row in rows.tolist():
            labelled = _find_labelled_column(text_columns, row, _SUMMARY_LABEL)
            if labelled is not None:
                dependents[row] = [*statistic_rows]
                subtotals.update(_find_subtotal_labels(labelled))
            elif _find_labelled_column(text_columns, row, _STATISTIC_LABEL) is not None:
                statistic_rows.append(row)
            elif _is_annotation([*columns.values()], row, filled):
                found.append(row)
            else:
                break
    if dependents:
        subtotals -= dependents.keys()
        subjects = np.setdiff1d(
            filled, [*found, *dependents, *chain(*dependents.values()), *subtotals]
        )
        sample = _SubjectSample([*raw_columns.values()], subjects)
        totals = [row for row in dependents if sample.is_summary(row, [subjects])]
        found += [row for total in totals for row in (total, *dependents[total])]
        boundaries = sorted(subtotals) if totals else []
        blocks = np.split(subjects, np.searchsorted(subjects, boundaries))
        found += [
            row for i, row in enumerate(boundaries) if sample.is_summary(row, blocks[i : i + 2])
        ]
    return np.unique(np.array(found, int))


class _SubjectSample:
    """Decides whether a row with a label such as "Total" or "Average" is one more subject."""

    def __init__(self, columns: Sequence[RawColumn], subjects: Ints) -> None:
        self._columns = [(raw.cells, _read_numbers(raw)) for raw in columns]
        self._subjects = subjects

    def is_summary(self, row: int, blocks: Sequence[Ints]) -> bool:
        """Return whether `row` is no valid subject, or aggregates the rows of one of `blocks`."""
        filled = [
            (cells, numbers)
            for cells, numbers in self._columns
            if _get_text(cells, row) not in MISSING_MARKERS
        ]
        is_complete = len(filled) == len(self._columns)
        numeric = [numbers for _, numbers in filled if not np.isnan(numbers[row])]
        if not (is_complete or numeric) and len(filled) <= 1:
            return True
        if not all(self._is_valid_cell(*column, row, is_complete) for column in filled):
            return True
        return any(_matches_aggregates(numeric, row, block, is_complete) for block in blocks)

    def _is_valid_cell(
        self, cells: pd.Series, numbers: Floats, row: int, is_complete: bool
    ) -> bool:
        value, others = numbers[row], _drop_nan(numbers[self._subjects])
        if np.isnan(value):
            return bool(2 * len(others) <= cells.iloc[self._subjects].count())
        if not len(others):
            return not cells.iloc[self._subjects].count()
        if value % 1 and len(others) >= LARGE_ROW_COUNT and not (others % 1).any():
            return False
        if is_complete and len(others) < LARGE_ROW_COUNT:
            return True
        margin = np.ptp(others) if is_complete else 0
        return bool(others.min() - margin <= value <= others.max() + margin)


def _matches_aggregates(
    columns: Sequence[Floats], row: int, block: Ints, is_complete: bool
) -> bool:
    """Return whether each number of `row` is a sum, mean or median of `block`, not by chance."""
    is_decisive = False
    for numbers in columns:
        value, others = numbers[row], _drop_nan(numbers[block])
        if not len(others):
            return False
        rounding = 0.5 * 10.0 ** -len(format_number(value).partition(".")[2])
        aggregates = np.array([others.sum(), others.mean(), np.median(others)])
        distance = np.abs(value - aggregates).min()
        if distance > rounding and not _is_aggregate(value, others, len(columns)):
            return False
        is_outside = not others.min() <= value <= others.max()
        is_decisive |= not is_complete or is_outside or rounding < 0.1 * others.std()
    return is_decisive


def _drop_nan(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _read_numbers(raw: RawColumn) -> Floats:
    """Return each cell's number without validating the column, and NaN for any other cell."""
    if raw.cells.dtype.kind in "biuf":
        return raw.cells.to_numpy(float, na_value=np.nan)
    indices, texts = pd.factorize(raw.cells.map(format_cell, na_action="ignore"))
    quantities = (parse_quantity(normalize_name(text)) for text in texts)
    decimal = raw.number_format.decimal or "."
    numbers = [q.values.get(decimal, min(q.values.values())) if q else np.nan for q in quantities]
    return np.array([*numbers, np.nan])[indices]


def _find_subtotal_labels(cells: pd.Series) -> list[int]:
    """Find the labels such as "North total". One that repeats, like "Knee total", is a category."""
    texts = cells.astype(str)
    is_named = texts.str.contains(r"(?i)\s(?:sub)?total$", na=False) & ~texts.duplicated(keep=False)
    return np.flatnonzero(is_named | texts.str.fullmatch("(?i)sub-?total:?", na=False)).tolist()


def find_summary_rows(columns: Sequence[Column], is_filled: Bools) -> Ints:
    """Return the indices of the first or last rows that hold the sums or means of the others."""
    rows = np.flatnonzero(is_filled)
    blocks = [rows[-count:] for count in range(MAX_UNLABELLED_SUMMARIES, 0, -1)] + [rows[:1]]
    for block in blocks:
        is_subject = is_filled.copy()
        is_subject[block] = False
        if all(_is_summary_row(columns, row, is_subject) for row in block):
            return block
    return np.arange(0)


def is_sum(value: float, total: float) -> bool:
    return bool(abs(value - total) <= 1e-3 * abs(total))


def _may_hold_text(cells: pd.Series) -> bool:
    return cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)


def _get_text(cells: pd.Series, row: int) -> str:
    cell = cells.iloc[row]
    return "" if pd.isna(cell) is True else normalize_name(format_cell(cell))


def _is_unique(cells: pd.Series, row: int) -> bool:
    return isinstance(cells.iloc[row], str) and (cells == cells.iloc[row]).sum() == 1


def _find_repeated_headers(columns: Mapping[str, pd.Series]) -> Ints:
    """Find the header rows that concatenating files leaves among the subjects."""
    if len(columns) < 2 or not all(map(_may_hold_text, columns.values())):
        return np.arange(0)
    rows = np.arange(len(next(iter(columns.values()))))
    for name, cells in columns.items():
        candidates = cells if len(rows) == len(cells) else cells.iloc[rows]
        rows = rows[candidates.isin([name, name.lower(), name.upper(), name.title()])]
    return rows


def _find_labelled_column(
    columns: Sequence[pd.Series], row: int, pattern: re.Pattern[str]
) -> pd.Series | None:
    matches = (cells for cells in columns if pattern.fullmatch(_get_text(cells, row)))
    return next((cells for cells in matches if _is_unique(cells, row)), None)


def _is_annotation(columns: Sequence[pd.Series], row: int, filled: Ints) -> bool:
    """Return whether no cell of a row is a value that its column could hold."""
    has_text = has_text_among_numbers = False
    for cells in columns:
        text = _get_text(cells, row)
        if text in MISSING_MARKERS:
            continue
        sample = (_get_text(cells, other) for other in filled[len(filled) // 2 :][:5])
        units = {quantity.unit for quantity in map(parse_quantity, sample) if quantity}
        quantity = parse_quantity(text)
        if (quantity and quantity.unit in {"", *units}) or not _is_unique(cells, row):
            return False
        has_text, has_text_among_numbers = True, has_text_among_numbers or bool(units)
    return has_text_among_numbers or (has_text and len(filled) >= LARGE_ROW_COUNT)


def _is_summary_row(columns: Sequence[Column], row: int, is_subject: Bools) -> bool:
    filled_columns = [column for column in columns if not math.isnan(column.values[row])]
    if any(column.labels is not None for column in filled_columns):
        return False
    novel_count = 0
    for column in filled_columns:
        value, others = column.values[row], column.values[is_subject & np.isfinite(column.values)]
        if len(others) < MIN_ROW_COUNT or not _is_aggregate(value, others, len(filled_columns)):
            return False
        novel_count += value not in others
    return novel_count >= (1 if is_subject.sum() >= LARGE_ROW_COUNT else 2)


def _is_aggregate(value: float, others: Floats, column_count: int) -> bool:
    """One cell alone is often near the mean, so a mean counts only in a row of several."""
    total = others.sum()
    deviations, distance = others - total / len(others), abs(value - total / len(others))
    is_mean = column_count > 1 and distance**2 <= 0.011**2 * (deviations @ deviations) / len(others)
    return is_mean or is_sum(value, total)
