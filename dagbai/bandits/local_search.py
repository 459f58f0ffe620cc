"""The race, extended to families of arms that are too large to enumerate."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.bandits.base import BanditRequest, Ranking
from dagbai.bandits.neighbourhood import Neighbourhood
from dagbai.bandits.racing import Race, build_arm_rank
from dagbai.inference import calibration
from dagbai.inference.confidence_sequences import compute_mixture_z
from dagbai.inference.variance_ratio import ArmLosses, Interval, compare_variances


class LocalSearchRace(Race):
    """A race in which each family is represented by the centre of its local search.

    A gap to a centre is widened by the family's slack: a bound on θ_centre - θ_best. The data could
    have selected any arm, so δ is divided among all K arms, raced or not; and among K² pairs where
    a bound compares a leader with a centre, since both were selected.
    """

    def __init__(self, epsilon: float, delta: float, batch: int | None = None) -> None:
        super().__init__(epsilon, delta, batch)
        self._delta_share = delta / calibration.SEARCH_DELTA_SHARE_COUNT
        self._listed_arms: set[Arm] = set()
        self._searches: dict[object, Neighbourhood] = {}

    @property
    def arms(self) -> Collection[Arm]:
        return {*super().arms, *(arm for search in self._searches.values() for arm in search.arms)}

    def add_arm(self, arm: Arm) -> None:
        self._listed_arms.add(arm)
        super().add_arm(arm)

    def add_family(self, family: Family) -> None:
        key = family.formulas.template, family.estimator
        if search := self._searches.get(key):
            search.family = family
            search.set_centre(search.centre)
        else:
            self._searches[key] = Neighbourhood(
                family, self._tolerance, self._delta_share, self._row_count
            )
            self._gaps.clear()
        self._update_raced_arms()

    def remove_arm(self, arm: Arm) -> None:
        self._listed_arms.discard(arm)
        for search in self._searches.values():
            search.exclude_arm(arm)
        self._searches = {key: search for key, search in self._searches.items() if search.arms}
        self._update_raced_arms()

    def ask(self) -> BanditRequest | None:
        unfitted_arms = [arm for search in self._searches.values() for arm in search.unfitted_arms]
        if unfitted_arms and self._row_count:
            return BanditRequest(0, tuple(dict.fromkeys(unfitted_arms)))
        request = super().ask()
        if request is None or not request.row_count:
            return request
        arms = [*request.arms]
        min_slack = self._tolerance * calibration.MIN_SLACK_FRACTION
        for search in self._searches.values():
            if search.centre in request.arms:
                gap = self._compute_gap(self._leader, search.centre).high if self._leader else 0.0
                arms += search.list_arms_to_sample(max(self._tolerance - gap, min_slack))
        return BanditRequest(request.row_count, tuple(dict.fromkeys(arms)))

    def tell(self, row_count: int, evidence: Mapping[Arm, ArmLosses | None]) -> None:
        for search in self._searches.values():
            search.tell(row_count, evidence)
        self._update_raced_arms()
        super().tell(row_count, {arm: evidence[arm] for arm in evidence if arm in self._evidence})

    def get_ranking(self) -> Ranking | None:
        if (ranking := super().get_ranking()) is None:
            return None
        best, ranks = ranking.best, dict(ranking.ranks)
        for search in self._searches.values():
            for arm, losses in search.evidence.items():
                if arm not in ranks and arm in search.arms:
                    comparison = compare_variances(self._evidence[best], losses)
                    z = compute_mixture_z(comparison.row_count or 1, self._alpha_per_arm)
                    gap = comparison.compute_interval(z) + math.log(best.cost / arm.cost)
                    is_open = gap.high > self._tolerance and not ranking.certified
                    ranks[arm] = build_arm_rank(losses, gap, "open" if is_open else "resolved")
        return replace(ranking, ranks=ranks)

    def _update_raced_arms(self) -> None:
        """Set the race's arms to the listed arms and the current centres."""
        centres = {search.centre: search for search in self._searches.values()}
        for arm in self._evidence.keys() - self._listed_arms - centres.keys():
            super().remove_arm(arm)
        for arm, search in centres.items():
            if arm not in self._evidence:
                self._evidence[arm] = search.evidence.get(arm)
                self._row_count_at_fit[arm] = self._row_count
        if self._leader is None:
            self._leader = self._choose_leader()

    @property
    def _total_arm_count(self) -> float:
        family_sizes = (search.family.max_arm_count for search in self._searches.values())
        return self._added_arm_count + sum(family_sizes)

    @property
    def _alpha_per_arm(self) -> float:
        return self._delta_share / self._total_arm_count

    def _compute_critical_value(self, rival: Arm, row_count: int) -> float:
        if not self._searches:
            return super()._compute_critical_value(rival, row_count)
        if rival in self._listed_arms:
            return compute_mixture_z(row_count, self._alpha_per_arm)
        return compute_mixture_z(row_count, self._alpha_per_arm / self._total_arm_count)

    def _choose_batch_size(self, contenders: list[Arm]) -> int:
        if not self._searches:
            return super()._choose_batch_size(contenders)
        growth = math.ceil(calibration.BATCH_GROWTH * self._row_count)
        return growth or calibration.FIRST_SCREENING_BATCH_SIZE

    def _compute_upper_bound(self, rival: Arm, gaps: Iterable[Interval]) -> float:
        """Extend the bound to the best arm of any family whose centre is `rival`."""
        bound = super()._compute_upper_bound(rival, gaps)
        slacks = [
            search.compute_slack() for search in self._searches.values() if search.centre == rival
        ]
        return bound + max(slacks) if slacks else bound
