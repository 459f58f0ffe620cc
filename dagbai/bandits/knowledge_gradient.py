"""The knowledge gradient: the batch that least raises the expected cost of a whole study.

A batch of n subjects with the nodes S costs n·c(S). It adds precision, by the best arm that S
allows, and it moves the posterior. The rest of the study is then bought with the arm that looks
best (Frazier et al. 2009). Costs are in units of the leader's price, and precision in its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Bools, Floats
from dagbai.bandits.variance_prior import Normal
from dagbai.graph.dag import Nodes
from dagbai.inference import calibration

DRAW_COUNT = 128  # each is also used with its sign reversed
MAX_CONTENDER_COUNT = 48
MAX_EXTENSION_COUNT = 16


class Purchase(NamedTuple):
    expected_cost: float
    """Of this batch and the rest of the study."""
    row_count: int
    nodes: Nodes


@dataclass(frozen=True, kw_only=True)
class KnowledgeGradient:
    """The arms' posterior, with the leader at index 0."""

    arms: Sequence[Arm]
    posterior: Normal
    noise_covariance: Floats
    is_usable: Bools
    """Whether an arm could be used without being measured further."""
    compute_unit_cost: Callable[[Nodes], float]

    def choose_purchase(self, remaining_count: float, row_counts: Sequence[int]) -> Purchase:
        """Add other arms' nodes to the leader's, greedily, while the expected cost falls."""

        def evaluate_nodes(nodes: Nodes) -> Purchase:
            costs = self._compute_expected_costs(nodes, remaining_count, np.array(row_counts))
            return Purchase(float(costs.min()), row_counts[int(costs.argmin())], nodes)

        best = current = evaluate_nodes(self.arms[0].nodes)
        threshold = best.expected_cost * (1 - calibration.MIN_EXPLORATION_GAIN)
        while True:
            unions = dict.fromkeys(current.nodes | self.arms[i].nodes for i in self._contenders)
            extensions = [nodes for nodes in unions if nodes != current.nodes]
            purchases = map(evaluate_nodes, extensions[:MAX_EXTENSION_COUNT])
            extended = min(purchases, key=lambda each: each.expected_cost, default=current)
            if extended.expected_cost >= current.expected_cost:
                return current if current.expected_cost < threshold else best
            current = extended

    @cached_property
    def _log_variance_ratios(self) -> Floats:
        return self.posterior.mean - self.posterior.mean[0]

    @cached_property
    def _log_cost_ratios(self) -> Floats:
        return np.log([arm.cost / self.arms[0].cost for arm in self.arms])

    @cached_property
    def _contenders(self) -> list[int]:
        """The leader, then the arms in order of their lower bounds on cost × variance."""
        covariance = self.posterior.covariance
        variances = covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]
        gaps = self._log_variance_ratios + self._log_cost_ratios
        bounds = gaps - calibration.CONTENDER_Z * np.sqrt(variances.clip(min=0))
        order = np.argsort(bounds, kind="stable")[:MAX_CONTENDER_COUNT].tolist()
        return [0, *(index for index in order if index and bounds[index] < 0)]

    @cached_property
    def _draws(self) -> Floats:
        draws = np.random.default_rng(0).standard_normal((MAX_CONTENDER_COUNT + 1, DRAW_COUNT))
        return np.hstack([draws, -draws])

    def _compute_expected_costs(
        self, nodes: Nodes, remaining_count: float, row_counts: Floats
    ) -> Floats:
        """Return the expected cost to the end of the study, for each size of the next batch."""
        contenders = np.array(self._contenders)
        is_covered = np.array([arm.nodes <= nodes for arm in self.arms])
        covered = contenders[is_covered[contenders]]
        choices = contenders[(is_covered | self.is_usable)[contenders]]
        covariance, pairs = self.posterior.covariance, np.ix_(covered, covered)
        noise = self.noise_covariance[pairs] / row_counts[:, None, None]
        factors = np.linalg.cholesky(covariance[pairs] + noise)
        cross_covariance = covariance[np.ix_(covered, choices)] - covariance[covered, :1]
        updates = np.linalg.solve(factors, cross_covariance[None]).mT @ self._draws[: len(covered)]
        gaps = (self._log_variance_ratios + self._log_cost_ratios)[choices, None] + updates
        future_price = np.exp(gaps.min(axis=1)).mean(axis=1)
        added_counts = row_counts * np.exp(-self._log_variance_ratios[is_covered].min())
        price = self.compute_unit_cost(nodes) / self.arms[0].cost
        return row_counts * price + (remaining_count - added_counts).clip(min=0) * future_price
