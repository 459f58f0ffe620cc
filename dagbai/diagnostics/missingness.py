"""Which nodes predict missing values, and whether the complete rows cover all subjects."""

import math
from collections.abc import Iterable, Set
from statistics import NormalDist

import numpy as np

from dagbai.arrays import Floats
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.estimators.response import MIN_MODELLED_COUNT, ResponseModel, ResponseStage
from dagbai.estimators.sample import Sample
from dagbai.exceptions import quote_names
from dagbai.graph.dag import Nodes
from dagbai.identification.formula import Formula
from dagbai.learners.features import Features, Variable

PREDICTOR_LEVEL = 0.005  # family-wise, for making every arm pay for a node
TESTED_CURVE_COUNT = 2
MIN_COMPLETE_SHARE, MIN_COMPLETE_COUNT, CONCLUSIVE_ROW_COUNT = 0.02, 30, 150
MAX_NONRESPONDER_SHARE = 0.02
MIN_EXPECTED_COUNT, CONCLUSIVE_EXPECTED_COUNT = 15, 45
MIN_STRATUM_SIZE, MIN_STRATUM_SHARE = 10, 0.005
MAX_COUNT_Z = 5


def find_response_predictors(
    sample: Sample, node: str, given: Set[str], candidates: Iterable[str]
) -> Nodes:
    """Select the candidates that predict whether `node` is observed, beyond the `given` nodes."""
    response = sample.find_observed_rows(node).astype(float)
    if min(response.sum(), len(sample) - response.sum()) < MIN_MODELLED_COUNT:
        return frozenset()
    return select_predictors(sample, response, given, candidates)


def select_predictors(
    sample: Sample, response: Floats, given: Set[str], candidates: Iterable[str]
) -> Nodes:
    """Select the predictors of `response`, forwards, by robust score tests in a linear model."""
    terms = {v.node: _list_terms(v, sample) for v in sample.get_variables(candidates)}
    given_terms = [_list_terms(variable, sample) for variable in sample.get_variables(given)]
    design = np.concatenate([np.ones((1, len(sample))), *given_terms])
    threshold, selected = -NormalDist().inv_cdf(PREDICTOR_LEVEL / max(len(terms), 1)), set()
    while terms:
        left, singular_values, _ = np.linalg.svd(design.T, full_matrices=False)
        basis = left[:, singular_values > 1e-8 * singular_values[0]]
        residual = response - basis @ (response @ basis)
        z, best = max((_test_terms(t - t @ basis @ basis.T, residual), v) for v, t in terms.items())
        if z < threshold:
            break
        selected.add(best)
        design = np.concatenate([design, terms.pop(best)])
    return frozenset(selected)


def find_missingness_violation(
    sample: Sample, formula: Formula, features: Features
) -> AssumptionViolation | None:
    """Look for nearly no complete rows, or for a predictor of missingness that is not measured."""
    complete_count = np.count_nonzero(features.row_mask)
    if complete_count < min(MIN_COMPLETE_SHARE * len(sample), MIN_COMPLETE_COUNT):
        nodes = sorted(v.node for v in features.variables if not v.is_observed.all())
        missing_share = 1 - complete_count / len(sample)
        reason = (
            f"{missing_share:.0%} of the rows lack {quote_names(nodes or [sample.spec.treatment])}"
        )
        return AssumptionViolation(reason, len(sample) >= CONCLUSIVE_ROW_COUNT)
    for node in sorted(formula.nodes & sample.response_predictors.keys()):
        if omitted := sample.response_predictors[node] - formula.nodes - sample.auxiliary_nodes:
            reason = (
                f"whether {node!r} is missing depends on {quote_names(sorted(omitted))}, "
                "which the formula does not measure"
            )
            return AssumptionViolation(reason, is_conclusive=True)
    return None


def find_response_violation(response: ResponseModel) -> AssumptionViolation | None:
    """Look for a group of subjects in which some node is never observed."""
    stages = filter(None, [*response.stages, response.outcome_stage])
    return next(filter(None, map(_find_nonresponders, stages)), None)


def _find_nonresponders(stage: ResponseStage) -> AssumptionViolation | None:
    """Test the rows with the least response probability, against the rate just beyond them."""
    if stage.is_designed:
        return _find_unsampled_stratum(stage)
    row_mask = stage.history.row_mask
    probability = stage.probability[-1, row_mask]
    is_observed = stage.is_observed[row_mask][np.argsort(probability, kind="stable")]
    observed_rows = np.flatnonzero(is_observed)
    if not np.ptp(probability) or len(observed_rows) < 10:
        return None
    size, overall_rate = int(observed_rows[0]), float(is_observed.mean())
    local_rate = 10 / (observed_rows[9] - size + 1)
    expected_count = size * min(max(local_rate, overall_rate / 8), overall_rate)
    if size < MAX_NONRESPONDER_SHARE * len(is_observed) or expected_count < MIN_EXPECTED_COUNT:
        return None
    nodes = quote_names(sorted({variable.node for variable in stage.history.variables}))
    reason = (
        f"no overlap between complete and incomplete rows: {stage.node!r} is missing in all of a "
        f"group of {size:,} rows, defined by {nodes or 'the treatment'}"
    )
    return AssumptionViolation(reason, expected_count >= CONCLUSIVE_EXPECTED_COUNT)


def _find_unsampled_stratum(stage: ResponseStage) -> AssumptionViolation | None:
    """Look for a stratum with no sampled row, or a category that belies its probabilities.

    A stratum is a value of the probability that many rows share.
    """
    row_mask = stage.history.row_mask
    probability, is_sampled = stage.probability[0, row_mask], stage.is_observed[row_mask]
    values, strata = np.unique(probability, return_inverse=True)
    sizes, counts = np.bincount(strata), np.bincount(strata, is_sampled)
    is_empty = (counts == 0) & (sizes >= max(MIN_STRATUM_SIZE, MIN_STRATUM_SHARE * len(strata)))
    if is_empty.any():
        index = is_empty.argmax()
        reason = (
            f"the stratum of {sizes[index]:,} rows with sampling probability {values[index]:.3g} "
            f"has no sampled row: none has {stage.node!r}"
        )
        return AssumptionViolation(reason, True, "Sample that stratum, or leave it out.")
    groupings = [strata if len(values) < len(strata) / MIN_STRATUM_SIZE else 0 * strata]
    groupings += [
        v.cell_indices[row_mask] + 1 for v in stage.history.variables if v.cell_indices is not None
    ]
    for groups in groupings:
        observed, expected = np.bincount(groups, is_sampled), np.bincount(groups, probability)
        # The square root of a count has a standard deviation of at most 1/2.
        distances = 2 * np.abs(np.sqrt(observed) - np.sqrt(expected))
        if distances.max() > MAX_COUNT_Z:
            index = distances.argmax()
            reason = (
                f"sampling_probability does not fit the rows: in one group, {observed[index]:,.0f} "
                f"have {stage.node!r} where {expected[index]:,.0f} are expected"
            )
            return AssumptionViolation(
                reason, True, "Correct the column, or omit it to estimate it."
            )
    return None


def _list_terms(variable: Variable, sample: Sample) -> Floats:
    """Return a node's main effects and first curves, separately at each treatment level."""
    curves = [basis.curves[:TESTED_CURVE_COUNT, basis.bins] for basis in variable.bases if basis]
    terms = np.concatenate([variable.linear_terms.expand_groups().matrix, *curves])
    if variable.node == sample.level_node:
        return terms
    return np.concatenate([terms * indicator for indicator in sample.treatment_indicator])


def _test_terms(terms: Floats, residual: Floats) -> float:
    """Return a normal deviate for the score test of all the terms (Wilson and Hilferty 1931)."""
    variance = (np.square(residual) + residual.var()) / 2  # steadier than the pure sandwich
    eigenvalues, eigenvectors = np.linalg.eigh((terms * variance) @ terms.T)
    is_kept = eigenvalues > 1e-9 * variance.sum()
    if not (count := int(is_kept.sum())):
        return -math.inf
    chi2 = float(
        np.square(terms @ residual @ eigenvectors[:, is_kept]) @ (1 / eigenvalues[is_kept])
    )
    return ((chi2 / count) ** (1 / 3) - 1 + 2 / (9 * count)) / math.sqrt(2 / (9 * count))
