"""The arm that minimises a known loss, among listed arms and in families too large to list."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import accumulate

from dagbai.arms.arm import Arm, sort_by_distance
from dagbai.arms.family import Family
from dagbai.sequential.candidates import CandidateSet

MAX_NEIGHBOUR_COUNT = 24
MAX_RESTARTED_NODE_COUNT = 24  # from the optimal set, a descent takes a step for each node
MIN_STEP_GAIN = 1e-4

Loss = Callable[[Arm], float]


class ArmSearch:
    """Caches each arm's neighbours, so that searches under other losses are quick."""

    def __init__(self, candidates: CandidateSet) -> None:
        self._arms, self.families = candidates.list_candidates()
        self.list_neighbours = cache(self._list_neighbours)

    def list_local_minima(self, compute_loss: Loss) -> list[Arm]:
        """Return every listed arm and each family's minima, in ascending order of loss."""
        arms = list(self._arms)
        for family in self.families:
            starts = [min(_iter_greedy_path(family, compute_loss), key=compute_loss)]
            if len(family.optional_nodes) <= MAX_RESTARTED_NODE_COUNT:
                starts += filter(None, [family.find_optimal_arm()])
            arms += [self.descend_from(start, compute_loss) for start in starts]
        return sorted(dict.fromkeys(arms), key=compute_loss)

    def descend_from(self, start: Arm, compute_loss: Loss) -> Arm:
        """Move to the best neighbour until none has a lower loss."""
        while True:
            best = min(self.list_neighbours(start), key=compute_loss, default=start)
            if compute_loss(best) >= (1 - MIN_STEP_GAIN) * compute_loss(start):
                return start
            start = best

    def _list_neighbours(self, arm: Arm) -> list[Arm]:
        neighbours = sort_by_distance(set(self._arms) - {arm}, arm)[:MAX_NEIGHBOUR_COUNT]
        for family in self.families:
            if family.formulas.build_formula(arm.covariates) == arm.formula:
                centre = replace(arm, estimator=family.estimator)
                neighbours += [move.arm for move in family.list_moves(centre)]
        return neighbours


def _iter_greedy_path(family: Family, compute_loss: Loss) -> Iterable[Arm]:
    """Add covariates to a minimal arm, in order of the variance that each removes for its price.

    If prices and reductions both add up, the least product is on this path, but single steps from
    either end need not reach it.
    """
    start = family.find_initial_arm()

    def compute_gain(arm: Arm) -> float:
        reduction = compute_loss(start) / start.cost - compute_loss(arm) / arm.cost
        return reduction / max(arm.cost - start.cost, 1e-9 * start.cost)

    def iter_additions() -> Iterator[Arm]:
        return (m.arm for m in family.list_moves(start) if m.arm.covariates > start.covariates)

    additions = [arm.covariates for arm in sorted(iter_additions(), key=compute_gain, reverse=True)]
    return [
        start,
        *filter(None, map(family.find_nearest_arm, accumulate(additions, operator.or_))),
    ]
