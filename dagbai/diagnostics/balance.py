"""Summaries of the inverse propensity weights, and of the covariate balance that they achieve."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.data.column import Column
from dagbai.diagnostics.agreement import HISTOGRAM_BIN_COUNT
from dagbai.diagnostics.support import list_required_levels
from dagbai.estimators.base import Fit
from dagbai.estimators.sample import Sample
from dagbai.learners.features import Features, Variable


@dataclass(frozen=True, slots=True, kw_only=True)
class LevelWeights:
    """The inverse propensity weights w of the complete rows at one treatment level.

    Attributes
    ----------
    level : str
        The treatment level.
    rows : int
        The number of weighted rows.
    effective_sample_size : float
        Kish's (Σ w)² / Σ w².
    max_weight_share : float
        The largest weight, as a share of the level's total.
    """

    level: str
    rows: int
    effective_sample_size: float
    max_weight_share: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Balance:
    """The standardised mean difference of one numeric column, or of one category's indicator.

    It is the mean at the second treatment level minus that at the first; with more levels, the
    largest mean minus the smallest. The unit is the unweighted, pooled standard deviation.

    Attributes
    ----------
    node, column : str
        The covariate, and its column.
    category : str or None
        The category, or None for a numeric column.
    before, after : float
        The difference without and with the inverse propensity weights.
    """

    node: str
    column: str
    category: str | None
    before: float
    after: float

    @property
    def name(self) -> str:
        """The column, with the category if there is one."""
        return self.column if self.category is None else f"{self.column} = {self.category}"


@dataclass(frozen=True, slots=True, kw_only=True)
class WeightingSummary:
    """Aggregates of one fit. It contains no subject-level data."""

    levels: tuple[LevelWeights, ...] = ()
    balance: tuple[Balance, ...] = ()
    overlap: Mapping[str, Ints] = field(default_factory=dict)
    """For each treatment level, a histogram of the fitted propensity of the last level."""
    reason: str | None = None
    """Why `balance` is empty."""


class _Group(NamedTuple):
    """The complete rows at one treatment level, with weights that sum to 1."""

    label: str
    rows: slice | Ints
    weights: Floats


def summarize_weighting(sample: Sample, features: Features, fit: Fit) -> WeightingSummary:
    """Summarise the weights of the rows that have the outcome and all of `features`."""
    if fit.estimand is None:
        reason = "this estimator fits no propensity, so it has no inverse propensity weights"
        return WeightingSummary(reason=reason)
    groups = list(_iter_groups(sample, features, fit))
    overlap = {group.label: _count_propensities(fit.propensity, group) for group in groups}
    if features.mediators:
        reason = "a front door does not identify the effect by balancing covariates"
        return WeightingSummary(overlap=overlap, reason=reason)
    groups = [groups[level] for level in list_required_levels(sample, features)]
    levels = tuple(
        LevelWeights(
            level=label,
            rows=len(weights),
            effective_sample_size=float(1 / (weights @ weights)),
            max_weight_share=float(weights.max()),
        )
        for label, _, weights in groups
    )
    if len(groups) < 2:
        reason = "the estimand involves only one treatment level"
        return WeightingSummary(levels=levels, overlap=overlap, reason=reason)
    balance = _list_balances(features.variables, groups)
    return WeightingSummary(
        levels=levels if sample.level_node == sample.spec.treatment else (),
        balance=balance,
        overlap=overlap,
        reason=None if balance else "the formula has no covariate that varies",
    )


def _iter_groups(sample: Sample, features: Features, fit: Fit) -> Iterator[_Group]:
    is_complete = features.row_mask & sample.is_outcome_observed
    for level, level_rows in enumerate(sample.folds.level_slices):
        rows: slice | Ints = level_rows
        if not is_complete[level_rows].all():
            rows = level_rows.start + np.flatnonzero(is_complete[level_rows])
        weights = np.broadcast_to(fit.density_ratio, fit.propensity.shape)[level, rows]
        weights = weights / fit.propensity[level, rows]
        for factor in (fit.weights, sample.sampling_weights):
            if factor is not None:
                weights *= factor[rows]
        yield _Group(sample.level_labels[level], rows, weights / weights.sum())


def _count_propensities(propensity: Floats, group: _Group) -> Ints:
    """Return a histogram of the last level's probability, given that the outcome is observed."""
    joint = propensity[:, group.rows]
    bins = (HISTOGRAM_BIN_COUNT * joint[-1] / joint.sum(axis=0)).astype(np.intp)
    return np.bincount(bins.clip(max=HISTOGRAM_BIN_COUNT - 1), minlength=HISTOGRAM_BIN_COUNT)


def _list_balances(variables: Sequence[Variable], groups: Sequence[_Group]) -> tuple[Balance, ...]:
    """Return the differences of every column and category that varies."""
    columns = [(v.node, name, c) for v in variables for name, c in v.columns.items()]
    if not columns:
        return ()
    moments = np.array([np.hstack([_compute_moments(c, g) for *_, c in columns]) for g in groups])
    means, scales = moments[:, :2], np.sqrt(moments[:, 2].mean(axis=0))
    differences = means[1] - means[0] if len(groups) == 2 else np.ptp(means, axis=0)
    is_varying = scales > 1e-12 * np.abs(means[:, 0]).max(axis=0)
    standardized = differences / np.where(is_varying, scales, 1)
    entries, balances = zip(is_varying.tolist(), *standardized.tolist(), strict=True), []
    for node, name, column in columns:
        categories: Sequence[str | None] = column.labels or [None]
        own = [
            Balance(node=node, column=name, category=category, before=before, after=after)
            for category, (varies, before, after) in zip(categories, entries, strict=False)
            if varies
        ]
        # Of two categories, the first has the same difference with the opposite sign.
        balances += own[1:] if len(own) == len(categories) == 2 else own
    return tuple(balances)


def _compute_moments(column: Column, group: _Group) -> Floats:
    """Return the mean, the weighted mean and the variance, of a number or of each indicator."""
    values = column.values[group.rows]
    if column.labels is None:
        mean = values.sum() / len(values)
        centred = values - mean
        variance = centred @ centred / (len(values) - 1)
        return np.array([mean, mean + group.weights @ centred, variance])[:, None]
    codes, category_count = values.astype(np.intp), len(column.labels)
    shares = np.bincount(codes, minlength=category_count) / len(codes)
    weighted_shares = np.bincount(codes, group.weights, category_count)
    return np.array([shares, weighted_shares, shares * (1 - shares)])
