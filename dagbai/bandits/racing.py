"""The race: every contender is measured on the same subjects, and compared with the leader."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.bandits.base import ArmRank, BanditRequest, Ranking
from dagbai.exceptions import SettingError
from dagbai.inference import calibration
from dagbai.inference.confidence_sequences import compute_spending_z
from dagbai.inference.variance_bounds import MAX_EXPONENT
from dagbai.inference.variance_ratio import ArmLosses, Comparison, Interval, compare_variances


class _Look(NamedTuple):
    """An arm's row count at its last two fits, and the number of competitive arms at the last."""

    row_count: int = 0
    previous_row_count: int = 0
    competitive_count: int = 0


class Race:
    """A bandit over listed arms, which samples the leader and its unresolved rivals together.

    With θ = log(cost × variance), the leader resolves a rival once the gap θ_leader - θ_rival is
    bounded by log(1 + ε). A certificate can only be wrong if a bound against the true best arm
    fails, so δ is divided among the arms that are close enough for theirs to fail. For the same
    reason, an arm that is significantly worse than any other is eliminated permanently.
    """

    def __init__(self, epsilon: float, delta: float, batch: int | None = None) -> None:
        self._tolerance, self._delta, self._batch_size = math.log1p(epsilon), delta, batch
        self._row_count = self._added_arm_count = 0
        self._leader: Arm | None = None
        self._evidence: dict[Arm, ArmLosses | None] = {}
        self._row_count_at_fit: dict[Arm, int] = {}
        self._looks: dict[Arm, _Look] = {}
        # Both caches are keyed by rival, then by past or present leader.
        self._comparisons: dict[Arm, dict[Arm, Comparison]] = {}
        self._gaps: dict[Arm, dict[Arm, Interval]] = {}

    @property
    def arms(self) -> Collection[Arm]:
        return self._evidence.keys()

    def add_arm(self, arm: Arm) -> None:
        self._evidence[arm], self._row_count_at_fit[arm] = None, 0
        self._added_arm_count += 1

    def add_family(self, family: Family) -> None:
        raise SettingError("Race accepts only listed arms; use LocalSearchRace to search a family.")

    def remove_arm(self, arm: Arm) -> None:
        del self._evidence[arm], self._row_count_at_fit[arm]
        for cache in (self._gaps, self._comparisons):
            cache.pop(arm, None)
            for by_leader in cache.values():
                by_leader.pop(arm, None)
        if arm == self._leader:
            self._leader = None

    def ask(self) -> BanditRequest | None:
        if self._leader is None:
            contenders = list(self._evidence)
        elif rivals := self._list_unresolved_rivals(self._leader):
            contenders = list(dict.fromkeys([self._leader, *rivals]))
        else:
            return None
        # Refit stale arms first: their columns may have been sampled for other arms.
        stale_arms = [arm for arm in contenders if self._row_count_at_fit[arm] < self._row_count]
        if stale_arms:
            return BanditRequest(0, tuple(stale_arms))
        batch_size = self._batch_size or self._choose_batch_size(contenders)
        return BanditRequest(batch_size, tuple(contenders))

    def tell(self, row_count: int, evidence: Mapping[Arm, ArmLosses | None]) -> None:
        self._row_count += row_count
        refitted = [arm for arm, losses in evidence.items() if losses is not self._evidence[arm]]
        for arm, losses in evidence.items():
            self._evidence[arm], self._row_count_at_fit[arm] = losses, self._row_count
        for arm in refitted:
            self._gaps.pop(arm, None)
            self._comparisons.pop(arm, None)
        competitive_count = self._count_competitive_arms()
        for arm in refitted:
            losses = evidence[arm]
            self._looks[arm] = _Look(
                row_count=len(losses.subjects) if losses else 0,
                previous_row_count=self._looks.get(arm, _Look()).row_count,
                competitive_count=competitive_count,
            )
        self._leader = self._choose_leader()

    def get_ranking(self) -> Ranking | None:
        if (best := self._leader) is None:
            return None
        ranks, max_log_regret = {}, 0.0
        for arm, losses in self._evidence.items():
            log_regret = self._compute_log_regret_bound(best, arm)
            max_log_regret = max(max_log_regret, log_regret)
            if arm == best:
                status = "best"
            elif self._is_eliminated(arm):
                status = "beaten"
            else:
                status = "open" if log_regret > self._tolerance else "resolved"
            ranks[arm] = build_arm_rank(losses, self._compute_gap(best, arm), status)
        return Ranking(
            best=best,
            regret_bound=_compute_exp(max_log_regret) - 1,
            certified=bool(max_log_regret <= self._tolerance),
            ranks=ranks,
        )

    def _choose_batch_size(self, contenders: list[Arm]) -> int:
        """Return the smallest batch after which a column may be dropped, or the race may end."""
        leader = self._leader
        if leader is None or len(contenders) < 2:
            if len(contenders) > 1:
                first_size = calibration.FIRST_RACE_BATCH_SIZE
            else:
                first_size = calibration.FIRST_SCREENING_BATCH_SIZE
            growth = math.ceil(calibration.BATCH_GROWTH * self._row_count)
            return max(growth, first_size - self._row_count, calibration.MIN_BATCH_SIZE)
        required_counts = {
            arm: self._estimate_rows_to_resolve(leader, arm) for arm in contenders if arm != leader
        }
        optional_nodes = {node for arm in required_counts for node in arm.nodes} - leader.nodes
        counts_by_node = (
            max(count for arm, count in required_counts.items() if node in arm.nodes)
            for node in optional_nodes
        )
        batch_size = min(counts_by_node, default=max(required_counts.values()))
        return max(math.ceil(batch_size), calibration.MIN_BATCH_SIZE)

    def _estimate_rows_to_resolve(self, leader: Arm, rival: Arm) -> float:
        """Return the further rows that resolve `rival`, if its gap is wider than estimated."""
        row_count = self._compare_arms(leader, rival).row_count
        gap = self._compute_gap(leader, rival)
        margin = gap.high - gap.estimate
        if math.isinf(margin) or not row_count:
            return max(
                calibration.BATCH_GROWTH * row_count, calibration.FIRST_RACE_BATCH_SIZE - row_count
            )
        losses = self._evidence[rival]
        missing_count = (losses.subgroup_row_count if losses else 0) - row_count
        target = self._tolerance + abs(gap.estimate) + margin * calibration.BATCH_MARGIN_FRACTION
        growth = max((margin / target) ** 2 - 1, calibration.MIN_BATCH_GROWTH)
        required_count = row_count * min(growth, calibration.MAX_BATCH_GROWTH)
        return min(required_count, missing_count) if missing_count > 0 else required_count

    def _partition_eligible_arms(self) -> tuple[list[Arm], list[Arm]]:
        """Return the arms that may lead: those with the most rows, best first, and the others."""
        eligible = {
            arm: losses
            for arm, losses in self._evidence.items()
            if losses and losses.can_lead and self._row_count_at_fit[arm] == self._row_count
        }
        max_row_count = max((len(losses.subjects) for losses in eligible.values()), default=0)
        fully_sampled = [arm for arm in eligible if len(eligible[arm].subjects) == max_row_count]
        supported = [
            arm for arm in fully_sampled if eligible[arm].support >= calibration.MIN_SUPPORT
        ]
        preferred = sorted(
            supported or fully_sampled, key=lambda arm: arm.cost * eligible[arm].variance
        )
        return preferred, sorted(eligible.keys() - preferred, key=[*eligible].index)

    def _choose_leader(self) -> Arm | None:
        """Return a top-ranked arm that resolves all its rivals, or else the top-ranked arm."""
        preferred, others = self._partition_eligible_arms()
        if not preferred:
            return None
        advantage = {arm: self._compute_gap(preferred[0], arm).estimate for arm in preferred}
        fraction = calibration.LEADER_MARGIN_FRACTION
        for arm in others:  # an arm with fewer rows must be ahead by part of its margin of error
            gap = self._compute_gap(preferred[0], arm)
            advantage[arm] = (1 - fraction) * gap.estimate + fraction * gap.low
        candidates = [arm for arm in advantage if advantage[arm] > -math.inf]
        candidates.sort(key=lambda arm: -advantage[arm])
        for arm in candidates[: calibration.MAX_LEADER_CANDIDATES]:
            if self._can_certify(arm, candidates[0]):
                return arm
        return candidates[0]

    def _count_competitive_arms(self) -> int:
        """Count the arms that are not clearly more than ε behind the top arm (Hansen 2005)."""
        preferred, _ = self._partition_eligible_arms()
        if not preferred:
            return self._added_arm_count
        top_arm = preferred[0]
        upper_bounds = (
            self._compare_arms(top_arm, arm).compute_interval(calibration.COMPETITIVE_Z).high
            + math.log(top_arm.cost / arm.cost)
            for arm in self._evidence
            if arm != top_arm
        )
        return sum(bound > -self._tolerance for bound in upper_bounds)

    def _list_unresolved_rivals(self, leader: Arm) -> list[Arm]:
        return [
            arm
            for arm in self._evidence
            if self._compute_log_regret_bound(leader, arm) > self._tolerance
        ]

    def _can_certify(self, leader: Arm, top_arm: Arm) -> bool:
        """Return whether `leader` resolves every arm. `top_arm` most often fails, so is first."""
        arms = [top_arm, *self._evidence]
        return all(self._compute_log_regret_bound(leader, arm) <= self._tolerance for arm in arms)

    def _compute_log_regret_bound(self, leader: Arm, rival: Arm) -> float:
        """Bound θ_leader - θ_rival, under the hypothesis that `rival` is the best arm."""
        if self._is_eliminated(rival):
            return 0.0
        return max(self._compute_upper_bound(rival, [self._compute_gap(leader, rival)]), 0.0)

    def _is_eliminated(self, arm: Arm) -> bool:
        gaps = self._gaps.get(arm, {}).values()
        return bool(gaps) and self._compute_upper_bound(arm, gaps) < 0

    def _compute_upper_bound(self, rival: Arm, gaps: Iterable[Interval]) -> float:
        """Return the tightest upper bound among the `gaps` from some leaders to `rival`."""
        return min(gap.high for gap in gaps)

    def _compute_critical_value(self, rival: Arm, row_count: int) -> float:
        """Return z for a bound against `rival`, on `row_count` shared subjects.

        Extra shares of δ are reserved for the normal approximation, whose tails are too light in
        small samples. A two-arm race has one more, since a union bound over one rival is tight.
        """
        look = self._looks.get(rival, _Look(row_count, row_count - 1, self._added_arm_count))
        share_count = max(look.competitive_count, calibration.MIN_DELTA_SHARE_COUNT)
        alpha = self._delta / (share_count + calibration.RESERVE_ROW_COUNT / row_count)
        previous_count = min(row_count * look.previous_row_count // look.row_count, row_count - 1)
        return compute_spending_z(row_count, previous_count, alpha)

    def _compare_arms(self, leader: Arm, rival: Arm) -> Comparison:
        comparisons = self._comparisons.setdefault(rival, {})
        if leader not in comparisons:
            leader_losses, rival_losses = self._evidence[leader], self._evidence[rival]
            if leader_losses is None or rival_losses is None:
                return Comparison()
            comparisons[leader] = compare_variances(leader_losses, rival_losses)
        return comparisons[leader]

    def _compute_gap(self, leader: Arm, rival: Arm) -> Interval:
        """Return θ_leader - θ_rival with its bounds, which are cached until `rival` is refitted."""
        gaps = self._gaps.setdefault(rival, {})
        if (gap := gaps.get(leader)) is not None:
            return gap
        if leader == rival:
            return Interval(0.0, 0.0, 0.0)
        comparison = self._compare_arms(leader, rival)
        if not comparison.row_count:
            return Interval()
        z = self._compute_critical_value(rival, comparison.row_count)
        gap = gaps[leader] = comparison.compute_interval(z) + math.log(leader.cost / rival.cost)
        return gap


def build_arm_rank(losses: ArmLosses | None, gap: Interval, status: str) -> ArmRank:
    """Return an arm's entry in a ranking, from the `gap` θ_leader - θ_arm."""
    return ArmRank(
        variance=losses.variance if losses else None,
        ratio=None if math.isnan(gap.estimate) else _compute_exp(-gap.estimate),
        low=_compute_exp(-gap.high),
        high=_compute_exp(-gap.low),
        rows=len(losses.subjects) if losses else 0,
        status=status,
    )


def _compute_exp(value: float) -> float:
    """Return exp(value), or infinity where that would overflow."""
    return math.exp(value) if value < MAX_EXPONENT else math.inf
