"""Regression on the weighted rows of a quadrature, where nothing can be overfitted."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.learners import ridge
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import build_terms, standardize_features
from dagbai.learners.linear import compute_expit, fit_least_squares, fit_logistic

PENALTY = 1e-6
WEIGHT_SCALE = 10  # tightens the tolerance of the logistic fit, which is in units of deviance


class PopulationLearner:
    """Cell means, or a generalised linear model with a flexible link.

    Averaging a logistic model over omitted normal causes leaves a smooth function of one index,
    which is linear in its tails. So a second fit adds such functions of the first fit's index.
    """

    is_parametric: ClassVar[bool] = True

    def predict_mean(self, task: NuisanceTask) -> Floats:
        if (cells := task.features.combination_indices) is not None:
            return _compute_cell_means(task, cells)
        is_probability = task.target.min() >= 0 and task.target.max() <= 1
        matrix = np.concatenate([each.standardized_numbers for each in task.features.variables])
        task, logit = replace(task, weights=WEIGHT_SCALE * task.row_weight), None
        if is_probability:
            mean = min(max(np.average(task.target, weights=task.weights), 1e-9), 1 - 1e-9)
            logit = np.full(len(task.target), math.log(mean / (1 - mean)))

        def fit_index(matrix: Floats) -> Floats:
            nonlocal logit
            terms = build_terms(matrix, PENALTY)
            if is_probability:
                coefficients, logit = fit_logistic(task, terms, logit=logit)
            else:
                coefficients = fit_least_squares(task, terms, task.target, task.row_weight)
            return ridge.predict(coefficients, terms, task.folds)

        index = standardize_features(fit_index(matrix)[0].mean(axis=0))
        root = np.sqrt(1 + index * index)
        index = fit_index(np.vstack([matrix, root, index / root, 1 / root]))
        return compute_expit(index) if is_probability else index

    predict_probability = predict_mean


def _compute_cell_means(task: NuisanceTask, cells: Ints) -> Floats:
    weights, cell_count = task.row_weight, cells.max() + 1
    prior = 1e-12 * np.average(task.target, weights=weights)
    means = [
        (np.bincount(cells[rows], weights[rows] * task.target[rows], cell_count) + prior)
        / (np.bincount(cells[rows], weights[rows], cell_count) + 1e-12)
        for rows in (task.folds.level_slices if task.is_by_level else [slice(None)])
    ]
    return np.array(means).take(cells, axis=1)[None]
