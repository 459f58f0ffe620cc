"""Augmented inverse probability weighting, for an adjustment set Z."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dagbai.arrays import Bools, Floats, TruncationTerms
from dagbai.estimators.base import Estimator, Fit, VarianceInfluence
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.score_prediction import ResidualTerm

MIN_OBSERVED_TAIL_SHARE = 0.2  # of the expected count beyond the truncation


@dataclass(frozen=True, kw_only=True)
class AIPWScore:
    """The uncentred influence function of E[Y(x)], from nuisances fitted on other rows.

        ψₓ = μₓ + Aₓ (Y - μₓ) / qₓ

    `indicator` is Aₓ = 1[X=x, Y observed], `outcome_mean` is μₓ = E[Y | X=x, Z], and `propensity`
    is qₓ = E[Aₓ | Z]. The last axis is the row, and the one before it the level. `gradient` holds
    the derivatives λₓ of the estimand, as a column.

    For the subjects at one level t, with h = 1[X=t] and w = E[h | Z], it is ψₓ / E[h] for

        ψₓ = h μₓ + w Aₓ (Y - μₓ) / qₓ.
    """

    indicator: Floats
    outcome: Floats
    outcome_mean: Floats
    propensity: Floats
    target_indicator: Floats | None = None
    density_ratio: Floats | None = None

    def compute_level_scores(self) -> Floats:
        scores = (self.outcome - self.outcome_mean) / self.propensity
        scores *= self.indicator  # in place, since this array sets the peak of memory
        if self.target_indicator is None or self.density_ratio is None:
            scores += self.outcome_mean
            return scores
        return self.target_indicator * self.outcome_mean + self.density_ratio * scores

    def compute_residual_term(self) -> ResidualTerm:
        ratio = 1 if self.density_ratio is None else self.density_ratio[0]
        residual = (self.indicator * (self.outcome - self.outcome_mean[0])).sum(axis=0)
        return ResidualTerm(self.indicator * ratio / self.propensity[0], residual)

    def compute_target_correction(
        self, gradient: Floats, variance: Floats, target_level: int, row_weights: Floats
    ) -> Floats:
        """Return the part of t from w and μ, which does not vanish for one level's subjects."""
        h, w = self.target_indicator, self.density_ratio
        assert h is not None
        assert w is not None
        effect = (gradient * self.outcome_mean).sum(axis=1, keepdims=True)
        effect -= (effect @ (h * row_weights))[..., None] / (h @ row_weights)
        residual = self.indicator * (self.outcome - self.outcome_mean)
        residual[:, target_level] = 0
        terms = gradient**2 * variance * (h - w) + gradient * effect * residual
        return -(terms * w / self.propensity).sum(axis=1)

    def compute_variance_influence(self, gradient: Floats, variance: Floats) -> VarianceInfluence:
        """Return t = Σₓ λₓ² σₓ² (Aₓ - qₓ) / qₓ², where `variance` is σₓ² = var(Y | x, Z)."""
        expected_loss = variance * (gradient / self.propensity) ** 2
        correction = (expected_loss * (self.indicator - self.propensity)).sum(axis=-2)
        return VarianceInfluence(correction, expected_loss[0])

    def truncate_weights(
        self, gradient: Floats, variance: Floats, row_mask: Bools, target_level: int | None = None
    ) -> VarianceInfluence:
        """Split the variance into a part that the rows estimate and one that is extrapolated.

        A subject adds σ²/q to the variance, which therefore depends on the few with the least q,
        where a fitted propensity is an extrapolation. But for any weights α,

            1/q = (2α - qα²) + (1 - qα)²/q.

        The first part is linear in q, so the rows estimate it without bias even if the propensity
        is wrong. The second is nonnegative, and with α = 1/q up to a truncation it is confined to
        the tail. So the loss Ar²/q², for a residual r, is replaced by σ²(2α - Aα²) + Aa(r² - σ²),
        where a is α² plus the constant that gives σ² its total weight. The expected loss has a
        lighter truncation, since it must show the large weights that no row has drawn yet.

        At `target_level` the density ratio cancels q, so no weight is large and none is truncated.
        """
        q, indicator, row_count = self.propensity, self.indicator, np.count_nonzero(row_mask)
        ascending = np.sort(q[0].compress(row_mask, axis=1))[:, : row_count // 2]
        threshold = _find_threshold(ascending, 5 + math.sqrt(row_count) / 3)
        light_threshold = _find_threshold(ascending, math.sqrt(row_count) / 8)
        if target_level is not None:
            threshold[target_level] = light_threshold[target_level] = 1e-100
        variance = gradient**2 * variance
        squares = np.square(gradient * (self.outcome - self.outcome_mean))
        if row_count < len(row_mask):
            variance, squares = variance * row_mask, squares * row_mask
        alpha = 1 / np.maximum(q, threshold)
        deficit = 1 - q * alpha  # zero outside the tail
        total = np.vecdot(variance[0], q[0]) + 1e-300
        a = (
            np.square(alpha[0])
            + (2 * np.vecdot(variance[0], alpha[0] * deficit[0]) / total)[:, None]
        )
        if self.density_ratio is not None:  # every view takes the whole weight from the first
            a = a * np.square(self.density_ratio[0] / self.density_ratio)
        observed_terms = (a - 1 / (q * q)) * squares - (a + alpha**2) * variance
        adjustment = 2 * variance * alpha + indicator * observed_terms

        extrapolated = np.vecdot(variance * deficit, deficit / q).sum(axis=1) / row_count
        tail_loss = variance[-1] * (q[-1] < threshold) / (threshold * threshold * row_count)
        expected, observed = float(np.vdot(tail_loss, q[-1])), float(np.vdot(tail_loss, indicator))
        observed_share = max(observed / (expected or 1), MIN_OBSERVED_TAIL_SHARE)
        truncation = TruncationTerms(
            extrapolated=math.sqrt(extrapolated[0]) * math.sqrt(extrapolated[-1]),
            count_correction=expected / observed_share - expected,
            floor=float(np.vdot(variance[-1], alpha[-1])) / (2 * row_count),
        )
        return VarianceInfluence(
            nuisance_correction=np.zeros((len(q), len(row_mask))),
            expected_loss=variance[0] / np.maximum(q[0], light_threshold) ** 2,
            loss_adjustment=adjustment.sum(axis=1),
            truncation=truncation,
        )


def _find_threshold(ascending: Floats, subject_count: float) -> Floats:
    """Return, by level, the propensity below which `subject_count` such subjects are expected."""
    ceiling = subject_count / np.arange(1, ascending.shape[1] + 1)
    return np.minimum(ascending, ceiling).max(axis=1, keepdims=True)


def fit_aipw(fitter: NuisanceFitter) -> Fit:
    sample, target = fitter.sample, fitter.sample.estimand.target_level
    level_propensity = propensity = fitter.fit_propensity(fitter.features)
    indicator, response = sample.treatment_indicator, fitter.fit_response_probability()
    if response.size > 1:
        propensity, indicator = propensity * response, indicator * fitter.is_outcome_observed
    score = AIPWScore(
        indicator=indicator,
        outcome=fitter.outcome,
        outcome_mean=fitter.fit_outcome_mean(),
        propensity=fitter.floor_propensity(propensity),
    )
    if target is not None:
        ratio = level_propensity[:, [target] * len(indicator)]
        ratio[:, target] = (score.propensity / response)[:, target]  # so that no floor applies
        score = replace(
            score, target_indicator=sample.treatment_indicator[target], density_ratio=ratio
        )

    def compute_variance_influence(gradient: Floats, should_truncate: bool) -> VarianceInfluence:
        variance = fitter.fit_residual_variance(score.outcome_mean, score.propensity[0])
        gradient = scaled = gradient[:, None]
        if target is not None:
            gradient = gradient / fitter.compute_mean(sample.treatment_indicator[target])
            scaled = gradient * ratio
        if should_truncate:
            terms = score.truncate_weights(scaled, variance, fitter.row_mask, target)
        else:
            terms = score.compute_variance_influence(scaled, variance)
        if target is None:
            return terms
        correction = score.compute_target_correction(gradient, variance, target, fitter.row_weights)
        if should_truncate:  # which includes -2t in the loss
            return terms._replace(
                loss_adjustment=terms.loss_adjustment - 2 * correction * fitter.row_mask
            )
        return terms._replace(nuisance_correction=terms.nuisance_correction + correction)

    return Fit(
        numerators=score.compute_level_scores(),
        denominator=fitter.build_target_indicator(),
        estimand=sample.estimand,
        row_mask=fitter.row_mask,
        propensity=score.propensity[0],
        density_ratio=1.0 if target is None else ratio[0],
        compute_variance_influence=compute_variance_influence,
        compute_residual_term=score.compute_residual_term,
        selected_term_count=fitter.selected_term_count,
    )


AIPW = Estimator(fit_aipw, "augmented inverse probability weighting")
