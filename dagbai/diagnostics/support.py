"""The number of rows that a variance effectively rests on."""

from functools import partial

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.estimators.sample import Sample
from dagbai.exceptions import InsufficientDataError, quote_names
from dagbai.learners.features import Features

MIN_LEVEL_COUNT = 5  # rows at each treatment level, to estimate anything
MIN_CLUSTER_COUNT = 8


def count_support(sample: Sample, features: Features) -> int:
    """Return the size of the smallest group: a treatment level, or the non-modal outcomes."""
    spec, is_usable = sample.spec, features.row_mask & sample.is_outcome_observed
    levels = list_required_levels(sample, features)
    count, level = min((int(sample.treatment_indicator[x] @ is_usable), x) for x in levels)
    if count < MIN_LEVEL_COUNT:
        raise InsufficientDataError(
            f"Too few rows: {count} of {len(sample):,} are complete and have "
            f"{sample.level_node!r} = {sample.level_labels[level]}. Each level needs at least "
            f"{MIN_LEVEL_COUNT}, and a few hundred rows in all are typical."
        )
    _validate_cluster_count(sample, is_usable, levels)
    columns = {spec.outcome: sample.outcome[is_usable]}
    if spec.has_continuous_treatment:
        columns[spec.treatment] = sample.treatment[is_usable]
    for node, values in columns.items():
        count = min(
            count, sample.get_or_compute(node, is_usable, partial(_count_non_modal, values))
        )
        if not count:
            incomplete = [v.node for v in features.variables if not v.is_observed.all()]
            cause = f" (those that have {quote_names(incomplete)})" if incomplete else ""
            raise InsufficientDataError(
                f"{node!r} has the same value in all {len(values):,} usable rows{cause}, so "
                "there is no variance to compare. Check its column, or give more rows."
            )
    if spec.scale != "difference" and spec.estimand != "late":
        count = min(count, *(_count_events(sample, is_usable, x) for x in levels))
    return count


def _count_events(sample: Sample, is_usable: Bools, level: int) -> int:
    """Count a level's nonzero outcomes, or for odds its rarer ones. A ratio needs some."""
    values = sample.outcome[is_usable & (sample.folds.level == level)]
    count = np.count_nonzero(values)
    if sample.spec.scale == "odds-ratio":
        count = min(count, np.count_nonzero(values - 1))
    if not count:
        raise InsufficientDataError(
            f"scale={sample.spec.scale!r} is undefined: {sample.spec.outcome!r} is {values[0]:g} "
            f"in all {len(values):,} rows with {sample.spec.treatment!r} = "
            f"{sample.level_labels[level]}. Use scale='difference', or give more rows."
        )
    return int(count)


def list_required_levels(sample: Sample, features: Features) -> list[int]:
    """Return the levels that need rows. A front door averages over all of them."""
    if features.mediators or sample.level_node != sample.spec.treatment:
        return list(range(len(sample.level_labels)))
    return sample.estimand.list_required_levels()


def _validate_cluster_count(sample: Sample, is_usable: Bools, levels: list[int]) -> None:
    units = sample.design.index_units(sample.sorted_subjects)
    if units is None:
        return
    total = len(np.unique(units[is_usable]))
    least = min(len(np.unique(units[is_usable & (sample.folds.level == x)])) for x in levels)
    if total < MIN_CLUSTER_COUNT or least < MIN_CLUSTER_COUNT // 2:
        raise InsufficientDataError(
            f"Too few clusters: there are {total}, and a level of {sample.level_node!r} occurs in "
            f"{least}. A standard error needs {MIN_CLUSTER_COUNT}, with each level in "
            f"{MIN_CLUSTER_COUNT // 2}."
        )


def _count_non_modal(values: Floats) -> int:
    """Count the values other than the median, which is the mode if most rows share one."""
    median = np.partition(values, len(values) // 2)[len(values) // 2]
    return int(np.count_nonzero(values != median))
