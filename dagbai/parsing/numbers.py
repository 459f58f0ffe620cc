"""Numbers in text: decimal marks, digit grouping, currencies and units."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

MIN_EVIDENCE_SHARE = 0.05  # a decimal mark needs one unambiguous cell for twenty ambiguous ones

_CURRENCY = (
    r"(?:[a-z]{0,3}[$¢-¥\u0e3f\u20a0-\u20c0]|kr|zł|kč|ft|rs|rp|rm|fr|lei|euros?|dollars?"
    r"|usd|eur|gbp|chf|jpy|cny|inr|brl|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|mxn|zar|krw)\.?"
)
_QUANTITY = re.compile(
    rf"(?P<sign>[-+−]?)(?:(?P<currency>{_CURRENCY}) ?(?P<inner_sign>[-+−]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?(?:[.,]?e[-+]?\d+|[.,](?!-))?)(?:[.,]-)?"
    r" ?(?P<unit>(?:[^\W\d_]|[%‰°$¢-¥\u20a0-\u20c0])(?:(?!\d\d)[^-+<>=,;()]){0,15})?"
)
_DIGIT_PATTERNS = {
    mark: re.compile(
        rf"((\d+|[1-9]\d{{0,2}}(([{grouping} '’]\d{{3}})+|(,\d\d)+,\d{{3}}))"
        rf"([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"
    )
    for mark, grouping in (".,", ",.")
}


class Quantity(NamedTuple):
    """A cell's value under each decimal mark that it admits, and its unit or currency."""

    values: dict[str, float]
    unit: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


@dataclass(frozen=True, slots=True)
class NumberFormat:
    """What a file says about the decimal mark of a column that does not settle its own."""

    decimal: str | None = "."
    is_stated: bool = False
    """Whether the user gave `decimal`, which then overrides the cells."""
    is_assumed: bool = False
    """Whether `decimal` is only the convention for the separator."""


class NumberFormatError(ValueError):
    """A cell's decimal mark is ambiguous, or conflicts with its column's."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(problem)
        self.text = text


def parse_quantity(text: str) -> Quantity | None:
    """Parse the output of `normalize_name`, or return None if it is not a number.

    >>> parse_quantity("$1,200")
    Quantity(values={'.': 1200.0, ',': 1.2}, unit='$')
    >>> parse_quantity("48 years").unit, parse_quantity("18-24")
    ('year', None)
    """
    is_bracketed = text.startswith("(") and text.endswith(")")  # an accountant's negative amount
    match = _QUANTITY.fullmatch(text[1:-1] if is_bracketed else text)
    if match is None or (match["currency"] and match["unit"]):
        return None
    digits = match["digits"]
    is_negative = is_bracketed or (match["sign"] or match["inner_sign"]) in ("-", "−")
    values = {}
    for mark, pattern in _DIGIT_PATTERNS.items():
        if pattern.fullmatch(digits):
            value = float(re.sub(rf"[^-+\de{mark}]", "", digits).replace(",", "."))
            values[mark] = -value if is_negative else value
    unit = (match["currency"] or match["unit"] or "").rstrip(".")
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    return Quantity(values, singular) if values else None


def is_number(text: str) -> bool:
    """Return whether `text` is a number without a unit."""
    quantity = parse_quantity(text)
    return quantity is not None and not quantity.unit


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def infer_number_format(cells: Iterable[str], separator: str) -> NumberFormat:
    """Return the decimal mark of a file, from a sample of normalized cells of its used columns."""
    quantities = [(quantity, 1) for quantity in map(parse_quantity, cells) if quantity]
    decimal = _infer_decimal_mark(quantities)
    if decimal or separator == ",":
        return NumberFormat(decimal or ".")
    return NumberFormat(None if separator == ";" else ".", is_assumed=True)


def resolve_numbers(
    quantities: Mapping[str, Quantity], counts: Mapping[str, int], file_format: NumberFormat
) -> dict[str, float]:
    """Return the value of each distinct cell of one column, under a single decimal mark.

    `counts` gives each cell's number of rows. Raises NumberFormatError rather than guess.
    """
    weighted = [(quantity, counts[text]) for text, quantity in quantities.items()]
    ambiguous = [text for text, quantity in quantities.items() if quantity.is_ambiguous]
    decimal = None if file_format.is_stated else _infer_decimal_mark(weighted)
    if decimal is not None and file_format.decimal not in (None, decimal):
        contested_count = sum(
            counts[text] for text in ambiguous if str(file_format.decimal) in text
        )
        vote_count = sum(count for quantity, count in weighted if len(quantity.values) == 1)
        if not file_format.is_assumed and contested_count >= vote_count:
            decimal = file_format.decimal  # so that the dissenting cell is refused below
    elif decimal is None:
        decimal = file_format.decimal
        # 727 beside 1.032, or any 1,032, contradicts the convention of a decimal point.
        has_hundreds = any(re.fullmatch(r"\D*\d{3}\D*", text) for text in quantities)
        if file_format.is_assumed and any(has_hundreds or "," in text for text in ambiguous):
            decimal = None
    if decimal is None and ambiguous:
        raise NumberFormatError(ambiguous[0], "whose separator may mark decimals or thousands")
    decimal = decimal or "."
    for text, quantity in quantities.items():
        if decimal not in quantity.values:
            raise NumberFormatError(
                text, f"but the other numbers have the decimal mark {decimal!r}"
            )
    return {text: quantity.values[decimal] for text, quantity in quantities.items()}


def _infer_decimal_mark(quantities: Iterable[tuple[Quantity, int]]) -> str | None:
    """Return the mark that most unambiguous cells require, unless they are few or divided."""
    votes, ambiguous_count = Counter[str](), 0
    for quantity, count in quantities:
        if len(quantity.values) == 1:
            votes[next(iter(quantity.values))] += count
        elif quantity.is_ambiguous:
            ambiguous_count += count
    for mark, count in votes.most_common(1):
        is_divided = ambiguous_count and votes.total() - count > MIN_EVIDENCE_SHARE * count
        if count >= MIN_EVIDENCE_SHARE * ambiguous_count and not is_divided:
            return mark
    return None
