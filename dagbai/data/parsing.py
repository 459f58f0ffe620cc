"""Conversion of a column's cells to numbers or categories."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from dagbai.arrays import Floats
from dagbai.data.column import Column, ColumnSpec, format_number
from dagbai.data.levels import build_category_keys, is_boolean, order_levels
from dagbai.data.raw import RawColumn
from dagbai.exceptions import DataError, quote_names
from dagbai.parsing.names import (
    FALSE_WORDS,
    MISSING_MARKERS,
    TRUE_WORDS,
    format_cell,
    normalize_name,
)
from dagbai.parsing.numbers import (
    NumberFormatError,
    Quantity,
    is_currency,
    is_number,
    parse_quantity,
    resolve_numbers,
)

MAX_EXACT_INTEGER = 2**53
MAX_CATEGORIES_WITH_UNITS = 10  # more values such as "48 kg" are measurements, not dose groups

_NUMERIC_TYPES = ("floating", "integer", "mixed-integer-float", "decimal")
_TEMPORAL_TYPES = ("date", "datetime", "time", "timedelta")
_CODE = re.compile(r"[A-Za-z]+\d+|\d+([a-z]|[A-Z]+)|\(\d+\)")
_DILUTION = re.compile(r"1:\d+")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"\d\d?:\d\d(:\d\d\S*)?( ?[ap]m)?"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){{1,2}}|(19|20)\d\d-(0[1-9]|1[0-2])"
    rf"|(\d\d?[-. ]*)?{_MONTH}[-, ]*(\d\d?[, ]+)?(\d\d){{1,2}})([t ]{_TIME}.*)?|{_TIME}"
)


def parse_column(raw: RawColumn, spec: ColumnSpec) -> Column:
    """Return a column as numbers or categories, or raise DataError with the offending cell."""
    cells = raw.cells
    if spec.type is None and raw.declared:
        spec = replace(spec, type="categorical")
    is_temporal = cells.dtype.kind in "mM" or (
        cells.dtype == object and infer_dtype(cells) in _TEMPORAL_TYPES
    )
    if is_temporal and spec.type != "categorical":
        raise _build_date_error(spec)
    values = _cast_to_float(raw, spec)
    column = _TextParser(raw, spec).parse_cells() if values is None else Column(values)
    if column.labels is None:
        if codes := list_numeric_na_values(spec):
            column = replace(
                column, values=np.where(np.isin(column.values, codes), np.nan, column.values)
            )
        if spec.type == "categorical" or spec.event is not None:
            indices, levels = pd.factorize(column.values, sort=True)
            labels = tuple(map(format_number, levels))
            column = Column(np.where(indices < 0, np.nan, indices), labels)
    if column.labels is None:
        return column
    return order_levels(replace(column, declared=raw.declared), spec)


def list_numeric_na_values(spec: ColumnSpec) -> list[float]:
    quantities = (parse_quantity(normalize_name(text)) for text in spec.na_values)
    return [next(iter(q.values.values())) for q in quantities if q and not q.unit]


def _cast_to_float(raw: RawColumn, spec: ColumnSpec) -> Floats | None:
    """Return the cells as floats if a vectorized cast gives what `_TextParser` would."""
    cells = raw.cells
    values: Floats | None
    if cells.dtype == np.float64:
        return cells.to_numpy()  # without a copy
    if isinstance(cells.dtype, pd.StringDtype):
        values = None if spec.type == "categorical" else _cast_text(raw, spec)
    elif cells.dtype.kind in "biuf" or (
        cells.dtype == object and infer_dtype(cells) in _NUMERIC_TYPES
    ):
        values = None if raw.declared else cells.to_numpy(np.float64, na_value=np.nan)
    else:
        return None
    if values is None or np.fmax.reduce(np.abs(values), initial=0) >= MAX_EXACT_INTEGER:
        return None
    return values.astype(np.float64, copy=False)


def _cast_text(raw: RawColumn, spec: ColumnSpec) -> Floats | None:
    cells, number_format = raw.cells, raw.number_format
    if number_format.decimal != "." or number_format.is_assumed:
        if cells.str.contains(".", regex=False).any():
            return None
        if number_format.decimal == ",":
            cells = cells.str.replace(",", ".", regex=False)
    markers = [*MISSING_MARKERS, *map(str.upper, MISSING_MARKERS), *spec.na_values]
    for has_markers in (False, True):
        with suppress(ValueError):
            candidates = cells.mask(cells.isin(markers)) if has_markers else cells
            values = candidates.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
            has_padding = not (values[:100] % 1 > 0).any() and cells.str.match(r"0\d").any()
            return None if has_padding else values.astype(np.float64, copy=False)
    return None


class _TextParser:
    """Parses each distinct cell of a column once."""

    def __init__(self, raw: RawColumn, spec: ColumnSpec) -> None:
        self.raw, self.spec = raw, spec
        self.is_current = spec.parser_version > 1
        try:
            self.cell_indices, distinct_cells = pd.factorize(raw.cells)
        except TypeError:
            raise DataError(
                f"Column {spec.name!r} holds lists or records. Give one value."
            ) from None
        cells = distinct_cells.tolist()
        self.texts = [self._replace_code(" ".join(format_cell(cell).split())) for cell in cells]
        self.keys = build_category_keys(self.texts, spec.parser_version)
        missing_keys = self._list_missing_keys()
        self.counts = Counter[str]()
        self.spellings: dict[str, str] = {}
        self.quantities: dict[str, Quantity] = {}
        row_counts = np.bincount(self.cell_indices + 1, minlength=1)[1:].tolist()
        for cell, text, key, count in zip(cells, self.texts, self.keys, row_counts, strict=True):
            if key not in missing_keys:
                self.counts[key] += count
                self.spellings[key] = min(text, self.spellings.get(key, text))
                quantity = parse_quantity(key)
                if quantity and isinstance(cell, float):  # a typed number has no decimal mark
                    quantity = Quantity(dict.fromkeys(".,", cell), "")
                if quantity and (self.is_current or not quantity.unit):
                    self.quantities[key] = quantity

    def parse_cells(self) -> Column:
        keys = sorted(self.counts)
        self._validate_declared_codes()
        if is_boolean(set(keys)):
            labels = tuple(
                max((self.spellings[key] for key in keys if key in words), key=len, default=default)
                for words, default in ((FALSE_WORDS, "no"), (TRUE_WORDS, "yes"))
            )
            return Column(self._map_keys({key: float(key in TRUE_WORDS) for key in keys}), labels)
        if len(self.quantities) == len(keys) and (column := self._parse_numbers()):
            return column
        if self.spec.type != "categorical":
            self._validate_categories(keys)
        values = self._map_keys({key: float(index) for index, key in enumerate(keys)})
        return Column(values, tuple(self.spellings[key] for key in keys))

    def _replace_code(self, text: str) -> str:
        """Give a bare code, from a batch without value labels, the label that others declare."""
        declared = self.raw.declared
        if not (declared and declared.codes) or text in declared.labels:
            return text
        return dict(zip(map(format_cell, declared.codes), declared.labels, strict=True)).get(
            text, text
        )

    def _validate_declared_codes(self) -> None:
        """Refuse a bare code without a label: its batch may use the other codes differently too."""
        declared = self.raw.declared
        if not declared or declared.labels == tuple(map(format_number, declared.codes)):
            return
        labels = dict(zip(declared.labels, declared.codes, strict=False))
        known = set(map(normalize_name, labels))
        unknown = [key for key in self.counts if key not in known and is_number(key)]
        if labels and unknown:
            pairs = [f"{code:g} = {label}" for label, code in labels.items()]
            raise DataError(
                f"Column {self.spec.name!r} has {self._describe_cell(unknown)}, but its value "
                f"labels elsewhere are {quote_names(pairs)}. "
                "Use the same codes, or the labels, in every table."
            )

    def _list_missing_keys(self) -> set[str]:
        """NA is a category among other categories, if it is typed text or they are codes too."""
        stated = set(map(normalize_name, self.spec.na_values))
        missing_keys = stated | MISSING_MARKERS
        if "NA" not in self.texts or "na" in stated or not self.is_current:
            return missing_keys
        others = {k: t for k, t in zip(self.keys, self.texts, strict=True) if k not in missing_keys}
        if is_boolean(set(others)) or all(map(parse_quantity, others)):
            return missing_keys
        are_codes = all(re.fullmatch("[A-Z]{2,5}", text) for text in others.values())
        is_category = self.spec.role == "other" and (self.raw.has_typed_text or are_codes)
        is_level = self.spec.role != "other" and self.raw.has_typed_text and len(others) != 2
        return missing_keys - {"na"} if is_category or is_level else missing_keys

    def _parse_numbers(self) -> Column | None:
        """Return the numbers, unless their units differ or they are codes."""
        spec = self.spec
        units = {quantity.unit for quantity in self.quantities.values()}
        if any(map(is_currency, units)):
            units.discard("")
        unit = units.pop() if len(units) == 1 else ""
        has_levels = spec.type == "categorical" or (spec.role == "treatment" and not spec.type)
        if units or (unit and has_levels) or self._has_code_spellings():
            return None
        try:
            numbers = resolve_numbers(self.quantities, self.counts, self.raw.number_format)
        except NumberFormatError as error:
            if spec.type == "categorical":
                return None
            raise DataError(
                f"Column {spec.name!r} has {self._describe_cell([error.text])}, {error}. Set "
                "decimal (--decimal) to '.' or ',', and write every number with that mark."
            ) from None
        return None if self._has_codes(numbers) else Column(self._map_keys(numbers), unit=unit)

    def _has_code_spellings(self) -> bool:
        """Return whether the cells are a few codes such as FR1, 2A or (1), and not amounts."""
        level_count, spec = len(self.counts), self.spec
        if spec.type == "continuous" or not 0 < level_count <= MAX_CATEGORIES_WITH_UNITS:
            return False
        if spec.role == "outcome" and self.counts.total() < 2 * level_count:
            return False  # a small batch of measurements
        return all(map(_CODE.fullmatch, self.spellings.values()))

    def _has_codes(self, numbers: Mapping[str, float]) -> bool:
        """Return whether distinct codes would merge as numbers: 250.1 and 250.10, 01 and 1."""
        if self.spec.type == "continuous":
            return False
        decimals = [value for key, value in numbers.items() if "." in key]
        if self.spec.type == "categorical" and len(set(decimals)) < len(decimals):
            return True
        if not self.is_current or (self.spec.type is None and self.spec.role != "other"):
            return False
        integers = [value for key, value in numbers.items() if key.isdecimal()]
        return len(set(integers)) < len(integers) or max(integers, default=0) >= MAX_EXACT_INTEGER

    def _validate_categories(self, keys: Sequence[str]) -> None:
        """Refuse dates, and measurements that a stray word or unit would turn into categories."""
        spec = self.spec
        dates = [key for key in keys if _DATE.fullmatch(key)]
        are_dilutions = len(dates) <= MAX_CATEGORIES_WITH_UNITS and all(
            map(_DILUTION.fullmatch, dates)
        )
        if self.is_current and 2 * len(dates) > len(keys) and not are_dilutions:
            raise _build_date_error(spec)
        by_unit: dict[str, list[str]] = {}
        for key, quantity in self.quantities.items():
            by_unit.setdefault(quantity.unit, []).append(key)
        largest_group: list[str] = max(by_unit.values(), key=len, default=[])
        numeric_keys = set(largest_group)
        other_keys = [key for key in keys if key not in numeric_keys]
        if len(numeric_keys) <= MAX_CATEGORIES_WITH_UNITS and spec.type is None:
            numeric_keys = set(by_unit.get("", []))
            other_keys = [key for key in keys if key not in numeric_keys]
        numeric_count = sum(self.counts[key] for key in numeric_keys)
        is_mostly_numeric = 2 * numeric_count >= self.counts.total() or (
            2 * len(self.quantities) > len(keys)
            and (2 * len(numeric_keys) > len(keys) or len(numeric_keys) > MAX_CATEGORIES_WITH_UNITS)
        )
        if other_keys and (spec.type == "continuous" or is_mostly_numeric):
            raise DataError(
                f"Column {spec.name!r} should hold numbers, but has "
                f"{self._describe_cell(other_keys)}. Write all its numbers in one unit; or name "
                "the cell in na_values (--na-values) if it means a missing value; or give the "
                "node type=categorical."
            )

    def _map_keys(self, value_by_key: Mapping[str, float]) -> Floats:
        values = [value_by_key.get(key, np.nan) for key in self.keys]
        return np.array([*values, np.nan])[self.cell_indices]

    def _describe_cell(self, keys: Sequence[str]) -> str:
        """Return the text and the location of the first cell that has one of these keys."""
        row = int(np.argmax(self._map_keys(dict.fromkeys(keys, 1.0)) == 1))
        return f"{quote_names([self.texts[self.cell_indices[row]]])} in {self.raw.locate_row(row)}"


def _build_date_error(spec: ColumnSpec) -> DataError:
    return DataError(
        f"Column {spec.name!r} holds dates or times. Convert it to a number, such as days since "
        "enrolment, or give the node type=categorical."
    )
