"""Selection of the sheet and the header row in an Excel or OpenDocument workbook."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dagbai.exceptions import DagbaiError, quote_names
from dagbai.parsing.delimited import MAX_HEADER_LINE, NameNormalizer, score_header
from dagbai.parsing.names import format_cell, normalize_name
from dagbai.parsing.sparse_sheets import preview_sparse_sheets

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PREVIEW_ROW_COUNT = 2 * MAX_HEADER_LINE
MAX_CELL_COUNT = 50_000_000


class Worksheet(NamedTuple):
    names: list[str]
    rows: list[list[Any]]
    header_line: int
    match_count: int
    """The number of expected names in the header."""


def read_worksheet(
    path: Path,
    expected: Collection[str],
    error_type: type[DagbaiError],
    sheet_name: str | None = None,
    normalize: NameNormalizer = normalize_name,
) -> Worksheet:
    """Return the named sheet, or else the only one whose header resembles the expected names."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        with CalamineWorkbook.from_path(path) as workbook:

            @lru_cache(1)
            def load_sheet(name: str) -> Any:
                return workbook.get_sheet_by_name(name, load_merged_cells=False)

            sparse_sheets = preview_sparse_sheets(path, PREVIEW_ROW_COUNT)
            previews = {
                name: sparse_sheets[name].rows
                if name in sparse_sheets
                else load_sheet(name).to_python(False, PREVIEW_ROW_COUNT, preserve_errors=True)
                for name in workbook.sheet_names
                if not sheet_name or normalize_name(name) == normalize_name(sheet_name)
            }
            if not any(previews.values()):
                named = f" named {sheet_name!r}" if sheet_name else ""
                raise error_type(f"{path} has no sheet{named} with any rows.")
            keys = set(map(normalize, expected))
            sheets = {k: _split_at_header(v, keys, normalize) for k, v in previews.items() if v}
            name = _choose_sheet(path, sheets, keys, error_type)
            if name in sparse_sheets and sparse_sheets[name].cell_count > MAX_CELL_COUNT:
                raise error_type(
                    f"In {path}, the sheet {name!r} spans {sparse_sheets[name].extent}, over the "
                    f"limit of {MAX_CELL_COUNT:,} cells. Delete the cells outside the table."
                )
            rows = load_sheet(name).to_python(False, preserve_errors=True)
    except (CalamineError, OSError) as cause:
        raise error_type(f"Cannot read {path} as a workbook ({cause}). Check the file.") from None
    sheet = _split_at_header(rows, keys, normalize)
    return sheet._replace(
        rows=[[c.value if isinstance(c, CellError) else c for c in row] for row in sheet.rows]
    )


def _choose_sheet(
    path: Path, sheets: Mapping[str, Worksheet], keys: set[str], error_type: type[DagbaiError]
) -> str:
    best = max(sheets, key=lambda name: sheets[name].match_count)
    similar = [name for name, sheet in sheets.items() if _is_similar(sheet, sheets[best], keys)]
    if len(similar) > 1:
        raise error_type(
            f"In {path}, the sheets {quote_names(similar)} all fit: each has some or all of the "
            "expected columns. Name one with table, or merge them under one header."
        )
    return best


def _split_at_header(rows: list[list[Any]], keys: set[str], normalize: NameNormalizer) -> Worksheet:
    scores = [score_header(row, keys, normalize) for row in rows[:MAX_HEADER_LINE]]
    index = scores.index(max(scores))
    match_count = scores[index][0]
    columns = zip(*rows[:PREVIEW_ROW_COUNT], strict=False)
    if match_count < len(keys) and any(
        score_header(c, keys, normalize)[0] > match_count for c in columns
    ):
        match_count = 0  # a codebook, which lists the names down a column
    return Worksheet([*map(format_cell, rows[index])], rows[index + 1 :], index + 1, match_count)


def _is_similar(sheet: Worksheet, best: Worksheet, keys: set[str]) -> bool:
    """Return whether a sheet may hold more rows of the same table. A codebook does not."""
    if not sheet.match_count or not sheet.rows:
        return False
    if sheet.match_count >= min(max(2, best.match_count / 2), best.match_count):
        return True
    first_cells = {
        normalize_name(str(cell)) for row in sheet.rows[:MAX_HEADER_LINE] for cell in row
    }
    return len(sheet.names) == len(best.names) and keys.isdisjoint(first_cells)
