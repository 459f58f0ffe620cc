"""An arm whose influence function the user supplies."""

from collections.abc import Collection
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from dagbai.estimators.base import Estimator, Fit, VarianceInfluence
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.exceptions import DataError


@runtime_checkable
class CustomArm(Protocol):
    """An estimator of the same effect. dagbai does not check that the graph identifies it.

    Attributes
    ----------
    name : str
        The arm's name in results.
    nodes : collection of str
        What it measures, besides the treatment and the outcome.
    """

    name: str
    nodes: Collection[str]

    def influence(self, train: pd.DataFrame, rows: pd.DataFrame) -> Any:
        """Return the uncentred influence values of `rows`.

        Parameters
        ----------
        train : DataFrame
            The subjects on which to fit any nuisance functions.
        rows : DataFrame
            The subjects to score.

        Returns
        -------
        array, or a pair of arrays
            One value for each of `rows`. An arm that sets `uncentred = False` returns a pair
            (a, b), and its influence function is then (a - τ b) / E[b].
        """


def build_custom_estimator(arm: CustomArm) -> Estimator:
    is_uncentred = getattr(arm, "uncentred", True)
    fit = partial(_fit_custom_arm, arm, is_uncentred)
    return Estimator(fit, f"the estimator '{arm.name}'", is_uncentred)


def _fit_custom_arm(arm: CustomArm, is_uncentred: bool, fitter: NuisanceFitter) -> Fit:
    """Apply the user's function to the complete rows, fold by fold."""
    sample, row_mask = fitter.sample, fitter.outcome_mask
    frame = sample.to_frame(arm.nodes)
    terms = np.zeros((1 if is_uncentred else 2, len(sample.folds.model_index), len(sample)))
    for training_mask, views, rows in sample.folds.iter_models(row_mask):
        values = arm.influence(frame[training_mask], frame.iloc[rows])
        values = np.atleast_2d(np.asarray(values, float))
        if values.shape != (len(terms), len(rows)) or not np.isfinite(values).all():
            expected = "an array" if is_uncentred else "two arrays"
            raise DataError(
                f"The influence of the arm {arm.name!r} must be {expected} of {len(rows)} finite "
                f"numbers, one a row; got the shape {values.shape}."
            )
        terms[:, views, rows] = values
    zeros = np.zeros((1, len(sample)))
    return Fit(
        numerators=terms[0][:, None],
        denominator=None if is_uncentred else terms[1],
        estimand=None,
        row_mask=row_mask,
        propensity=zeros,
        compute_variance_influence=lambda *_: VarianceInfluence(np.zeros_like(terms[0]), zeros),
    )
