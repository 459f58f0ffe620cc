"""CSV files and workbooks for people to open, in which text stays text."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from dagbai.exceptions import SettingError
from dagbai.parsing.files import FilePath, translate_write_errors, write_file
from dagbai.parsing.names import FORMULA_PREFIXES, format_cell
from dagbai.parsing.numbers import is_number

Cell = str | float | None
MAX_SHEET_ROWS = 1_048_575
MAX_WRITTEN_INTEGER = 10**15


def convert_cells(cells: pd.Series) -> list[Cell]:
    """Return finite numbers as numbers, missing values as None, and all else as text."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        converted, is_other = cells.tolist(), ~(cells.astype(float).abs() < MAX_WRITTEN_INTEGER)
        for index in np.flatnonzero(is_other).tolist():
            converted[index] = (
                None if pd.isna(converted[index]) else _convert_cell(converted[index])
            )
        return converted
    pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
    return [None if is_missing else _convert_cell(cell) for cell, is_missing in pairs]


def _convert_cell(cell: object) -> Cell:
    if isinstance(cell, str):
        return str(cell) or None
    if isinstance(cell, float | np.floating) and math.isfinite(cell):
        return float(cell)
    if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
        return int(cell) if abs(int(cell)) < MAX_WRITTEN_INTEGER else str(cell)  # as a long ID is
    return str(cell) or None


def write_table(
    path: FilePath, names: Sequence[str], records: Sequence[Sequence[Cell]] = ()
) -> None:
    """Write CSV or xlsx. A file with other content is never replaced, since it may hold data."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise SettingError(f"Cannot tell a format from {path}. End it in .csv or .xlsx.")
    if suffix == ".xlsx" and len(records) > MAX_SHEET_ROWS:
        raise SettingError(f"A sheet cannot hold {len(records):,} rows. End {path} in .csv.")
    content = (_encode_csv if suffix == ".csv" else _encode_workbook)([names, *records])
    with translate_write_errors(path):
        if Path(path).exists() and Path(path).read_bytes() != content:
            raise SettingError(f"{path} exists, and may hold data. Name a new file.")
    write_file(path, content)


def _escape_cell(cell: Cell) -> str:
    if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) and not is_number(cell):
        return "'" + cell
    return "" if cell is None else format_cell(cell)


def _encode_csv(records: Iterable[Sequence[Cell]]) -> bytes:
    buffer = io.StringIO()
    plain_writer, quoting_writer = (
        csv.writer(buffer),
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC),
    )
    for record in records:
        if "NA" in record:  # only quotes distinguish this category from a missing value
            quoting_writer.writerow(
                c if isinstance(c, int | float) else _escape_cell(c) for c in record
            )
        else:
            plain_writer.writerow(map(_escape_cell, record))
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which other programs may misread.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _encode_workbook(records: Sequence[Sequence[Cell]]) -> bytes:
    from xlsxwriter import Workbook

    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": datetime(2000, 1, 1)})  # equal rows give equal bytes
        sheet = workbook.add_worksheet("subjects")
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        for row, record in enumerate(records):
            for column, cell in enumerate(record):
                if isinstance(cell, str):
                    sheet.write_string(row, column, cell)
                elif cell is not None:
                    sheet.write_number(row, column, cell)
        for column, name in enumerate(records[0]):
            sheet.set_column(column, column, min(max(len(str(name)) + 3, 10), 40))
    return buffer.getvalue()
