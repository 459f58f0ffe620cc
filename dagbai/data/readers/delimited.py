"""Delimited text files, read by Arrow in the dialect that was detected once."""

import re
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from dagbai.data.raw import RawTable
from dagbai.exceptions import DataError
from dagbai.parsing.delimited import Dialect, detect_dialect, is_note, iter_records, split_line
from dagbai.parsing.files import build_decoding_error, open_text


def open_delimited(path: Path, expected: Collection[str], encoding: str | None) -> RawTable:
    dialect = detect_dialect(path, expected, DataError, encoding)
    return RawTable(
        origin=str(path),
        names=dialect.names,
        read_cells=partial(_read_cells, dialect),
        number_format=dialect.number_format,
        has_typed_text=not dialect.quotes_numbers,
    )


def _read_cells(dialect: Dialect, indices: Sequence[int]) -> list[pd.Series]:
    path = dialect.path
    ragged_rows: list[csv.InvalidRow] = []
    skipped_rows: list[csv.InvalidRow] = []

    def handle_ragged_row(row: csv.InvalidRow) -> str:
        is_skipped = is_note(split_line(row.text, dialect.separator))
        (skipped_rows if is_skipped else ragged_rows).append(row)
        return "skip" if is_skipped else "error"

    names = [str(index) for index in range(len(dialect.names))]
    included = [names[index] for index in indices]
    stream, encoding = _open_stream(dialect)
    try:
        table = csv.read_csv(
            stream,
            csv.ReadOptions(
                skip_rows=dialect.header_line,
                column_names=names,
                use_threads=False,
                encoding=encoding,
            ),
            csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_ragged_row,
            ),
            csv.ConvertOptions(
                include_columns=included,
                column_types=dict.fromkeys(included, pa.string()),
                null_values=["", "NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except (pa.ArrowInvalid, OSError, UnicodeError) as cause:
        deque(iter_records(dialect, DataError), 0)  # names a decoding error or an unmatched quote
        if ragged_rows:
            raise DataError(
                f"Row {ragged_rows[0].number} of {path} has {ragged_rows[0].actual_columns} cells, "
                f"but the header has {len(names)}. Complete the row, or put quotes around a cell "
                f"that holds {dialect.separator!r}."
            ) from None
        if isinstance(cause, UnicodeError):
            raise build_decoding_error(path, DataError, dialect.encoding) from None
        raise DataError(f"Cannot read {path} ({cause}). Save it as CSV.") from None
    # Arrow accepts any quote. If some record spans several lines, the strict reader checks them.
    if _count_lines(dialect) != dialect.header_line + table.num_rows + len(skipped_rows):
        deque(iter_records(dialect, DataError, errors="replace"), 0)
    return [column.to_pandas() for column in table.columns]


def _open_stream(dialect: Dialect) -> tuple[Any, str]:
    """Return the file's bytes and their encoding. Runs of separating spaces become one space."""
    path = dialect.path
    if dialect.separator != " ":
        compression = "gzip" if path.suffix.lower() == ".gz" else None
        return pa.input_stream(path, compression=compression), dialect.encoding or "utf8"
    with open_text(path, DataError, dialect.encoding) as file:
        text = re.sub(r'(?m)("[^"]*")|^ +| +$|( ) +', r"\1\2", file.read())
    return pa.BufferReader(text.encode()), "utf8"


def _count_lines(dialect: Dialect) -> int:
    line_count, chunk = 0, "\n"
    with open_text(dialect.path, DataError, dialect.encoding, errors="replace") as file:
        for chunk in iter(partial(file.read, 2**20), ""):
            line_count += chunk.count("\n")
    return line_count + (not chunk.endswith("\n"))
