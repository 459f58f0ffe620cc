"""The best arm beside its alternatives, each sized for the goal."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dagbai.arms.arm import Arm
from dagbai.diagnostics.support import MIN_CLUSTER_COUNT
from dagbai.exceptions import DataError, SettingError
from dagbai.goals import Goal
from dagbai.planning.power import PowerModel
from dagbai.planning.sample_size import StudySize, compute_study_size
from dagbai.planning.variance_sources import VarianceInterval, VarianceSource

MAX_TIED_COUNT = 8


class SizedOption(NamedTuple):
    role: str
    arm: Arm
    variance: VarianceInterval | None
    size: StudySize | None
    is_lower_bound: bool = False
    obstacle: str | None = None


def build_sized_options(
    best: Arm,
    rivals: Sequence[Arm],
    baselines: Mapping[str, Arm],
    variances: VarianceSource,
    goal: Goal,
    epsilon: float = 0.0,
    power_model: PowerModel | None = None,
    pilot_precision: float = 0.0,
    cluster_size: float | None = None,
    has_optimal_set: bool = True,
) -> list[SizedOption]:
    """Return the best arm, the rivals that may be cheaper, and the baselines.

    Such a rival is "tied" if its estimated total cost is at most 1 + `epsilon` times the best
    arm's, and otherwise "open". `pilot_precision`, the inverse squared standard error of the rows
    at hand, is credited to all but the baselines, which stand for a study without a pilot.
    """

    def build_sized_option(role: str, arm: Arm, substitute: Arm | None = None) -> SizedOption:
        variance = variances.estimate_variance(substitute or arm)
        if variance is None:
            return SizedOption(role, arm, None, None, obstacle=variances.describe_obstacle(arm))
        credited_count = 0 if role in baselines else pilot_precision * variance.value
        size = compute_study_size(
            goal, arm.cost, variance, power_model, credited_count, cluster_size
        )
        return SizedOption(role, arm, variance, size, bool(substitute))

    variances.prepare_arms([best, *rivals, *baselines.values()])
    options = [build_sized_option("best", best)]
    if options[0].size is None:
        raise DataError(f"On all rows, '{best}' cannot be used: {options[0].obstacle}.")
    if goal.budget and not options[0].size.subjects:
        raise SettingError(f"The budget of {goal.budget:g} buys no subject at {best.cost:g}.")
    if (
        cluster_size
        and round(options[0].size.subjects / cluster_size) < MIN_CLUSTER_COUNT
        and goal.budget
        and not pilot_precision
    ):
        raise SettingError(
            f"The budget of {goal.budget:g} buys fewer than the {MIN_CLUSTER_COUNT} clusters that "
            f"a standard error needs, at {best.cost * cluster_size:,.0f} each."
        )
    excess_costs = {}
    for arm in rivals:
        ratio, log_price = variances.estimate_log_ratio(arm, best), math.log(arm.cost / best.cost)
        if ratio is None or ratio.low + log_price <= 0:
            excess_costs[arm] = math.inf if ratio is None else ratio.estimate + log_price
    for arm in sorted(excess_costs, key=excess_costs.__getitem__)[:MAX_TIED_COUNT]:
        is_tied = excess_costs[arm] <= math.log1p(epsilon)
        options.append(build_sized_option("tied" if is_tied else "open", arm))
    for role, arm in baselines.items():
        # No set has less variance than the optimal one, which therefore bounds an unmeasured set.
        is_bounded = has_optimal_set and role == "everything" and not variances.is_measured(arm)
        options.append(
            build_sized_option(role, arm, baselines.get("optimal") if is_bounded else None)
        )
    return options
