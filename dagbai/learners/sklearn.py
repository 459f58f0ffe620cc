"""Learners that wrap scikit-learn estimators. scikit-learn is imported only when one is used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dagbai.arrays import Floats
from dagbai.learners.base import Learner, NuisanceTask
from dagbai.learners.linear import LinearLearner, compute_expit

EXTREME_PROBABILITY = 0.01  # a prediction closer than this to 0 or 1 triggers recalibration
MAX_NEWTON_ITERATIONS = 50


@dataclass(frozen=True, slots=True)
class SklearnLearner:
    """A scikit-learn regressor and classifier, cloned for every fold and treatment level.

    `fallback` is used in place of an estimator that is None, and for a task with no features.
    """

    regressor: Any
    classifier: Any
    fallback: Learner
    is_parametric: ClassVar[bool] = False

    def predict_mean(self, task: NuisanceTask) -> Floats:
        if self.regressor is None or not task.features.design_matrix.size:
            return self.fallback.predict_mean(task)
        return _cross_fit(task, self.regressor, lambda model, x: model.predict(x))

    def predict_probability(self, task: NuisanceTask) -> Floats:
        if self.classifier is None or not task.features.design_matrix.size:
            return self.fallback.predict_probability(task)
        predictions = _cross_fit(
            task, self.classifier, lambda model, x: model.predict_proba(x)[:, 1]
        )
        return _recalibrate_extreme_predictions(task, predictions)


class BoostedTreesLearner:
    """Gradient-boosted trees, sized by the row count, since overfitting inflates a variance."""

    is_parametric: ClassVar[bool] = False

    def __init__(self, seed: int) -> None:
        from sklearn import ensemble

        shared = {"learning_rate": 0.2, "early_stopping": False, "random_state": seed % 2**32}
        self._regressor = ensemble.HistGradientBoostingRegressor(min_samples_leaf=10, **shared)
        self._classifier = ensemble.HistGradientBoostingClassifier(l2_regularization=20, **shared)

    def predict_mean(self, task: NuisanceTask) -> Floats:
        return self._build_learner(task).predict_mean(task)

    def predict_probability(self, task: NuisanceTask) -> Floats:
        return self._build_learner(task).predict_probability(task)

    def _build_learner(self, task: NuisanceTask) -> SklearnLearner:
        """Return a learner whose tree and leaf counts grow as the fourth root of the row count."""
        scale = (task.row_mask.sum() / 200) ** 0.25
        self._regressor.set_params(
            max_iter=round(20 * scale) + 1, max_leaf_nodes=round(4 * scale) + 2
        )
        self._classifier.set_params(
            max_iter=round(10 * scale) + 1, max_leaf_nodes=round(2 * scale) + 2
        )
        return SklearnLearner(self._regressor, self._classifier, LinearLearner())


def _cross_fit(
    task: NuisanceTask, prototype: Any, predict: Callable[[Any, Floats], Floats]
) -> Floats:
    """Fit a clone of `prototype` for each fold and level, and return the clones' predictions."""
    from sklearn.base import clone

    folds, matrix = task.folds, task.features.design_matrix
    weights = task.weights
    weight_name = None if weights is None else _find_weight_parameter(prototype)
    level_count = folds.level_count if task.is_by_level else 1
    predictions = np.zeros((len(folds.model_index), level_count, len(matrix)))
    for training_mask, views, prediction_rows in folds.iter_models(task.features.row_mask):
        for level in range(level_count):
            row_mask = training_mask & task.row_mask
            if task.is_by_level:
                row_mask &= folds.level == level
            target = task.target[row_mask]
            if len(target) and np.ptp(target):
                options = (
                    {weight_name: weights[row_mask]} if weight_name and weights is not None else {}
                )
                model = clone(prototype).fit(matrix[row_mask], target, **options)
                predictions[views, level, prediction_rows] = predict(model, matrix[prediction_rows])
            elif len(target):
                predictions[views, level, prediction_rows] = target[0]
    return predictions


def _find_weight_parameter(estimator: Any) -> str | None:
    """Return the keyword of `fit` that takes sample weights; in a pipeline, the last step's."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        name = _find_weight_parameter(step)
        return name and f"{step_name}__{name}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _recalibrate_extreme_predictions(task: NuisanceTask, predictions: Floats) -> Floats:
    """Apply Platt scaling, fitted out of fold, to each level that has predictions near 0 or 1.

    A forest's vote share is 0 for many rows whose probability is not, and one such row would
    carry most of the inverse propensity weight.
    """
    folds, weights = task.folds, task.weights
    is_held_out = ~folds.training_mask[folds.model_index[0, folds.fold], folds.fold]
    for level in range(predictions.shape[1]):
        row_mask = task.row_mask & is_held_out
        if task.is_by_level:
            row_mask &= folds.level == level
        target, held_out = task.target[row_mask], predictions[0, level, row_mask]
        distances = np.minimum(held_out, 1 - held_out)
        if not (distances < EXTREME_PROBABILITY).any() or not np.ptp(target):
            continue
        # Exact zeros and ones move by half of the classifier's resolution.
        margin = max(distances[distances > 0].min(initial=0.5) / 2, 0.5 / len(target))
        clipped = predictions[:, level].clip(margin, 1 - margin)
        logits = np.log(clipped / (1 - clipped))
        row_weights = np.ones(len(target)) if weights is None else weights[row_mask]
        intercept, slope = _fit_platt_scaling(logits[0, row_mask], target, row_weights)
        predictions[:, level] = compute_expit(intercept + slope * logits)
    return predictions


def _fit_platt_scaling(logits: Floats, target: Floats, weights: Floats) -> Floats:
    """Return a logistic intercept and slope. Platt's smoothed targets keep them finite."""
    event_count, other_count = target.sum(), (1 - target).sum()
    smoothed = np.where(target > 0.5, 1 - 1 / (event_count + 2), 1 / (other_count + 2))
    design, coefficients = np.array([np.ones(len(logits)), logits]), np.zeros(2)
    for _ in range(MAX_NEWTON_ITERATIONS):
        fitted = compute_expit(coefficients @ design)
        hessian = (design * weights * fitted * (1 - fitted)) @ design.T
        step = np.linalg.lstsq(hessian, design @ (weights * (smoothed - fitted)))[0]
        coefficients += step
        if np.abs(step).max() < 1e-8:
            break
    return coefficients
