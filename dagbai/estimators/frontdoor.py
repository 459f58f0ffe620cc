"""The efficient front-door estimator, for mediators M and covariates C (Fulcher et al. 2020)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimators.base import Estimator, Fit, VarianceInfluence
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.score_prediction import ResidualTerm
from dagbai.learners.features import Features
from dagbai.learners.linear import LinearLearner


def _sum_levels(values: Floats) -> Floats:
    return values.sum(axis=-2, keepdims=True)


@dataclass(frozen=True, kw_only=True)
class FrontDoorScore:
    """The uncentred influence function of E[Y(x)], from nuisances fitted on other rows.

        ψₓ = rₓ / r_X · (Y - μ_X) R / s_X + 1[X=x] / πₓ · (ξ - E[ξ | x, C]) + η_{X,x}

    R indicates an observed outcome, μₓ = E[Y | x, M, C], sₓ = E[R | x, M, C], πₓ = P(x | C) and
    pₓ = P(x | M, C). Then rₓ = pₓ / πₓ, ξ = Σₐ πₐ μₐ, and `eta[..., a, x, :]` is
    η_{a,x} = E[μₐ | x, C]. The last axis is the row, and the one before it the level.

    Each term is a sum over the level a that a subject did receive. For the subjects at one level,
    `target_mask` keeps only its summands.
    """

    indicator: Floats
    """1[X=x]."""
    is_observed: Floats
    outcome: Floats
    mu: Floats
    s: Floats
    pi: Floats
    p: Floats
    eta: Floats
    target_mask: Floats
    """A column with 1 for each level a whose subjects the estimand averages over."""

    @cached_property
    def mediator_shift(self) -> Floats:
        """μₐ - η_{a,x}: how far the mediators move μₐ from its mean at level x."""
        return (self.mu[..., None, :] - self.eta) * self.target_mask[..., None]

    @cached_property
    def mediated_term(self) -> Floats:
        """(ξ - E[ξ | x, C]) / πₓ."""
        return (self.pi[..., None, :] * self.mediator_shift).sum(axis=-3) / self.pi

    @cached_property
    def residual(self) -> Floats:
        return self.target_mask * self.indicator * self.is_observed * (self.outcome - self.mu)

    def compute_residual_term(self) -> ResidualTerm:
        r = (self.p / self.pi)[0]
        weights = r * (self.target_mask * self.indicator / r / self.s[0]).sum(axis=0)
        return ResidualTerm(weights, self.residual[0].sum(axis=0))

    def compute_level_scores(self) -> Floats:
        r = self.p / self.pi
        own_eta = ((self.target_mask * self.indicator)[:, None, :] * self.eta).sum(axis=-3)
        weighted_residual = r * _sum_levels(self.residual / r / self.s)
        return weighted_residual + self.indicator * self.mediated_term + own_eta


class FrontDoorVariance:
    """The derivatives of the variance of Σₓ λₓ ψₓ with respect to the nuisances.

    `gradient` holds λ as a column, and `variance` is var(Y | x, M, C). Means over the rows use
    `row_weights`.
    """

    def __init__(
        self, score: FrontDoorScore, gradient: Floats, variance: Floats, row_weights: Floats
    ) -> None:
        self._score, self._scaled_gradient = score, gradient / score.pi
        effect = (gradient * score.eta).sum(axis=-2)  # Σₓ λₓ η_{a,x}, for subjects at level a
        is_target = score.target_mask * score.indicator * row_weights
        mean_effect = (is_target * effect).sum(axis=(-2, -1), keepdims=True) / is_target.sum()
        self._effect = (effect - mean_effect) * score.target_mask
        self._mediated = gradient * score.mediated_term
        r = score.p / score.pi
        # The weight of the residual, at each level.
        self._weight = score.target_mask * _sum_levels(gradient * r) / r / score.s
        self.expected_loss = variance * self._weight**2
        # Half the variance's derivative in pₓ through the weight's numerator, and in ξ by level.
        self._derivative_p = self._scaled_gradient * _sum_levels(variance * self._weight * score.pi)
        self._derivative_xi = score.p * self._scaled_gradient * self._mediated

    def compute_derivative_pi(self) -> Floats:
        """Return values whose mean given C is half the variance's derivative in πₓ."""
        score = self._score
        direct = score.s * self.expected_loss - self._mediated**2 - self._derivative_p
        through_xi = (self._derivative_xi[..., None, :, :] * score.mediator_shift).sum(axis=-2)
        return score.p * direct / score.pi + through_xi

    def compute_nuisance_correction(self, derivative_pi: Floats) -> Floats:
        """Return t, given the regression of `compute_derivative_pi` on C.

        Each nuisance adds its own residual, times half the variance's derivative in it.
        """
        score, indicator = self._score, self._score.indicator
        from_p = (self._derivative_p - self.expected_loss * score.s) * (indicator - score.p)
        from_s = -self.expected_loss * indicator * (score.is_observed - score.s)
        from_pi = derivative_pi * (indicator - score.pi)
        through_xi = _sum_levels(self._derivative_xi) * score.pi / (score.p * score.s)
        from_mu = (through_xi - self._weight * self._mediated) * score.residual
        deviation = score.pi * (self._effect - _sum_levels(indicator * self._effect))
        shift = (deviation[..., None, :] * score.mediator_shift).sum(axis=-3)
        from_eta = indicator * self._scaled_gradient * shift
        return -(from_p + from_s + from_pi + from_mu + from_eta).sum(axis=-2)


def fit_front_door(fitter: NuisanceFitter) -> Fit:
    sample, features = fitter.sample, fitter.features
    covariates = Features(fitter.row_mask, features.covariates)
    mu = fitter.fit_outcome_mean()
    eta_tasks = (fitter.build_task(covariates, values, is_by_level=True) for values in mu[0])
    target, levels = sample.estimand.target_level, np.arange(len(sample.treatment_indicator))
    target_mask = 1.0 * ((levels == target) | (target is None))[:, None]
    score = FrontDoorScore(
        target_mask=target_mask,
        indicator=sample.treatment_indicator,
        is_observed=fitter.is_outcome_observed.astype(float),
        outcome=fitter.outcome,
        mu=mu,
        eta=np.stack([fitter.learner.predict_mean(task) for task in eta_tasks], axis=1),
        s=fitter.fit_response_probability(),
        pi=fitter.floor_propensity(fitter.fit_propensity(covariates)),
        p=fitter.floor_propensity(fitter.fit_propensity(features)),
    )
    propensity = (score.p * score.s)[0]

    def compute_variance_influence(gradient: Floats, _should_truncate: bool) -> VarianceInfluence:
        variance = fitter.fit_residual_variance(mu, propensity)
        share = fitter.compute_mean(target_mask[:, 0] @ score.indicator)
        derivatives = FrontDoorVariance(
            score, gradient[:, None] / share, variance, fitter.row_weights
        )
        tasks = (fitter.build_task(covariates, v) for v in derivatives.compute_derivative_pi()[0])
        derivative_pi = np.concatenate([LinearLearner().predict_mean(t) for t in tasks], axis=1)
        correction = derivatives.compute_nuisance_correction(derivative_pi)
        return VarianceInfluence(correction, derivatives.expected_loss[0])

    return Fit(
        numerators=score.compute_level_scores(),
        denominator=fitter.build_target_indicator(),
        estimand=sample.estimand,
        row_mask=fitter.row_mask,
        propensity=propensity,
        compute_variance_influence=compute_variance_influence,
        compute_residual_term=score.compute_residual_term,
        selected_term_count=fitter.selected_term_count,
    )


FRONT_DOOR = Estimator(fit_front_door, "the efficient front-door estimator")
