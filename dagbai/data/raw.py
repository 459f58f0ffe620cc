"""Tables and columns as a source stores them, before parsing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from dagbai.data.column import Column, DeclaredLevels
from dagbai.parsing.names import find_column, format_cell
from dagbai.parsing.numbers import NumberFormat

RowLocator = Callable[[int], str]
"""Describes the row at an index for a message, such as "data row 12 of data.csv"."""


@dataclass(frozen=True, kw_only=True)
class RawColumn:
    cells: pd.Series
    locate_row: RowLocator
    number_format: NumberFormat = field(default_factory=NumberFormat)
    has_typed_text: bool = True
    """Whether the source distinguishes the text "NA" from a missing value."""
    declared: DeclaredLevels | None = None
    value_labels: Mapping[float, str] = field(default_factory=dict)
    measure: str | None = None
    """SPSS's measurement level: "nominal", "ordinal" or "scale"."""

    def to_canonical(self, column: Column) -> RawColumn:
        """Return cells that parse to `column` without their file's dialect or `na_values`."""
        cells = pd.Series(column.values, copy=False)
        is_observed = ~np.isnan(column.values)
        if column.labels is not None:
            cells = self.cells.astype(object).where(is_observed, None)
        elif column.unit:
            cells = cells.map(lambda value: f"{format_cell(value)} {column.unit}").where(
                is_observed
            )
        return RawColumn(cells=cells, locate_row=self.locate_row, declared=column.declared)


@dataclass(frozen=True)
class ChunkReader:
    """Access to a columnar file's rows, one chunk at a time."""

    row_count: int
    is_numeric: Sequence[bool]
    iter_chunks: Callable[[Sequence[int]], Iterator[list[pd.Series]]]


@dataclass(frozen=True, kw_only=True)
class RawTable:
    """A table whose column names are known, and whose cells are read on demand."""

    origin: str
    names: list[str]
    read_cells: Callable[[Sequence[int]], list[pd.Series]]
    number_format: NumberFormat = field(default_factory=NumberFormat)
    has_typed_text: bool = True
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    measures: Mapping[str, str] = field(default_factory=dict)
    chunk_reader: ChunkReader | None = None

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str) -> RawTable:
        def read_cells(indices: Sequence[int]) -> list[pd.Series]:
            numbered = frame.copy(deep=False)
            numbered.index, numbered.columns = map(pd.RangeIndex, frame.shape)
            columns = dict(numbered.items())
            return [columns[index] for index in indices]

        return cls(
            origin=origin, names=list(map(str, frame.columns.tolist())), read_cells=read_cells
        )

    def has_columns(self, columns: Iterable[str]) -> bool:
        return all(find_column(column, self.names) for column in columns)

    def read_columns(self, indices: Sequence[int]) -> list[RawColumn]:
        return list(map(self.wrap_cells, indices, self.read_cells(indices)))

    def wrap_cells(self, index: int, cells: pd.Series, first_row: int = 0) -> RawColumn:
        """Attach what the table knows about the column at `index` to its cells."""
        return RawColumn(
            cells=cells,
            locate_row=lambda row: f"data row {first_row + row + 1} of {self.origin}",
            number_format=self.number_format,
            has_typed_text=self.has_typed_text,
            declared=get_declared_levels(cells.dtype),
            value_labels=self.value_labels.get(self.names[index], {}),
            measure=self.measures.get(self.names[index]),
        )


def get_declared_levels(dtype: object) -> DeclaredLevels | None:
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    return DeclaredLevels(tuple(map(format_cell, dtype.categories)), bool(dtype.ordered))


def concatenate_columns(parts: Sequence[RawColumn]) -> RawColumn:
    """Stack canonical columns, so that one parse assigns all their categories."""
    starts = np.cumsum([0, *(len(part.cells) for part in parts)])

    def locate_row(row: int) -> str:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[index].locate_row(row - int(starts[index]))

    declared = [part.declared for part in parts if part.declared]
    return replace(
        parts[0],
        cells=pd.concat([part.cells for part in parts], ignore_index=True),
        locate_row=locate_row,
        declared=reduce(DeclaredLevels.merge, declared) if declared else None,
    )
