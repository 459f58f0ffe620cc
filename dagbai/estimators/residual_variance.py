"""The outcome's residual variance, as a function of its mean and of the propensity."""

import numpy as np

from dagbai.arrays import Floats

MIN_ROW_COUNT = 30  # at a level, to fit anything but a constant
MAX_STANDARD_SCORE = 3
MIN_RELATIVE_VARIANCE = 0.1
_RIDGE = np.eye(4)


def fit_residual_variance(
    squared_residuals: Floats, indicator: Floats, outcome_mean: Floats, propensity: Floats
) -> Floats:
    """Return var(Y | x, Z) for each level and row, from rows weighted by `indicator`.

    The model is σₓ² (1 + k βₓᵀt). The terms t are quadratic in the mean, as for a binary or count
    outcome, and in the level's log odds, since the variance matters most where weights are large.
    The James-Stein factor k is 0 unless the data show such a pattern.
    """
    row_count, counts = indicator.shape[1], np.maximum(indicator.sum(axis=1, keepdims=True), 1)
    mean_square = np.vecdot(indicator, squared_residuals)[:, None] / counts
    log_odds = np.log(propensity / np.maximum(1 - propensity, 1e-9))
    scores = np.stack([outcome_mean, log_odds], axis=1)
    centre = scores.sum(axis=-1, keepdims=True) / row_count
    scores -= centre
    scale = np.sqrt(np.vecdot(scores, scores) / row_count)[..., None]
    scores = (scores / (scale + 1e-6 * np.abs(centre) + 1e-150)).clip(
        -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE
    )
    terms = np.concatenate([scores, np.square(scores)], axis=1)
    terms -= terms @ (indicator / counts)[..., None]

    excess = (squared_residuals / np.maximum(mean_square, 1e-300) - 1) * indicator
    moments = terms @ excess[..., None]
    slopes = np.linalg.solve((terms * indicator[:, None]) @ terms.mT + _RIDGE, moments)
    chi2 = (moments * slopes).sum(axis=1) * counts / (np.vecdot(excess, excess)[:, None] + 1e-12)
    null_chi2 = 2 * len(_RIDGE)
    shrinkage = np.where(counts >= MIN_ROW_COUNT, 1 - null_chi2 / np.maximum(chi2, null_chi2), 0)
    return mean_square * np.maximum(
        1 + shrinkage * (slopes.mT @ terms)[:, 0], MIN_RELATIVE_VARIANCE
    )
