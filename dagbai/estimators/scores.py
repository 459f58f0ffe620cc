"""From a fit to the effect, and to each subject's contribution to the variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.estimators.base import Fit, VarianceInfluence
from dagbai.estimators.sample import Sample
from dagbai.exceptions import InsufficientDataError
from dagbai.inference.covariance import estimate_covariance


@dataclass(frozen=True, slots=True)
class Scores:
    effect: float
    components: Floats
    gradient: Floats
    """Of the estimand, at the estimated components."""
    influence: Floats
    """Each recruited subject's centred influence on the effect, by view."""


def solve_scores(fit: Fit, solving_mask: Bools | None = None) -> Scores:
    """Solve for the components on `solving_mask`, then apply the estimand by the delta method.

    A row on which the score is undefined has no influence, and that of the others is divided by
    their share.
    """
    is_defined = fit.score_mask
    row_mask = is_defined if solving_mask is None else is_defined & solving_mask
    if not (row_mask & fit.row_mask).any():
        raise InsufficientDataError("Too few rows: one fold has no complete row. Give more rows.")
    weights = row_mask / np.count_nonzero(row_mask)
    b = 1.0 if fit.denominator is None else fit.denominator
    scale = 1.0 if fit.denominator is None else (fit.denominator @ weights)[:, None]
    components = fit.numerators @ weights / scale
    effect, gradient = float(components[0, 0]), np.ones(1)
    if fit.estimand:
        effect = fit.estimand.compute_value(components[0])
        gradient = fit.estimand.compute_gradient(components[0])
    influence = gradient @ fit.numerators
    influence -= (components @ gradient)[:, None] * b
    if fit.denominator is not None or not is_defined.all():
        influence *= is_defined / is_defined.mean() / scale
    return Scores(effect, components[0], gradient, influence)


def compute_component_influence(fit: Fit, indices: Sequence[int]) -> tuple[Floats, Floats]:
    """Return some components, and each one's out-of-fold influence values."""
    values, influence = np.empty(len(indices)), np.empty((len(indices), len(fit.row_mask)))
    is_defined = fit.score_mask
    denominator = is_defined if fit.denominator is None else fit.denominator[0] * is_defined
    for index, component in enumerate(indices):
        np.multiply(fit.numerators[0, component], is_defined, out=influence[index])
        values[index] = influence[index].sum() / denominator.sum()
        influence[index] -= values[index] * denominator
        influence[index] /= denominator.mean()
    return values, influence


def compute_denominator_influence(fit: Fit) -> Floats:
    """Return each subject's influence on log |E[b]|."""
    if fit.denominator is None:
        return np.zeros(len(fit.row_mask))
    is_defined = fit.score_mask
    denominator = fit.denominator[0] * is_defined
    return denominator / denominator.mean() - is_defined / is_defined.mean()


def compute_scale_influence(fit: Fit, scores: Scores, sample: Sample) -> Floats | None:
    """Return each subject's influence on the log variance through the estimates that scale it.

    Those are the estimand's gradient g, which moves with its Hessian H, and the denominator. For
    the components' influence φ and the denominator's d, with ψ = gᵀφ and V = var(ψ), it is

        2 (cov(ψ, φ) H φ - cov(ψ, d) ψ) / V - 2 d.
    """
    hessian = fit.estimand.compute_hessian(scores.components) if fit.estimand else np.zeros((1, 1))
    if fit.denominator is None and not hessian.any():
        return None
    influence = compute_component_influence(fit, range(len(hessian)))[1]
    total, denominator = scores.influence[0], compute_denominator_influence(fit)
    stacked = np.vstack([total, denominator, influence])
    variance, with_denominator, *with_components = estimate_covariance(
        stacked, sample.sorted_subjects, sample.design
    )[0]
    change = np.array(with_components) @ hessian @ influence - with_denominator * total
    return 2 * change / (variance + 1e-300) - 2 * denominator


def compute_losses(
    fit: Fit, scores: Scores, sample: Sample, should_truncate: bool
) -> tuple[Floats, VarianceInfluence]:
    """Return each recruited subject's loss l by view, with the other terms of its influence.

    In a cluster, a subject's loss is its influence times the cluster's total, so that the mean loss
    is still the variance per subject. Weights are not truncated under sampling weights.
    """
    loss, sampling_weights = np.square(scores.influence), sample.sampling_weights
    should_truncate = should_truncate and sampling_weights is None
    terms = fit.compute_variance_influence(scores.gradient, should_truncate)
    if (units := sample.design.index_units(sample.sorted_subjects)) is not None:
        independent_total = loss.sum() + 1e-300
        loss = np.array([each * np.bincount(units, each)[units] for each in scores.influence])
        if terms.truncation:
            floor = terms.truncation.floor * min(loss.sum() / independent_total, 1)
            terms = terms._replace(truncation=terms.truncation._replace(floor=floor))
    if not fit.row_mask.all():
        weights = fit.row_mask / fit.row_mask.mean() if fit.weights is None else fit.weights
        terms = _apply_weights(terms, weights)
        from_response = loss.mean(axis=1, keepdims=True) * (weights - 1)
        terms = terms._replace(nuisance_correction=terms.nuisance_correction + from_response)
    if sampling_weights is not None:
        terms = _apply_weights(terms, sampling_weights)
    return loss + terms.loss_adjustment, terms


def _apply_weights(terms: VarianceInfluence, weights: Floats) -> VarianceInfluence:
    """A loss grows by the mean weight. Terms of mean zero keep that mean only under the weights."""
    inflation = float(weights @ weights) / len(weights)
    return VarianceInfluence(
        terms.nuisance_correction * (weights * inflation),
        terms.expected_loss * np.square(weights),
        terms.loss_adjustment * (weights * inflation),
        terms.truncation.scale_by(inflation) if terms.truncation else None,
    )


@dataclass(frozen=True, slots=True)
class HoldoutLosses:
    """The losses of a holdout fold, whose mean is the variance, and the other folds' sizes."""

    loss: Floats
    nuisance_correction: Floats
    implied_loss_variance: float
    """The variance of the losses that the fitted weights imply, for Gaussian noise."""
    training_count: int
    solving_count: int


def compute_holdout_losses(fit: Fit, sample: Sample) -> HoldoutLosses:
    """Apply equation 2 of Malek and Chiappa (2021), or equation 1 to a score with a denominator.

    Equation 2 centres ψ on the rows that it scores. Equation 1 solves for τ on a separate fold.
    """
    folds = sample.folds
    is_training, is_uncentred = folds.fold == 0, folds.fold_count == 2
    is_solving = ~is_training if is_uncentred else folds.fold == 1
    is_scored = ~is_training if is_uncentred else folds.fold == 2
    scores = solve_scores(fit, is_solving)
    loss, terms = compute_losses(fit, scores, sample, should_truncate=False)
    correction = terms.nuisance_correction[0]
    if (scale_influence := compute_scale_influence(fit, scores, sample)) is not None:
        correction = correction - loss[0, is_scored].mean() * scale_influence / 2
    second_moment = float(np.vdot(fit.propensity * terms.expected_loss, terms.expected_loss))
    return HoldoutLosses(
        loss=loss[0, is_scored],
        nuisance_correction=correction[is_scored],
        implied_loss_variance=2 * second_moment / len(fit.row_mask),
        training_count=int(is_training.sum()),
        solving_count=0 if is_uncentred else int(is_solving.sum()),
    )
