"""Comparison of names and category labels, independent of letter case and whitespace."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from dagbai.exceptions import DataError, quote_names, suggest_name

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet evaluates such a cell
MISSING_MARKERS = frozenset({"", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"})
TRUE_WORDS = frozenset({"yes", "y", "true", "t", "1"})
FALSE_WORDS = frozenset({"no", "n", "false", "f", "0"})
_ZERO_WIDTH = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


def normalize_name(name: str) -> str:
    """Return a comparison key: case-folded, with single spaces and no spreadsheet text prefix.

    >>> normalize_name(" Blood\\u00a0 Pressure ")
    'blood pressure'
    """
    if not name.isascii():
        name = unicodedata.normalize("NFKC", _ZERO_WIDTH.sub("", name))
    name = " ".join(name.strip("\0").split())
    if name[:1] == "'" and name[1:2] in FORMULA_PREFIXES:
        name = name[1:]
    return name.casefold()


def format_cell(cell: object) -> str:
    """Return a cell as text, identically for the stored values 7 and 7.0."""
    return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else str(cell)


def normalize_id(cell: object) -> str:
    """Return a subject ID's comparison key, which survives a round trip through a spreadsheet.

    >>> [normalize_id(cell) for cell in ("01001", "1001.0", 1001.0, "12.10")]
    ['1001', '1001', '1001', '12.10']
    """
    text = normalize_name(format_cell(cell))
    integer = re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", text)
    return integer[1] if integer else text


def find_column(column: str, names: Sequence[str], reserved: Collection[str] = ()) -> list[int]:
    """Return the indices of exact matches, or else of normalized matches outside `reserved`."""
    exact = [index for index, name in enumerate(names) if name == column]
    if exact:
        return exact
    key = normalize_name(column)
    return [
        i for i, name in enumerate(names) if normalize_name(name) == key and name not in reserved
    ]


def match_columns(expected: Collection[str], names: Sequence[str], origin: str) -> dict[str, int]:
    """Return the index in `names` of each expected column, or raise DataError."""
    indices = {}
    for column in expected:
        matches = find_column(column, names, expected)
        if not matches:
            suggestion = suggest_name(column, (name for name in names if name not in expected))
            raise DataError(
                f"{origin} has no column {column!r}.{suggestion} Add or rename the column. "
                "If it is a node that cannot be measured, mark it latent."
            )
        if len(matches) > 1:
            raise DataError(
                f"{origin} has {len(matches)} columns for {column!r}: "
                f"{quote_names(names[index] for index in matches)}. Rename all but one."
            )
        indices[column] = matches[0]
    return indices
