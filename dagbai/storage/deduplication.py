"""Detection of rows that a pilot file already contains."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from dagbai.data.writers import Cell
from dagbai.exceptions import DataError, PilotError, quote_names
from dagbai.parsing.names import (
    FALSE_WORDS,
    MISSING_MARKERS,
    TRUE_WORDS,
    normalize_id,
    normalize_name,
)
from dagbai.parsing.numbers import parse_quantity
from dagbai.storage.sqlite import StoredBatch

RowKey = tuple[str, ...]
COINCIDENCE_PROBABILITY = 1e-4  # a less probable match is treated as a duplicate
_SYNONYMS = (
    dict.fromkeys(MISSING_MARKERS, "")
    | dict.fromkeys(TRUE_WORDS, "1")
    | dict.fromkeys(FALSE_WORDS, "0")
)


def iter_active_batches(
    batches: Sequence[StoredBatch], id_column: str | None
) -> Iterator[StoredBatch]:
    """Yield the batches that are not withdrawn, without rows whose ID occurred earlier.

    A batch that answers the request of a withdrawn batch is yielded at that batch's index.
    """
    seen_ids: set[str] = set()
    withdrawn_index_by_request = {
        b.request: i for i, b in reversed([*enumerate(batches)]) if b.withdrawn and b.request
    }
    sort_indices = [
        min(i, withdrawn_index_by_request.get(batch.request or 0, i))
        for i, batch in enumerate(batches)
    ]
    for _, batch in sorted(zip(sort_indices, batches, strict=True), key=lambda entry: entry[0]):
        if batch.withdrawn is None and id_column:
            id_index, rows = batch.columns.index(id_column), []
            for row in batch.rows:
                subject_id = normalize_id(row[id_index])
                if subject_id not in seen_ids:
                    seen_ids.add(subject_id)
                    rows.append(row)
            yield replace(batch, rows=rows)
        elif batch.withdrawn is None:
            yield batch


def find_duplicate_batch(
    new: StoredBatch,
    batches: Sequence[StoredBatch],
    measured_columns: Collection[str],
    id_column: str | None,
) -> StoredBatch | None:
    """Return the active batch that is identical to `new`, or None.

    Raise `PilotError` if `new` adds columns to a stored batch or, without `id_column`, repeats
    some of its rows.
    """
    active_batches = list(iter_active_batches(batches, None))
    if old := _find_identical_batch(new, active_batches, [*measured_columns, id_column or ""]):
        if added_columns := [name for name in measured_columns if name not in old.columns]:
            raise PilotError(
                f"Batch {old.number} has the subjects of {new.origin}, but without "
                f"{quote_names(added_columns)}. To add those columns, undo that batch, "
                "then tell this one."
            )
        return old
    if id_column:
        return None
    for old in active_batches:
        if row_indices := find_overlapping_rows(new, old, measured_columns):
            raise PilotError(
                f"{len(row_indices):,} subjects in {new.origin}, from position "
                f"{row_indices[0] + 1} to {row_indices[-1] + 1}, repeat batch {old.number}. "
                "Remove them, or undo that batch; if they are different subjects, pass again=True "
                "(--again)."
            )
    return None


def count_known_subjects(
    new: StoredBatch,
    batches: Sequence[StoredBatch],
    measured_columns: Collection[str],
    id_column: str | None,
) -> int:
    """Count the subjects of `new` that an active batch has, under the same ID and values.

    Raise DataError if an ID repeats within `new`, or has other values in a batch; and without
    `id_column`, if any rows repeat.
    """
    active_batches = list(iter_active_batches(batches, id_column))
    if not id_column:
        for old in active_batches:
            if row_indices := find_overlapping_rows(new, old, measured_columns):
                raise DataError(
                    f"{len(row_indices):,} subjects in {new.origin} repeat those of {old.origin}, "
                    f"from position {row_indices[0] + 1}. Remove them: each would count twice."
                )
        return 0
    new_ids, count = list_ids(new, id_column), 0
    if repeated_ids := [name for name, n in Counter(new_ids).items() if n > 1]:
        raise DataError(
            f"{new.origin} repeats the {id_column} {quote_names(repeated_ids)}. Keep one row each."
        )
    for old in active_batches:
        columns = set(new.columns) & set(old.columns) & set(measured_columns)
        old_keys = dict(zip(list_ids(old, id_column), build_row_keys(old, columns), strict=True))
        indices = [index for index, name in enumerate(new_ids) if name in old_keys]
        new_keys = build_row_keys(replace(new, rows=[new.rows[i] for i in indices]), columns)
        conflicting_ids = [
            new_ids[index]
            for index, key in zip(indices, new_keys, strict=True)
            if any(a and b and a != b for a, b in zip(key, old_keys[new_ids[index]], strict=True))
        ]
        if conflicting_ids:
            raise DataError(
                f"The {id_column} {quote_names(conflicting_ids)} has other values in {new.origin} "
                f"than in {describe_batch(old)}. Give each subject its own ID, or correct the "
                "cells."
            )
        count += len(indices)
    return count


def describe_batch(batch: StoredBatch) -> str:
    return f"batch {batch.number}" if batch.number else batch.origin


def list_ids(batch: StoredBatch, id_column: str) -> list[str]:
    index = batch.columns.index(id_column)
    return [normalize_id(row[index]) for row in batch.rows]


def _find_identical_batch(
    new: StoredBatch, batches: Sequence[StoredBatch], measured_columns: Collection[str]
) -> StoredBatch | None:
    """Return the batch that has the same rows as `new`, in any order or format.

    If an independent sample could plausibly have the same row counts, the other shared columns
    and the row order must match too.
    """
    for old in batches:
        if len(old.rows) == len(new.rows):
            shared_columns = [name for name in new.columns if name in old.columns]
            new_counts, old_counts = (
                Counter(build_row_keys(b, set(shared_columns) & set(measured_columns)))
                for b in (new, old)
            )
            if new_counts == old_counts and (
                _has_improbable_counts(new_counts)
                or build_row_keys(new, shared_columns) == build_row_keys(old, shared_columns)
            ):
                return old
    return None


def find_replaced_batch(
    new: StoredBatch,
    batches: Sequence[StoredBatch],
    measured_columns: Collection[str],
    id_column: str | None,
) -> StoredBatch | None:
    """Return the latest withdrawn batch that contains over half of the subjects of `new`."""
    for old in reversed([batch for batch in batches if batch.withdrawn]):
        if id_column and id_column in new.columns:
            shared_count = len(set(list_ids(new, id_column)) & set(list_ids(old, id_column)))
        else:
            shared_count = len(find_overlapping_rows(new, old, measured_columns))
        if 2 * shared_count > len(new.rows):
            return old
    return None


def find_overlapping_rows(
    new: StoredBatch, old: StoredBatch, measured_columns: Collection[str]
) -> list[int]:
    """Return the indices of the rows of `new` that repeat rows of `old`, if not coincidental.

    One match suffices where there are so many value combinations that ties are improbable.
    Otherwise the matches must exceed 3 × the count predicted from within-batch ties + 10, or `old`
    must occur in `new` as a contiguous run.
    """
    shared_columns = set(new.columns) & set(old.columns) & set(measured_columns)
    new_keys, old_keys = build_row_keys(new, shared_columns), build_row_keys(old, shared_columns)
    counts = Counter(new_keys), Counter(old_keys)
    tie_count = sum(math.comb(n, 2) for key_counts in counts for n in key_counts.values())
    pair_count = math.comb(len(new_keys), 2) + math.comb(len(old_keys), 2)
    expected_match_count = len(new_keys) * len(old_keys) * (tie_count + 1) / (pair_count + 1)
    combination_count = math.prod(len(set(column)) for column in zip(*old_keys, strict=True))
    has_unique_rows = not tie_count and combination_count * COINCIDENCE_PROBABILITY**2 > len(
        new_keys
    ) * len(old_keys)
    if (counts[0] & counts[1]).total() > (0 if has_unique_rows else 3 * expected_match_count + 10):
        return [i for i, key in enumerate(new_keys) if key in counts[1]]
    start = _find_contiguous_run(old_keys, new_keys)
    return [] if start is None else [*range(start, start + len(old_keys))]


def build_row_keys(batch: StoredBatch, columns: Collection[str]) -> list[RowKey]:
    """Return each row's normalized values in `columns`, sorted by column name."""
    column_indices = [batch.columns.index(name) for name in sorted(columns)]
    return [tuple(_normalize_cell(row[index]) for index in column_indices) for row in batch.rows]


@lru_cache(4096)
def _normalize_cell(cell: Cell) -> str:
    """Return a canonical string. Fractions keep 8 digits, as file formats round differently."""
    if isinstance(cell, str):
        text = normalize_name(cell)
        quantity = parse_quantity(text)
        return (
            _normalize_cell(next(iter(quantity.values.values())))
            if quantity
            else _SYNONYMS.get(text, text)
        )
    if cell is None:
        return ""
    return f"{cell:.8g}" if cell % 1 else f"{cell + 0.0:.0f}"


def _has_improbable_counts(counts: Counter[RowKey]) -> bool:
    """Return whether `counts` is improbable even under the maximum-likelihood multinomial."""
    row_count = counts.total()
    terms = (k * math.log(k / row_count) - math.lgamma(k + 1) for k in counts.values())
    return math.lgamma(row_count + 1) + sum(terms) < math.log(COINCIDENCE_PROBABILITY)


def _find_contiguous_run(run: list[RowKey], keys: list[RowKey]) -> int | None:
    """Return the start index of `run` in `keys`; None if absent or plausibly coincidental."""
    information_nats = -sum(k * math.log(k / len(run)) for k in Counter(run).values())
    if information_nats < math.log(len(keys) / COINCIDENCE_PROBABILITY):
        return None
    starts = (i for i in range(len(keys) - len(run) + 1) if keys[i : i + 20] == run[:20])
    return next((i for i in starts if keys[i : i + len(run)] == run), None)
