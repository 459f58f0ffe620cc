"""Existing tables as sources, which yield their rows in a seeded order."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dagbai.arrays import Floats, Ints
from dagbai.data import duplicates, layout, shuffle
from dagbai.data.column import Column, DeclaredLevels
from dagbai.data.loading import ColumnSpecs, Dataset, iter_common_columns
from dagbai.data.missing_codes import validate_numbers
from dagbai.data.parsing import parse_column
from dagbai.data.raw import ChunkReader, RawColumn, RawTable
from dagbai.exceptions import DataError
from dagbai.parsing.names import match_columns

INITIAL_ROW_COUNT = 200_000  # rows that are ordered at first; a pilot seldom needs more


class TableSource:
    """Yields rows without replacement, in an order that only their values and `seed` decide.

    With `seed=None` the rows keep their stored order. Otherwise, the rows that share a value of
    the column `cluster` are consecutive.
    """

    def __init__(self, dataset: Dataset, seed: int | None, cluster: str | None = None) -> None:
        self._dataset, self._sampled_count = dataset, 0
        self.notes: Sequence[str] = dataset.notes
        self._ordered_columns: dict[str, Column] = {}
        self._sort_keys = self._compute_sort_keys(seed)
        if cluster and seed is not None and self._sort_keys is not None:
            self._sort_keys = shuffle.group_sort_keys(
                self._sort_keys, dataset.columns[cluster].values, seed
            )
        self._order = self._order_rows(INITIAL_ROW_COUNT)

    def sample_subjects(self, row_count: int, columns: Collection[str]) -> None:
        self.remaining_count -= row_count
        self._sampled_count += row_count
        if self._sampled_count > len(self._order):
            self._order = self._order_rows(4 * self._sampled_count)

    def get_column(self, name: str) -> Column:
        cached = self._ordered_columns.get(name)
        if cached is None or len(cached.values) < self._sampled_count:
            column = self._read_column(name)
            column = column if self._sort_keys is None else column[self._order]
            cached = replace(column, values=column.values.astype(float, copy=False))
            self._ordered_columns[name] = cached
        return cached

    def sample_raw_columns(self, row_count: int, columns: Sequence[str]) -> dict[str, RawColumn]:
        """Sample subjects, and return cells that parse as they did here. One may be the ID."""
        self.sample_subjects(row_count, columns)
        rows, ids = slice(self._sampled_count - row_count, self._sampled_count), self._dataset.ids
        raw_columns = {}
        for name in columns:
            if ids is not None and name not in self._dataset.columns:
                cells, declared = ids.iloc[self._order[rows]], None
            else:
                column = self.get_column(name)[rows]
                cells = pd.Series(column.to_cells())
                declared = column.declared or (
                    DeclaredLevels(column.labels) if column.labels else None
                )
            raw_columns[name] = RawColumn(cells=cells, locate_row=str, declared=declared)
        return raw_columns

    def _read_column(self, name: str) -> Column:
        return self._dataset.columns[name]

    def _compute_sort_keys(self, seed: int | None) -> shuffle.Hashes | None:
        values = [column.values for _, column in sorted(self._dataset.columns.items())]
        self._row_indices = np.arange(len(values[0]))
        self.remaining_count: float = len(values[0])
        return None if seed is None else shuffle.compute_sort_keys(shuffle.hash_rows(values), seed)

    def _order_rows(self, row_count: int) -> Ints:
        """Return the indices of the first `row_count` rows, or of more."""
        rows = self._row_indices
        if self._sort_keys is None:
            return rows
        keys = self._sort_keys[rows]
        if row_count < len(rows):
            is_early = keys <= np.partition(keys, row_count - 1)[row_count - 1]
            rows, keys = rows[is_early], keys[is_early]
        return rows[np.argsort(keys)]


class StreamedTableSource(TableSource):
    """A large columnar file, of whose numeric columns one scan keeps only the first rows."""

    def __init__(self, table: RawTable, reader: ChunkReader, specs: ColumnSpecs, seed: int) -> None:
        self._table, self._reader, self._specs = table, reader, specs
        self._indices = dict(sorted(match_columns(specs, table.names, table.origin).items()))
        self._streamed = [
            name
            for name, index in self._indices.items()
            if reader.is_numeric[index]
            and specs[name].type != "categorical"
            and specs[name].event is None
        ]
        others = [name for name in self._indices if name not in self._streamed]
        super().__init__(Dataset({name: self._load_column(name) for name in others}), seed)
        if self._is_kept[self._order].all():
            rows = np.searchsorted(np.flatnonzero(self._is_kept), self._order)
            for name, chunks in self._kept_chunks.items():
                self._ordered_columns[name] = Column(np.concatenate(chunks)[rows])
        self._kept_chunks.clear()

    def _read_column(self, name: str) -> Column:
        return self._dataset.columns.get(name) or self._load_column(name)

    def _load_column(self, name: str) -> Column:
        column = self._parse_cells(name, *self._table.read_columns([self._indices[name]]))
        if column.labels and len(column.labels) < 2048:  # float16 holds these indices exactly
            return replace(column, values=column.values.astype(np.float16))
        return column

    def _parse_cells(self, name: str, raw: RawColumn) -> Column:
        column = parse_column(raw, self._specs[name])
        validate_numbers(column, self._specs[name], raw.locate_row)
        return column

    def _compute_sort_keys(self, seed: int | None) -> shuffle.Hashes:
        # Keys are uniform below 2⁶⁴, so slightly more than INITIAL_ROW_COUNT rows are kept.
        threshold = int(1.05 * INITIAL_ROW_COUNT / self._reader.row_count * 2**64)
        capacity = 2 * INITIAL_ROW_COUNT  # many equal rows may all be below the threshold
        self._kept_chunks: dict[str, list[Floats]] = {name: [] for name in self._streamed}
        is_filled, hashes, is_kept, sums = [], [], [], np.zeros(len(self._streamed))
        for chunk in self._iter_chunks():
            is_filled.append(~np.logical_and.reduce([np.isnan(v) for v in chunk.values()]))
            hashes.append(shuffle.hash_rows(chunk.values()))
            keys = shuffle.compute_initial_keys(hashes[-1], seed or 0)
            is_kept.append(keys < (threshold if capacity > 0 else 0))
            kept_rows = np.flatnonzero(is_kept[-1])
            capacity -= len(kept_rows)
            for index, name in enumerate(self._streamed):
                self._kept_chunks[name].append(chunk[name][kept_rows])
                total = chunk[name].sum()
                sums[index] += np.nansum(chunk[name]) if np.isnan(total) else total
        self._is_kept = np.concatenate(is_kept)
        self._row_indices = np.flatnonzero(np.concatenate(is_filled))
        last_row = [
            (chunk[name][-1], total) for name, total in zip(self._streamed, sums, strict=True)
        ]
        matches = [layout.is_sum(2 * value, total) for value, total in last_row if abs(value) > 0]
        if matches and all(matches):
            self._row_indices = self._row_indices[:-1]
            self.notes = [f"Skipped as totals: the last row of {self._table.origin}."]
        self.remaining_count = len(self._row_indices)
        if not self.remaining_count:
            raise DataError(f"There are no rows in {self._table.origin}. Give one row a subject.")
        all_hashes = np.hstack(hashes)
        self._validate_distinct_rows(all_hashes[0, self._row_indices])
        return shuffle.compute_sort_keys(all_hashes, seed or 0)

    def _validate_distinct_rows(self, row_hashes: shuffle.Hashes) -> None:
        rows, ordered = self._row_indices, np.sort(row_hashes)
        if (ordered[1:] == ordered[:-1]).any():
            duplicates.validate_distinct_rows(
                pd.factorize(row_hashes)[0],
                lambda: iter_common_columns([(self._table, rows)]),
                lambda row: f"data row {rows[row] + 1} of {self._table.origin}",
                self._specs,
            )

    def _iter_chunks(self) -> Iterator[dict[str, Floats]]:
        loaded = self._dataset.columns
        if not self._streamed:
            yield {name: column.values for name, column in loaded.items()}
            return
        start = 0
        for series in self._reader.iter_chunks([self._indices[name] for name in self._streamed]):
            rows = slice(start, start + len(series[0]))
            chunk = {name: column.values[rows] for name, column in loaded.items()}
            for name, cells in zip(self._streamed, series, strict=True):
                raw = self._table.wrap_cells(self._indices[name], cells, start)
                chunk[name] = self._parse_cells(name, raw).values
            yield dict(sorted(chunk.items()))
            start = rows.stop
