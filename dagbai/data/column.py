"""A parsed column, and the specification that it is parsed by."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dagbai.arrays import Bools, Floats, Ints
from dagbai.settings import PARSER_VERSION

Role = Literal["treatment", "outcome", "other"]


@dataclass(frozen=True, slots=True)
class ColumnSpec:
    """What the graph and the settings say about one column."""

    name: str
    type: str | None = None
    """The node's `type` attribute: "categorical", "continuous" or None."""
    role: Role = "other"
    na_values: tuple[str, ...] = ()
    event: str | None = None
    parser_version: int = PARSER_VERSION
    is_cluster: bool = False


@dataclass(frozen=True, slots=True)
class DeclaredLevels:
    """The categories that a typed source declares: a pandas Categorical, or value labels."""

    labels: tuple[str, ...]
    is_ordered: bool = False
    codes: tuple[float, ...] = ()
    """The stored number of each label, if these are Stata or SPSS value labels."""
    is_coded: bool = False
    """Whether the order is only that of value labels' codes, even if `codes` were dropped."""

    def merge(self, other: DeclaredLevels | None) -> DeclaredLevels:
        """Return the levels of two batches. Codes are dropped if the batches disagree on them."""
        if other is None or other == self:
            return self
        is_ordered = self.is_ordered or other.is_ordered
        ordered_first = sorted([self, other], key=lambda levels: not levels.is_ordered)
        labels = tuple(dict.fromkeys(ordered_first[0].labels + ordered_first[1].labels))
        pairs = {
            pair for each in (self, other) for pair in zip(each.labels, each.codes, strict=False)
        }
        codes = dict(pairs)
        merged = DeclaredLevels(labels, is_ordered, is_coded=ordered_first[0].is_coded)
        if len(pairs) == len(codes) == len(set(codes.values())) == len(labels):
            return replace(merged, codes=tuple(codes[label] for label in labels))
        return merged


@dataclass(frozen=True, slots=True)
class Column:
    """Numbers, or indices into `labels` if the column is categorical. A missing value is NaN."""

    values: Floats
    labels: tuple[str, ...] | None = None
    declared: DeclaredLevels | None = None
    unit: str = ""
    """The unit or currency that the cells carried."""

    def list_distinct_values(self) -> Floats:
        """Return the observed values in ascending order. Two are found without sorting."""
        values = self.values
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        if low < high and not ((low < values) & (values < high)).any():
            return np.array([low, high])
        return np.unique(values[~np.isnan(values)])

    def __getitem__(self, rows: Ints | Bools | slice) -> Column:
        return Column(self.values[rows], self.labels, self.declared, self.unit)

    def get_label(self, value: float) -> str:
        return format_number(value) if self.labels is None else self.labels[int(value)]

    def to_cells(self) -> NDArray[Any]:
        """Return the numbers, or each row's label."""
        if self.labels is None:
            return self.values
        indices = np.nan_to_num(self.values, nan=-1).astype(int)
        return np.array([*self.labels, np.nan], object)[indices]


def format_number(value: float) -> str:
    return f"{value:.0f}" if 1e15 <= abs(value) < 1e20 else f"{value:.15g}"
