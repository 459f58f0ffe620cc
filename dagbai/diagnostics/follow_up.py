"""Whether subjects are followed to the horizon, and which nodes predict their censoring."""

from collections.abc import Iterable, Set

import numpy as np

from dagbai.diagnostics.base import AssumptionViolation
from dagbai.diagnostics.missingness import select_predictors
from dagbai.diagnostics.support import list_required_levels
from dagbai.estimators.censoring import CensoringModel
from dagbai.estimators.response import MIN_MODELLED_COUNT
from dagbai.estimators.sample import Sample
from dagbai.graph.dag import Nodes
from dagbai.learners.features import Features
from dagbai.learners.linear import LinearLearner

MIN_AT_RISK_COUNT = 5
CONCLUSIVE_CENSORED_COUNT = 150


def find_follow_up_violation(sample: Sample, features: Features) -> AssumptionViolation | None:
    """Look for a treatment level in which censoring leaves nearly no one at risk at the horizon."""
    if sample.follow_up is None:
        return None
    (time, is_event, is_censored), horizon = sample.follow_up, sample.spec.horizon
    for level in list_required_levels(sample, features):
        rows = features.row_mask & sample.is_outcome_observed & (sample.folds.level == level)
        at_risk_count = np.count_nonzero(rows & (time == horizon))
        last_rows = np.flatnonzero(rows)[np.argsort(time[rows])[-MIN_AT_RISK_COUNT:]]
        if at_risk_count < MIN_AT_RISK_COUNT and is_censored[last_rows].any():
            reason = (
                f"horizon={horizon:g} is beyond the follow-up: under {sample.level_node!r} = "
                f"{sample.level_labels[level]}, {at_risk_count} subjects are followed that long, "
                f"and {MIN_AT_RISK_COUNT} only to {time[last_rows[0]]:g}"
            )
            censored_count = np.count_nonzero(rows & ~is_event)
            is_conclusive = not at_risk_count and censored_count >= CONCLUSIVE_CENSORED_COUNT
            return AssumptionViolation(reason, bool(is_conclusive), "Choose an earlier horizon.")
    return None


def find_censoring_predictors(sample: Sample, given: Set[str], candidates: Iterable[str]) -> Nodes:
    """Select the candidates that predict the hazard of censoring, beyond the `given` nodes."""
    if sample.follow_up is None or sample.follow_up.is_censored.sum() < MIN_MODELLED_COUNT:
        return frozenset()
    nodes = frozenset(given) - {sample.spec.outcome}
    model = CensoringModel(sample, nodes, LinearLearner(), sample.is_outcome_observed)
    return select_predictors(sample, model.censoring.residuals, nodes, candidates)
