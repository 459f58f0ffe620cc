"""Fitting one arm on one sample, with its diagnostics."""

import math
from dataclasses import dataclass

from dagbai.arms.arm import Arm
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.diagnostics.confounding import find_determined_treatment, find_sparse_confounder
from dagbai.diagnostics.follow_up import find_follow_up_violation
from dagbai.diagnostics.missingness import find_missingness_violation, find_response_violation
from dagbai.diagnostics.positivity import find_positivity_violation
from dagbai.diagnostics.support import count_support
from dagbai.estimators.base import Fit
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.response import ResponseModel
from dagbai.estimators.sample import Sample
from dagbai.estimators.scores import Scores, compute_denominator_influence, solve_scores
from dagbai.exceptions import InsufficientDataError
from dagbai.inference.covariance import estimate_mean_variance
from dagbai.learners.features import Features
from dagbai.sequential.candidates import CandidateSet


@dataclass(frozen=True, slots=True)
class ArmFit:
    sample: Sample
    features: Features
    fitter: NuisanceFitter
    is_parametric: bool
    complete_data_fit: Fit
    fit: Fit
    scores: Scores
    support: int
    unlearned_share: float
    violation: AssumptionViolation | None

    def estimate_first_stage_error(self) -> float:
        """Return the relative standard error of an instrument's first stage; 0 without one."""
        if not self.fit.instrument_term_count:
            return 0.0
        influence, sample = compute_denominator_influence(self.fit), self.sample
        return math.sqrt(estimate_mean_variance(influence, sample.sorted_subjects, sample.design))


@dataclass(frozen=True, slots=True)
class FitFailure:
    """Why the rows allow no fit, and any violation that they show nonetheless."""

    cause: InsufficientDataError
    violation: AssumptionViolation | None


def fit_arm(sample: Sample, arm: Arm, candidates: CandidateSet) -> ArmFit | FitFailure:
    formula, learner = arm.formula, candidates.get_learner(arm)
    features = sample.build_features(formula)
    violation = find_missingness_violation(sample, formula, features)
    violation = violation or find_follow_up_violation(sample, features)
    try:
        support = count_support(sample, features)
        response = ResponseModel(sample, formula, learner, requires_outcome=arm.is_custom)
        if response.weights is not None and not response.weights.any():
            raise InsufficientDataError("Too few rows: none has every measured node.")
        fitter = NuisanceFitter(sample, formula, features, learner, response)
        complete_data_fit = candidates.get_estimator(arm).fit(fitter)
        fit = complete_data_fit.extend_to_observed_data(fitter)
        scores = solve_scores(fit)
    except InsufficientDataError as cause:
        return FitFailure(cause, violation)
    violation = violation or find_response_violation(response)
    if not arm.is_custom and (fit.estimand or not arm.instruments):
        violation = (
            violation
            or find_positivity_violation(sample, features, fit.propensity)
            or find_determined_treatment(sample, features, fit)
            or find_sparse_confounder(sample, features, scores)
        )
    return ArmFit(
        sample=sample,
        features=features,
        fitter=fitter,
        is_parametric=learner.is_parametric and not arm.is_custom,
        complete_data_fit=complete_data_fit,
        fit=fit,
        scores=scores,
        support=support,
        unlearned_share=fitter.outcome_summary.unlearned_share,
        violation=violation,
    )
