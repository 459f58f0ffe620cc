"""Survival under each treatment level, by an arm's own estimator at several times."""

from dataclasses import dataclass, replace

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.inference.covariance import estimate_covariance
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.fitting import ArmFit
from dagbai.sequential.linearization import compute_level_influence, list_estimated_levels


@dataclass(frozen=True, slots=True, kw_only=True)
class SurvivalCurve:
    """The probability of no event, if every subject of the estimand received one treatment level.

    Attributes
    ----------
    level : str
        The treatment level.
    times, survival, se : tuple of float
        Times up to the horizon, and at each the estimate with its standard error.
    """

    level: str
    times: tuple[float, ...]
    survival: tuple[float, ...]
    se: tuple[float, ...]


def estimate_survival_curves(
    result: ArmFit, arm: Arm, candidates: CandidateSet
) -> tuple[SurvivalCurve, ...]:
    """Return each level's curve on one split, clipped to [0, 1] and made nonincreasing."""
    sample, censoring = result.sample, result.fitter.censoring
    levels = list_estimated_levels(result)
    if censoring is None or not levels:
        return ()
    estimator, values, errors = candidates.get_estimator(arm), [], []
    for outcome in censoring.iter_survival():
        fitter = result.fitter.with_outcome(outcome)
        fit = estimator.fit(fitter).extend_to_observed_data(fitter)
        means, influence = compute_level_influence(replace(result, fit=fit))
        covariance = estimate_covariance(influence, sample.sorted_subjects, sample.design)
        values.append(means)
        errors.append(np.sqrt(covariance.diagonal()))
    survival = np.minimum.accumulate(np.clip(values, 0, 1))
    return tuple(
        SurvivalCurve(
            level=sample.estimand.labels[level],
            times=tuple(censoring.times.tolist()),
            survival=tuple(survival[:, index].tolist()),
            se=tuple(np.array(errors)[:, index].tolist()),
        )
        for index, level in enumerate(levels)
    )
