"""The weights with which nuisances are fitted on a second phase.

A stratum's few sampled rows, at 1/π each, miss its size by a large factor, and a regression would
inherit that error. The scores keep the known probabilities.
"""

import numpy as np

from dagbai.arrays import Floats, Ints

RAKING_ITERATION_COUNT = 8
STRATA_PER_DOUBLING = 3  # of the probability
EFFECTIVE_SIZE_SHARE = 0.5


def index_strata(probabilities: Floats) -> Ints:
    """Number the groups of similar probability, from 0."""
    bins = np.round(STRATA_PER_DOUBLING * np.log2(probabilities))
    return np.unique(bins, return_inverse=True)[1]


def rake_weights(weights: Floats, counts: Floats, groupings: list[Ints]) -> Floats:
    """Scale `weights` until they sum to `counts` in each group."""
    for groups in groupings * RAKING_ITERATION_COUNT:
        totals = np.bincount(groups, weights)
        weights = weights * (np.bincount(groups, counts) / np.where(totals, totals, 1))[groups]
    return weights


def scale_to_effective_size(weights: Floats) -> Floats:
    """Return weights whose sum, against which penalties count, is a share of Kish's size."""
    return weights * (EFFECTIVE_SIZE_SHARE * weights.sum() / (weights @ weights))
