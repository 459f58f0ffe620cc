"""Confounding that no estimator can remove from the rows at hand."""

import math

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.estimators.base import Fit
from dagbai.estimators.sample import Sample
from dagbai.estimators.scores import Scores
from dagbai.exceptions import quote_names
from dagbai.inference.covariance import estimate_mean_variance
from dagbai.learners.features import Features
from dagbai.learners.groups import MIN_CODE_Z, remove_smooth_part

MAX_SMALL_GROUP_SIZE = 20
MIN_PAIR_COUNT = 20
MIN_DISTANCE_REDUCTION = 0.05
MAX_BIAS_IN_STANDARD_ERRORS = 0.5
MIN_RESIDUAL_TREATMENT_SHARE = 0.002
CONCLUSIVE_ROW_COUNT = 150


def find_determined_treatment(
    sample: Sample, features: Features, fit: Fit
) -> AssumptionViolation | None:
    """Look for a continuous treatment that is a function of the covariates."""
    if (
        not sample.spec.has_continuous_treatment
        or fit.denominator is None
        or fit.instrument_term_count
    ):
        return None
    residual_variance = fit.denominator[0, fit.row_mask].mean() * (
        1 - fit.treatment_unlearned_share
    )
    share = residual_variance / sample.treatment[fit.row_mask].var()
    if share >= MIN_RESIDUAL_TREATMENT_SHARE:
        return None
    nodes = quote_names(variable.node for variable in features.variables)
    treatment = sample.spec.treatment
    reason = f"no overlap: {nodes} determine {treatment!r}, up to {share:.2%} of its variance"
    return AssumptionViolation(reason, len(sample) >= CONCLUSIVE_ROW_COUNT)


def find_sparse_confounder(
    sample: Sample, features: Features, scores: Scores
) -> AssumptionViolation | None:
    """Look for a confounder whose categories are too small to adjust for.

    A row whose category is absent from the other folds is not adjusted. The bias is the share of
    such rows, times the confounding that the categories cause, which pairs of rows estimate.
    """
    row_mask = features.row_mask & sample.is_outcome_observed
    for variable in features.variables:
        for grouping in variable.groupings if variable.is_confounder else ():
            groups, outcome = grouping.indices[row_mask], sample.outcome[row_mask]
            share = 1.0
            if grouping.is_learnable:
                share = _compute_unadjusted_share(grouping.indices, row_mask, sample)
            if not share or not (grouping.is_declared or _has_code_effects(groups, outcome)):
                continue
            treatments = sample.treatment_indicator[1:]
            if sample.spec.has_continuous_treatment:
                treatments = sample.treatment[None]
            if not grouping.is_declared:  # the learner adjusts every row for the smooth part
                outcome = remove_smooth_part(groups, outcome, np.ones(len(outcome)))
            bias = share * max(
                _estimate_confounding(groups, x[row_mask], outcome) for x in treatments
            )
            variance = estimate_mean_variance(
                scores.influence[0], sample.sorted_subjects, sample.design
            )
            if bias > MAX_BIAS_IN_STANDARD_ERRORS * math.sqrt(variance):
                reason = (
                    f"the confounder {variable.node!r} has too few rows in each category: "
                    f"{share:.0%} of the rows have no other to be compared with, which biases the "
                    f"effect by about {bias:.2g}. Merge its small categories"
                )
                return AssumptionViolation(reason, is_conclusive=False)
    return None


def compute_group_inflation(sample: Sample, features: Features, scores: Scores) -> float:
    """Return the factor, at least 1, by which a confounder's small groups raise the variance.

    Two rows of a group each predict the other's outcome, so their influence values are correlated.
    The factor is the cluster-robust variance over that of independent rows.
    """
    influence, inflation = scores.influence[0], 1.0
    row_mask = features.row_mask & sample.is_outcome_observed
    for variable in features.variables:
        for groups, is_declared, _ in variable.groupings if variable.is_confounder else ():
            if groups.max() * MAX_SMALL_GROUP_SIZE < len(groups) or groups.max() < MIN_PAIR_COUNT:
                continue
            if is_declared or _has_code_effects(groups[row_mask], sample.outcome[row_mask]):
                sums = np.r_[np.bincount(groups, influence)[1:], influence[groups == 0]]
                inflation = max(inflation, float(sums @ sums / (influence @ influence + 1e-300)))
    return inflation


def _has_code_effects(groups: Ints, outcome: Floats) -> bool:
    """Return whether rows with equal integers differ less than rows with adjacent ones.

    They differ equally if the integers are a measurement. Ranks limit the effect of outliers.
    """
    rough = remove_smooth_part(groups, outcome, np.ones(len(outcome)))
    order = np.argsort(groups, kind="stable")
    distances = np.abs(np.diff(rough.argsort().argsort()[order]))
    is_tied = np.diff(groups[order]) == 0
    # Each tie is matched with the step after it, since ties may be where the outcome varies least.
    ends = np.flatnonzero(is_tied[:-1] & ~is_tied[1:])
    if len(ends) < MIN_PAIR_COUNT:
        return False
    adjacent = distances[ends + 1]
    reductions = adjacent - distances[ends]
    standard_error = reductions.std() / math.sqrt(len(ends))
    margin = max(MIN_CODE_Z * standard_error, MIN_DISTANCE_REDUCTION * adjacent.mean())
    return bool(reductions.mean() > margin)


def _compute_unadjusted_share(groups: Ints, row_mask: Bools, sample: Sample) -> float:
    groups, folds = groups[row_mask], sample.folds
    cells = groups * folds.fold_count + folds.fold[row_mask]
    return float(np.mean(np.bincount(cells)[cells] == np.bincount(groups)[groups]))


def _estimate_confounding(groups: Ints, treatment: Floats, outcome: Floats) -> float:
    """Return the distance between the crude slope and the slope within the groups."""
    counts = np.bincount(groups)
    within = treatment - (np.bincount(groups, treatment) / np.maximum(counts, 1))[groups]
    centred = treatment - treatment.mean()
    if not within @ within > 1e-9 * (centred @ centred):
        return math.inf
    return abs(
        float(centred @ outcome / (centred @ centred) - within @ outcome / (within @ within))
    )
