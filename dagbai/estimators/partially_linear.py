"""The constant slope of a partially linear model (Robinson 1988)."""

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimands.contrast import LinearContrast
from dagbai.estimators.base import Estimator, Fit, VarianceInfluence
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.sample import Sample
from dagbai.estimators.score_prediction import ResidualTerm
from dagbai.exceptions import SettingError
from dagbai.learners.base import FitSummary


def compute_partially_linear_score(
    *, treatment: Floats, outcome: Floats, treatment_mean: Floats, outcome_mean: Floats
) -> tuple[Floats, Floats]:
    """Return a and b such that the influence function of the slope τ is (a - τ b) / E[b].

        φ = (Y - ℓ - τ (X - m)) (X - m) / E[(X - m)²]

    `treatment_mean` is m = E[X | Z], and `outcome_mean` is ℓ = E[Y | Z].
    """
    residual = treatment - treatment_mean
    return (outcome - outcome_mean) * residual, np.square(residual)


def fit_partially_linear(fitter: NuisanceFitter) -> Fit:
    """Fit the slope. Since it is constant, rows without an outcome can be omitted."""
    sample, row_mask = fitter.sample, fitter.outcome_mask
    treatment = encode_treatment(sample)
    treatment_summary = FitSummary(needs_unlearned_share=sample.spec.has_continuous_treatment)
    tasks = (
        fitter.build_task(fitter.features, treatment, row_mask, summary=treatment_summary),
        fitter.build_task(
            fitter.features, fitter.outcome, row_mask, summary=fitter.outcome_summary
        ),
    )
    treatment_mean, outcome_mean = (fitter.learner.predict_mean(task)[:, 0] for task in tasks)
    a, b = compute_partially_linear_score(
        treatment=treatment,
        outcome=fitter.outcome,
        treatment_mean=treatment_mean,
        outcome_mean=outcome_mean,
    )
    propensity = np.full_like(sample.treatment_indicator, 1 / len(sample.treatment_indicator))

    def compute_variance_influence(_gradient: Floats, _should_truncate: bool) -> VarianceInfluence:
        scale = b[:, row_mask].mean(axis=1, keepdims=True)
        slope = a[:, row_mask].mean(axis=1, keepdims=True) / scale
        variance = np.square((a - slope * b) / scale)[:, row_mask].mean(axis=1, keepdims=True)
        expected_loss = np.broadcast_to((variance * b / scale)[0], propensity.shape)
        return VarianceInfluence(np.zeros_like(a), expected_loss)

    return Fit(
        numerators=a[:, None],
        denominator=b,
        estimand=None,
        row_mask=row_mask,
        propensity=propensity,
        compute_variance_influence=compute_variance_influence,
        compute_residual_term=lambda: ResidualTerm(
            treatment - treatment_mean[:1], fitter.outcome - outcome_mean[0]
        ),
        treatment_unlearned_share=treatment_summary.unlearned_share,
        selected_term_count=fitter.selected_term_count,
    )


def encode_treatment(sample: Sample) -> Floats:
    """Return the treatment as a number whose slope is the estimand."""
    estimand = sample.estimand
    if sample.spec.has_continuous_treatment:
        return np.nan_to_num(sample.treatment)
    if (
        not isinstance(estimand, LinearContrast)
        or len(estimand.levels) != 2
        or estimand.weights.sum()
    ):
        raise SettingError(
            "effect_model='constant' needs a continuous treatment, or a difference between the "
            f"only two levels; got {estimand.description}. Omit effect_model for this contrast."
        )
    return sample.treatment_indicator[1] / estimand.weights[1]


PARTIALLY_LINEAR = Estimator(fit_partially_linear, "a partially linear model", is_uncentred=False)
