"""The structural equation of one node, as a function of standard normal noise.

A continuous node is standardised, and a binary one is 0 or 1. In a cluster, the noise is
√ρ c + √(1 - ρ) e, for a shared c and a subject's own e.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri

from dagbai.arrays import Floats
from dagbai.models.assumptions import NodeKind


@dataclass(frozen=True, kw_only=True)
class Equation:
    """The predictor is a mean, a logit or a log hazard, according to `kind`."""

    kind: NodeKind
    slopes: Mapping[str, float] = field(default_factory=dict)
    intercept: float = 0.0
    noise_sd: float = 1.0
    cluster_share: float = 0.0
    """ρ."""
    mean: float = 0.0
    sd: float = 1.0
    """With `mean`, the user's unit of a continuous node."""
    censoring_rate: float = 0.0

    def compute_predictor(self, values: Mapping[str, Floats], row_count: int) -> Floats:
        predictor = np.full(row_count, self.intercept)
        for parent, slope in self.slopes.items():
            predictor += slope * values[parent]
        return predictor

    def compute_values(
        self, predictor: Floats, noise: Floats | float, shared_noise: Floats | float = 0.0
    ) -> Floats:
        """Return the node's values; for a survival node, the uncensored times."""
        share = self.cluster_share
        total = math.sqrt(1 - share) * noise + math.sqrt(share) * shared_noise
        if self.kind == "continuous":
            return predictor + self.noise_sd * total
        if self.kind == "binary":
            return (ndtr(total) < expit(predictor)).astype(float)
        return -log_ndtr(-total) / np.exp(predictor)

    def compute_risk(self, predictor: Floats, time: float | None) -> Floats:
        """Return the probability of a 1, or of the event by `time`, over all clusters."""
        if self.kind == "binary":
            return expit(predictor)
        assert time is not None
        return -np.expm1(-time * np.exp(predictor))

    def convert_to_unit(self, values: Floats) -> Floats:
        return self.mean + self.sd * values


def condition_on_cluster(risk: Floats, shared_noise: Floats | float, share: float) -> Floats:
    """Return a `risk` within the cluster of `shared_noise`, which has this `share` of the noise."""
    if not share:
        return risk
    return ndtr((ndtri(risk) - math.sqrt(share) * shared_noise) / math.sqrt(1 - share + 1e-18))
