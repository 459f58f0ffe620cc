"""Estimators for an instrument Z, given covariates W."""

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimators.aipw import AIPWScore
from dagbai.estimators.base import Estimator, Fit, VarianceInfluence
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.partially_linear import encode_treatment
from dagbai.estimators.score_prediction import ResidualTerm
from dagbai.exceptions import DataError, InsufficientDataError, quote_names
from dagbai.learners import ridge
from dagbai.learners.features import SLOPE_PENALTY, build_terms, standardize_features
from dagbai.learners.linear import fit_least_squares

MAX_INSTRUMENT_TERM_COUNT = 50


def fit_instrumental_variables(fitter: NuisanceFitter) -> Fit:
    is_local = fitter.sample.spec.estimand == "late"
    return fit_complier_means(fitter) if is_local else fit_constant_effect(fitter)


def fit_complier_means(fitter: NuisanceFitter) -> Fit:
    """Fit the compliers' mean outcomes, with and without the treatment (Abadie 2003; Tan 2006).

    With Δ(V) for the AIPW score of the effect of a binary Z on V, they are

        E[Δ(XY)] / E[Δ(X)]  and  E[Δ(XY) - Δ(Y)] / E[Δ(X)].
    """
    sample, row_mask = fitter.sample, fitter.row_mask
    is_treated = 1.0 * (sample.treatment == sample.estimand.levels[1])
    propensity = fitter.floor_propensity(fitter.fit_propensity(fitter.features))
    targets = np.array([fitter.outcome, is_treated * fitter.outcome, is_treated])
    tasks = (fitter.build_task(fitter.features, each, is_by_level=True) for each in targets[1:])
    means = np.array([fitter.fit_outcome_mean(), *map(fitter.learner.predict_mean, tasks)])

    def build_score(outcome: Floats, mean: Floats) -> AIPWScore:
        return AIPWScore(
            indicator=sample.treatment_indicator,
            outcome=outcome,
            outcome_mean=mean,
            propensity=propensity,
        )

    total, treated, compliance = (
        np.diff(build_score(*each).compute_level_scores(), axis=1)[:, 0]
        for each in zip(targets, means, strict=True)
    )
    numerators = np.stack([treated - total, treated], axis=1)

    def compute_variance_influence(gradient: Floats, should_truncate: bool) -> VarianceInfluence:
        """The influence function is that of AIPW for one linear combination of the targets."""
        share = fitter.compute_mean(compliance[0])
        value = fitter.compute_mean(gradient @ numerators[0]) / share
        coefficients = np.array([-gradient[0], gradient.sum(), -value]) / share
        score = build_score(coefficients @ targets, np.tensordot(coefficients, means, 1))
        variance = fitter.fit_residual_variance(score.outcome_mean, propensity[0], score.outcome)
        signs = np.array([[-1.0], [1.0]])
        if should_truncate:
            return score.truncate_weights(signs, variance, row_mask)
        return score.compute_variance_influence(signs, variance)

    def compute_residual_term() -> ResidualTerm:
        weights, residual = build_score(targets[0], means[0]).compute_residual_term()
        return ResidualTerm(np.diff(weights, axis=0) * [is_treated - 1, is_treated], residual)

    return Fit(
        compute_residual_term=compute_residual_term,
        numerators=numerators,
        denominator=compliance,
        estimand=sample.estimand,
        row_mask=row_mask,
        propensity=propensity[0],
        compute_variance_influence=compute_variance_influence,
        selected_term_count=fitter.selected_term_count,
        instrument_term_count=1,
    )


def fit_constant_effect(fitter: NuisanceFitter) -> Fit:
    """Fit a constant effect τ. With a tilde for the residual given W, its influence function is

        φ = (Ỹ - τ X̃) Z̃ / E[X̃ Z̃].

    Several columns of Z are combined by an out-of-fold regression of X̃ on their residuals.
    """
    sample, features, row_mask = fitter.sample, fitter.features, fitter.row_mask

    def compute_residuals(target: Floats) -> Floats:
        return target - fitter.learner.predict_mean(fitter.build_task(features, target))[:, 0]

    task = fitter.build_task(features, fitter.outcome, summary=fitter.outcome_summary)
    outcome = fitter.outcome - fitter.learner.predict_mean(task)[:, 0]
    treatment = compute_residuals(encode_treatment(sample))
    terms = np.array([compute_residuals(each) for each in _encode_instruments(fitter)])
    instrument = terms[0]
    if len(terms) > 1:
        first_stage = build_terms(standardize_features(terms[:, 0] * row_mask), SLOPE_PENALTY)
        slopes = fit_least_squares(task, first_stage, treatment[0], task.row_weight)
        slopes[..., 0] = 0
        instrument = ridge.predict(slopes, first_stage, sample.folds)[:, 0]
    a, b = outcome * instrument, treatment * instrument
    if not fitter.compute_mean(b[0]):
        raise InsufficientDataError("The instrument has no association with the treatment.")
    propensity = np.full_like(sample.treatment_indicator, 1 / len(sample.treatment_indicator))

    def compute_variance_influence(_gradient: Floats, _should_truncate: bool) -> VarianceInfluence:
        share = fitter.compute_mean(b[0])
        residual = outcome[0] - fitter.compute_mean(a[0]) / share * treatment[0]
        expected_loss = fitter.compute_mean(np.square(residual)) * np.square(instrument[0] / share)
        return VarianceInfluence(np.zeros_like(a), np.broadcast_to(expected_loss, propensity.shape))

    return Fit(
        numerators=a[:, None],
        denominator=b,
        estimand=None,
        row_mask=row_mask,
        propensity=propensity,
        compute_variance_influence=compute_variance_influence,
        selected_term_count=fitter.selected_term_count,
        instrument_term_count=len(terms),
        compute_residual_term=lambda: ResidualTerm(instrument[:1], outcome[0]),
    )


def _encode_instruments(fitter: NuisanceFitter) -> list[Floats]:
    """Return each numeric column that varies, and an indicator for each category but the first."""
    terms, nodes = [], fitter.formula.instruments
    for variable in fitter.sample.get_variables(nodes):
        for column in variable.columns.values():
            values = np.unique(column.values[fitter.row_mask])
            if column.labels is not None:
                terms += [
                    1.0 * (column.values == v) for v in values[1 : MAX_INSTRUMENT_TERM_COUNT + 2]
                ]
            elif len(values) > 1:
                terms.append(np.nan_to_num(column.values))
    names = quote_names(sorted(nodes))
    if not terms:
        raise InsufficientDataError(f"The instrument {names} has the same value in every row.")
    if len(terms) > MAX_INSTRUMENT_TERM_COUNT:
        raise DataError(
            f"The instrument {names} has over {MAX_INSTRUMENT_TERM_COUNT} columns and categories. "
            "Combine them into one score."
        )
    return terms


INSTRUMENTAL_VARIABLES = Estimator(
    fit_instrumental_variables, "an orthogonal instrumental-variable estimator", is_uncentred=False
)
