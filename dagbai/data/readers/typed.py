"""File formats whose cells have types: Parquet, workbooks, Stata, SPSS, SAS and JSON Lines."""

import base64
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from dagbai.data.raw import ChunkReader, RawTable
from dagbai.exceptions import DataError
from dagbai.parsing.files import open_text
from dagbai.parsing.workbook import read_worksheet

MAX_PARQUET_ROWS = 100_000_000
STATISTICAL_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


@contextmanager
def translate_read_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    error_types += (OSError, ValueError)
    try:
        yield
    except error_types as cause:
        reason = str(getattr(cause, "strerror", None) or cause).rstrip(". \n")
        raise DataError(f"Cannot read {path}: {reason}. Check the path and the file.") from None


def open_parquet(path: Path) -> RawTable:
    from pyarrow import parquet

    with translate_read_errors(path, pa.ArrowException):
        file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
        schema = written_schema = file.schema_arrow
        # Arrow restores only dictionaries of text; the schema that it wrote names the others.
        if encoded := (file.metadata.metadata or {}).get(b"ARROW:schema"):
            written_schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    if file.metadata.num_rows > MAX_PARQUET_ROWS:
        raise DataError(f"{path} has over {MAX_PARQUET_ROWS:,} rows. Give a random sample of it.")
    dictionaries = {field.name for field in written_schema if pa.types.is_dictionary(field.type)}

    def convert_array(array: Any, name: str) -> pd.Series:
        has_integer_nulls = array.null_count and array.type == pa.int64()
        cells = array.to_pandas(
            types_mapper={array.type: pd.Int64Dtype()}.get if has_integer_nulls else None
        )
        return cells.astype("category") if name in dictionaries else cells

    def read_cells(indices: Sequence[int]) -> list[pd.Series]:
        with translate_read_errors(path, pa.ArrowException):
            names = [schema.names[index] for index in indices]
            return [convert_array(file.read([name]).column(0), name) for name in names]

    def iter_chunks(indices: Sequence[int]) -> Iterator[list[pd.Series]]:
        with translate_read_errors(path, pa.ArrowException):
            names = [schema.names[index] for index in indices]
            for batch in file.iter_batches(columns=names):
                yield [convert_array(batch[name], name) for name in names]

    def is_plain_number(index: int, field: Any) -> bool:
        if field.name in dictionaries or not pa.types.is_integer(field.type):
            return field.name not in dictionaries and pa.types.is_floating(field.type)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        ranges = [group.column(index).statistics for group in groups]
        is_flat = file.metadata.num_columns == len(schema)
        return is_flat and all(r and r.has_min_max and max(r.max, -r.min) < 2**53 for r in ranges)

    is_numeric = [is_plain_number(index, field) for index, field in enumerate(schema)]
    reader = ChunkReader(file.metadata.num_rows, is_numeric, iter_chunks)
    return RawTable(
        origin=str(path), names=schema.names, read_cells=read_cells, chunk_reader=reader
    )


def open_workbook(path: Path, expected: Collection[str], sheet_name: str | None) -> RawTable:
    sheet = read_worksheet(path, expected, DataError, sheet_name)
    frame = pd.DataFrame(sheet.rows, columns=sheet.names, dtype=object)
    return replace(RawTable.from_frame(frame.mask(frame == ""), str(path)), has_typed_text=False)


def open_statistical_file(path: Path, suffix: str, encoding: str | None) -> RawTable:
    """Open a Stata, SPSS or SAS file. Its user-defined missing values are missing."""
    import pyreadstat

    error_types = pyreadstat.PyreadstatError, pyreadstat.ReadstatError
    read_file = partial(
        getattr(pyreadstat, STATISTICAL_READERS[suffix]), str(path), encoding=encoding
    )
    try:
        with translate_read_errors(path, *error_types):
            metadata = read_file(metadataonly=True)[1]
    except TypeError:  # pyreadstat's failure on column names that decode to nothing
        raise DataError(
            f"Cannot decode the column names of {path} with encoding={encoding!r}. "
            "Omit encoding, or set it to that of the file, such as 'cp1252'."
        ) from None
    names = metadata.column_names

    def read_cells(indices: Sequence[int]) -> list[pd.Series]:
        with translate_read_errors(path, *error_types):
            frame = read_file(usecols=[names[index] for index in indices])[0]
        return [frame[names[index]] for index in indices]

    return RawTable(
        origin=str(path),
        names=names,
        read_cells=read_cells,
        value_labels=metadata.variable_value_labels,
        measures={k: v for k, v in metadata.variable_measure.items() if v != "unknown"},
    )


def open_json_lines(path: Path, encoding: str | None) -> RawTable:
    """Open a file of one JSON object a line. A record may omit keys."""

    def iter_records() -> Iterator[dict[str, Any]]:
        with open_text(path, DataError, encoding) as file:
            for line_number, line in enumerate(file, 1):
                try:
                    yield {**json.loads(line)} if line.strip() else {}
                except (ValueError, TypeError, RecursionError):
                    raise DataError(
                        f"Line {line_number} of {path} is not a JSON object. "
                        "Write one subject a line."
                    ) from None

    names = list({key: None for record in iter_records() for key in record})

    def read_cells(indices: Sequence[int]) -> list[pd.Series]:
        keys = [names[index] for index in indices]
        frame = pd.DataFrame([[*map(record.get, keys)] for record in iter_records()], dtype=object)
        return [cells for _, cells in frame.items()]

    return RawTable(origin=str(path), names=names, read_cells=read_cells)
