"""Price files: delimited text or workbooks with the columns item, cost and covers."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dagbai.exceptions import CostError, quote_names
from dagbai.parsing.delimited import detect_dialect, is_note, iter_records
from dagbai.parsing.names import format_cell, normalize_name
from dagbai.parsing.numbers import (
    NumberFormat,
    NumberFormatError,
    is_currency,
    parse_quantity,
    resolve_numbers,
)
from dagbai.parsing.workbook import WORKBOOK_SUFFIXES, read_worksheet

_COLUMNS = ("item", "cost", "covers")
_SUMMARY_ITEM = re.compile(r"(grand |sub-?)?(total|sum|mean|average)s?:?")
_CURRENCY_ALIASES = {"us$": "$", "usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£"}
_CURRENCY_NAMES = {
    "$": ("us$", "r$", "dollar", "usd", "cad", "aud", "nzd", "mxn", "brl"),
    "€": ("eur", "euro"),
    "£": ("gbp",),
    "¥": ("jpy", "cny"),
    "₹": ("inr",),
    "₩": ("krw",),
    "kr": ("sek", "nok", "dkk"),
    "fr": ("chf",),
    "ft": ("huf",),
    "kč": ("czk",),
    "zł": ("pln",),
}


class PriceRow(NamedTuple):
    item: str
    cost: object
    """A number, or the cell's text if it is not one."""
    covers: str = ""


def read_price_file(
    path: Path, encoding: str | None, is_node: Callable[[str], bool]
) -> list[PriceRow]:
    """Return the priced rows of the file, skipping label rows, totals and footnotes."""
    separator, number_format = ",", NumberFormat()
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheet = read_worksheet(path, _COLUMNS, CostError, normalize=_normalize_header)
        header = sheet.names
        texts = ([*map(format_cell, row)] for row in sheet.rows)
        records = list(enumerate(texts, sheet.header_line + 1))
    else:
        dialect = detect_dialect(path, _COLUMNS, CostError, encoding, _normalize_header)
        header, separator, number_format = dialect.names, dialect.separator, dialect.number_format
        records = list(iter_records(dialect, CostError))
    names = list(map(_normalize_header, header))
    if names.count("item") != 1 or names.count("cost") != 1:
        raise CostError(
            f"{path} needs a header row with the columns item, cost and (for bundles) covers, "
            f"once each, but has {quote_names(header)}."
        )
    rows: list[tuple[str, str, str]] = []
    for line_number, cells in records:
        by_name = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        item, cost, covers = (by_name.get(name, "") for name in _COLUMNS)
        if not (item or cost or covers):
            continue
        if not is_node(item):
            has_price = parse_quantity(normalize_name(cost)) is not None
            has_members = any(map(is_node, [covers, *re.findall(r'[^\s",;|]+', covers)]))
            is_summary = _SUMMARY_ITEM.fullmatch(normalize_name(item)) or not item
            is_label = not has_price and not rows
            is_footnote = is_note(cells) and (not has_price or ": " in item)
            if not has_members and (is_summary or is_label or is_footnote):
                continue
        if any(cell.strip() for cell in cells[len(names) :]):
            raise CostError(
                f"Line {line_number} of {path} has more cells than the header. "
                f"Put quotes around a cell that contains {separator!r}."
            )
        rows.append((item, cost, covers))
    cost_header = header[names.index("cost")]
    amounts = _parse_amounts([cost for _, cost, _ in rows], cost_header, number_format, path)
    return [
        PriceRow(item, amounts.get(normalize_name(cost), cost), covers)
        for item, cost, covers in rows
    ]


def _normalize_header(name: str) -> str:
    """Normalise a column name; "Cost (USD)", "cost_eur" and "Unit price in €" become "cost"."""
    key = normalize_name(name)
    match = re.fullmatch(
        r"(?:unit[ _])?(?:cost|price)s?(?:[ _]per[ _]\w+)?(?:[ _/,]+(?:in )?(.+)| ?([(\[].*))?", key
    )
    if match and (not match[1] or match[1][0] in "([" or is_currency(match[1])):
        return "cost"
    return key


def _list_header_currencies(header: str) -> list[str]:
    words = re.split(r"[\s_/,()\[\]]+", normalize_name(header))
    return [word.removesuffix("s") for word in words if is_currency(word)]


def _are_different_currencies(first: str, second: str) -> bool:
    """Return whether two spellings cannot name one currency, as "cad" and "$" can."""
    if all(re.fullmatch("[a-z]{3}", unit) for unit in (first, second)):
        return first != second
    symbols = [
        next(
            (symbol for symbol, names in _CURRENCY_NAMES.items() if unit in (symbol, *names)), None
        )
        for unit in (first, second)
    ]
    return None not in symbols and symbols[0] != symbols[1]


def _parse_amounts(
    cells: list[str], header: str, number_format: NumberFormat, path: Path
) -> dict[str, float]:
    counts = Counter(map(normalize_name, cells))
    quantities = {}
    for text in counts:
        # Any three capitals are a currency code, such as NGN, on either side of the amount.
        spelling = next(cell for cell in cells if normalize_name(cell) == text)
        code = re.search(r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z$])", spelling)
        quantity = parse_quantity(normalize_name(spelling.replace(code[0], "")) if code else text)
        if quantity and (not quantity.unit or is_currency(quantity.unit)):
            quantities[text] = quantity._replace(unit=code[0].lower()) if code else quantity
    currencies = {_CURRENCY_ALIASES.get(q.unit, q.unit) for q in quantities.values() if q.unit}
    if len(currencies) > 1:
        raise CostError(
            f"{path} mixes the currencies {quote_names(sorted(currencies))}. Convert to one."
        )
    for stated in _list_header_currencies(header):
        for unit in {quantity.unit for quantity in quantities.values()}:
            if _are_different_currencies(stated, unit):
                raise CostError(
                    f"{path} mixes currencies: the header is {header!r}, but a price is in "
                    f"{unit!r}. Convert to one."
                )
    try:
        return resolve_numbers(quantities, counts, number_format)
    except NumberFormatError as error:
        raise CostError(
            f"{path} has the price {error.text!r}, {error}. Write every price with the same "
            "decimal mark, and without a thousands separator."
        ) from None
