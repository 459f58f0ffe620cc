"""Validation of the batches that a user's function returns."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator

import pandas as pd

from dagbai.data.duplicates import validate_unique_ids
from dagbai.data.raw import RawColumn
from dagbai.exceptions import DataError
from dagbai.parsing.names import match_columns

BATCH_ORIGIN = "The source's batch"
CONTINUOUS_PREFIX_SIZE, DISCRETE_PREFIX_SIZE = 10, 30
MIN_PREFIX_INFORMATION = math.log(1e9)


class BatchValidator:
    """Refuses a batch of the wrong shape, a repeated ID, and a sampler whose seed restarts."""

    def __init__(self, id_column: str | None) -> None:
        self._id_column = id_column
        self._id_batches: list[pd.Series] = []
        self._prefixes: set[Hashable] = set()

    def list_columns(self, columns: Collection[str]) -> list[str]:
        """Return the columns to request from the function."""
        return [self._id_column, *columns] if self._id_column else [*columns]

    def validate_batch(self, frame: object, row_count: int, columns: Collection[str]) -> None:
        if not isinstance(frame, pd.DataFrame) or len(frame) != row_count:
            actual = (
                f"{len(frame)} rows" if isinstance(frame, pd.DataFrame) else type(frame).__name__
            )
            raise DataError(
                f"The source was asked for {row_count} rows and returned {actual}. "
                "source(n, columns) must return a DataFrame of n new subjects."
            )
        if self.register_batch(frame, columns):
            raise DataError(
                "The source returned subjects that the pilot already has, as it will if its random "
                "numbers start again from one seed. Make it return new subjects."
            )
        if self._id_column:
            ids = pd.concat(self._id_batches, ignore_index=True)
            raw = RawColumn(cells=ids, locate_row=lambda row: f"row {row + 1} of all batches")
            validate_unique_ids(raw, self._id_column)

    def register_batch(self, frame: pd.DataFrame, columns: Collection[str]) -> bool:
        """Record a batch's IDs and first rows, and return whether an earlier one began alike."""
        indices = match_columns(self.list_columns(columns), list(map(str, frame)), BATCH_ORIGIN)
        if self._id_column:
            self._id_batches.append(frame.iloc[:, indices[self._id_column]])
        head = frame.iloc[:DISCRETE_PREFIX_SIZE].to_numpy().T.tolist()
        prefixes = set(_iter_prefixes([head[indices[name]] for name in sorted(columns)]))
        is_repeat = not prefixes.isdisjoint(self._prefixes)
        self._prefixes |= prefixes
        return is_repeat


def _iter_prefixes(columns: list[list[object]]) -> Iterator[Hashable]:
    """Yield the beginnings of a batch that new subjects would almost never reproduce."""
    has_continuous_column = False
    for cells in columns:
        prefix = tuple(cells[:CONTINUOUS_PREFIX_SIZE])
        are_fractions = all(isinstance(cell, float) and cell % 1 > 0 for cell in prefix)
        if are_fractions and len(set(prefix)) == CONTINUOUS_PREFIX_SIZE:
            has_continuous_column = True
            yield prefix
    if not has_continuous_column:
        rows = tuple(map(repr, zip(*columns, strict=True)))
        information = -sum(k * math.log(k / len(rows)) for k in Counter(rows).values())
        if information > MIN_PREFIX_INFORMATION:
            yield rows
