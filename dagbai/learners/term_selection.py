"""The terms of an adaptive regression, and the rules that add to them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import (
    LEVEL_PENALTY,
    SLOPE_PENALTY,
    Grouping,
    Terms,
    build_group_terms,
    build_indicators,
    build_terms,
    concatenate_terms,
    standardize_features,
)
from dagbai.learners.groups import MIN_CODE_Z, estimate_group_variance, remove_smooth_part
from dagbai.learners.linear import (
    POOLING,
)
from dagbai.learners.score_tests import (
    compute_cell_chi2,
    compute_curve_chi2,
    compute_level_slope_chi2,
    compute_product_chi2,
    is_significant,
)
from dagbai.learners.steps import TailStep, compute_tail_chi2, find_tail_step

MAX_ADDED_TERMS = 160
MIN_ROWS_PER_ADDED_TERM = 12
MAX_PRODUCT_FACTORS = 48  # terms whose pairwise products are tested
MAX_PRODUCTS_PER_ROUND = 24
MAX_PRODUCT_MAGNITUDE = 10  # in standard deviations

# Thresholds on a test's χ², at a significance level of about 1%.
CURVE_CHI2 = 3.0  # for each curve
FIRST_CURVE_CHI2 = 3.5  # in addition, for a column's first curve of a round
LEVEL_SLOPE_CHI2 = 5.0
STEP_CHI2 = 10.0  # for a step in one column's tails; more columns raise it
PRODUCT_CHI2_MARGIN = 4  # above the expected maximum under the null hypothesis
MAX_UNADJUSTED_TEST_COUNT = 16  # of columns or of slopes
MAX_RETESTED_COUNT = 32  # of columns; a wider model shares tests with similar ones

MAX_PRODUCT_CHI2_RATIO = 10  # of a round's largest χ² to that of any other selected product
SMALL_SAMPLE_ROW_COUNT = 500  # above this FIRST_CURVE_CHI2 decays, as a null curve costs little
SMOOTH_CURVE_COUNT = 4  # a step must have twice the χ² of so many curves
NULL_TERM_CHI2 = 2.5  # the χ² of a curve that is selected although its coefficient is 0

MIN_UNLEARNED_Z = 3.0
FIXED_EFFECT_PENALTY = 0.01
MAX_UNLEARNED_SHARE = 0.999


class _SelectedTerm(NamedTuple):
    """A term's values, and the ratio of its χ² to that of a selected null term."""

    values: Floats
    chi2_ratio: float


class TermSelection:
    """The terms selected so far. Rows are sorted by treatment level, so each level is a slice."""

    def __init__(self, task: NuisanceTask, is_linear: bool) -> None:
        features, variables = task.features, task.features.variables
        self.row_weight, self.summary, self.is_linear = task.row_weight, task.summary, is_linear
        self.is_weighted = task.weights is not None
        self.level_slices = task.folds.level_slices if task.is_by_level else [slice(None)]
        parts = [*(variable.main_terms for variable in variables), features.whitened_terms]
        # Shrinking a confounder's groups would leave a share of the confounding in every group.
        self.untested_groupings: list[tuple[Grouping, bool]] = []
        for variable in variables:
            is_fixed = is_linear and variable.is_confounder
            for grouping in variable.groupings:
                if is_fixed and grouping.is_declared:
                    parts.append(_build_group_terms(grouping, FIXED_EFFECT_PENALTY))
                elif grouping.is_learnable:
                    self.untested_groupings.append((grouping, is_fixed))
        if not task.is_by_level:
            # A front-door variance depends on the treatment's effect on each mediator value.
            parts += [mediator.indicator_terms for mediator in features.mediators]
        self.terms = concatenate_terms(parts, len(self.row_weight))
        self.has_level_slopes = np.zeros(len(self.terms.matrix), bool)
        self.has_level_groups = False
        self.remaining_term_count = min(
            int(self.row_weight.sum()) // MIN_ROWS_PER_ADDED_TERM, MAX_ADDED_TERMS
        )
        self.bases = [basis for variable in variables for basis in variable.bases if basis]
        self.selected_curve_counts = np.zeros(len(self.bases), int)
        self.null_columns = task.null_columns if len(self.bases) > MAX_RETESTED_COUNT else None
        self.step_threshold = STEP_CHI2 + 2 * math.log(len(self.bases) or 1)
        self.selected_steps: set[tuple[int, bytes]] = set()
        self.unselected_steps: dict[int, TailStep] = {}
        self.selected_products: set[tuple[int, int]] = set()
        groupings = [variable.cell_indices for variable in variables if len(variable.columns) > 1]
        groupings.append(features.cell_indices)
        self.cell_groupings = [
            cell_indices for cell_indices in groupings if cell_indices is not None
        ]

    @property
    def pooling(self) -> Floats:
        penalty, is_by_level = self.terms.penalty, self.has_level_slopes
        if groups := self.terms.groups:
            penalty = np.append(penalty, groups.penalty)
            is_by_level = np.append(is_by_level, self.has_level_groups)
        scale = np.maximum(LEVEL_PENALTY / penalty, 1)  # fixed effects are pooled too
        return np.where(is_by_level, POOLING * scale, np.inf)

    def estimate_residual_variance(self, residual: Floats) -> Floats:
        """Return, for each row, the mean squared residual at its treatment level."""
        variance = np.empty_like(residual)
        for level in self.level_slices:
            weight = self.row_weight[level]
            variance[level] = np.square(residual[level]) @ weight / max(weight.sum(), 1)
        return variance + 1e-6 * np.abs(residual).max() ** 2

    def extend_terms(
        self, residual: Floats, variance: Floats, weight: Floats | float, coefficients: Floats
    ) -> bool:
        """Add the terms that the score tests select, and return whether the model changed."""
        residual, variance = self._apply_weights(residual, variance)
        if groups := self._select_groups(residual, variance, weight * self.row_weight):
            self._append_terms(groups)
            return True
        if not self.terms.term_count:
            return False
        has_new_slopes = self._select_level_slopes(residual, variance)
        has_new_slopes |= self._select_level_groups(residual, variance)
        selected = [
            *self._select_curves(residual, variance),
            *self._select_products(residual, variance, coefficients),
        ][: self.remaining_term_count]
        self.summary.selected_term_count += len(selected)
        self.remaining_term_count -= len(selected)
        if selected:
            added = _build_shrunken_terms(selected, weight * self.row_weight)
        elif has_new_slopes:
            return True
        elif (indicators := self._select_cells(residual, variance)) is not None:
            added = indicators
        else:
            return False
        self._append_terms(added)
        return True

    def report_unlearned_share(self, residual: Floats, variance: Floats) -> None:
        """Estimate what neighbouring values of each column still explain, without the model."""
        if not self.summary.needs_unlearned_share:
            return
        residual, variance = self._apply_weights(residual, variance)
        mean_square = float(residual @ residual / (self.row_weight @ self.row_weight)) + 1e-300
        test_count = len(self.bases) + len(self.untested_groupings)
        threshold = MIN_UNLEARNED_Z + math.sqrt(math.log(test_count or 1))

        def estimate_share(groups: Ints) -> float:
            estimate, z = estimate_group_variance(groups, residual, variance, self.row_weight)
            return estimate * (1 + 2 / z) / mean_square if z > threshold else 0.0

        shares = {k: estimate_share(self.bases[k].bins) for k in self._list_open_columns(residual)}
        share = sum(shares.values())
        share += sum(estimate_share(grouping.indices) for grouping, _ in self.untested_groupings)
        if self.null_columns and len(shares) == len(self.bases):
            modelled = {*self.unselected_steps, *(index for index, _ in self.selected_steps)}
            modelled.update(np.flatnonzero(self.selected_curve_counts).tolist())
            null_bases = (self.bases[k] for k in shares.keys() - modelled if not shares[k])
            self.null_columns.add_reference(residual, null_bases)
        row_count = float(self.row_weight.sum())
        for step in self.unselected_steps.values():
            # A tail with k sampled rows may have k + 2√k + 2 in a typical sample.
            count = step.variance_fraction * row_count
            share += step.chi2 * (1 + 2 * (math.sqrt(count) + 1) / count) / row_count
        self.summary.unlearned_share = min(share, MAX_UNLEARNED_SHARE)

    def _list_open_columns(self, residual: Floats) -> list[int]:
        null_ids = self.null_columns.find_null_ids(residual) if self.null_columns else ()
        return [index for index, basis in enumerate(self.bases) if id(basis) not in null_ids]

    def _apply_weights(self, residual: Floats, variance: Floats) -> tuple[Floats, Floats]:
        weight = self.row_weight
        return residual * weight, variance * (weight * weight if self.is_weighted else weight)

    def _append_terms(self, added: Terms) -> None:
        self.terms = concatenate_terms([self.terms, added], len(self.row_weight))
        added_count = len(self.terms.matrix) - len(self.has_level_slopes)
        self.has_level_slopes = np.append(self.has_level_slopes, np.zeros(added_count, bool))

    def _select_groups(
        self, residual: Floats, variance: Floats, information: Floats
    ) -> Terms | None:
        """Return random effects for the first grouping that has any, with their own penalty.

        Integers are tested against their curves, which explain a smooth effect with fewer terms.
        """
        for index, (grouping, is_fixed) in enumerate(self.untested_groupings):
            effects, z = estimate_group_variance(grouping.indices, residual, variance, information)
            if not grouping.is_declared and z > MIN_CODE_Z:
                rough = remove_smooth_part(grouping.indices, residual, information)
                z = estimate_group_variance(grouping.indices, rough, variance, information).z
            if z > (1 if grouping.is_declared else MIN_CODE_Z):
                del self.untested_groupings[index]
                total = float(variance.sum() / information.sum())
                dispersion = max(total - effects, 0.02 * total) if self.is_linear else 1
                return _build_group_terms(
                    grouping, FIXED_EFFECT_PENALTY if is_fixed else dispersion / effects
                )
        return None

    def _select_level_slopes(self, residual: Floats, variance: Floats) -> bool:
        """Give a term a slope per level if its χ² is large, or every term if the sum of χ² is."""
        contrast_count = len(self.level_slices) - 1
        if contrast_count == 0 or self.has_level_slopes.all():
            return False
        chi2 = compute_level_slope_chi2(self.terms.matrix, residual, variance, self.level_slices)
        is_pooled = ~self.has_level_slopes
        has_differences = is_significant(chi2[is_pooled].sum(), contrast_count * is_pooled.sum())
        if has_differences and chi2.max() < chi2.sum() / 2:
            chi2[:] = np.inf  # many small differences
        threshold = LEVEL_SLOPE_CHI2 + 2 * (contrast_count - 1) + _compute_margin(len(chi2))
        self.has_level_slopes |= chi2 > threshold
        return bool(self.has_level_slopes[is_pooled].any())

    def _select_level_groups(self, residual: Floats, variance: Floats) -> bool:
        """Give absorbed groups an effect per level, if the treatment's effect differs by group."""
        groups = self.terms.groups
        if groups is None or self.has_level_groups or len(self.level_slices) == 1:
            return False
        chi2, mean_count = compute_cell_chi2(groups.indices, residual, variance, self.level_slices)
        # `variance` is in sample, so it lacks the share that the groups' effects have fitted.
        fitted_share = min(groups.group_count / np.count_nonzero(self.row_weight), 0.5)
        self.has_level_groups = is_significant(
            chi2 * (1 - fitted_share), max(mean_count - groups.group_count, mean_count // 2, 1)
        )
        return self.has_level_groups

    def _select_curves(self, residual: Floats, variance: Floats) -> Iterator[_SelectedTerm]:
        """Yield each column's next curves, up to the largest penalised χ² (Ledwina 1994)."""
        self.unselected_steps = {}
        if not (columns := self._list_open_columns(residual)):
            return
        bases = [self.bases[index] for index in columns]
        chi2, bin_sums = compute_curve_chi2(bases, residual, variance, self.level_slices)
        ranks = np.arange(chi2.shape[1]) - self.selected_curve_counts[columns, None]
        gains = np.where(ranks >= 0, chi2 - CURVE_CHI2, 0).cumsum(axis=1)
        threshold = FIRST_CURVE_CHI2 * min(SMALL_SAMPLE_ROW_COUNT / len(residual), 1)
        threshold += _compute_margin(len(self.bases))
        has_curves, has_step = gains.max(axis=1) > threshold, np.zeros(len(chi2), bool)
        if self.is_linear:
            smooth_chi2 = np.vecdot(chi2, (ranks >= 0) & (ranks < SMOOTH_CURVE_COUNT))
            step_chi2 = compute_tail_chi2(*bin_sums).max(axis=(1, 2))
            has_step = step_chi2 > np.maximum(self.step_threshold, 2 * smooth_chi2)
        for row in np.flatnonzero(has_curves | has_step).tolist():
            index = columns[row]
            if has_step[row]:
                step = find_tail_step(*bin_sums[:, row])
                if term := self._select_step(index, step, residual, variance):
                    yield term
                    continue
                self.unselected_steps[index] = step
            if has_curves[row]:
                start, end = self.selected_curve_counts[index], gains[row].argmax() + 1
                self.selected_curve_counts[index] = end
                chi2_ratio = (gains[row].max() / (end - start) + CURVE_CHI2) / NULL_TERM_CHI2
                for curve in bases[row].curves[start:end, bases[row].bins]:
                    yield _SelectedTerm(curve, chi2_ratio)

    def _select_step(
        self, index: int, step: TailStep, residual: Floats, variance: Floats
    ) -> _SelectedTerm | None:
        """Return the indicator of a new step in column `index`, unless few outliers explain it."""
        row_mask, key = step.bin_mask[self.bases[index].bins], (index, step.bin_mask.tobytes())
        tail = residual[row_mask]
        robust_chi2 = 2 * tail.sum() ** 2 / (tail @ tail + variance[row_mask].sum())
        if robust_chi2 <= self.step_threshold or key in self.selected_steps:
            return None
        self.selected_steps.add(key)
        return _SelectedTerm(
            standardize_features(row_mask.astype(float)), step.chi2 / NULL_TERM_CHI2
        )

    def _select_products(
        self, residual: Floats, variance: Floats, coefficients: Floats
    ) -> Iterator[_SelectedTerm]:
        """Yield the products whose χ² is well above the null maximum, 2 log(number of pairs)."""
        magnitudes = np.abs(coefficients[:, 1 : len(self.terms.matrix) + 1]).max(axis=0)
        indices = np.sort(np.argsort(-magnitudes, kind="stable")[:MAX_PRODUCT_FACTORS])
        if len(indices) < 2:
            return
        factors = self.terms.matrix[indices]
        factors -= factors.mean(axis=1, keepdims=True)
        chi2 = compute_product_chi2(factors, residual, variance, self.level_slices)
        null_maximum = 2 * math.log(len(indices) ** 2 / 2)
        threshold = max(null_maximum + PRODUCT_CHI2_MARGIN, chi2.max() / MAX_PRODUCT_CHI2_RATIO)
        pairs = np.argwhere(chi2 > threshold).tolist()
        pairs.sort(key=lambda pair: -chi2[pair[0], pair[1]])
        for i, j in pairs[:MAX_PRODUCTS_PER_ROUND]:
            if (pair := (indices[i], indices[j])) not in self.selected_products:
                self.selected_products.add(pair)
                product = standardize_features(factors[i] * factors[j])
                product = product.clip(-MAX_PRODUCT_MAGNITUDE, MAX_PRODUCT_MAGNITUDE)
                yield _SelectedTerm(product, chi2[i, j] / null_maximum)

    def _select_cells(self, residual: Floats, variance: Floats) -> Terms | None:
        """Return indicators for the first grouping whose mean residuals differ significantly."""
        level_count = len(self.level_slices)
        slope_count = len(self.has_level_slopes) + self.has_level_slopes.sum() * (level_count - 1)
        for index, cell_indices in enumerate(self.cell_groupings):
            chi2, cell_count = compute_cell_chi2(
                cell_indices + 1, residual, variance, self.level_slices
            )
            degrees_of_freedom = max(cell_count - level_count - slope_count, cell_count // 3, 1)
            if is_significant(chi2, degrees_of_freedom):
                return build_terms(build_indicators(self.cell_groupings.pop(index)), LEVEL_PENALTY)
        return None


def _compute_margin(test_count: int) -> float:
    """Return the rise in a χ² threshold that keeps a wide model from selecting null terms."""
    return 4 * math.log(max(test_count / MAX_UNADJUSTED_TEST_COUNT, 1))


def _build_group_terms(grouping: Grouping, penalty: float) -> Terms:
    return build_group_terms(grouping.indices - 1, penalty, min_row_count=2)


def _build_shrunken_terms(selected: list[_SelectedTerm], weight: Floats) -> Terms:
    """Penalise each term so that it loses the fraction of its slope that selection may explain."""
    matrix, chi2_ratios = (np.array(part) for part in zip(*selected, strict=True))
    return Terms(matrix, SLOPE_PENALTY + np.square(matrix) @ weight / (chi2_ratios - 1))
