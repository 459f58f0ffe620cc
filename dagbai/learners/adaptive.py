"""The default learner: a linear model that is extended by forward selection.

In each round, score tests on the residuals look for a nonlinearity in one column, a product of two
terms, means that differ by cell or group, and slopes that differ by treatment level. Significant
terms are added. On few rows or linear data none is, and the model has the variance of a linear one.
"""

from typing import ClassVar

import numpy as np

from dagbai.arrays import Floats
from dagbai.learners import ridge
from dagbai.learners.base import NuisanceTask
from dagbai.learners.linear import MIN_CURVATURE, compute_expit, fit_least_squares, fit_logistic
from dagbai.learners.term_selection import TermSelection

MAX_ROUNDS = 8
MIN_LOGISTIC_GROUP_SIZE = 30  # with smaller fixed-effect groups, a logistic fit is biased


class AdaptiveLearner:
    """Ridge and logistic regression on terms that are selected by score tests."""

    is_parametric: ClassVar[bool] = True

    def predict_mean(self, task: NuisanceTask) -> Floats:
        if task.is_binary and not _has_small_confounder_groups(task):
            return self.predict_probability(task)
        model = TermSelection(task, is_linear=True)
        for remaining_round_count in reversed(range(MAX_ROUNDS)):
            coefficients = fit_least_squares(
                task, model.terms, task.target, model.row_weight, model.pooling
            )
            fitted = ridge.predict_own_level(coefficients[-1], model.terms, task.folds)
            residual = task.target - fitted
            variance = model.estimate_residual_variance(residual)
            if not (
                remaining_round_count
                and model.extend_terms(residual, variance, 1.0, coefficients[-1])
            ):
                break
        model.report_unlearned_share(residual, variance)
        return ridge.predict(coefficients, model.terms, task.folds)

    def predict_probability(self, task: NuisanceTask) -> Floats:
        model, logit = TermSelection(task, is_linear=False), None
        for remaining_round_count in reversed(range(MAX_ROUNDS)):
            coefficients, logit = fit_logistic(task, model.terms, model.pooling, logit)
            fitted = compute_expit(logit)
            variance = np.maximum(fitted * (1 - fitted), MIN_CURVATURE)
            residual = task.target - fitted
            if not (
                remaining_round_count
                and model.extend_terms(residual, variance, variance, coefficients[-1])
            ):
                break
        model.report_unlearned_share(residual, variance)
        return compute_expit(ridge.predict(coefficients, model.terms, task.folds))


def _has_small_confounder_groups(task: NuisanceTask) -> bool:
    max_count = task.row_mask.sum() / MIN_LOGISTIC_GROUP_SIZE
    groupings = (g for v in task.features.variables if v.is_confounder for g in v.groupings)
    return any(each.is_declared and each.indices.max() > max_count for each in groupings)
