"""Table formats, identified by file suffix. Each library is imported only for its own format."""

import os
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pandas as pd

from dagbai.data.raw import RawTable
from dagbai.data.readers import database, delimited, typed
from dagbai.exceptions import DataError, SettingError
from dagbai.parsing.files import is_sqlite
from dagbai.parsing.numbers import NumberFormat
from dagbai.parsing.workbook import WORKBOOK_SUFFIXES
from dagbai.settings import Settings

TableLike = pd.DataFrame | str | os.PathLike[str]

MAX_FILE_BYTES, MAX_WORKBOOK_BYTES = 4 * 10**9, 200 * 10**6


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The settings that locate and decode a table."""

    table: str | None = None
    query: str | None = None
    encoding: str | None = None
    decimal: str | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> "ReadOptions":
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})


def open_table(
    source: TableLike, expected: Collection[str], options: ReadOptions, frame_name: str
) -> RawTable:
    """Open one table. The `expected` names distinguish its header from a title."""
    if isinstance(source, str) and database.is_database_url(source):
        table = database.open_database(source, options.table, options.query)
    elif options.query is not None:
        raise SettingError("query needs a database URL as the source.")
    elif isinstance(source, pd.DataFrame):
        table = RawTable.from_frame(source, frame_name)
    else:
        table = _open_file(Path(source), expected, options)
    if options.decimal is None:
        return table
    return replace(table, number_format=NumberFormat(options.decimal, is_stated=True))


def _open_file(path: Path, expected: Collection[str], options: ReadOptions) -> RawTable:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq"):
        return typed.open_parquet(path)
    max_bytes = MAX_WORKBOOK_BYTES if suffix in WORKBOOK_SUFFIXES else MAX_FILE_BYTES
    with typed.translate_read_errors(path):
        if path.stat().st_size > max_bytes:
            raise DataError(f"{path} is over {max_bytes // 10**6:,} MB. Save it as Parquet.")
    if is_sqlite(path):
        raise DataError(
            f"{path} is an SQLite file. Name a database as sqlite:///{path}; "
            "for the rows of a pilot, use 'dagbai pilot export'."
        )
    if suffix in WORKBOOK_SUFFIXES:
        return typed.open_workbook(path, expected, options.table)
    if options.table is not None:
        raise SettingError(f"table names a sheet or a database's table, and {path} has neither.")
    if suffix in typed.STATISTICAL_READERS:
        return typed.open_statistical_file(path, suffix, options.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return typed.open_json_lines(path, options.encoding)
    return delimited.open_delimited(path, expected, options.encoding)
