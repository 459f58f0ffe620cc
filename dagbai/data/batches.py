"""Sources whose subjects arrive in batches: a user's function, or a pilot file."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dagbai.data.batch_validation import BATCH_ORIGIN, BatchValidator
from dagbai.data.column import Column, DeclaredLevels
from dagbai.data.loading import ColumnSpecs
from dagbai.data.missing_codes import validate_numbers
from dagbai.data.parsing import parse_column
from dagbai.data.raw import RawColumn, get_declared_levels
from dagbai.parsing.names import match_columns

Sampler = Callable[[int, list[str]], pd.DataFrame]
"""A user's function `source(n, columns)`."""


class BatchSource:
    """Accumulates batches, and parses each column over all of them so that their types agree."""

    remaining_count: float = math.inf
    notes: Sequence[str] = ()

    def __init__(self, specs: ColumnSpecs) -> None:
        self._specs, self._row_count = specs, 0
        self._pieces: dict[str, list[tuple[int, np.ndarray]]] = {name: [] for name in specs}
        self._declared: dict[str, DeclaredLevels] = {}
        self._parsed: dict[str, Column] = {}

    def append_batch(
        self,
        frame: pd.DataFrame,
        columns: Collection[str],
        declared: Mapping[str, DeclaredLevels] | None = None,
    ) -> None:
        """Store these columns of `frame`. `declared` stands for its categorical types."""
        dtypes = frame.dtypes.tolist()
        arrays: Any = None
        if all(dtype.kind in "iuf" for dtype in dtypes):
            arrays = frame.to_numpy(float, copy=True, na_value=np.nan).T
        if arrays is None or (np.abs(arrays) >= 2**53).any():
            arrays = [cells.to_numpy(_get_storage_dtype(cells), True) for _, cells in frame.items()]
        indices = match_columns(columns, list(map(str, frame.columns)), BATCH_ORIGIN)
        for name, index in indices.items():
            self._pieces[name].append((self._row_count, arrays[index]))
            if levels := (declared or {}).get(name) or get_declared_levels(dtypes[index]):
                self._declared[name] = self._declared.get(name, levels).merge(levels)
        self._parsed.clear()
        self._row_count += len(frame)

    def sample_subjects(self, row_count: int, columns: Collection[str]) -> None:
        """Do nothing: the subjects were appended already."""

    def get_column(self, name: str) -> Column:
        if name not in self._parsed:
            pieces, spec = self._pieces[name], self._specs[name]
            cells = np.concatenate([piece for _, piece in pieces])
            rows = np.concatenate([start + np.arange(len(piece)) for start, piece in pieces])

            def locate_row(index: int) -> str:
                return f"row {rows[index] + 1} of all batches"

            declared = self._declared.get(name)
            has_options = spec.type == "categorical" or spec.na_values or spec.event is not None
            if cells.dtype == float and not (declared or has_options):
                column = Column(cells)
            else:
                series = pd.Series(cells, copy=False)
                raw = RawColumn(cells=series, locate_row=locate_row, declared=declared)
                column = parse_column(raw, spec)
            validate_numbers(column, spec, locate_row)
            if len(rows) < self._row_count:
                values = np.full(self._row_count, np.nan)
                values[rows] = column.values
                column = replace(column, values=values)
            self._parsed[name] = column
        return self._parsed[name]


class SamplerSource(BatchSource):
    """Calls a user's function for each batch."""

    def __init__(self, sampler: Sampler, specs: ColumnSpecs, id_column: str | None) -> None:
        super().__init__(specs)
        self._sampler, self._validator = sampler, BatchValidator(id_column)

    def sample_subjects(self, row_count: int, columns: Collection[str]) -> None:
        frame = self._sampler(row_count, self._validator.list_columns(columns))
        self._validator.validate_batch(frame, row_count, columns)
        self.append_batch(frame, columns)


def _get_storage_dtype(cells: pd.Series) -> type | None:
    """Keep integers as objects, since concatenation with floats would round long codes."""
    return object if cells.dtype.kind in "iu" and (cells.abs() >= 2**53).any() else None
