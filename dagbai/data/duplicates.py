"""Detection of subjects that appear more than once in a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from dagbai.arrays import Floats, Ints
from dagbai.data.column import ColumnSpec
from dagbai.data.raw import RawColumn, RowLocator
from dagbai.exceptions import DataError
from dagbai.parsing.names import MISSING_MARKERS, normalize_id, normalize_name

MIN_DISTINCT_COUNT = 30  # a column with fewer values is coarse, and ties are expected
MIN_REPEATED_SHARE = 0.02
MAX_COPY_COUNT = 20
ROOT_COUNT_MARGIN = 1.25  # 2.5 standard deviations of the square root of a Poisson count

ColumnReader = Callable[[], Iterable[tuple[str, pd.Series]]]
"""Yields every named column of a table, restricted to the subjects' rows."""


def normalize_ids(raw: RawColumn, id_column: str) -> pd.Series:
    """Return each row's normalized ID, or raise DataError if a row has none."""
    indices, distinct = pd.factorize(raw.cells)
    ids = pd.Series(np.array([*map(normalize_id, distinct.tolist()), ""], object)[indices])
    if (is_missing := ids.isin(MISSING_MARKERS)).any():
        location = raw.locate_row(int(is_missing.argmax()))
        raise DataError(f"{location[0].upper()}{location[1:]} has no {id_column!r}. Add it.")
    return ids


def validate_unique_ids(raw: RawColumn, id_column: str) -> None:
    ids = normalize_ids(raw, id_column)
    if (is_repeat := ids.duplicated()).any():
        row = int(is_repeat.argmax())
        first_row = int((ids == ids[row]).argmax())
        raise DataError(
            f"The subject with {id_column} = {raw.cells.iloc[row]} is repeated: in "
            f"{raw.locate_row(first_row)} and in {raw.locate_row(row)} ({is_repeat.sum():,} "
            "repeated rows in all). Keep one row for each subject, or set cluster if they are "
            "repeated visits."
        )


def has_ties(columns: Sequence[Floats]) -> bool:
    """Return False quickly if the most varied column alone distinguishes all rows."""
    heads = np.sort([column[:200] for column in columns])
    ordered = np.sort(columns[int((np.diff(heads) > 0).sum(axis=1).argmax())])
    return bool((ordered[1:] == ordered[:-1]).any() or np.isnan(ordered[-2:]).all())


def validate_distinct_rows(
    groups: Ints,
    read_columns: ColumnReader,
    locate_row: RowLocator,
    specs: Mapping[str, ColumnSpec],
) -> None:
    """Refuse rows that repeat together with a nearly unique column, as after a join.

    Rows with the same number in `groups` agree on every column in `specs`.
    """
    if groups.max() + 1 == len(groups):
        return
    roles = {normalize_name(name): spec.role for name, spec in specs.items()}
    has_outcome = "outcome" in roles.values()  # the other columns may repeat by design
    whole_rows, key_columns, has_row_ids = groups, [], False
    for name, cells in read_columns():
        try:
            indices, distinct = pd.factorize(cells)
        except TypeError:  # unhashable cells, such as lists or sets
            indices, distinct = pd.factorize(cells.map(str))
        whole_rows = _combine_groups(whole_rows, indices)
        if len(distinct) < MIN_DISTINCT_COUNT and len(distinct) < len(cells):
            continue
        values = pd.Series(distinct)
        may_be_id = not _is_measurement(values)
        if may_be_id and len(distinct) == len(cells):
            has_row_ids = True
        elif len(distinct) >= MIN_DISTINCT_COUNT:
            key_columns.append((name, indices, values, may_be_id))
    for name, indices, values, may_be_id in key_columns:
        role, keyed_rows = roles.get(normalize_name(name)), _combine_groups(groups, indices)
        # Distinct row IDs, such as visit numbers, may hide another ID that determines every value.
        is_subject_id = (
            may_be_id and not role and len(np.unique(keyed_rows[indices >= 0])) == len(values)
        )
        if has_row_ids and not is_subject_id:
            continue
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
        for row_groups in (whole_rows, keyed_rows):
            repeats = _find_repeats(row_groups, indices, numbers, row_groups is whole_rows)
            if not len(repeats) and has_outcome and _has_copied_rows(row_groups, role == "outcome"):
                repeats = np.flatnonzero(pd.Series(row_groups).duplicated())
            if len(repeats):
                first_row = int(np.argmax(row_groups == row_groups[repeats[0]]))
                raise DataError(
                    f"{len(repeats):,} of {len(groups):,} rows repeat an earlier row, even in the "
                    f"nearly unique column {name!r}: {locate_row(int(repeats[0]))} repeats "
                    f"{locate_row(first_row)}. Repeated rows, as a join leaves them, understate "
                    "the standard error. Keep one row for each subject; if these are distinct "
                    "subjects, name a column of their IDs with id_column (--id-column)."
                )


def _has_copied_rows(groups: Ints, has_fine_outcome: bool) -> bool:
    """Return whether the sizes of the groups of equal rows rule out independent sampling.

    Under any distribution, k! times the expected number of groups of size k is log-convex in k.
    Copying makes one size too frequent. So do clusters, unless the outcome has many values.
    """
    sizes = np.bincount(groups)
    if np.gcd.reduce(sizes) > 1:
        return True
    if not has_fine_outcome:
        return False
    frequencies = np.bincount(sizes, minlength=MAX_COPY_COUNT + 2)
    lower = np.maximum(np.sqrt(frequencies) - ROOT_COUNT_MARGIN, 0) ** 2
    upper = (np.sqrt(frequencies + 1) + ROOT_COUNT_MARGIN) ** 2
    return any(
        k * lower[k] ** 2 > (k + 1) * upper[k - 1] * upper[k + 1]
        for k in range(2, MAX_COPY_COUNT + 1)
    )


def _is_measurement(cells: pd.Series) -> bool:
    numbers = pd.to_numeric(cells[:100], errors="coerce").to_numpy(float, na_value=np.nan)
    return bool((numbers % 1 > 0).any())


def _combine_groups(groups: Ints, indices: Ints) -> Ints:
    return pd.factorize(groups.astype(np.int64) * (int(indices.max()) + 2) + indices + 1)[0]


def _find_repeats(groups: Ints, indices: Ints, numbers: Floats, is_whole_row: bool) -> Ints:
    """Return the rows that repeat an earlier one, unless ties in this column explain them.

    `indices` are the rows' distinct values in the column, and `numbers` those values.
    """
    is_repeat = pd.Series(groups).duplicated().to_numpy() & (indices >= 0)
    distinct_row_count = len(np.unique(groups[indices >= 0]))
    tie_count = distinct_row_count - len(numbers)
    repeats, no_repeats = np.flatnonzero(is_repeat), np.arange(0)
    if not len(repeats) or tie_count > len(numbers):
        return no_repeats
    expected_count = float(tie_count)
    if not np.isnan(numbers).any():
        spacings = np.diff(np.unique(numbers))
        if not len(spacings):
            return no_repeats
        # A value is drawn twice about as often as it has a neighbour at the finest spacing.
        neighbour_count = float((spacings.min() / spacings).sum())
        is_serial = not tie_count and not (numbers % 1).any() and neighbour_count > len(numbers) / 2
        expected_count = 0 if is_serial else max(expected_count, neighbour_count)
    if not expected_count and is_whole_row:
        return repeats
    is_excessive = len(np.unique(indices[repeats])) > 1.5 * expected_count + 10
    return (
        repeats if is_excessive and len(repeats) >= MIN_REPEATED_SHARE * len(groups) else no_repeats
    )
