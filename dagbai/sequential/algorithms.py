"""The bandit and the evaluator that the settings ask for."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dagbai.bandits.base import Bandit
from dagbai.bandits.local_search import LocalSearchRace
from dagbai.bandits.separate_sampling import LUCB, SuccessiveElimination, UniformSampling
from dagbai.exceptions import SettingError
from dagbai.inference import variance_bounds
from dagbai.inference.variance_bounds import VarianceBound
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.evaluation import ArmEvaluator, CrossFitEvaluator, HoldoutEvaluator
from dagbai.settings import Settings

ALGORITHM_VERSION = 2
"""Stored with each request. Increase it when the same rows would lead to other requests."""

_SEPARATE_SAMPLING: dict[str, Callable[..., Bandit[Any]]] = {
    "cs-lucb": LUCB,
    "cs-se": SuccessiveElimination,
    "uniform": UniformSampling,
}


class Algorithm(NamedTuple):
    """A bandit, and the evaluator that produces its type of evidence."""

    bandit: Bandit[Any]
    evaluator: ArmEvaluator[Any]


def build_algorithm(
    settings: Settings, candidates: CandidateSet, bound: VarianceBound | None = None
) -> Algorithm:
    """Return a new algorithm. `bound` replaces the one that `settings` names."""
    if settings.algorithm == "race":
        race = LocalSearchRace(settings.epsilon, settings.delta, settings.batch)
        return Algorithm(race, CrossFitEvaluator(candidates, settings.delta))
    kinds = {arm.kind for arm in candidates.list_candidates().arms}
    if candidates.bounded_learner and (kinds != {"adjustment"} or candidates.has_constant_effect):
        raise SettingError(
            "outcome_range and min_propensity give a bound only for adjustment sets, with no "
            "effect model. Set kinds to 'adjustment', or give constants for every arm."
        )
    bandit = _SEPARATE_SAMPLING[settings.algorithm](
        bound or build_variance_bound(settings),
        settings.epsilon,
        settings.delta,
        settings.absolute,
        settings.batch,
    )
    return Algorithm(bandit, HoldoutEvaluator(candidates))


def build_variance_bound(settings: Settings) -> VarianceBound:
    if settings.constants:
        return variance_bounds.build_finite_sample_bound(settings.constants)
    if settings.outcome_range and settings.min_propensity:
        low, high = settings.outcome_range
        return variance_bounds.RangeBound(high - low, settings.min_propensity)
    if settings.bound == "clt":
        return variance_bounds.compute_clt_width
    return variance_bounds.compute_asymptotic_width
