"""Ridge and logistic regression on fixed terms."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from dagbai.arrays import Floats
from dagbai.learners import ridge
from dagbai.learners.absorption import compute_group_sums, solve_absorbed
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import Terms

POOLING = 5.0  # multiplies the penalty on a level's deviation from the common slopes
MAX_NEWTON_ITERATIONS = 25
MAX_LOGIT_STEP = 3.0  # a longer Newton step can overshoot, and diverge
MIN_CURVATURE = 1e-4
DEVIANCE_TOLERANCE = 0.3  # the iteration stops after a step that gains less deviance than this
WARM_START_DEVIANCE_TOLERANCE = 8 * DEVIANCE_TOLERANCE
MAX_WHOLE_START_COUNT, WARM_START_ROWS_PER_ROOT = 30_000, 45

WeightedSolver = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Maps a target and weights to least-squares coefficients and fitted values."""


class LinearLearner:
    """Ridge and logistic regression, which reduce to shrunken cell means on few discrete nodes."""

    is_parametric: ClassVar[bool] = True

    def predict_mean(self, task: NuisanceTask) -> Floats:
        terms = task.features.linear_terms
        coefficients = fit_least_squares(task, terms, task.target, task.row_weight)
        return ridge.predict(coefficients, terms, task.folds)

    def predict_probability(self, task: NuisanceTask) -> Floats:
        terms = task.features.linear_terms
        coefficients, _ = fit_logistic(task, terms)
        return compute_expit(ridge.predict(coefficients, terms, task.folds))


def fit_least_squares(
    task: NuisanceTask,
    terms: Terms,
    target: Floats,
    weight: Floats,
    pooling: float | Floats = POOLING,
) -> Floats:
    """Return the weighted ridge coefficients of each fold's model, at each treatment level."""
    folds = task.folds
    products = ridge.compute_cross_products(terms.matrix, target, weight, folds, task.is_by_level)
    training_products = ridge.sum_training_folds(products, folds)
    if terms.groups is None:
        return ridge.solve_coefficients(training_products, terms.penalty, pooling)
    group_sums = compute_group_sums(terms, target, weight, folds, task.is_by_level)
    return solve_absorbed(
        training_products, ridge.sum_training_folds(group_sums, folds), terms, pooling
    )


def fit_logistic(
    task: NuisanceTask,
    terms: Terms,
    pooling: float | Floats = POOLING,
    logit: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Fit a logistic model, starting from `logit`; return its coefficients and logits.

    The iteration follows the model of all training rows. Each fold's model is one Newton step from
    that, which differs from its own optimum by O(1/n) and costs no further pass over the rows.
    """

    def solve_all_folds(target: Floats, weight: Floats) -> tuple[Floats, Floats]:
        coefficients = fit_least_squares(task, terms, target, weight, pooling)
        return coefficients, ridge.predict_own_level(coefficients[-1], terms, task.folds)

    if logit is None:
        logit = _compute_initial_logits(task, terms)
    return _run_newton(solve_all_folds, task.target, task.row_weight, logit, DEVIANCE_TOLERANCE)


def _compute_initial_logits(task: NuisanceTask, terms: Terms) -> Floats:
    """Return a warm start: a fit without folds or levels, on a subsample if the rows are many."""
    row_count = len(task.row_mask)
    # The error of a fit on so many rows vanishes in one Newton step on all of them.
    size = WARM_START_ROWS_PER_ROOT * math.isqrt(row_count)
    subsample = slice(None, None, row_count // size | 1 if row_count > MAX_WHOLE_START_COUNT else 1)
    row_mask = task.row_mask[subsample] & task.folds.training_mask[-1][task.folds.fold[subsample]]
    target = task.target[subsample]
    prevalence = (target @ row_mask + 0.5) / (np.count_nonzero(row_mask) + 1)
    intercept = math.log(prevalence / (1 - prevalence))
    if task.is_by_level or not len(terms.matrix):
        return np.full(len(task.row_mask), intercept)
    design = np.concatenate([[row_mask], terms.matrix[:, subsample]])
    penalty = np.diag([1e-9, *terms.penalty])

    def solve_pooled(working_target: Floats, weight: Floats) -> tuple[Floats, Floats]:
        weighted = design * weight
        coefficients = np.linalg.solve(weighted @ design.T + penalty, weighted @ working_target)
        return coefficients, coefficients @ design

    coefficients, _ = _run_newton(
        solve_pooled, target, design[0], intercept * design[0], WARM_START_DEVIANCE_TOLERANCE
    )
    return coefficients[1:] @ terms.matrix + coefficients[0]


def _run_newton(
    solve: WeightedSolver, target: Floats, row_weight: Floats, logit: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Run iteratively reweighted least squares until a step gains under `tolerance` in deviance."""
    for _ in range(MAX_NEWTON_ITERATIONS):
        probability = compute_expit(logit)
        curvature = np.maximum(probability * (1 - probability), MIN_CURVATURE)
        weight = curvature * row_weight
        coefficients, fitted = solve(logit + (target - probability) / curvature, weight)
        step = fitted - logit
        logit = logit + _clip_magnitude(step, MAX_LOGIT_STEP)
        squares = np.square(step)
        # The next step is at most half the square of this one, which saves a pass over many rows.
        is_large = len(step) > MAX_WHOLE_START_COUNT
        if weight @ squares < tolerance or (is_large and weight @ squares**2 / 4 < tolerance):
            break
    return coefficients, logit


def compute_expit(logit: Floats) -> Floats:
    """Return the logistic function of `logit`."""
    # Not scipy.special.expit: that import takes 0.22 s, 9% of `select` on examples/nhefs.
    return 1 / (1 + np.exp(-_clip_magnitude(logit, 40)))


def _clip_magnitude(values: Floats, limit: float) -> Floats:
    return np.minimum(np.maximum(values, -limit), limit)  # np.clip is slower on short arrays
