"""Assembly of a Plan from the arms' variances, whether they are estimated or assumed."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from dagbai.api.two_phase_plan import (
    RowOpener,
    build_second_phase,
    compute_design_variance,
    find_two_phase_design,
)
from dagbai.arms.arm import Arm
from dagbai.goals import Goal
from dagbai.planning.baselines import list_baseline_arms
from dagbai.planning.break_even import compute_break_even_prices
from dagbai.planning.options import SizedOption, build_sized_options
from dagbai.planning.power import PowerModel, add_second_phase
from dagbai.planning.sample_size import compute_study_size
from dagbai.planning.variance_sources import VarianceSource
from dagbai.results.plan import BASELINE_NAMES, Option, Plan
from dagbai.results.selection import ArmResult, Selection
from dagbai.sequential.candidates import CandidateSet
from dagbai.settings import Settings

MIN_SUGGESTED_SAVING = 0.2


@dataclass(frozen=True, kw_only=True)
class PlanBasis:
    """What a pilot or a model contributes to a plan."""

    candidates: CandidateSet
    settings: Settings
    variances: VarianceSource
    best: Arm
    rivals: Sequence[Arm]
    ranked_arms: Sequence[ArmResult]
    compared_arms: Collection[Arm]
    power_model: PowerModel | None
    epsilon: float
    cluster_size: float | None
    open_rows: RowOpener
    build_selection: Callable[[], Selection]
    """Called once every arm that the plan compares has been evaluated."""
    incomplete_nodes: Collection[str] = ()
    pilot_precision: float = 0.0
    """The inverse squared standard error of the rows that count towards the goal."""
    pilot_cost: float | None = None


def build_plan(basis: PlanBasis, goal: Goal, phases: int, cluster_cost: float | None) -> Plan:
    best, candidates, variances = basis.best, basis.candidates, basis.variances
    dag, prices, cluster_size = candidates.dag, candidates.space.prices, basis.cluster_size
    link_goal, baselines = (
        goal.convert_to_link_scale(basis.settings.scale),
        list_baseline_arms(candidates),
    )
    options = build_sized_options(
        best,
        basis.rivals,
        baselines,
        variances,
        link_goal,
        basis.epsilon,
        basis.power_model,
        basis.pilot_precision,
        cluster_size,
        has_optimal_set=dag.question.estimand == "ate" and dag.question.allows_dominance,
    )
    break_even = tuple(
        compute_break_even_prices(
            best, basis.compared_arms, candidates, basis.incomplete_nodes, variances
        )
    )
    selection, (_, _, variance, size, *_) = basis.build_selection(), options[0]
    assert variance is not None
    assert size is not None
    one_phase_loss, best_result = best.cost * variance.value, selection.best
    design = second_phase = None
    if size.subjects:
        min_saving = 0.0 if phases == 2 else MIN_SUGGESTED_SAVING
        design = find_two_phase_design(
            candidates, basis.ranked_arms, variances, basis.open_rows, size.se**-2, min_saving
        )
    phase1_nodes = best.nodes | {dag.treatment, dag.outcome}
    if design and phases == 2:
        arm, phase1_nodes = (
            replace(design.candidate.arm, cost=design.unit_cost),
            design.phase1_nodes,
        )
        variance = compute_design_variance(design, variances.estimate_variance(arm) or variance)
        credited_count = basis.pilot_precision * variance.value
        power_model = basis.power_model and add_second_phase(
            basis.power_model, design.phase2_fraction
        )
        size = compute_study_size(
            link_goal, arm.cost, variance, power_model, credited_count, cluster_size
        )
        options = [
            SizedOption("best", arm, variance, size),
            options[0]._replace(role="one-phase"),
            *(each for each in options if each.role in baselines),
        ]
        second_phase = build_second_phase(
            design, dag, basis.settings, size.subjects, one_phase_loss / design.loss
        )
        best_result, break_even = ArmResult.from_arm(arm, status="best"), ()
    return Plan(
        phases=phases,
        phase1_variables=phase1_nodes | prices.mandatory_nodes,
        second_phase=second_phase,
        two_phase_saving=one_phase_loss / design.loss if design else None,
        clusters=round(size.subjects / cluster_size) if cluster_size else None,
        cluster_size=cluster_size,
        cluster_cost=cluster_cost,
        best=replace(best_result, variance=variance.value, rows=variance.row_count),
        goal=goal,
        options=tuple(_convert_option(e, options[0], goal, basis.pilot_cost) for e in options),
        credited_subjects=math.floor(basis.pilot_precision * variance.value),
        pilot_cost=basis.pilot_cost,
        break_even=break_even,
        selection=selection,
        risks=basis.power_model.risks if basis.power_model else {},
        **size._asdict(),
    )


def _compute_net_saving(
    option: SizedOption, best: SizedOption, goal: Goal, pilot_cost: float
) -> float:
    """Return a baseline's cost for the plan's precision, minus that of the plan and the pilot."""
    assert option.size is not None
    assert best.size is not None
    scale = (option.size.se / best.size.se) ** 2 if goal.budget else 1
    return option.size.budget * scale - best.size.budget - pilot_cost


def _convert_option(
    option: SizedOption, best: SizedOption, goal: Goal, pilot_cost: float | None
) -> Option:
    if option.variance is None or option.size is None:
        return Option(role=option.role, arm=option.arm, reason=option.obstacle)
    net_saving = None
    if pilot_cost is not None and option.role in BASELINE_NAMES and option.size.subjects:
        net_saving = _compute_net_saving(option, best, goal, pilot_cost)
    return Option(
        net_saving=net_saving,
        role=option.role,
        arm=option.arm,
        variance=option.variance.value,
        rows=option.variance.row_count,
        at_least=option.is_lower_bound,
        **option.size._asdict(),
    )
