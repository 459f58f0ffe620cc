"""The bandit of an adaptive study, whose reward is precision for its cost."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.arrays import Bools, Floats
from dagbai.bandits.base import ArmRank, BanditRequest, Ranking
from dagbai.bandits.knowledge_gradient import KnowledgeGradient
from dagbai.bandits.variance_posterior import VariancePosterior
from dagbai.bandits.variance_prior import Normal, VariancePrior
from dagbai.costs import Prices
from dagbai.inference import calibration
from dagbai.inference.variance_ratio import ArmLosses

MAX_FORMER_NEIGHBOUR_COUNT, MAX_NEW_NEIGHBOURS_PER_BATCH = 100, 240


class _Beliefs(NamedTuple):
    arms: list[Arm]
    model: VariancePosterior
    posterior: Normal


class StudyBandit:
    """Keeps a posterior over the listed arms, and over the neighbours of each family's best arm.

    It never certifies, so `ask` requests only refits, and `choose_batch` requests rows.
    """

    def __init__(self, prior: VariancePrior, prices: Prices) -> None:
        self._prior, self._prices = prior, prices
        self._evidence: dict[Arm, ArmLosses | None] = {}
        self._removed_arms: set[Arm] = set()
        self._unfitted_arms: list[Arm] = []
        self._sampled_row_counts: Counter[Arm] = Counter()
        self._centres: dict[object, tuple[Family, Arm]] = {}
        self._visited_centres: set[Arm] = set()
        self._neighbours: set[Arm] = set()
        """The arms that are here only as neighbours of a centre."""
        self._new_neighbour_count = 0
        self._beliefs: _Beliefs | None = None

    @property
    def arms(self) -> Collection[Arm]:
        return self._evidence.keys()

    def add_arm(self, arm: Arm) -> None:
        self._register_arms([arm])

    def add_family(self, family: Family) -> None:
        self._set_centre(family, family.find_initial_arm())

    def remove_arm(self, arm: Arm) -> None:
        del self._evidence[arm]
        self._removed_arms.add(arm)
        self._beliefs = None

    def ask(self) -> BanditRequest | None:
        can_move = self._new_neighbour_count < MAX_NEW_NEIGHBOURS_PER_BATCH
        if can_move and not self._unfitted_arms and any(self._evidence.values()):
            self._move_centres()
        unfitted_arms = tuple(arm for arm in self._unfitted_arms if arm in self._evidence)
        self._unfitted_arms = []
        return BanditRequest(0, unfitted_arms) if unfitted_arms else None

    def tell(self, row_count: int, evidence: Mapping[Arm, ArmLosses | None]) -> None:
        self._evidence |= evidence
        self._sampled_row_counts.update(dict.fromkeys(evidence, row_count))
        self._beliefs = None
        if row_count and evidence:
            self._visited_centres.clear()
            self._new_neighbour_count = 0
            measured_nodes = frozenset[str]().union(*(arm.nodes for arm in evidence))
            for family, _ in self._centres.values():
                arm = family.find_nearest_arm(measured_nodes & family.optional_nodes)
                self._register_arms([arm] if arm else [])
                self._neighbours -= {arm}

    def get_ranking(self) -> Ranking | None:
        """Rank the usable arms by their posterior means, with no claim of confidence."""
        if not (usable_arms := self.list_usable_arms()):
            return None
        losses = self._compute_log_losses()
        best = min(usable_arms, key=losses.__getitem__)
        ranks = {
            arm: ArmRank(
                variance=math.exp(losses[arm]) / arm.cost,
                ratio=math.exp(losses[arm] - losses[best]),
                status="best" if arm == best else "open",
            )
            for arm in usable_arms
        }
        return Ranking(best=best, regret_bound=math.inf, certified=False, ranks=ranks)

    def get_row_count(self, arm: Arm) -> int:
        losses = self._evidence[arm]
        return len(losses.subjects) if losses else self._sampled_row_counts[arm]

    def list_usable_arms(self) -> list[Arm]:
        """Return the arms that have a fit, and no violation of their assumptions."""
        return [arm for arm, losses in self._evidence.items() if losses and losses.can_lead]

    def estimate_row_variances(self, subject_mask: Bools | None = None) -> dict[Arm, float]:
        """Return each arm's variance with its present models, from the subjects in the mask."""
        arms, model, posterior = self._get_beliefs()
        mean = (
            posterior.mean if subject_mask is None else model.compute_distribution(subject_mask)[0]
        )
        return dict(zip(arms, np.exp(mean + model.optimism / 2).tolist(), strict=True))

    def find_leader(self) -> Arm:
        """Return the best usable arm; without one, the best that may yet prove usable."""
        candidates = self.list_usable_arms() or self._list_open_arms() or self._evidence
        return min(candidates, key=self._compute_log_losses().__getitem__)

    def choose_batch(self, remaining_count: float, row_counts: Sequence[int]) -> BanditRequest:
        """Return the next batch, of one of the sizes in `row_counts`.

        The goal needs about `remaining_count` more rows of the leader.
        """
        (arms, model, posterior), leader = self._get_beliefs(), self.find_leader()
        usable_arms = set(self.list_usable_arms())
        candidates = list(dict.fromkeys([leader, *self._list_open_arms()]))
        index_by_arm = {arm: index for index, arm in enumerate(arms)}
        indices = [index_by_arm[arm] for arm in candidates]
        pairs = np.ix_(indices, indices)
        is_usable = np.array([arm in usable_arms for arm in candidates])
        min_count = calibration.MIN_EXPLORATION_SHARE * remaining_count / 4
        is_unmeasured = np.array([self.get_row_count(arm) <= min_count for arm in candidates])
        covariance = _widen_unmeasured_arms(
            posterior.covariance[pairs], is_unmeasured, remaining_count
        )
        purchase = KnowledgeGradient(
            arms=candidates,
            posterior=Normal(posterior.mean[indices], covariance),
            noise_covariance=model.noise_covariance[pairs],
            is_usable=is_usable,
            compute_unit_cost=self._prices.compute_unit_cost,
        ).choose_purchase(remaining_count, row_counts)
        covered_arms = tuple(arm for arm in arms if arm.nodes <= purchase.nodes)
        return BanditRequest(purchase.row_count, covered_arms)

    def _list_open_arms(self) -> list[Arm]:
        """Return the arms that are usable, or have had too few rows to show that they are not."""
        usable_arms = set(self.list_usable_arms())
        return [
            arm
            for arm in self._evidence
            if arm in usable_arms or self.get_row_count(arm) < calibration.MAX_UNUSABLE_ROW_COUNT
        ]

    def _get_beliefs(self) -> _Beliefs:
        if self._beliefs is None:
            arms = list(self._evidence)
            prior = self._prior.compute_distribution(arms)
            model = VariancePosterior(prior, list(self._evidence.values()))
            self._beliefs = _Beliefs(arms, model, model.compute_distribution())
        return self._beliefs

    def _compute_log_losses(self) -> dict[Arm, float]:
        """Return the posterior mean of each arm's log(cost × variance)."""
        arms, _, posterior = self._get_beliefs()
        means = zip(arms, posterior.mean.tolist(), strict=True)
        return {arm: math.log(arm.cost) + mean for arm, mean in means}

    def _register_arms(self, arms: Sequence[Arm]) -> None:
        for arm in arms:
            if arm not in self._evidence and arm not in self._removed_arms:
                self._evidence[arm], self._beliefs = None, None
                self._unfitted_arms.append(arm)

    def _set_centre(self, family: Family, centre: Arm) -> None:
        self._centres[family.formulas.template, family.estimator] = family, centre
        self._visited_centres.add(centre)
        neighbours = [move.arm for move in family.list_moves(centre)]
        self._neighbours.discard(centre)
        self._drop_worst_neighbours(self._neighbours.difference(neighbours))
        new_neighbours = {arm for arm in neighbours if arm not in self._evidence}
        self._neighbours |= new_neighbours
        self._new_neighbour_count += len(new_neighbours)
        self._register_arms([centre, *neighbours])

    def _drop_worst_neighbours(self, former_neighbours: Set[Arm]) -> None:
        """Bound the number of arms, since the posterior's time is cubic in it."""
        arms = [arm for arm in self._evidence if arm in former_neighbours]
        if len(arms) > MAX_FORMER_NEIGHBOUR_COUNT:
            arms.sort(key=self._compute_log_losses().__getitem__)
            for arm in arms[MAX_FORMER_NEIGHBOUR_COUNT:]:
                del self._evidence[arm]
                self._neighbours.remove(arm)
            self._beliefs = None

    def _move_centres(self) -> None:
        """Move each family's centre to its best usable arm, and add that arm's neighbours."""
        for family, centre in list(self._centres.values()):
            members = [
                arm
                for arm in self.list_usable_arms()
                if family.formulas.build_formula(arm.covariates) == arm.formula
                and arm.estimator == family.estimator
            ]
            best = min(members, key=self._compute_log_losses().__getitem__, default=centre)
            if best != centre and best not in self._visited_centres:
                self._set_centre(family, best)


def _widen_unmeasured_arms(covariance: Floats, is_unmeasured: Bools, row_count: float) -> Floats:
    """Widen these arms' differences from the leader, at index 0, in a long study.

    Real variances have heavier tails than the prior, and a long study can afford to test those.
    """
    growth = max(row_count / calibration.TAIL_STUDY_ROW_COUNT, 1) ** calibration.TAIL_EXPONENT
    differences = covariance - covariance[0] - covariance[:, :1] + covariance[0, 0]
    return covariance + (growth - 1) * differences * np.outer(is_unmeasured, is_unmeasured)
