"""The basis of a plan from data: a table, a function or a pilot file."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from dagbai.api.inputs import Inputs, ProgressCallback, adapt_callback
from dagbai.api.plan_result import PlanBasis, build_plan
from dagbai.api.selection_result import build_selection
from dagbai.api.two_phase_plan import MAX_SEARCH_ROW_COUNT
from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.exceptions import DataError, SettingError
from dagbai.goals import Goal
from dagbai.graph.dag import Nodes
from dagbai.planning.baselines import list_baseline_arms
from dagbai.planning.options import MAX_TIED_COUNT
from dagbai.planning.pilot_variances import MAX_COMPARISON_ROWS, PilotVariances
from dagbai.results.plan import Plan
from dagbai.results.selection import rank_arms
from dagbai.sequential.measurements import MAX_ROW_COUNT, Measurements, list_measured_columns
from dagbai.sequential.runner import run_batches
from dagbai.sequential.state import PilotState
from dagbai.storage.replay import StoredPilot
from dagbai.threads import limit_threads


def plan_from_data(
    inputs: Inputs,
    goal: Goal,
    phases: int,
    cluster_cost: float | None,
    rows: int | None,
    progress: ProgressCallback | None,
) -> Plan:
    goal.convert_to_link_scale(inputs.settings.scale)
    if cluster_cost is not None and not inputs.settings.cluster:
        raise SettingError(f"cluster_cost={cluster_cost:g} needs cluster, the column of clusters.")
    state = inputs.stored_state
    if state is None:
        measurements = inputs.open_measurements()
        is_unlimited = rows is None and not measurements.is_table
        max_row_count = MAX_ROW_COUNT if is_unlimited else measurements.resolve_row_count(rows)
        if phases == 2 and not measurements.is_table:
            inputs.source = _sample_priced_nodes(inputs, measurements.resolve_row_count(rows))
            measurements, rows = inputs.open_measurements(), None
        state = inputs.run_pilot(measurements, adapt_callback(progress), max_row_count)
    with limit_threads():
        if cluster_cost:
            state.raise_base_price(cluster_cost / (_compute_cluster_size(state) or 1))
            run_batches(state, [] if inputs.stored_state else None).request_batch()
        basis = _build_basis(inputs, state, goal, rows, cluster_cost)
        return build_plan(basis, goal, phases, cluster_cost)


def _sample_priced_nodes(inputs: Inputs, row_count: int) -> pd.DataFrame:
    """Sample a pilot that has the proxies too, as a table."""
    dag, prices = inputs.candidates.dag, inputs.candidates.space.prices
    nodes = inputs.candidates.nodes | (dag.observed & prices.bundle_groups.keys())
    cost, budget = row_count * prices.compute_unit_cost(nodes), inputs.settings.budget
    if budget and cost > budget:
        raise SettingError(
            f"rows={row_count} with every priced node cost {cost:g}, over pilot_budget={budget:g}."
        )
    measurements = inputs.open_measurements(nodes)
    measurements.sample_subjects(row_count, nodes)
    inputs.settings = replace(inputs.settings, id_column=None, budget=None)
    names = list_measured_columns(dag, nodes)
    return pd.DataFrame({name: measurements.source.get_column(name).to_cells() for name in names})


def _compute_cluster_size(state: PilotState) -> float | None:
    subjects = np.arange(state.measurements.sampled_count)
    cluster_count = state.measurements.count_clusters(subjects)
    return len(subjects) / cluster_count if cluster_count else None


def _build_basis(
    inputs: Inputs, state: PilotState, goal: Goal, rows: int | None, cluster_cost: float | None
) -> PlanBasis:
    ranking = state.finalize_ranking()
    best, ranked_arms, candidates = ranking.best, rank_arms(ranking), state.candidates
    variances = _measure_best_arm(state, best, rows, can_sample=inputs.stored_state is None)
    variances.validate_first_stage()
    rivals = [a.to_arm() for a in ranked_arms[1:] if a.status != "beaten" and a.low <= 1]
    rivals = rivals[: 3 * MAX_TIED_COUNT]
    variances.correct_selection_bias(best, rivals)
    variances.correct_overfitting(goal, best.cost)
    for arm in list_baseline_arms(candidates).values():
        if state.measurements.is_table and not arm.nodes <= candidates.nodes:
            _prepare_unraced_arm(inputs, variances, arm, best)
    effect = goal.convert_to_link_scale(state.settings.scale).effect
    cluster_size = _compute_cluster_size(state)
    pilot_cost = state.ledger.spent if inputs.stored_pilot else None
    if pilot_cost is not None and cluster_cost and cluster_size:
        pilot_cost += cluster_cost * state.ledger.row_count / cluster_size
    return PlanBasis(
        candidates=candidates,
        settings=state.settings,
        variances=variances,
        best=best,
        rivals=rivals,
        ranked_arms=ranked_arms,
        compared_arms=state.bandit.arms,
        power_model=None if effect is None else variances.build_power_model(effect),
        epsilon=_compute_relative_epsilon(state, variances, best),
        cluster_size=cluster_size,
        open_rows=partial(_open_widest_rows, inputs, state),
        build_selection=lambda: build_selection(
            state, state.evaluations | variances.get_evaluations(state.evaluations)
        ),
        incomplete_nodes=state.missing_counts,
        pilot_precision=_compute_pilot_precision(inputs.stored_pilot, variances, best),
        pilot_cost=pilot_cost,
    )


def _measure_best_arm(
    state: PilotState, best: Arm, rows: int | None, can_sample: bool
) -> PilotVariances:
    """Use the rest of a table, or sample more subjects, for the chosen arm's variance."""
    measurements = state.measurements
    if measurements.is_table:
        measurements.sample_subjects(int(measurements.source.remaining_count), best.nodes)
    elif can_sample and rows is not None:
        state.extend_arm(best, rows - state.ledger.row_count)
    variances = PilotVariances(state, best)
    is_adaptive = can_sample and rows is None and not measurements.is_table
    while is_adaptive and state.extend_arm(best, variances.count_required_rows()):
        variances = PilotVariances(state, best)
    return variances


def _compute_relative_epsilon(state: PilotState, variances: PilotVariances, best: Arm) -> float:
    """Return the tolerance as a fraction of the best arm's cost times its variance."""
    variance = variances.estimate_variance(best) if state.settings.absolute else None
    return state.settings.epsilon / (best.cost * variance.value if variance else 1)


def _prepare_unraced_arm(inputs: Inputs, variances: PilotVariances, arm: Arm, best: Arm) -> None:
    """Read the columns that no raced arm needed. If they are absent or unusable, so is the arm."""
    if inputs.list_available_nodes(arm.nodes) == arm.nodes:
        with suppress(DataError):
            measurements = inputs.open_measurements(arm.nodes | best.nodes)
            row_count = min(measurements.resolve_row_count(None), MAX_COMPARISON_ROWS)
            measurements.sample_subjects(row_count, arm.nodes | best.nodes)
            variances.prepare_paired_arm(arm, measurements)


def _compute_pilot_precision(
    pilot: StoredPilot | None, variances: PilotVariances, best: Arm
) -> float:
    """Return the inverse squared standard error of a pilot file's rows, at the plan's variance."""
    variance = variances.estimate_variance(best)
    if pilot is None or variance is None:
        return 0.0
    state = pilot.replay_study()
    try:
        pooled = state.estimate_effect(repeats=1)
    except DataError:
        return 0.0
    row_variances = state.bandit.estimate_row_variances()
    if pooled.disagreement or best not in row_variances:
        return len(state.ledger.find_subjects(best.nodes)) / variance.value
    ratio = row_variances[best] / row_variances[pooled.leader]
    return pooled.pool.equivalent_count * ratio / variance.value


def _open_widest_rows(
    inputs: Inputs, state: PilotState, best: Arm
) -> tuple[Measurements, Ints, Nodes]:
    """Return rows that have as many priced nodes as possible, with those nodes."""
    measurements, candidates = state.measurements, state.candidates
    if not measurements.is_table:
        node_sets = {batch.nodes for _, batch in state.ledger.entries if best.nodes <= batch.nodes}
        sizes = {nodes: len(state.ledger.find_subjects(nodes)) for nodes in node_sets}
        nodes = max(sorted(sizes, key=sorted), key=lambda each: (min(sizes[each], 300), len(each)))
        return measurements, state.ledger.find_subjects(nodes)[:MAX_SEARCH_ROW_COUNT], nodes
    priced = candidates.dag.observed & candidates.space.prices.bundle_groups.keys()
    nodes = candidates.nodes | inputs.list_available_nodes(priced)
    try:
        wider = inputs.open_measurements(nodes)
        wider.auxiliary_nodes = measurements.auxiliary_nodes
        wider.sample_subjects(min(wider.resolve_row_count(None), MAX_SEARCH_ROW_COUNT), nodes)
    except DataError:  # a column that no formula needs is unusable
        wider, nodes = measurements, candidates.nodes
    return wider, np.arange(min(wider.sampled_count, MAX_SEARCH_ROW_COUNT)), nodes
