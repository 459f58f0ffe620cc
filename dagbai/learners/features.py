"""Conversion of a node's columns to regression features."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column
from dagbai.learners.basis import Basis, build_basis

MAX_DISCRETE_VALUE_COUNT = 16  # columns with at most this many joint values are discrete
MAX_CELL_COUNT = 64
MIN_ROWS_PER_CELL = 10
MIN_INDICATOR_ROW_COUNT = 3  # a level with fewer rows has no indicator of its own
SLOPE_PENALTY, LEVEL_PENALTY = 1.0, 0.5  # ridge penalties, in equivalent rows
MAX_PLAIN_CATEGORY_COUNT = 12  # a column with more categories is a Grouping
MAX_GROUP_COUNT = 1000
MAX_DENSE_GROUP_COUNT = 64  # with more groups, absorbing their effects is faster
MAX_COLLINEAR_SHARE = 0.05  # of a column's variance that the columns before it leave
COLLINEARITY_ROW_COUNT = 2000


class Grouping(NamedTuple):
    """A column with many categories, or one of integers that may be unordered codes."""

    indices: Ints
    """Each row's group, from 1; 0 for a missing value."""
    is_declared: bool
    """Whether the column is known to be categorical."""
    is_learnable: bool = True
    """Whether the groups are few enough for a learner to fit an effect for each."""


class GroupEffects(NamedTuple):
    """An indicator for each of many groups, which is never built: a fit absorbs it."""

    indices: Ints
    """Each row's group; 0 for a row that has no indicator."""
    penalty: float

    @property
    def group_count(self) -> int:
        return int(self.indices.max())


class Terms(NamedTuple):
    """Features, one to a row of `matrix`, and the ridge penalty of each."""

    matrix: Floats
    penalty: Floats
    groups: GroupEffects | None = None

    @property
    def term_count(self) -> int:
        return len(self.matrix) + (self.groups.group_count if self.groups else 0)

    def expand_groups(self) -> "Terms":
        """Return the same terms, with every indicator in `matrix`."""
        if self.groups is None:
            return self
        indicators = build_terms(build_indicators(self.groups.indices - 1, 1), self.groups.penalty)
        return concatenate_terms([self._replace(groups=None), indicators], self.matrix.shape[1])


def build_terms(matrix: Floats, penalty: float) -> Terms:
    return Terms(matrix, np.full(len(matrix), penalty))


def build_group_terms(
    codes: Ints | Floats, penalty: float, min_row_count: int = MIN_INDICATOR_ROW_COUNT
) -> Terms:
    """Return the terms of `build_indicators`, as group effects if they are many."""
    frequent_codes = find_frequent_codes(codes, min_row_count)
    if len(frequent_codes) <= MAX_DENSE_GROUP_COUNT:
        return build_terms(build_indicators(codes, min_row_count), penalty)
    indices = np.where(
        np.isin(codes, frequent_codes), np.searchsorted(frequent_codes, codes) + 1, 0
    )
    return Terms(np.empty((0, len(codes))), np.empty(0), GroupEffects(indices, penalty))


def concatenate_terms(parts: Sequence[Terms], row_count: int) -> Terms:
    """Join terms in order. Of several group effects, only the largest stay absorbed."""
    all_groups = [part.groups for part in parts if part.groups]
    groups = max(all_groups, key=lambda each: each.group_count, default=None)
    parts = [part if part.groups is groups else part.expand_groups() for part in parts]
    parts = [part for part in parts if len(part.matrix)]
    if not parts:
        return Terms(np.empty((0, row_count)), np.empty(0), groups)
    if len(parts) == 1:
        return parts[0]._replace(groups=groups)
    return Terms(
        np.concatenate([part.matrix for part in parts]),
        np.concatenate([part.penalty for part in parts]),
        groups,
    )


def standardize_features(values: Floats) -> Floats:
    """Return each feature with mean 0 and variance 1, or 0 where it is missing or constant."""
    count = values.shape[-1]
    mean = values.sum(axis=-1, keepdims=True) / count
    if math.isnan(mean.sum()):
        is_observed = ~np.isnan(values)
        count = np.maximum(is_observed.sum(axis=-1), 1)
        mean = (np.nansum(values, axis=-1) / count)[..., None]
        values = np.where(is_observed, values, mean)
    centred = values - mean
    scale = np.sqrt(np.vecdot(centred, centred) / count)[..., None]
    centred *= 1 / np.where(scale > 1e-12 * np.abs(mean), scale, np.inf)
    return centred


def find_frequent_codes(codes: Ints | Floats, min_row_count: int = MIN_INDICATOR_ROW_COUNT) -> Ints:
    return np.flatnonzero(np.bincount(codes[codes >= 0].astype(int)) >= min_row_count)


def build_indicators(codes: Ints | Floats, min_row_count: int = MIN_INDICATOR_ROW_COUNT) -> Floats:
    """Return an indicator for each value that is not rare; a negative code or NaN has none."""
    return (codes == find_frequent_codes(codes, min_row_count)[:, None]).astype(float)


def compute_cell_indices(
    columns: Sequence[Floats] | Sequence[Ints], row_mask: Bools, max_count: int
) -> Ints | None:
    """Return each row's cell index (-1 outside `row_mask`), or None if over `max_count` cells."""
    first_rows = slice(2 * max_count)
    if any(
        len(set(column[first_rows][row_mask[first_rows]].tolist())) > max_count
        for column in columns
    ):
        return None
    codes = np.zeros(np.count_nonzero(row_mask), dtype=np.intp)
    for column in columns:
        column_codes, values = pd.factorize(column[row_mask])
        if len(values) > max_count:
            return None
        codes = codes * len(values) + values.argsort().argsort()[column_codes]
        cell_numbers = (np.bincount(codes) > 0).cumsum()
        if cell_numbers.max(initial=0) > max_count:
            return None
        codes = cell_numbers[codes] - 1
    cell_indices = np.full(len(row_mask), -1)
    cell_indices[row_mask] = codes
    return cell_indices


def _index_groups(values: Floats) -> Ints:
    return pd.factorize(values, sort=True)[0] + 1


def _has_many_categories(codes: Floats) -> bool:
    return bool(np.fmax.reduce(codes, initial=0) >= MAX_PLAIN_CATEGORY_COUNT)


class Variable:
    """One node's columns on a sample. Derived features are cached, and shared by all arms."""

    def __init__(
        self, node: str, columns: Mapping[str, Column], is_confounder: bool = False
    ) -> None:
        arrays = [column.values for column in columns.values()]
        values: Floats = np.array(arrays) if len(arrays) > 1 else arrays[0][None]
        views = zip(columns.items(), values, strict=True)  # so that the values are stored only once
        self.node, self.is_confounder = node, is_confounder
        self.columns = {name: Column(view, column.labels) for (name, column), view in views}
        is_number = [column.labels is None for column in columns.values()]
        self.numbers: Floats = values if all(is_number) else values[is_number]
        self.codes: Floats = values[:0] if all(is_number) else values[np.logical_not(is_number)]
        self.is_observed: Bools = ~reduce(np.logical_or, np.isnan(values))
        max_count = MAX_DISCRETE_VALUE_COUNT if any(is_number) else MAX_CELL_COUNT
        self.cell_indices = compute_cell_indices(list(values), self.is_observed, max_count)

    @cached_property
    def linear_terms(self) -> Terms:
        """Standardised numeric columns, and an indicator for each category."""
        return self._append_indicators(self.standardized_numbers, self.codes)

    @cached_property
    def standardized_numbers(self) -> Floats:
        return standardize_features(self.numbers)

    @cached_property
    def bases(self) -> list[Basis | None]:
        return [build_basis(values) for values in self.standardized_numbers]

    @cached_property
    def main_terms(self) -> Terms:
        """`linear_terms` without declared groupings, and with long tails as normal scores."""
        matrix = self.standardized_numbers.copy()
        for index, basis in enumerate(self.bases):
            if basis:
                matrix[index] = basis.line
        return self._append_indicators(
            matrix, [c for c in self.codes if not _has_many_categories(c)]
        )

    @cached_property
    def groupings(self) -> list[Grouping]:
        groupings = [
            Grouping(_index_groups(c), True) for c in self.codes if _has_many_categories(c)
        ]
        for values in self.numbers:
            if not (values[:20] % 1 > 0).any() and not (values % 1 > 0).any():
                indices = _index_groups(values)
                if 3 < indices.max() < len(values):
                    is_learnable = indices.max() <= min(MAX_GROUP_COUNT, len(values) / 2)
                    groupings.append(Grouping(indices, False, is_learnable))
        return groupings

    @cached_property
    def has_rare_value(self) -> bool:
        """Whether a discrete column is constant, or has a value too rare to learn from."""
        discrete = (v for v, basis in zip(self.numbers, self.bases, strict=True) if not basis)
        for values in (*self.codes, *discrete):
            counts = np.bincount(_index_groups(values))[1:]
            if len(counts) < 2 or counts.min() < 2 * MIN_INDICATOR_ROW_COUNT:
                return True
        return False

    def _append_indicators(self, numbers: Floats, codes: Iterable[Floats]) -> Terms:
        indicators = [build_group_terms(each, LEVEL_PENALTY) for each in codes]
        slopes = build_terms(numbers, SLOPE_PENALTY)
        return concatenate_terms([slopes, *indicators], numbers.shape[1]) if indicators else slopes

    @cached_property
    def indicator_terms(self) -> Terms:
        """An indicator for each value of a discrete node, unless `linear_terms` is saturated."""
        if self.cell_indices is None or self.cell_indices.max() <= self.linear_terms.term_count:
            return concatenate_terms([], len(self.is_observed))
        return build_terms(build_indicators(self.cell_indices), LEVEL_PENALTY)


class Features:
    """The variables of one regression."""

    def __init__(
        self, row_mask: Bools, covariates: Sequence[Variable], mediators: Sequence[Variable] = ()
    ) -> None:
        self.row_mask, self.covariates, self.mediators = row_mask, covariates, mediators
        self.variables = [*covariates, *mediators]

    def select_variables(self, variables: Collection[Variable]) -> "Features":
        selected = [variable for variable in self.variables if variable in variables]
        mediators = [variable for variable in selected if variable in self.mediators]
        if len(selected) == len(self.variables):
            return self
        return Features(self.row_mask, selected[: len(selected) - len(mediators)], mediators)

    @cached_property
    def combination_indices(self) -> Ints | None:
        """Each row's combination of values, if all variables are discrete and the cells are few."""
        codes = [
            variable.cell_indices
            for variable in self.variables
            if variable.cell_indices is not None
        ]
        if len(codes) == len(self.variables) == 1 and self.row_mask.all():
            return codes[0]
        if len(codes) < len(self.variables):
            return None
        return compute_cell_indices(codes, self.row_mask, MAX_CELL_COUNT)

    @cached_property
    def cell_indices(self) -> Ints | None:
        """The combinations, if there are several and they have enough rows on average."""
        max_count = max(int(self.row_mask.sum()) // MIN_ROWS_PER_CELL, MAX_DISCRETE_VALUE_COUNT)
        codes = self.combination_indices
        return codes if codes is not None and 0 < codes.max() < max_count else None

    @cached_property
    def linear_terms(self) -> Terms:
        """Main effects; with few cells, also each cell's departure from them.

        A front-door variance depends on the treatment's effect on each value of a discrete
        mediator, so those values always get indicators.
        """
        parts = [variable.linear_terms for variable in self.variables]
        parts += [mediator.indicator_terms for mediator in self.mediators]
        parts.append(self.whitened_terms)
        term_count = sum(part.term_count for part in parts)
        if self.cell_indices is not None and self.cell_indices.max() > term_count:
            parts.append(build_terms(build_indicators(self.cell_indices), LEVEL_PENALTY))
        return concatenate_terms(parts, len(self.row_mask))

    @cached_property
    def whitened_terms(self) -> Terms:
        """What each nearly collinear column adds to the others, at unit variance.

        A ridge penalty on the columns themselves would remove most of such a direction, although
        it may be the confounder.
        """
        row_count = len(self.row_mask)
        columns = [column for v in self.variables for column in v.standardized_numbers]
        rows = np.flatnonzero(self.row_mask)
        rows = rows[:: len(rows) // COLLINEARITY_ROW_COUNT + 1]
        if not 1 < len(columns) < len(rows) / 4:
            return concatenate_terms([], row_count)
        subsample = np.array([column[rows] for column in columns])
        subsample -= subsample.mean(axis=1, keepdims=True)
        covariance = subsample @ subsample.T / len(rows) + 1e-11 * np.eye(len(columns))
        factor = np.linalg.cholesky(covariance)
        residual_shares = np.square(factor.diagonal())
        is_collinear = (residual_shares > 1e-9) & (residual_shares < MAX_COLLINEAR_SHARE)
        if not is_collinear.any():
            return concatenate_terms([], row_count)
        whitened = np.linalg.inv(factor)[is_collinear] @ np.array(columns)
        whitened = np.where(self.row_mask, whitened - whitened[:, rows].mean(axis=1)[:, None], 0)
        return build_terms(whitened, SLOPE_PENALTY)

    @cached_property
    def design_matrix(self) -> Floats:
        """One row for each subject, for scikit-learn: unscaled numbers, then indicators."""
        numbers = [np.nan_to_num(variable.numbers) for variable in self.variables]
        indicators = [
            build_indicators(codes) for variable in self.variables for codes in variable.codes
        ]
        return np.concatenate([np.empty((0, len(self.row_mask))), *numbers, *indicators]).T.copy()
