"""One estimate from batches that measured different columns.

Each row is scored by the arm of least variance that its columns allow, with a weight inverse to
that variance. Both come from the other folds, so that neither depends on the row's own outcome.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Bools, Floats
from dagbai.bandits.study import StudyBandit
from dagbai.data.folds import CROSSFIT_FOLD_COUNT
from dagbai.sequential.effect import WeightedArm
from dagbai.sequential.ledger import Ledger
from dagbai.sequential.measurements import Measurements

VARIANCE_TOLERANCE = 0.02  # an arm that is already in the pool is kept unless another gains more


@dataclass(frozen=True)
class Pool:
    """The arms that score the rows, with the leader's first."""

    parts: list[WeightedArm]
    equivalent_counts: Floats
    """For each batch, the number of the leader's rows that are as precise."""

    @property
    def equivalent_count(self) -> float:
        return float(self.equivalent_counts.sum())


def build_pool(
    bandit: StudyBandit,
    ledger: Ledger,
    measurements: Measurements,
    leader: Arm,
    arms: Collection[Arm],
) -> Pool:
    """Assign every row that has the columns of one of `arms`, which include `leader`."""
    subjects, auxiliary_nodes = np.arange(ledger.row_count), measurements.auxiliary_nodes
    folds = measurements.design.assign_folds(subjects, 0 * subjects, CROSSFIT_FOLD_COUNT)
    options = [
        [arm for arm in arms if arm.nodes | auxiliary_nodes <= batch.nodes]
        for _, batch in ledger.entries
    ]
    weights: dict[Arm, Floats] = defaultdict(lambda: np.zeros(len(subjects)))
    weights[leader] = np.zeros(len(subjects))
    for fold in range(CROSSFIT_FOLD_COUNT):
        is_in_fold = folds == fold
        variances = bandit.estimate_row_variances(~is_in_fold)
        for (rows, _), batch_options in zip(ledger.entries, options, strict=True):
            if batch_options:
                limit = (1 + VARIANCE_TOLERANCE) * min(variances[arm] for arm in batch_options)
                arm = min(
                    (arm for arm in batch_options if variances[arm] <= limit),
                    key=lambda arm: (arm not in weights, variances[arm]),
                )
                batch_rows = slice(rows.start, rows.stop)
                weights[arm][batch_rows] += is_in_fold[batch_rows] / variances[arm]
        _normalize_weights(weights, is_in_fold)
    variances = bandit.estimate_row_variances()
    precisions = np.sum([(weights[arm] > 0) / variances[arm] for arm in weights], axis=0)
    starts = [rows.start for rows, _ in ledger.entries]
    parts = [
        WeightedArm(arm, ledger.find_subjects(arm.nodes | auxiliary_nodes), weights[arm])
        for arm in weights
    ]
    return Pool(parts, np.add.reduceat(precisions, starts) * variances[leader])


def _normalize_weights(weights: Mapping[Arm, Floats], is_in_fold: Bools) -> None:
    """Give a fold's weights a mean of 1, so that no fold's share depends on the others' rows."""
    combined = sum(each[is_in_fold] for each in weights.values())
    if np.any(combined):
        scale = np.count_nonzero(combined) / np.sum(combined)
        for each in weights.values():
            each[is_in_fold] *= scale
