"""The regression of scores on the variables of an earlier stage of sampling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats
from dagbai.learners.base import Learner, NuisanceTask


class ResidualTerm(NamedTuple):
    """The part α r of a score, for the outcome's residual r. Both are out of fold."""

    weights: Floats
    """α, by component and row."""
    residual: Floats


def predict_own_level(learner: Learner, task: NuisanceTask, is_probability: bool = False) -> Floats:
    """Return each row's prediction at its own treatment level, by view."""
    predictions = (learner.predict_probability if is_probability else learner.predict_mean)(task)
    if task.is_by_level:
        return predictions[:, task.folds.level, np.arange(len(task.target))]
    return predictions[:, 0]


def predict_scores(
    learner: Learner, task: NuisanceTask, term: ResidualTerm | None = None
) -> Floats:
    """Return E[score | the task's features], by component and row, for scores in `task.target`.

    A score is mostly a product α r, which few rows cannot reveal to a regression. Its factors are
    smooth, so each is regressed alone, and the score's remainder after their product last.
    """

    def regress_values(values: Floats) -> Floats:
        return predict_own_level(learner, replace(task, target=values * task.row_mask))[0]

    products = np.zeros_like(task.target)
    if term is not None:
        products = np.array([*map(regress_values, term.weights)]) * regress_values(term.residual)
    return products + np.array([*map(regress_values, task.target - products)])
