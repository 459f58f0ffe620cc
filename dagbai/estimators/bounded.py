"""The nuisance estimates for which a finite-sample bound follows from stated ranges."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.folds import Folds
from dagbai.estimators.sample import Sample
from dagbai.exceptions import DataError
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import MAX_CELL_COUNT, Features


@dataclass(frozen=True, slots=True)
class BoundedCellLearner:
    """Ridge regression on cells, with penalty 1 about the middle of the range, on holdout folds."""

    low: float
    high: float
    min_propensity: float

    is_parametric: ClassVar[bool] = True

    def predict_mean(self, task: NuisanceTask) -> Floats:
        row_mask, folds = _get_training_mask(task.features, task.folds), task.folds
        masks = [row_mask & (folds.level == level) for level in range(folds.level_count)]
        return np.array([[_fit_cell_means(task, m, (self.low + self.high) / 2) for m in masks]])

    def predict_probability(self, task: NuisanceTask) -> Floats:
        """Clip to the range that holds the truth, which can only reduce the error."""
        probability = _fit_cell_means(task, _get_training_mask(task.features, task.folds), 0.5)
        return probability.clip(self.min_propensity, 1 - self.min_propensity)[None, None]

    def count_cell_rows(self, sample: Sample, features: Features) -> tuple[Floats, ...]:
        """Return each regression's rows in every cell, after checking what the bound assumes."""
        is_complete = (features.row_mask & sample.is_outcome_observed).all()
        if not is_complete or len(sample.treatment_indicator) != 2:
            raise DataError(
                "outcome_range and min_propensity give a bound only for complete rows and a "
                "treatment of two levels. Give constants, or use bound='asymptotic'."
            )
        outliers = sample.outcome[(sample.outcome < self.low) | (sample.outcome > self.high)]
        if len(outliers):
            raise DataError(
                f"{sample.spec.outcome!r} takes the value {outliers[0]:g}, outside outcome_range, "
                f"{self.low:g} to {self.high:g}. State a range that always holds."
            )
        cells, row_mask = _get_cell_indices(features), _get_training_mask(features, sample.folds)
        counts = [
            np.bincount(cells, a * row_mask).astype(float) for a in sample.treatment_indicator
        ]
        return (*counts, counts[0] + counts[1])


def _get_training_mask(features: Features, folds: Folds) -> Bools:
    return features.row_mask & (folds.fold == 0)


def _fit_cell_means(task: NuisanceTask, row_mask: Bools, centre: float) -> Floats:
    cells = _get_cell_indices(task.features)
    totals = np.bincount(cells, (task.target - centre) * row_mask)
    return (centre + totals / (np.bincount(cells, row_mask) + 1))[cells]


def _get_cell_indices(features: Features) -> Ints:
    if features.combination_indices is None:
        raise DataError(
            "outcome_range and min_propensity give a bound only for discrete covariates, with at "
            f"most {MAX_CELL_COUNT} combinations. Give constants, or use bound='asymptotic'."
        )
    return features.combination_indices.clip(min=0)
