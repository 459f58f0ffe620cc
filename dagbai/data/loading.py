"""From raw tables to the validated columns of their subjects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from dagbai.arrays import Ints
from dagbai.data import duplicates, layout, shuffle
from dagbai.data.column import Column, ColumnSpec
from dagbai.data.missing_codes import validate_numbers
from dagbai.data.parsing import parse_column
from dagbai.data.raw import RawColumn, RawTable, concatenate_columns
from dagbai.data.value_labels import apply_value_labels
from dagbai.exceptions import DataError, quote_names
from dagbai.parsing.names import format_cell, match_columns, normalize_id, normalize_name
from dagbai.parsing.numbers import is_number

MAX_ROW_COUNT, MAX_CELL_COUNT = 8_000_000, 50_000_000

ColumnSpecs = Mapping[str, ColumnSpec]


@dataclass(frozen=True)
class ParsedTable:
    """One table's subjects. `raw_columns` also holds any ID column."""

    table: RawTable
    specs: ColumnSpecs
    row_indices: Ints
    columns: dict[str, Column]
    raw_columns: dict[str, RawColumn]
    notes: list[str]

    def get_canonical_column(self, name: str) -> RawColumn:
        raw = self.raw_columns[name]
        return raw.to_canonical(self.columns[name]) if name in self.columns else raw


@dataclass(frozen=True)
class Dataset:
    """The subjects of one or more stacked tables."""

    columns: dict[str, Column]
    ids: pd.Series | None = None
    notes: Sequence[str] = ()


def load_dataset(tables: Sequence[RawTable], specs: ColumnSpecs, id_column: str | None) -> Dataset:
    return stack_tables([parse_table(table, specs, id_column) for table in tables], id_column)


def stack_tables(parts: Sequence[ParsedTable], id_column: str | None) -> Dataset:
    """Stack parsed tables, and refuse repeated subjects."""
    columns, specs = parts[0].columns, parts[0].specs
    if len(parts) > 1:
        columns = {}
        for name, spec in specs.items():
            raw = concatenate_columns([part.get_canonical_column(name) for part in parts])
            columns[name] = parse_column(raw, spec)
            validate_numbers(columns[name], spec, raw.locate_row)
    notes = [note for part in parts for note in part.notes]
    if id_column is None:
        validate_distinct_subjects(parts, columns)
        return Dataset(columns, None, notes)
    ids = concatenate_columns([part.raw_columns[id_column] for part in parts])
    duplicates.validate_unique_ids(ids, id_column)
    return Dataset(columns, ids.cells, notes)


def parse_table(table: RawTable, specs: ColumnSpecs, id_column: str | None = None) -> ParsedTable:
    """Parse the columns in `specs`, without the rows that are empty or are not subjects."""
    names = [*specs, id_column] if id_column else [*specs]
    indices = match_columns(names, table.names, table.origin)
    read_indices = sorted({0, *indices.values()})
    if table.chunk_reader:
        _validate_size(table, table.chunk_reader.row_count, len(specs))
    by_index = dict(zip(read_indices, table.read_columns(read_indices), strict=True))
    _validate_size(table, len(by_index[0].cells), len(specs))
    raw_columns = {name: by_index[index] for name, index in indices.items()}
    skipped_rows = layout.find_annotation_rows(
        {name: raw_columns[name] for name in specs}, by_index[0].cells
    )
    skipped_rows = _drop_version_1_subjects(skipped_rows, raw_columns, specs)
    columns, notes = {}, []
    for name, spec in specs.items():
        raw = raw_columns[name]
        if len(skipped_rows):
            raw = replace(raw, cells=raw.cells.mask(raw.cells.index.isin(skipped_rows)))
        raw_columns[name], nonresponse_labels = apply_value_labels(raw, spec)
        columns[name] = parse_column(raw_columns[name], spec)
        if nonresponse_labels:
            notes.append(
                f"In {name}, {quote_names(nonresponse_labels)} is read as a missing value."
            )

    is_subject = ~reduce(np.logical_and, (np.isnan(column.values) for column in columns.values()))
    if not is_subject.any():
        raise DataError(f"There are no rows in {table.origin}. Give one row a subject.")
    summary_rows = layout.find_summary_rows([*columns.values()], is_subject)
    summary_rows = _drop_version_1_subjects(summary_rows, raw_columns, specs)
    is_subject[summary_rows] = False
    if skipped := sorted(int(row) + 1 for row in (*skipped_rows, *summary_rows)):
        notes.append(
            f"Skipped as labels, totals or notes: data rows {quote_names(skipped)} "
            f"of {table.origin}."
        )
    row_indices = np.flatnonzero(is_subject)
    if not is_subject.all():
        columns = {name: column[row_indices] for name, column in columns.items()}
        raw_columns = {name: select_rows(raw, row_indices) for name, raw in raw_columns.items()}
    for name, spec in specs.items():
        validate_numbers(columns[name], spec, raw_columns[name].locate_row)
    return ParsedTable(table, specs, row_indices, columns, raw_columns, notes)


def _validate_size(table: RawTable, row_count: int, column_count: int) -> None:
    if row_count > MAX_ROW_COUNT or row_count * column_count > MAX_CELL_COUNT:
        raise DataError(
            f"{table.origin} has {row_count:,} rows of {column_count:,} needed columns; the limits "
            f"are {MAX_ROW_COUNT:,} rows and {MAX_CELL_COUNT:,} cells. Give a random sample of it."
        )


def _drop_version_1_subjects(
    rows: Ints, raw_columns: Mapping[str, RawColumn], specs: ColumnSpecs
) -> Ints:
    """Return `rows` without those that hold only numbers and no treatment, under parser version 1.

    That version stored such totals, so a batch must keep them to equal its stored copy.
    """
    if any(spec.parser_version > 1 for spec in specs.values()):
        return rows

    def was_stored(row: int) -> bool:
        cells = [(spec.role, raw_columns[name].cells.iloc[row]) for name, spec in specs.items()]
        return all(
            pd.isna(cell) or (role != "treatment" and is_number(format_cell(cell)))
            for role, cell in cells
        )

    return np.array([row for row in rows if not was_stored(row)], int)


def select_rows(raw: RawColumn, row_indices: Ints) -> RawColumn:
    cells = raw.cells.iloc[row_indices].reset_index(drop=True)
    return replace(raw, cells=cells, locate_row=lambda row: raw.locate_row(int(row_indices[row])))


def validate_distinct_subjects(parts: Sequence[ParsedTable], columns: Mapping[str, Column]) -> None:
    """Refuse repeated rows in tables that have no ID column. `columns` are their stacked ones."""
    if any(spec.is_cluster for spec in parts[0].specs.values()):
        return  # a subject's visits may be identical
    values = [column.values for column in columns.values()]
    if duplicates.has_ties(values):
        first_name = next(iter(columns))
        locate_row = concatenate_columns(
            [part.raw_columns[first_name] for part in parts]
        ).locate_row
        groups = pd.factorize(shuffle.hash_rows(values)[0])[0]
        subsets = [(part.table, part.row_indices) for part in parts]
        duplicates.validate_distinct_rows(
            groups, lambda: iter_common_columns(subsets), locate_row, parts[0].specs
        )


def iter_common_columns(parts: Sequence[tuple[RawTable, Ints]]) -> Iterator[tuple[str, pd.Series]]:
    """Yield the given rows of each column that all tables have, except unnamed row numbers."""
    indices = [{normalize_name(name): i for i, name in enumerate(t.names)} for t, _ in parts]
    keys = [key for key in indices[0] if all(key in each for each in indices)]
    keys = [key for key in keys if not re.fullmatch(r"(unnamed: \d+|__index_level_\d+__)?", key)]
    is_columnar = all(table.chunk_reader for table, _ in parts)
    for group in [[key] for key in keys] if is_columnar else [keys]:
        by_table = [
            [cells.iloc[rows] for cells in table.read_cells([index[key] for key in group])]
            for (table, rows), index in zip(parts, indices, strict=True)
        ]
        for key, *pieces in zip(group, *by_table, strict=True):
            if len({str(piece.dtype) for piece in pieces}) > 1:  # such as "1" and 1
                pieces = [piece.map(normalize_id, na_action="ignore") for piece in pieces]
            yield parts[0][0].names[indices[0][key]], pd.concat(pieces, ignore_index=True)
