"""Assumptions that are ranges: the arm of least worst-case regret, and the extreme study sizes.

Every corner of the ranges is visited if they are few. A function's maximum is also sought from its
changes with one assumption at a time, which may lead inside a range.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.exceptions import GraphError, SettingError, quote_names
from dagbai.goals import Goal
from dagbai.models.assumed import Scenario
from dagbai.models.assumptions import Assumption
from dagbai.planning.arm_search import ArmSearch
from dagbai.planning.model_variances import ModelVariances
from dagbai.planning.power import LocationShiftModel
from dagbai.planning.variance_sources import VarianceInterval

MAX_RANGE_COUNT = 50
MAX_ENUMERATED_RANGE_COUNT = 5
MAX_ROUND_COUNT = 5
MAX_REFINED_RIVAL_COUNT = 3
MIN_STANDARDIZED_EFFECT = 3e-4  # a smaller one needs over 80 million subjects

Objective = Callable[[ModelVariances], float]


@dataclass(eq=False)
class Case:
    """A scenario with its variances and, once it is kept, its best arm."""

    scenario: Scenario
    variances: ModelVariances
    winner: Arm

    def compute_regret(self, arm: Arm) -> float:
        return self.variances.compute_loss(arm) / self.variances.compute_loss(self.winner) - 1


def resolve_goal(
    goal: Goal, variances: ModelVariances, arm: Arm, is_implied: bool, can_change_sign: bool = False
) -> Goal:
    """Return the goal on the link scale; if `is_implied`, for the effect in `variances`."""
    goal = goal.convert_to_link_scale(variances.spec.scale)
    if not is_implied or goal.effect is None:
        return goal
    moments = variances.compute_moments(arm)
    effect = (
        abs(moments.effect) if can_change_sign else moments.effect * math.copysign(1, goal.effect)
    )
    if effect < MIN_STANDARDIZED_EFFECT * math.sqrt(moments.variance):
        raise SettingError(
            f"power={goal.power} needs an effect, but the graph's coefficients allow one of 0. "
            "Give the least effect of interest as effect."
        )
    return replace(goal, effect=float(f"{moments.effect:.6g}"))


class RangeAnalysis:
    """Keeps the cases that decide the regret and the range of sizes."""

    def __init__(
        self,
        assumptions: Iterable[Assumption],
        midpoint: Case,
        build_variances: Callable[[Scenario], ModelVariances],
        search: ArmSearch,
        resolve_case_goal: Callable[[ModelVariances], Goal],
    ) -> None:
        self.ranges = [each for each in assumptions if each.is_range]
        if len(self.ranges) > MAX_RANGE_COUNT:
            raise GraphError(
                f"The graph has {len(self.ranges)} ranges, and a plan takes {MAX_RANGE_COUNT}. "
                "Give single numbers for the least doubtful."
            )
        self._build_variances, self._search = build_variances, search
        self.resolve_goal, self.midpoint = resolve_case_goal, midpoint
        self.cases = [midpoint]
        self.ends = {
            each: (self._keep_case({each: each.low}), self._keep_case({each: each.high}))
            for each in self.ranges
        }
        """For each range, the cases in which it alone is at its low and at its high end."""
        if 1 < len(self.ranges) <= MAX_ENUMERATED_RANGE_COUNT:
            for values in product(*((each.low, each.high) for each in self.ranges)):
                self._keep_case(dict(zip(self.ranges, values, strict=True)))

    def find_minimax_arm(self) -> Arm:
        """Alternate between the best arm for the kept cases, and the worst cases for that arm."""
        choice = self._minimize_regret(self.midpoint.winner)
        for _ in range(MAX_ROUND_COUNT if len(self.ranges) > MAX_ENUMERATED_RANGE_COUNT else 0):
            rivals = dict.fromkeys([*self.list_winners(), *self._search.list_neighbours(choice)])
            objectives = [partial(_compute_log_ratio, choice, r) for r in rivals if r != choice]
            objectives.sort(key=lambda objective: -self._predict_maximum(objective)[1])
            for objective in objectives[:MAX_REFINED_RIVAL_COUNT]:
                self._maximize_objective(objective)
            previous, choice = choice, self._minimize_regret(choice)
            if choice == previous:
                break
        return choice

    def list_winners(self) -> list[Arm]:
        return list(dict.fromkeys(case.winner for case in self.cases))

    def add_extreme_cases(self, arm: Arm, compute_factor: Objective) -> None:
        """Keep the cases in which `arm`, its variance times a factor, needs the fewest and most."""

        def compute_log_size(variances: ModelVariances) -> float:
            return math.log(self.compute_requirement(arm, variances) * compute_factor(variances))

        validate_first_stage(arm, [case.variances for case in self.cases])
        self._maximize_objective(compute_log_size)
        self._maximize_objective(lambda variances: -compute_log_size(variances))

    def compute_requirement(self, arm: Arm, variances: ModelVariances) -> float:
        """Return a value that is proportional to the number of subjects that `arm` needs."""
        goal = self.resolve_goal(variances)
        variance = VarianceInterval.from_value(variances.compute_moments(arm).variance)
        if goal.effect is None:
            return variance.value
        model = variances.build_power_model(arm, goal.effect)
        ratio = model.test_variance_ratio if isinstance(model, LocationShiftModel) else 1
        return ratio * model.convert_variance(variance).value / goal.effect**2

    def _keep_case(self, scenario: Scenario, variances: ModelVariances | None = None) -> Case:
        for case in self.cases:
            if case.scenario == scenario:
                return case
        variances = variances or self._build_variances(scenario)
        start = min(self.list_winners(), key=variances.compute_loss)
        winner = self._search.descend_from(start, variances.compute_loss)
        self.cases.append(Case(scenario, variances, winner))
        return self.cases[-1]

    def _minimize_regret(self, start: Arm) -> Arm:
        cases, bound = list(self.cases), math.inf

        def compute_worst_ratio(arm: Arm) -> float:
            """Stop at a case that exceeds the best value so far, and try that first next time."""
            nonlocal bound
            worst = 0.0
            for index, case in enumerate(cases):
                worst = max(worst, 1 + case.compute_regret(arm))
                if worst > bound:
                    cases.insert(0, cases.pop(index))
                    return worst
            bound = worst
            return worst

        start = min([start, *self.list_winners()], key=compute_worst_ratio)
        return self._search.descend_from(start, compute_worst_ratio)

    def _predict_maximum(self, objective: Objective) -> tuple[dict[Assumption, float], float]:
        """Return the best scenario, and its value, if the ranges' effects add up."""
        scenario, total = {}, (centre := objective(self.midpoint.variances))
        for assumption, cases in self.ends.items():
            case = max(cases, key=lambda each: objective(each.variances))
            if (gain := objective(case.variances) - centre) > 0:
                scenario[assumption], total = case.scenario[assumption], total + gain
        return scenario, total

    def _maximize_objective(self, objective: Objective) -> None:
        """Keep the best case of one pass of coordinate ascent from the predicted maximum."""
        scenario = self._predict_maximum(objective)[0]
        best = self._build_variances(scenario)
        for assumption in self.ranges:
            values = {assumption.low, assumption.high, *self._find_peak(assumption, objective)}
            for value in sorted(values - {scenario.get(assumption)}):
                variances = self._build_variances(scenario | {assumption: value})
                if objective(variances) > objective(best):
                    scenario, best = scenario | {assumption: value}, variances
        self._keep_case(scenario, best)

    def _find_peak(self, assumption: Assumption, objective: Objective) -> list[float]:
        """Return the maximum of a parabola through the ends and the midpoint, if it is inside."""
        low, high = (objective(case.variances) for case in self.ends[assumption])
        curvature = low + high - 2 * objective(self.midpoint.variances)
        if curvature >= 0 or abs(high - low) >= -2 * curvature:
            return []
        positions = assumption.low, assumption.value, assumption.high
        return [float(np.interp((low - high) / (2 * curvature), (-1, 0, 1), positions))]


def validate_first_stage(arm: Arm, scenarios: Sequence[ModelVariances]) -> None:
    """Refuse an instrument whose effect on the treatment is 0 in or between the scenarios."""
    if not arm.instruments:
        return
    strengths = [each.compute_moments(arm).first_stage_strength for each in scenarios]
    if min(strengths) < MIN_STANDARDIZED_EFFECT and max(strengths) > -MIN_STANDARDIZED_EFFECT:
        raise GraphError(
            f"The coefficients from {quote_names(sorted(arm.instruments))} to "
            f"{scenarios[0].spec.treatment!r} allow an instrument with no effect on the treatment, "
            "for which no sample size suffices. Give values that exclude that."
        )


def _compute_log_ratio(arm: Arm, rival: Arm, variances: ModelVariances) -> float:
    return math.log(variances.compute_loss(arm) / variances.compute_loss(rival))
