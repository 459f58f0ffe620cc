"""One interface to subjects, whether they come from tables or from a function."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from dagbai.data import exports, samplers, table_source
from dagbai.data.batches import Sampler, SamplerSource
from dagbai.data.column import Column
from dagbai.data.loading import ColumnSpecs, load_dataset
from dagbai.data.raw import RawTable
from dagbai.data.readers import ReadOptions, TableLike, open_table
from dagbai.exceptions import DataError, SettingError

TablesLike = TableLike | Sequence[TableLike]
SourceLike = TablesLike | Sampler


class Source(Protocol):
    """Subjects, numbered from 0 in the order in which they are sampled."""

    remaining_count: float
    notes: Sequence[str]
    """What was skipped or reinterpreted while reading."""

    def sample_subjects(self, row_count: int, columns: Collection[str]) -> None:
        """Measure these columns on the next `row_count` subjects."""

    def get_column(self, name: str) -> Column:
        """Return a column by subject number, for at least the subjects it was measured on."""


def open_source(
    source: SourceLike | Sequence[RawTable],
    specs: ColumnSpecs,
    options: ReadOptions,
    seed: int,
    id_column: str | None = None,
    should_shuffle: bool = True,
) -> Source:
    """Open a source for the columns in `specs`."""
    if not isinstance(id_column, str | None):
        raise SettingError(f"id_column must be the name of a column; got {id_column!r}.")
    if sampler := samplers.resolve_sampler(source, seed):
        return SamplerSource(sampler, specs, id_column)
    tables = open_tables(source, specs, options)
    cluster = next((name for name, spec in specs.items() if spec.is_cluster), None)
    if should_shuffle:
        for table in tables:
            exports.validate_complete_columns(table, specs)
        reader = tables[0].chunk_reader
        is_large = reader and reader.row_count > 2 * table_source.INITIAL_ROW_COUNT
        if reader and is_large and len(tables) == 1 and not (id_column or cluster):
            return table_source.StreamedTableSource(tables[0], reader, specs, seed)
    dataset = load_dataset(tables, specs, id_column)
    return table_source.TableSource(dataset, seed if should_shuffle else None, cluster)


def open_tables(source: object, expected: Collection[str], options: ReadOptions) -> list[RawTable]:
    """Open one table, or a list of tables to stack. `expected` names identify each header.

    Tables that are already open are returned as they are.
    """
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if sources and isinstance(sources[0], RawTable):
        return sources
    identities = set()
    for each in sources or [None]:
        if not isinstance(each, pd.DataFrame | str | os.PathLike) or samplers.is_sampler(each):
            raise DataError(
                "source must be a DataFrame, a path, a database URL, a list of those, or one "
                f"function source(n, columns); got {type(each).__name__}."
            )
        identity = id(each) if isinstance(each, pd.DataFrame) else Path(each).resolve()
        if identity in identities:
            name = "a DataFrame" if isinstance(each, pd.DataFrame) else each
            raise DataError(f"source names {name} twice, which repeats its rows. Name it once.")
        identities.add(identity)
    if len(sources) == 1:
        return [open_table(sources[0], expected, options, "the table")]
    return [open_table(each, expected, options, f"table {i}") for i, each in enumerate(sources, 1)]
