"""The local search of one family: a centre, and the arms one move away from it."""

import math
from collections.abc import Mapping, Sequence

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.bandits.envelope import Envelope, compute_envelope
from dagbai.bandits.moves import (
    MoveEstimate,
    build_changes,
    build_conservative_changes,
    estimate_move,
)
from dagbai.inference import calibration
from dagbai.inference.confidence_sequences import compute_mixture_z
from dagbai.inference.variance_ratio import ArmLosses


class Neighbourhood:
    """Moves its centre towards the family's best arm, and bounds the gap between the two.

    The centre is selected from the data, so a bound from all rows divides δ among every arm that
    could have been selected. A holdout bound uses only the rows sampled since the selection, and
    divides δ only among the holdout samples.
    """

    def __init__(self, family: Family, tolerance: float, delta: float, row_count: int) -> None:
        self.family, self._delta, self._row_count = family, delta, row_count
        self._min_improvement = tolerance * calibration.MIN_IMPROVEMENT_FRACTION
        self.evidence: dict[Arm, ArmLosses | None] = {}
        self._excluded_arms: set[Arm] = set()
        self._remaining_move_count = self._holdout_count = 0
        self.set_centre(family.find_initial_arm())

    @property
    def arms(self) -> list[Arm]:
        neighbours = [move.arm for move in self._moves]
        arms = [self.centre, *neighbours, self._min_variance_arm, *self._candidate_combinations]
        return list(dict.fromkeys(arm for arm in arms if arm and arm not in self._excluded_arms))

    @property
    def unfitted_arms(self) -> list[Arm]:
        return [arm for arm in self.arms if arm not in self._estimates]

    def set_centre(self, centre: Arm) -> None:
        """Move to `centre`, and discard the estimates that were relative to the previous one."""
        self.centre, self._min_variance_arm = centre, self.family.find_optimal_arm()
        moves = self.family.list_moves(centre)
        self._moves = [move for move in moves if move.arm not in self._excluded_arms]
        self._moves.sort(key=lambda move: move.group)
        self._candidate_combinations: list[Arm] = []
        self._estimates: dict[Arm, MoveEstimate | None] = {}
        self._holdout_estimates: dict[Arm, MoveEstimate | None] = {}
        self._holdout_start = 0
        self._envelope: Envelope | None = None

    def exclude_arm(self, arm: Arm) -> None:
        """Exclude an unusable arm. If it is the centre, move to the cheapest neighbour."""
        self._excluded_arms.add(arm)
        self._moves, self._envelope = [move for move in self._moves if move.arm != arm], None
        if arm == self.centre and self.arms:
            candidates = self._list_eligible_arms() or self.arms
            self.set_centre(min(candidates, key=lambda candidate: candidate.sort_key))

    def tell(self, row_count: int, evidence: Mapping[Arm, ArmLosses | None]) -> None:
        """Record a batch of `row_count` subjects and the refitted arms, and update the centre."""
        can_start_holdout = self._row_count >= calibration.MIN_ROWS_BEFORE_HOLDOUT
        if row_count and can_start_holdout and not self._holdout_start:
            self._holdout_start = self._row_count
            self._holdout_count += 1
        self._row_count += row_count
        refitted = {arm: evidence[arm] for arm in self.arms if arm in evidence}
        if not refitted:
            return
        if row_count:
            self._remaining_move_count = calibration.MAX_MOVES_PER_BATCH
            self._candidate_combinations = []
        self.evidence |= refitted
        self._envelope = None
        centre = self.evidence.get(self.centre)
        for arm, losses in refitted.items():
            self._estimates[arm] = estimate_move(centre, losses)
            if self._holdout_start:
                self._holdout_estimates[arm] = estimate_move(centre, losses, self._holdout_start)
        if self._remaining_move_count and not self.unfitted_arms:
            self._update_centre()
        arms = self.arms
        self.evidence = {arm: self.evidence[arm] for arm in arms if arm in self.evidence}
        self._estimates = {arm: self._estimates[arm] for arm in arms if arm in self._estimates}

    def compute_slack(self) -> float:
        """Bound θ_centre - θ_best, for the family's best arm."""
        if not self._moves:
            return 0.0
        envelope = self._get_envelope()
        return math.inf if envelope is None else max(float(envelope.max_gain.max()), 0.0)

    def list_arms_to_sample(self, tolerance: float) -> list[Arm]:
        """Return the arms that need more rows before the slack can fall to `tolerance`."""
        if (envelope := self._get_envelope()) is None:
            return self.arms
        binding_mask = envelope.find_binding_moves(tolerance)
        arms = [move.arm for move, binds in zip(self._moves, binding_mask, strict=True) if binds]
        sampled_nodes = self.centre.nodes.union(*(arm.nodes for arm in arms))
        optimal = self._min_variance_arm
        if optimal and optimal in self.arms and optimal.nodes <= sampled_nodes:
            arms.append(optimal)
        return arms

    def _list_eligible_arms(self) -> list[Arm]:
        """Return the fitted arms that may become the centre."""
        return [arm for arm in self.arms if (losses := self.evidence.get(arm)) and losses.can_lead]

    def _update_centre(self) -> None:
        """Propose combinations of moves; once they are fitted, move to the best fitted arm."""
        if not self._candidate_combinations:
            self._candidate_combinations = self._find_candidate_combinations()
            if self.unfitted_arms:
                return
        eligible_arms = sorted(self._list_eligible_arms(), key=lambda arm: arm.sort_key)
        best = max(eligible_arms, key=self._compute_improvement, default=None)
        if best and (self.centre not in eligible_arms or self._compute_improvement(best) > 0):
            self._remaining_move_count -= 1
            self.set_centre(best)
        else:
            self._remaining_move_count = 0

    def _find_candidate_combinations(self) -> list[Arm]:
        """Return the valid arms nearest to the combinations of moves that are predicted best."""
        estimates = {
            move: estimate for move in self._moves if (estimate := self._estimates[move.arm])
        }
        if not estimates:
            return []
        current, moves = self.centre.covariates, list(estimates)
        changes = build_changes(self.centre.cost, moves, list(estimates.values()))
        arms = []
        for indices in changes.find_best_combinations(self._compute_variance_floor(0)):
            sets = [moves[index].arm.covariates for index in indices]
            covariates = current.intersection(*sets).union(*(nodes - current for nodes in sets))
            arms.append(self.family.find_nearest_arm(covariates) or self.centre)
        return arms

    def _compute_improvement(self, arm: Arm) -> float:
        """Return θ_centre - θ_arm less a margin of error, which is wider if `arm` has fewer rows.

        A move ends the holdout sample, and bounds are tighter about a centre of low variance, so a
        move that raises the variance must also gain a minimum improvement.
        """
        estimate = self._estimates[arm]
        if estimate is None or (centre_estimate := self._estimates[self.centre]) is None:
            return -math.inf
        has_all_rows = estimate.row_count == centre_estimate.row_count
        z = calibration.MOVE_Z if has_all_rows else calibration.PARTIAL_SAMPLE_MOVE_Z
        upper_ratio = estimate.ratio + z * math.sqrt(estimate.error_variance)
        improvement = -math.log(arm.cost / self.centre.cost * upper_ratio)
        return improvement - self._min_improvement if estimate.ratio > 1 else improvement

    def _get_envelope(self) -> Envelope | None:
        """Return the cached bound on all combinations of moves; None until each is estimated.

        Three events have probability at most this family's δ each: that the bound from all rows
        fails, about any centre that could have been selected; that the bound on a single arm fails,
        about any such centre; and that the bound from some holdout sample fails.
        """
        if self._envelope is not None:
            return self._envelope
        estimates = [
            estimate for move in self._moves if (estimate := self._estimates.get(move.arm))
        ]
        if not estimates or len(estimates) < len(self._moves):
            return None
        centre_alpha = self._delta / self.family.max_arm_count
        single_arm_z = _compute_critical_value(estimates, centre_alpha / (len(estimates) + 1))
        floor = self._compute_variance_floor(single_arm_z)
        z = _compute_critical_value(estimates, centre_alpha)
        self._envelope = self._build_envelope(estimates, z, floor)

        holdouts = [self._holdout_estimates.get(move.arm) for move in self._moves]
        if any(holdouts):
            # A move with few holdout rows is bounded separately, from all of its rows.
            combined = [
                holdout
                if holdout
                and calibration.MAX_ROWS_PER_HOLDOUT_ROW * holdout.row_count > full.row_count
                else full.to_lower_bound(single_arm_z)
                for holdout, full in zip(holdouts, estimates, strict=True)
            ]
            holdout_alpha = self._delta / (self._holdout_count * (self._holdout_count + 1))
            z = _compute_critical_value([holdout for holdout in holdouts if holdout], holdout_alpha)
            self._envelope &= self._build_envelope(combined, z, floor)
        return self._envelope

    def _build_envelope(
        self, estimates: Sequence[MoveEstimate], z: float, min_variance: float
    ) -> Envelope:
        required_cost = self.family.prices.compute_unit_cost(self.family.required_nodes)
        changes = build_conservative_changes(self.centre.cost, self._moves, estimates)
        return compute_envelope(changes, z, required_cost / self.centre.cost, min_variance)

    def _compute_variance_floor(self, z: float) -> float:
        """Bound every arm's relative variance from below, by that of the graph's optimal set."""
        estimate = self._estimates.get(self._min_variance_arm) if self._min_variance_arm else None
        return estimate.to_lower_bound(z).ratio if estimate else 0.0


def _compute_critical_value(estimates: Sequence[MoveEstimate], alpha: float) -> float:
    """Return a z that is valid at the row count of each of the `estimates`."""
    return max(
        compute_mixture_z(row_count, alpha, calibration.SEARCH_TUNING_ROW_COUNT)
        for row_count in {estimate.row_count for estimate in estimates}
    )
