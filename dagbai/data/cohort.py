"""A cohort's table, with the columns that record its subsample."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dagbai.arrays import Bools, Floats
from dagbai.data.column import Column, ColumnSpec
from dagbai.data.exports import PROBABILITY_COLUMN, SAMPLED_COLUMN, WAVE_COLUMN
from dagbai.data.loading import ColumnSpecs, ParsedTable, parse_table, stack_tables
from dagbai.data.raw import RawTable
from dagbai.exceptions import DataError, SettingError
from dagbai.parsing.names import FALSE_WORDS, TRUE_WORDS, find_column, normalize_name


@dataclass(frozen=True)
class Cohort:
    """The subjects of one table. A column that the table lacks is missing for all of them."""

    parsed: ParsedTable
    columns: dict[str, Column]
    probability_name: str

    @classmethod
    def from_table(
        cls,
        table: RawTable,
        specs: ColumnSpecs,
        id_column: str | None,
        probability_name: str | None,
    ) -> Self:
        if probability_name not in (None, PROBABILITY_COLUMN) and table.has_columns([WAVE_COLUMN]):
            raise SettingError(
                f"sampling_probability={probability_name!r} predates the waves in {table.origin}, "
                f"whose probabilities are in {PROBABILITY_COLUMN!r}. Omit it."
            )
        required = {probability_name} if probability_name else set()
        probability_name = probability_name or PROBABILITY_COLUMN
        specs = {
            **specs,
            SAMPLED_COLUMN: ColumnSpec(name=SAMPLED_COLUMN),
            **{v: ColumnSpec(name=v, type="continuous") for v in (probability_name, WAVE_COLUMN)},
        }
        present = {k: spec for k, spec in specs.items() if k in required or table.has_columns([k])}
        parsed = parse_table(table, present, id_column)
        stack_tables([parsed], id_column)  # refuses repeated subjects
        empty = Column(np.full(len(parsed.row_indices), np.nan))
        return cls(parsed, dict.fromkeys(specs, empty) | parsed.columns, probability_name)

    def __len__(self) -> int:
        return len(self.parsed.row_indices)

    @property
    def waves(self) -> Floats:
        """Each subject's wave, or NaN."""
        return self.columns[WAVE_COLUMN].values

    def find_observed_rows(self, names: Iterable[str]) -> Bools:
        return np.logical_and.reduce([~np.isnan(self.columns[name].values) for name in names])

    def read_sampled_rows(self) -> Bools:
        column = self.columns[SAMPLED_COLUMN]
        values = column.list_distinct_values()
        keys = {normalize_name(column.get_label(value)): value for value in values}
        if unknown := sorted(keys.keys() - TRUE_WORDS - FALSE_WORDS):
            raise DataError(f"{SAMPLED_COLUMN!r} must be 1 or 0; got {unknown[0]!r}.")
        return np.isin(column.values, [keys[key] for key in keys.keys() & TRUE_WORDS])

    def read_probabilities(self) -> Floats:
        """Return each subject's probability of being in the earlier waves; 0 if it is empty."""
        values = np.nan_to_num(self.columns[self.probability_name].values)
        if len(invalid := values[(values < 0) | (values > 1)]):
            raise DataError(
                f"{self.probability_name!r} must be from 0 to 1; got {invalid[0]:g}. Give each "
                "subject's probability of having been sampled, not a weight or a percentage."
            )
        return values

    def build_frame(self, added_columns: dict[str, Floats], is_canonical: bool) -> pd.DataFrame:
        """Return every column of the table, with `added_columns` in place or at the end.

        With `is_canonical`, the parsed columns no longer depend on the file's dialect.
        """
        table, rows = self.parsed.table, self.parsed.row_indices
        cells = [
            each.iloc[rows].reset_index(drop=True)
            for each in table.read_cells(range(len(table.names)))
        ]
        names = list(table.names)
        canonical = {k: self.parsed.get_canonical_column(k).cells for k in self.parsed.columns}
        for name, values in ((canonical if is_canonical else {}) | added_columns).items():
            if indices := find_column(name, table.names, self.columns):
                cells[indices[0]] = pd.Series(values)
            else:
                names.append(name)
                cells.append(pd.Series(values))
        return pd.concat(cells, axis=1, ignore_index=True).set_axis(names, axis=1)
