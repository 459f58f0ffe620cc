"""Sheets of an xlsx file whose range is mostly empty, as after one cell far from the others.

Calamine allocates every cell of a sheet's range, so such a sheet is previewed as a stream.
"""

import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

MIN_SPARSE_CELL_COUNT = 1_000_000
_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


class SparseSheet(NamedTuple):
    rows: list[list[Any]]
    """The first rows, with '' for an empty cell."""
    extent: str
    cell_count: int


def preview_sparse_sheets(path: Path, row_count: int) -> dict[str, SparseSheet]:
    """Return the large sheets by name, if any has more cells than its XML has bytes."""
    if not zipfile.is_zipfile(path) or not _has_sparse_sheet(path):
        return {}
    from openpyxl import load_workbook

    sheets = {}
    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            if (count := (sheet.max_row or 0) * (sheet.max_column or 0)) > MIN_SPARSE_CELL_COUNT:
                extent = sheet.calculate_dimension()
                sheet.reset_dimensions()  # so that no row is padded to the last column
                rows = sheet.iter_rows(max_row=row_count, values_only=True)
                cells = [["" if cell is None else cell for cell in row] for row in rows]
                width = max(map(len, cells), default=0)
                cells = [row + [""] * (width - len(row)) for row in cells if width]
                sheets[sheet.title] = SparseSheet(cells, extent, count)
    return sheets


def _has_sparse_sheet(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as file:
                    match = _DIMENSION.search(file.read(4096))
                if match and _count_cells(*match.groups()) > max(
                    member.file_size, MIN_SPARSE_CELL_COUNT
                ):
                    return True
    return False


def _count_cells(last_column: bytes, last_row: bytes) -> int:
    """Return the size of the range from A1 to a cell.

    >>> _count_cells(b"AB", b"10")
    280
    """
    digits = (letter - ord("A") + 1 for letter in reversed(last_column))
    return sum(digit * 26**power for power, digit in enumerate(digits)) * int(last_row)
