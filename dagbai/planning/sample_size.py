"""The sample size that reaches a goal."""

import math
from typing import NamedTuple

from dagbai.diagnostics.support import MIN_CLUSTER_COUNT
from dagbai.goals import Goal
from dagbai.planning.power import LocationShiftModel, PowerModel, compute_assurance_factor
from dagbai.planning.variance_sources import INTERVAL_Z, VarianceInterval

MIN_SUBJECT_COUNT = 20  # on fewer, nothing can be cross-fitted


class StudySize(NamedTuple):
    """The subjects, the budget and the standard error, each with its interval."""

    subjects: int
    subjects_low: int
    subjects_high: int
    budget: float
    budget_low: float
    budget_high: float
    se: float
    se_low: float
    se_high: float


def compute_study_size(
    goal: Goal,
    unit_cost: float,
    variance: VarianceInterval,
    power_model: PowerModel | None = None,
    credited_count: float = 0,
    cluster_size: float | None = None,
) -> StudySize:
    """Size a study from the pilot's `variance`. Only a power goal uses `power_model`.

    The rows at hand are as precise as `credited_count` subjects, who need not be recruited.
    With a `cluster_size`, sizes are those of whole clusters.
    """
    unit_size = cluster_size or 1
    if goal.budget is not None:
        n = n_low = n_high = math.floor(
            math.floor(goal.budget / unit_cost / unit_size + 1e-9) * unit_size + 1e-9
        )
    else:
        if goal.se is None:
            power_model = power_model or LocationShiftModel()
            variance = power_model.convert_variance(variance)
            counts = _count_subjects_for_power(goal, variance, power_model)
        else:
            counts = [v / goal.se**2 for v in (variance.value, variance.low, variance.high)]
        min_count = max(MIN_SUBJECT_COUNT, MIN_CLUSTER_COUNT * unit_size)
        unit_counts = ((max(count, min_count) - credited_count) / unit_size for count in counts)
        n, n_low, n_high = (math.ceil(max(math.ceil(k), 0) * unit_size - 1e-9) for k in unit_counts)
    variances, total = (variance.value, variance.low, variance.high), n + credited_count
    se, se_low, se_high = (math.sqrt(v / total) if total else math.inf for v in variances)
    budgets = n * unit_cost, n_low * unit_cost, n_high * unit_cost
    return StudySize(n, n_low, n_high, *budgets, se, se_low, se_high)


def _count_subjects_for_power(
    goal: Goal, variance: VarianceInterval, model: PowerModel
) -> list[float]:
    """Return the size whose expected power is the goal, then those at the variance's bounds."""
    assert goal.effect is not None
    assert goal.power is not None
    error = math.log(variance.high / variance.low) / (2 * INTERVAL_Z)
    assured = variance.value * compute_assurance_factor(error, goal.power, goal.alpha)
    return [
        model.count_subjects(each, goal.effect, goal.power, goal.alpha)
        for each in (assured, variance.low, max(variance.high, assured))
    ]
