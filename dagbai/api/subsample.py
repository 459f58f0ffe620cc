"""The subjects of an existing cohort on whom to measure its expensive variables."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from dagbai.api.docstrings import document_parameters
from dagbai.api.inputs import Inputs
from dagbai.arms.arm import Arm
from dagbai.arms.space import ArmSpace
from dagbai.arrays import Floats
from dagbai.costs import CostsLike
from dagbai.data.cohort import Cohort
from dagbai.data.column import Column
from dagbai.data.exports import PROBABILITY_COLUMN, SAMPLED_COLUMN, WAVE_COLUMN
from dagbai.data.loading import Dataset
from dagbai.data.readers import TableLike
from dagbai.data.table_source import TableSource
from dagbai.data.writers import convert_cells, write_table
from dagbai.estimands.survival import read_outcome
from dagbai.exceptions import CostError, DataError, InsufficientDataError, SettingError, quote_names
from dagbai.graph.dag import Dag, Nodes
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import resolve_nodes
from dagbai.parsing.files import FilePath
from dagbai.planning.phase2_residuals import Phase2Residuals
from dagbai.planning.strata import Leaf, describe_rule
from dagbai.planning.waves import (
    MIN_MEASURED_COUNT,
    Wave,
    append_incomplete_stratum,
    build_balanced_strata,
    draw_wave,
    update_variances,
)
from dagbai.results.two_phase import Stratum, Subsample
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.fitting import ArmFit, fit_arm
from dagbai.sequential.measurements import Measurements, build_column_specs
from dagbai.settings import (
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    Settings,
    collect_keywords,
    drop_unset,
)
from dagbai.threads import limit_threads
from dagbai.validation import PositiveAmount, reject_unknown_keywords, validate_value

MIN_FIRST_WAVE_COUNT = 20


@reject_unknown_keywords
@document_parameters
def select_subsample(
    graph: GraphLike,
    source: TableLike,
    costs: CostsLike = None,
    *,
    budget: float,
    output: FilePath | None = None,
    covariates: Iterable[str] | None = None,
    mediators: Iterable[str] | None = None,
    phase1_variables: Iterable[str] | None = None,
    sampling_probability: str | None = None,
    treatment: str | None = None,
    outcome: str | None = None,
    contrast: ContrastLike | None = None,
    event: object = None,
    scale: str | None = None,
    estimand: str | None = None,
    instruments: Iterable[str] | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    horizon: float | None = None,
    summary: str | None = None,
    effect_model: str | None = None,
    kinds: Iterable[str] | None = None,
    require: Iterable[str] | None = None,
    forbid: Iterable[str] | None = None,
    learner: LearnerLike = None,
    seed: int | None = None,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
) -> Subsample:
    """Draw the subjects of a cohort on whom to measure what a formula still lacks.

    The first wave is balanced on the outcome, the treatment and the proxies. Fill in its values,
    and pass the result here for another wave, or to `estimate`. Without a named formula, it is the
    one that is cheapest to complete. None stands for a default.

    Parameters
    ----------
    source : DataFrame, path or URL
        The cohort. A column that is not yet measured may be empty or absent.
    budget : float
        The most that this wave may cost.
    output : path
        A new CSV or xlsx file, to which the result's `frame` is written.
    phase1_variables : iterable of str
        The nodes that the cohort has. By default, those that most unsampled subjects have.
    sampling_probability : str
        The column of each subject's probability of being in the earlier waves. By default, the one
        that this function wrote. Subjects who were measured without one stand only for themselves.

    Returns
    -------
    Subsample
        The cohort with its sampling probabilities and the subjects drawn, and the strata.
    """
    keywords = collect_keywords(locals()) | {"budget": None, "sampling_probability": None}
    budget = validate_value("budget", budget, PositiveAmount)
    settings = Settings(**drop_unset(keywords))
    inputs = Inputs(settings, CandidateSet.from_graph(graph, costs, settings), source)
    dag, (raw_table, *others) = inputs.candidates.dag, inputs.tables
    if others:
        raise SettingError("source must be one table, with a row for each subject of the cohort.")
    if not inputs.candidates.space.prices.is_stated:
        raise CostError(f"budget={budget:g} needs costs, with the price of what is to be measured.")
    specs = build_column_specs(dag, dag.observed, settings)
    cohort = Cohort.from_table(raw_table, specs, settings.id_column, sampling_probability)
    phase1_nodes, started_nodes = _classify_nodes(cohort, dag, settings)
    arm = _choose_formula(
        inputs, (covariates, mediators, instruments), phase1_nodes | started_nodes
    )
    nodes = (arm.nodes | {dag.treatment, dag.outcome}) - phase1_nodes
    if not nodes:
        raise SettingError(
            f"{raw_table.origin} has what the formula '{arm}' needs, so 'estimate' can use it now. "
            "To measure more, name a formula, or name the complete nodes in phase1_variables."
        )
    price = inputs.candidates.space.prices.compute_phase_costs(set(), nodes)[1]
    if not price:
        raise CostError(f"{quote_names(sorted(nodes))} must be measured, but has no price above 0.")

    names = [name for node in sorted(nodes) for name in dag.get_columns(node)]
    earlier, notes = _read_earlier_waves(cohort, names, bool(sampling_probability))
    draw_count = math.floor(budget / price + 1e-9)
    min_count = 1 if earlier.probabilities.all() else min(MIN_FIRST_WAVE_COUNT, len(cohort))
    if draw_count < min_count:
        raise SettingError(
            f"budget={budget:g} measures {draw_count} subjects at {price:g} each; this wave needs "
            f"at least {min_count}."
        )
    measurements = _open_cohort(cohort, dag, settings, phase1_nodes, earlier)
    residuals = None
    if cohort.find_observed_rows(names).sum() >= MIN_MEASURED_COUNT:
        with limit_threads():
            residuals = _fit_residuals(inputs.candidates, measurements, arm, phase1_nodes)
    notes.append(
        "The probabilities follow each stratum's variance in the rows measured."
        if residuals
        else "Too few rows are measured to estimate variances, so the strata are balanced."
    )
    total_count = draw_count + int(earlier.is_drawn.sum())
    leaves = _build_strata(cohort, measurements, arm, total_count, residuals)
    number = int(np.nanmax(cohort.waves, initial=0)) + 1
    wave = draw_wave(leaves, earlier, draw_count, np.random.default_rng([settings.seed, number]))

    absent_columns = {v: cohort.columns[v].values for v in names if v not in cohort.parsed.columns}
    record = {
        PROBABILITY_COLUMN: wave.probabilities,
        SAMPLED_COLUMN: earlier.is_drawn | wave.is_drawn,
        WAVE_COLUMN: np.where(wave.is_drawn, number, cohort.waves),
    }
    frame = cohort.build_frame(absent_columns | record, not isinstance(source, pd.DataFrame))
    if isinstance(source, pd.DataFrame):
        frame.index = source.index[cohort.parsed.row_indices]
    if output is not None:
        cells = (convert_cells(each) for _, each in frame.astype({SAMPLED_COLUMN: int}).items())
        write_table(output, list(frame.columns), list(zip(*cells, strict=True)))
    strata = (
        Stratum(
            description=describe_rule(leaf.rule),
            subjects=int(leaf.row_mask.sum()),
            probability=float(wave.probabilities[leaf.row_mask].mean()),
            sampled=int(wave.is_drawn[leaf.row_mask].sum()),
        )
        for leaf in leaves
    )
    return Subsample(
        formula=replace(arm, cost=price),
        variables=nodes,
        wave=number,
        subjects=int(wave.is_drawn.sum()),
        price=price,
        spent=price * int(wave.is_drawn.sum()),
        strata=tuple(strata),
        notes=(*notes, *cohort.parsed.notes),
        frame=frame,
    )


def _classify_nodes(cohort: Cohort, dag: Dag, settings: Settings) -> tuple[Nodes, Nodes]:
    """Return the nodes of phase 1, and those that an earlier wave measured."""
    is_listed = cohort.read_sampled_rows()
    if is_listed.all():
        raise DataError("Every subject of the cohort is sampled already. Use 'estimate'.")
    nodes = dag.observed | {dag.treatment, dag.outcome}
    masks = {node: cohort.find_observed_rows(dag.get_columns(node)) for node in nodes}
    phase1_nodes = frozenset(v for v in nodes if masks[v][~is_listed].mean() > 1 / 2)
    if settings.phase1_variables is not None:
        phase1_nodes = resolve_nodes(settings.phase1_variables, dag.attributes)
        phase1_nodes |= {v for v in nodes if masks[v].all()}
    return phase1_nodes, frozenset(v for v in nodes if masks[v][is_listed].any())


def _choose_formula(
    inputs: Inputs, roles: tuple[Iterable[str] | None, ...], free_nodes: Nodes
) -> Arm:
    """Return the named formula, or the cheapest to complete; of those, the one with most nodes."""
    space = inputs.candidates.space
    if any(nodes is not None for nodes in roles):
        return inputs.candidates.resolve_formula(*roles)
    prices = space.prices.with_free_nodes(free_nodes)
    candidates = CandidateSet(ArmSpace(space.dag, prices, inputs.settings.kinds), inputs.settings)
    arms, families = candidates.list_candidates()
    arms = [*arms, *(family.find_initial_arm() for family in families)]
    return min(arms, key=lambda arm: (arm.cost, -len(arm.nodes), arm.sort_key))


def _read_earlier_waves(
    cohort: Cohort, names: list[str], is_stated: bool
) -> tuple[Wave, list[str]]:
    """A subject who was measured outside a design gets the probability 1, which is always valid."""
    probabilities, notes = cohort.read_probabilities(), []
    is_listed, is_measured = cohort.read_sampled_rows(), cohort.find_observed_rows(names)
    if is_stated or not is_listed.any():
        is_listed = is_listed | (is_measured & (probabilities > 0))
    is_listed = is_listed | (probabilities == 1)
    is_sampled = is_listed | is_measured
    is_certain = is_sampled & ~(is_listed & (probabilities > 0))
    if is_certain.any():
        notes.append(
            f"{is_certain.sum():,} subjects were measured with no known probability, so they get "
            "1. If you know it, name its column in sampling_probability for a smaller error."
        )
    if pending_count := np.count_nonzero(is_sampled & ~is_measured):
        notes.append(f"{pending_count:,} subjects of earlier waves have no values yet.")
    return Wave(np.where(is_certain, 1, probabilities), is_sampled), notes


def _open_cohort(
    cohort: Cohort, dag: Dag, settings: Settings, phase1_nodes: Nodes, earlier: Wave
) -> Measurements:
    """Where some earlier probability is 0, they are estimated instead, to steer this wave."""
    name = PROBABILITY_COLUMN if earlier.probabilities.all() else None
    settings = replace(settings, sampling_probability=name, phase1_variables=phase1_nodes)
    columns = cohort.columns | {PROBABILITY_COLUMN: Column(earlier.probabilities)}
    measurements = Measurements(
        dag, TableSource(Dataset(columns), None, settings.cluster), settings
    )
    measurements.auxiliary_nodes = phase1_nodes - {dag.treatment, dag.outcome}
    measurements.sample_subjects(len(cohort), measurements.auxiliary_nodes)
    return measurements


def _fit_residuals(
    candidates: CandidateSet, measurements: Measurements, arm: Arm, phase1_nodes: Nodes
) -> tuple[Floats, Floats] | None:
    """Return each subject's squared score beyond phase 1, and weight; None without a fit."""
    measurements.auxiliary_nodes |= arm.nodes
    with suppress(InsufficientDataError):
        sample = measurements.build_sample(np.arange(measurements.sampled_count))
        if isinstance(result := fit_arm(sample, arm, candidates), ArmFit):
            residuals = Phase2Residuals(result)
            squares = residuals.compute_squares(phase1_nodes, candidates.get_learner(arm))
            return sample.restore_order(squares), sample.restore_order(residuals.row_weights)
    return None


def _build_strata(
    cohort: Cohort,
    measurements: Measurements,
    arm: Arm,
    total_count: int,
    residuals: tuple[Floats, Floats] | None,
) -> list[Leaf]:
    """Stratify by the outcome, the treatment or instrument, the proxies, then the covariates."""
    dag, phase1_nodes, columns = measurements.dag, measurements.phase1_nodes, {}
    assert phase1_nodes is not None
    roles = {dag.treatment, dag.outcome}
    if dag.outcome in phase1_nodes:
        columns[dag.outcome] = read_outcome(measurements.spec, measurements.read_node(dag.outcome))
    proxies = sorted(dag.get_children((arm.nodes | roles) - phase1_nodes) - roles)
    for node in [dag.assigned_node, *proxies, *sorted(arm.covariates)]:
        columns |= measurements.read_node(node) if node in phase1_nodes else {}
    is_usable, incomplete_nodes = np.ones(len(cohort), bool), []
    for node in sorted(roles & phase1_nodes):
        is_observed = cohort.find_observed_rows(dag.get_columns(node))
        is_usable &= is_observed
        incomplete_nodes += [] if is_observed.all() else [node]
    leaves = build_balanced_strata(columns, is_usable, total_count)
    leaves = update_variances(leaves, *residuals) if residuals else leaves
    return append_incomplete_stratum(leaves, " or ".join(incomplete_nodes), ~is_usable)
