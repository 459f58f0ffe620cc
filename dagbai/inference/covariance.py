"""The sampling covariance of a mean of influence values."""

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.designs.base import SamplingDesign, sum_by_unit


def estimate_covariance(influence: Floats, subjects: Ints, design: SamplingDesign) -> Floats:
    """Return the covariance matrix of the means of the rows of `influence`.

    `influence` has one column for each of `subjects`. Values are centred, summed within the
    design's independent sampling units, and scaled by G / (G - 1) for G units.
    """
    influence = np.atleast_2d(influence)
    subject_count = influence.shape[1]
    centred = influence - influence.sum(axis=1, keepdims=True) / subject_count
    totals = sum_by_unit(centred, subjects, design)
    unit_count = totals.shape[1]
    return totals @ totals.T * (unit_count / max(unit_count - 1, 1) / subject_count**2)


def estimate_mean_variance(influence: Floats, subjects: Ints, design: SamplingDesign) -> float:
    """Return the squared standard error of the mean of one vector of influence values."""
    return float(estimate_covariance(influence, subjects, design)[0, 0])


def align_indices(subjects_a: Ints, subjects_b: Ints) -> tuple[Ints, Ints]:
    """Return the indices, into each array, of the subjects that both contain.

    Neither array may repeat a subject. Both results are in ascending order of subject.

    >>> align_indices(np.array([2, 5, 7]), np.array([7, 1, 2]))
    (array([0, 2]), array([2, 0]))
    """
    _, indices_a, indices_b = np.intersect1d(
        subjects_a, subjects_b, assume_unique=True, return_indices=True
    )
    return indices_a, indices_b
