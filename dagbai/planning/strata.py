"""Strata that a field team can follow: a few ranges and categories of phase-1 columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column, format_number
from dagbai.parsing.names import normalize_name

MAX_STRATUM_COUNT = 8
MIN_STRATUM_ROW_COUNT = 20
CUT_QUANTILES = (0.03, 0.08, 0.16, 0.3, 0.5, 0.7, 0.84, 0.92, 0.97)
MAX_SPLIT_CATEGORY_COUNT = 12  # a column's most frequent categories, each of which may be split off
PRIOR_ROW_COUNT = 5  # the weight with which a stratum's variance is shrunk to its parent's


class Condition(NamedTuple):
    """A column is at most `threshold`, or has the category `label`; or, if negated, it has not."""

    column: str
    threshold: float = math.nan
    label: str | None = None
    is_negated: bool = False
    other_label: str | None = None
    """The only other category, if the column has two."""

    def match_rows(self, column: Column) -> Bools:
        """A missing value meets neither a condition nor its negation."""
        if self.label is None:
            is_met = column.values <= self.threshold
        else:
            values = column.list_distinct_values()
            key = normalize_name(self.label)
            is_met = np.isin(
                column.values, [v for v in values if normalize_name(column.get_label(v)) == key]
            )
        return (is_met != self.is_negated) & ~np.isnan(column.values)


Rule = tuple[Condition, ...]
"""The conditions that a stratum's subjects all meet."""


class Leaf(NamedTuple):
    rule: Rule
    row_mask: Bools
    """Over all rows, including those that the tree was not grown on."""
    variance: float

    def split_rows(self, condition: Condition, is_met: Bools) -> list["Leaf"]:
        """Return the rows that meet `condition`, and the others, with this leaf's variance."""
        negation = condition._replace(is_negated=True)
        return [
            Leaf((*self.rule, condition), self.row_mask & is_met, self.variance),
            Leaf((*self.rule, negation), self.row_mask & ~is_met, self.variance),
        ]


@dataclass(frozen=True)
class Splits:
    """The conditions that strata may use, and the rows that meet each."""

    conditions: list[Condition]
    is_met: Bools

    @classmethod
    def from_columns(cls, columns: Mapping[str, Column], row_count: int) -> "Splits":
        conditions = [
            each for name, column in columns.items() for each in iter_conditions(name, column)
        ]
        masks = [each.match_rows(columns[each.column]) for each in conditions]
        return cls(conditions, np.array(masks, bool).reshape(-1, row_count))

    def grow_strata(self, squares: Floats, weights: Floats) -> Iterator[list[Leaf]]:
        """Yield 1, 2, ... strata of `squares`, from the rows of positive weight.

        Each split most lowers Σ Nₛ sdₛ, whose square is proportional to the variance of Neyman's
        allocation. That is no criterion of a library's trees.
        """
        is_used, is_met = weights > 0, self.is_met.astype(np.float32)
        moments = np.array([is_used, weights, weights * squares], np.float32)
        root = Leaf((), np.ones(len(squares), bool), float(np.average(squares, weights=weights)))

        def find_split(leaf: Leaf) -> tuple[float, list[Leaf]]:
            totals = moments * leaf.row_mask
            left = totals @ is_met.T
            count, size, total = np.stack([left, totals.sum(axis=1)[:, None] - left], axis=1)
            variance = count * total / size.clip(min=1e-30) + PRIOR_ROW_COUNT * leaf.variance
            variance = variance.clip(min=0) / (count + PRIOR_ROW_COUNT)
            gain = (size * (math.sqrt(leaf.variance) - np.sqrt(variance))).sum(axis=0)
            gain[count.min(axis=0) < MIN_STRATUM_ROW_COUNT] = 0
            if not gain.size or gain.max() <= 0:
                return 0.0, []
            index = gain.argmax()
            children = leaf.split_rows(self.conditions[index], self.is_met[index])
            pairs = zip(children, variance[:, index].tolist(), strict=True)
            return float(gain[index]), [child._replace(variance=each) for child, each in pairs]

        leaves, splits = [root], [find_split(root)]
        yield list(leaves)
        while len(leaves) < MAX_STRATUM_COUNT and max(gain for gain, _ in splits) > 0:
            index = max(range(len(splits)), key=lambda k: splits[k][0])
            children = splits[index][1]
            leaves[index : index + 1] = children
            splits[index : index + 1] = map(find_split, children)
            yield list(leaves)


def iter_conditions(
    name: str, column: Column, quantiles: Sequence[float] = CUT_QUANTILES
) -> Iterator[Condition]:
    """Yield a column's frequent categories, or thresholds near its quantiles with few digits."""
    observed = column.values[~np.isnan(column.values)]
    values, counts = np.unique(observed, return_counts=True)
    if len(values) < 2:
        return
    if len(values) == 2:
        other_label, label = map(column.get_label, values)
        yield Condition(name, label=label, other_label=other_label)
        return
    if column.labels is not None:
        order = np.argsort(-counts, kind="stable")[:MAX_SPLIT_CATEGORY_COUNT]
        yield from (Condition(name, label=column.get_label(values[index])) for index in order)
        return
    thresholds = np.quantile(observed, quantiles, method="lower")
    spread = np.subtract(*np.quantile(observed, [0.9, 0.1])) or np.ptp(values)
    if (values % 1).any() or spread > 100:
        thresholds = thresholds.round(1 - math.floor(math.log10(spread)))
    yield from (Condition(name, float(each)) for each in np.unique(thresholds) if each < values[-1])


def assign_strata(rules: Sequence[Rule], columns: Mapping[str, Column], row_count: int) -> Ints:
    """Return the index of each row's rule, or -1 if a missing value leaves it none."""
    strata = np.full(row_count, -1)
    for index, rule in enumerate(rules):
        masks = (each.match_rows(columns[each.column]) for each in rule)
        strata[np.logical_and.reduce([np.ones(row_count, bool), *masks])] = index
    return strata


def describe_rule(rule: Rule) -> str:
    """Return a rule in words, with each column once.

    >>> describe_rule((Condition("age", 60), Condition("age", 40, is_negated=True)))
    '40 < age ≤ 60'
    """
    phrases = []
    for name in dict.fromkeys(each.column for each in rule):
        own = [each for each in rule if each.column == name]
        met, negated = ([each for each in own if each.is_negated == flag] for flag in (False, True))
        if own[0].other_label is not None:
            phrases.append(f"{name} = {own[0].label if met else own[0].other_label}")
            continue
        if own[0].label is not None:
            labels = ", ".join(str(each.label) for each in met or negated)
            phrases.append(f"{name} {'=' if met else 'is not'} {labels}")
            continue
        high = format_number(min((each.threshold for each in met), default=math.inf))
        low = format_number(max((each.threshold for each in negated), default=-math.inf))
        if met and negated:
            phrases.append(f"{low} < {name} ≤ {high}")
        else:
            phrases.append(f"{name} ≤ {high}" if met else f"{name} > {low}")
    return " and ".join(phrases) or "every subject"
