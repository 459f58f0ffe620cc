"""The dialect of a delimited text file: its separator, header row and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dagbai.exceptions import DagbaiError, quote_names
from dagbai.parsing.files import build_decoding_error, open_text
from dagbai.parsing.names import MISSING_MARKERS, normalize_name
from dagbai.parsing.numbers import NumberFormat, infer_number_format, is_number, parse_quantity

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50
SAMPLE_LINE_COUNT, MAX_SAMPLE_CELL_COUNT = 250, 3000
TYPE_SAMPLE_ROW_COUNT = 9

NameNormalizer = Callable[[str], str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    path: Path
    encoding: str | None
    separator: str
    names: list[str]
    header_line: int
    """The number of the line on which the header ends."""
    number_format: NumberFormat
    numeric_indices: list[int]
    """The columns in which most of the first rows hold a number."""
    quotes_numbers: bool
    """Whether numbers are quoted too, in which case quotes do not identify text."""


def detect_dialect(
    path: Path,
    expected: Collection[str],
    error_type: type[DagbaiError],
    encoding: str | None = None,
    normalize: NameNormalizer = normalize_name,
) -> Dialect:
    """Take as header the first row that, under some separator, has the most expected names."""
    with open_text(path, error_type, encoding) as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, SAMPLE_LINE_COUNT)]
    if lines and "\0" in lines[0]:
        raise build_decoding_error(path, error_type, encoding)
    keys = set(map(normalize, expected))
    candidates = []
    for separator in SEPARATORS + " ":
        for line_number, names in _list_header_candidates(lines[:MAX_HEADER_LINE], separator):
            match_count, width = score_header(names, keys, normalize)
            score = match_count, separator != " ", width, -line_number
            candidates.append((score, separator, line_number, names))
    for _, separator, header_line, names in sorted(candidates, key=lambda c: c[0], reverse=True):
        rows = [cells for _, cells in _split_lines(lines[header_line:], separator)]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
        # Spaces also separate the words of a title, so the rows below must have the same width.
        if separator != " " or (len(names) > 1 and width - len(names) in (0, 1)):
            break
    else:
        raise error_type(f"{path} is empty. It needs a header row with {quote_names(expected)}.")
    rows = [row for row in rows if len(row) == width]
    if width == len(names) + 1:
        names = _name_extra_column(names, rows, separator)
    used = [i for i, name in enumerate(names[:width]) if normalize(name) in keys]
    cells = islice((normalize_name(row[i]) for row in rows for i in used), MAX_SAMPLE_CELL_COUNT)
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines[header_line:]))
    return Dialect(
        path=path,
        encoding=encoding,
        separator=separator,
        names=names,
        header_line=header_line,
        number_format=infer_number_format(cells, separator),
        numeric_indices=_find_numeric_columns(rows[:TYPE_SAMPLE_ROW_COUNT]),
        quotes_numbers=re.search(r"\d", unquoted) is None,
    )


def score_header(
    row: Sequence[object], keys: set[str], normalize: NameNormalizer = normalize_name
) -> tuple[int, int]:
    """Return the number of normalized expected names in a row, and its number of filled cells."""
    names = [normalize(str(cell)) for cell in row if cell != ""]
    return len(keys.intersection(names)), len(names)


def iter_records(
    dialect: Dialect, error_type: type[DagbaiError], errors: str = "strict"
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each record, and refuse a quote that absorbs rows."""
    lines: list[str] = []

    def track_lines(file: Iterable[str]) -> Iterator[str]:
        for line in islice(file, dialect.header_line, None):
            lines.append(line)
            yield line

    line_number = dialect.header_line + 1
    with open_text(dialect.path, error_type, dialect.encoding, errors) as file:
        reader = csv.reader(
            track_lines(file), delimiter=dialect.separator, skipinitialspace=True, strict=True
        )
        while True:
            try:
                cells, is_malformed = next(reader), False
            except StopIteration:
                return
            except csv.Error:
                cells, is_malformed = split_line(lines[0], dialect.separator), True
            if len(lines) > 1 and (is_malformed or _count_full_rows(lines, dialect) > 1):
                raise error_type(
                    f"Line {line_number} of {dialect.path} has an unmatched quote, which would "
                    "absorb the rows below it. Remove the quote, or double it in a quoted cell."
                )
            yield line_number, cells
            line_number += len(lines)
            lines.clear()


def is_note(cells: Sequence[str]) -> bool:
    """Return whether a row is a comment, such as "Source: registry, 2020", and not a record."""
    first, *others = (cell.strip() for cell in cells or [""])
    if not any(others):
        return not is_number(first)
    return re.search(r"^[#*]\D|: |(?:\S+ ){3}", first) is not None


def _count_full_rows(lines: Iterable[str], dialect: Dialect) -> int:
    """Count the lines with a record's number of cells, and no prose in place of all its numbers."""
    rows = (line.replace('"', "").split(dialect.separator) for line in lines)
    return sum(
        len(row) >= len(dialect.names)
        and not (
            dialect.numeric_indices
            and all(_is_prose(cell) for i in dialect.numeric_indices for cell in row[i : i + 1])
        )
        for row in rows
    )


def _is_prose(cell: str) -> bool:
    text = normalize_name(cell)
    return text not in MISSING_MARKERS and parse_quantity(text) is None


def _find_numeric_columns(rows: list[list[str]]) -> list[int]:
    return [
        index
        for index, cells in enumerate(zip(*rows, strict=True))
        if 2 * sum(is_number(cell.strip()) for cell in cells) > len(cells)
    ]


def _list_header_candidates(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """List records, since a header cell may wrap, and lines, since a title may leave a quote."""
    candidates = _split_lines(lines, separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        for cells in reader:
            if any("\n" in cell for cell in cells):
                candidates.append((reader.line_num, cells))
    return candidates


def _split_lines(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    rows = enumerate((split_line(line, separator) for line in lines), 1)
    return [(line_number, cells) for line_number, cells in rows if any(cells)]


def split_line(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.rstrip(" \n")], delimiter=separator, skipinitialspace=True))
    return [line]


def _name_extra_column(names: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """Account for a trailing separator on every row, or for R's unnamed column of row names."""
    if not any(row[-1].strip() for row in rows):
        return [*names, ""]
    row_names = [row[0].strip() for row in rows]
    are_unique = len(set(row_names)) == len(row_names) > 2
    if are_unique and (separator in " \t" or all(map(str.isdecimal, row_names))):
        return ["", *names]
    return names
