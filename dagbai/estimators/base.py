"""What every estimator returns.

The variance of an influence function, unlike its mean, is not orthogonal to the nuisances. So an
estimator also gives a *nuisance correction* t: with the loss l = (ψ - τ)², the influence function
of the variance is l - 2t.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats, TruncationTerms
from dagbai.estimands.base import Estimand
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.response import ResponseModel
from dagbai.estimators.score_prediction import ResidualTerm


class VarianceInfluence(NamedTuple):
    """The terms of the variance's own influence function, for one gradient of the estimand."""

    nuisance_correction: Floats
    """t, by view and row."""
    expected_loss: Floats
    """Out of fold, the loss that the fit expects from the residual, by level and row."""
    loss_adjustment: Floats | float = 0.0
    """What truncating the weights adds to l."""
    truncation: TruncationTerms | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """A linear score on a sample: each component θ has the influence (a - θ b) / E[b]."""

    numerators: Floats
    """a, by view, component and row."""
    denominator: Floats | None = None
    """b, by view and row. None stands for 1, where a is an uncentred influence function."""
    estimand: Estimand | None
    """The function of the components. None if the only component is the effect."""
    row_mask: Bools
    """The complete rows. Without `weights`, the score is defined only on those."""
    propensity: Floats
    """Out of fold, the probability that a row has each treatment level, and an outcome."""
    compute_variance_influence: Callable[[Floats, bool], VarianceInfluence]
    """Takes the estimand's gradient, and whether to truncate the largest weights."""
    compute_residual_term: Callable[[], ResidualTerm] | None = None
    """Returns the part of `numerators` that is a weight times the outcome's residual."""
    selected_term_count: int = 0
    """The terms that the learners selected after seeing the rows."""
    treatment_unlearned_share: float = 0.0
    """The share of a continuous treatment's residual variance that covariates still explain."""
    weights: Floats | None = None
    """R / π by row, if the score is augmented for missing values and so defined on every row."""
    density_ratio: Floats | float = 1.0
    """By level and row, the numerator of the inverse propensity weight."""
    instrument_term_count: int = 0
    """The columns and categories of the instruments, with which E[b] may be near 0."""

    @property
    def score_mask(self) -> Bools:
        """The rows on which the score is defined."""
        return self.row_mask if self.weights is None else np.ones_like(self.row_mask)

    def extend_to_observed_data(self, fitter: NuisanceFitter) -> "Fit":
        """Correct a fit on the complete rows for missing values and for the sampling weights."""
        fit = self._augment_scores(fitter.response)
        return fit._apply_sampling_weights(fitter.sample.sampling_weights)

    def _apply_sampling_weights(self, weights: Floats | None) -> "Fit":
        if weights is None:
            return self
        denominator = (
            np.ones_like(self.numerators[:, 0]) if self.denominator is None else self.denominator
        )
        return replace(
            self, numerators=self.numerators * weights, denominator=denominator * weights
        )

    def _augment_scores(self, response: ResponseModel) -> "Fit":
        """Extend the score from the complete rows to all rows."""
        if response.weights is None:
            return self
        term = self.compute_residual_term() if self.compute_residual_term else None
        numerators = response.augment_scores(np.where(self.row_mask, self.numerators, 0), term)
        denominator = self.denominator
        if denominator is not None:
            denominator = response.augment_scores(np.where(self.row_mask, denominator, 0)[:, None])[
                :, 0
            ]
        return replace(
            self, numerators=numerators, denominator=denominator, weights=response.weights
        )


@dataclass(frozen=True, slots=True)
class Estimator:
    fit: Callable[[NuisanceFitter], Fit]
    description: str
    is_uncentred: bool = True
    """Whether its influence function has an uncentred form."""
