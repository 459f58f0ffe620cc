"""The posterior of the arms' log variances, from batches that measured different arms.

Subjects who have the same arms form a stratum. Its mean losses are normal observations of those
arms' log variances, with correlated errors, so that paired arms are compared precisely.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dagbai.arrays import Bools, Floats, Ints
from dagbai.bandits.variance_prior import Normal
from dagbai.designs.base import sum_by_unit
from dagbai.designs.simple import SIMPLE_RANDOM_SAMPLING
from dagbai.inference import calibration
from dagbai.inference.variance_ratio import ArmLosses

LEVEL_VARIANCE = 100  # the prior variance of the constant that all log variances share
MIN_RELATIVE_LOSS = 0.2  # corrected losses can be negative, and so can their mean on few rows


class _Stratum(NamedTuple):
    subjects: Ints
    arm_indices: Ints
    relative_losses: Floats
    """By arm and subject, with a mean of 1 over all of the arm's subjects."""


class VariancePosterior:
    """Combines a prior with each arm's losses, or None for an arm that has none."""

    def __init__(self, prior: Normal, evidence: Sequence[ArmLosses | None]) -> None:
        self._prior = prior
        self._log_variances = np.log([each.variance if each else 1 for each in evidence])
        self.optimism = np.array([max(each.optimism, 0) if each else 0 for each in evidence])
        self._bias_scales = _compute_bias_scales(evidence)
        self._design = next((each.design for each in evidence if each), SIMPLE_RANDOM_SAMPLING)
        self._strata = _build_strata(evidence)
        self.noise_covariance = self._estimate_noise_covariance()
        """That of one subject's relative losses, between arms."""

    def compute_distribution(self, subject_mask: Bools | None = None) -> Normal:
        """Return the posterior given the subjects in `subject_mask`; by default, all."""
        mean, covariance = self._prior.mean, self._prior.covariance + LEVEL_VARIANCE
        for index, (subjects, arms, losses) in enumerate(self._strata):
            if not index:
                mean = mean + (self._log_variances - mean)[arms].mean()
            losses = losses if subject_mask is None else losses[:, subject_mask[subjects]]
            if not losses.size:
                continue
            relative_means = losses.mean(axis=1).clip(min=MIN_RELATIVE_LOSS)
            observed = self._log_variances[arms] + np.log(relative_means)
            noise = self.noise_covariance[np.ix_(arms, arms)] / losses.shape[1]
            noise += np.diag(np.square(calibration.OPTIMISM_ERROR_FRACTION * self.optimism[arms]))
            noise += np.outer(self._bias_scales[arms], self._bias_scales[arms])
            observed -= self._bias_scales[arms] / 2
            gain = np.linalg.solve(covariance[np.ix_(arms, arms)] + noise, covariance[arms]).T
            mean = mean + gain @ (observed - mean[arms])
            covariance = covariance - gain @ covariance[arms]
        return Normal(mean, (covariance + covariance.T) / 2)

    def _estimate_noise_covariance(self) -> Floats:
        """Estimate the variance of each pair's difference in loss, and convert to a covariance.

        Without shared rows, arms are taken to differ in loss as much as the prior has them differ
        in variance.
        """
        (mean, covariance), prior_count = self._prior, calibration.PRIOR_NOISE_ROW_COUNT
        separation = np.sqrt(_compute_squared_distances(covariance + np.outer(mean, mean)))
        totals = -2 * calibration.PRIOR_LOSS_VARIANCE * prior_count * np.expm1(-separation)
        counts = np.full_like(totals, prior_count)
        loss_variances = [calibration.PRIOR_LOSS_VARIANCE]
        for subjects, arms, losses in self._strata:
            deviations = losses[:, : calibration.MAX_CORRELATION_ROW_COUNT] - 1
            totals_by_unit = sum_by_unit(deviations, subjects[: deviations.shape[1]], self._design)
            products = totals_by_unit @ totals_by_unit.T
            totals[np.ix_(arms, arms)] += _compute_squared_distances(products)
            counts[np.ix_(arms, arms)] += deviations.shape[1]
            loss_variances.append(np.median(products.diagonal()) / deviations.shape[1])
        distances = totals / counts
        variance = max(np.mean(loss_variances), distances.max() / 2)
        eigenvalues, vectors = np.linalg.eigh(variance - distances / 2)
        return vectors * eigenvalues.clip(min=calibration.MIN_NOISE_VARIANCE) @ vectors.T


def _compute_bias_scales(evidence: Sequence[ArmLosses | None]) -> Floats:
    """Return the likely size of each log variance's upward bias.

    Errors in the nuisances add about 1/n of an ordinary arm's variance. That is much for an arm
    whose variance is far smaller, as the front door's is when the effect is near 0.
    """
    reference = max((each.variance for each in evidence if each), default=0)
    shares = [reference / each.variance / len(each.subjects) if each else 0 for each in evidence]
    return np.minimum(calibration.PRODUCT_BIAS_ROW_COUNT * np.array(shares), 1)


def _compute_squared_distances(products: Floats) -> Floats:
    """Return |a - b|² for each pair of vectors, from their inner products."""
    return (products.diagonal() + products.diagonal()[:, None] - 2 * products).clip(min=0)


def _build_strata(evidence: Sequence[ArmLosses | None]) -> list[_Stratum]:
    measured = {index: losses for index, losses in enumerate(evidence) if losses}
    subject_sets = {id(losses.subjects): losses.subjects for losses in measured.values()}
    codes = np.zeros(max((each[-1] + 1 for each in subject_sets.values()), default=0), int)
    for subjects in subject_sets.values():
        codes *= 2
        codes[subjects] += 1
        codes = pd.factorize(codes)[0]
    strata = []
    for code in range(codes.max(initial=-1) + 1):
        masks = {key: codes[subjects] == code for key, subjects in subject_sets.items()}
        arms = [index for index, each in measured.items() if masks[id(each.subjects)].any()]
        if arms:
            losses = [measured[i].relative_loss[masks[id(measured[i].subjects)]] for i in arms]
            strata.append(_Stratum(np.flatnonzero(codes == code), np.array(arms), np.array(losses)))
    return strata
