"""The algorithms of Malek and Chiappa (2021), which sample separate rows for each arm."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.bandits.base import ArmRank, BanditRequest, Ranking
from dagbai.exceptions import SettingError
from dagbai.inference.calibration import BATCH_GROWTH, MIN_SEPARATE_BATCH_SIZE
from dagbai.inference.variance_bounds import SplitEstimate, VarianceBound


class LossInterval(NamedTuple):
    """An arm's cost × variance, and the half-width of its bounds."""

    value: float = math.nan
    width: float = math.inf

    @property
    def low(self) -> float:
        return max(0.0, self.value - self.width)

    @property
    def high(self) -> float:
        return self.value + self.width if self.width < math.inf else math.inf


class SeparateSampling(ABC):
    """Bounds each arm separately, at level δ/K. Subclasses set the sampling and stopping rules."""

    def __init__(
        self,
        bound: VarianceBound,
        epsilon: float,
        delta: float,
        absolute: bool = False,
        batch: int | None = None,
    ) -> None:
        self._bound, self._epsilon, self._delta = bound, epsilon, delta
        self._is_absolute, self._batch_size = absolute, batch
        self._splits: dict[Arm, SplitEstimate | None] = {}
        self._intervals: dict[Arm, LossInterval] = {}
        self._eliminated_arms: set[Arm] = set()
        self._row_counts: Counter[Arm] = Counter()
        self._look_counts: Counter[Arm] = Counter()
        self._queue: deque[BanditRequest] = deque()

    @property
    def arms(self) -> Collection[Arm]:
        return self._splits.keys()

    def add_family(self, family: Family) -> None:
        raise SettingError(
            "The graph has too many arms to sample each one separately. Use algorithm='race', "
            "which searches them, or forbid variables that you would never measure."
        )

    def add_arm(self, arm: Arm) -> None:
        self._splits[arm], self._look_counts[arm] = None, 0
        self._intervals.clear()  # every arm's share of δ has decreased

    def remove_arm(self, arm: Arm) -> None:
        del self._splits[arm]
        self._eliminated_arms.clear()
        self._queue = deque(request for request in self._queue if arm not in request.arms)

    def ask(self) -> BanditRequest | None:
        if not self._queue:
            leader = self._choose_leader()
            if leader is not None and self._can_certify(leader):
                return None
            arms = [
                arm for arm in self._list_active_arms() if leader is None or not self._splits[arm]
            ]
            if not arms and leader is not None:
                arms = self._choose_arms_to_sample(leader)
            if not arms:
                return None
            min_row_count = min(self._row_counts[arm] for arm in arms)
            row_count = self._batch_size or max(
                MIN_SEPARATE_BATCH_SIZE, math.ceil(BATCH_GROWTH * min_row_count)
            )
            self._queue += (BanditRequest(row_count, (arm,)) for arm in arms)
        return self._queue[0]

    def tell(self, row_count: int, evidence: Mapping[Arm, SplitEstimate | None]) -> None:
        for arm, split in evidence.items():
            if self._queue and arm in self._queue[0].arms:
                self._queue.popleft()
            self._splits[arm] = split
            self._row_counts[arm] += row_count
            self._look_counts[arm] += 1
            self._intervals.pop(arm, None)

    def get_ranking(self) -> Ranking | None:
        if (best := self._choose_leader()) is None:
            return None
        best_interval, ranks = self._get_interval(best), {}
        for arm, split in self._splits.items():
            interval = best_interval if arm == best else self._get_interval(arm)
            if arm == best:
                status = "best"
            elif arm in self._eliminated_arms:
                status = "beaten"
            else:
                status = "resolved" if self._is_resolved(best, arm) else "open"
            ranks[arm] = ArmRank(
                variance=split.variance if split else None,
                variance_low=interval.low / arm.cost,
                variance_high=interval.high / arm.cost,
                ratio=interval.value / best_interval.value if split else None,
                low=1.0 if arm == best else interval.low / best_interval.high,
                high=1.0 if arm == best else _compute_ratio(interval.high, best_interval.low),
                rows=self._row_counts[arm],
                status=status,
            )
        min_low = min(
            (self._get_interval(arm).low for arm in self._list_active_arms() if arm != best),
            default=None,
        )
        regret = (
            0.0 if min_low is None else max(_compute_ratio(best_interval.high, min_low) - 1, 0.0)
        )
        return Ranking(
            best=best, regret_bound=regret, certified=self._can_certify(best), ranks=ranks
        )

    @abstractmethod
    def _choose_arms_to_sample(self, leader: Arm) -> list[Arm]: ...

    def _can_certify(self, leader: Arm) -> bool:
        """Return whether no rival's lower bound is over ε below the leader's upper (CS-LUCB)."""
        return all(self._is_resolved(leader, arm) for arm in self._list_active_arms())

    def _is_resolved(self, leader: Arm, rival: Arm) -> bool:
        low, high = self._get_interval(rival).low, self._get_interval(leader).high
        return rival == leader or high <= low + self._compute_tolerance(low)

    def _compute_tolerance(self, value: float) -> float:
        return self._epsilon if self._is_absolute else self._epsilon * value

    def _list_active_arms(self) -> list[Arm]:
        return [arm for arm in self._splits if arm not in self._eliminated_arms]

    def _choose_leader(self) -> Arm | None:
        eligible_arms = [
            arm
            for arm in self._list_active_arms()
            if (split := self._splits[arm]) and split.can_lead
        ]
        return min(eligible_arms, key=lambda arm: self._get_interval(arm).value, default=None)

    def _get_interval(self, arm: Arm) -> LossInterval:
        if (split := self._splits[arm]) is None:
            return LossInterval()
        if arm not in self._intervals:
            width = self._bound(split, self._look_counts[arm], self._delta / len(self._look_counts))
            self._intervals[arm] = LossInterval(arm.cost * split.variance, arm.cost * width)
        return self._intervals[arm]


class LUCB(SeparateSampling):
    """Algorithm 1: sample the leader, and the rival with the lowest lower bound."""

    def _choose_arms_to_sample(self, leader: Arm) -> list[Arm]:
        rivals = {arm: self._get_interval(arm) for arm in self._list_active_arms() if arm != leader}
        lowest = min(
            rivals, key=lambda arm: (rivals[arm].value - rivals[arm].width, self._row_counts[arm])
        )
        return [lowest, leader]


class UniformSampling(SeparateSampling):
    """Sample every arm, and stop as CS-LUCB does."""

    def _choose_arms_to_sample(self, leader: Arm) -> list[Arm]:
        return self._list_active_arms()


class SuccessiveElimination(UniformSampling):
    """Algorithm 2: sample every active arm, and eliminate those that are significantly worse."""

    def tell(self, row_count: int, evidence: Mapping[Arm, SplitEstimate | None]) -> None:
        super().tell(row_count, evidence)
        if not self._queue and (leader := self._choose_leader()) is not None:
            high = self._get_interval(leader).high
            self._eliminated_arms |= {
                arm
                for arm in self._list_active_arms()
                if arm != leader and high <= self._get_interval(arm).low
            }

    def _can_certify(self, leader: Arm) -> bool:
        intervals = [self._get_interval(arm) for arm in self._list_active_arms()]
        max_width = self._compute_tolerance(min(interval.low for interval in intervals)) / 2
        are_narrow = all(interval.width <= max_width for interval in intervals)
        return (len(intervals) == 1 or are_narrow) and super()._can_certify(leader)


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf
