"""Estimation of the effect by one formula, from every row."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from dagbai.api.docstrings import document_parameters
from dagbai.api.estimate_result import collect_estimate_fields
from dagbai.api.inputs import is_pilot_file, open_inputs, read_stored_pilot
from dagbai.api.pilot import Pilot
from dagbai.api.pooled_estimate import TABLE_KEYWORDS, estimate_from_pilot
from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.costs import CostsLike
from dagbai.data.exports import PROBABILITY_COLUMN, SUBSAMPLE_COLUMNS
from dagbai.data.sources import SourceLike
from dagbai.diagnostics.agreement import EffectDifference, find_disagreement
from dagbai.estimators.custom import CustomArm
from dagbai.exceptions import DagbaiError
from dagbai.graph.io.load import GraphLike
from dagbai.inference.variance_bounds import Constants
from dagbai.results.estimate import Estimate
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.effect import estimate_effect
from dagbai.sequential.evaluation import CrossFitEvaluator, collect_effect_scores
from dagbai.sequential.measurements import Measurements
from dagbai.settings import (
    DEFAULT_LEVEL,
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    collect_keywords,
    drop_unset,
)
from dagbai.threads import limit_threads
from dagbai.validation import (
    PositiveInteger,
    Probability,
    reject_unknown_keywords,
    validate_value,
)


@reject_unknown_keywords
@document_parameters
def estimate(
    graph: GraphLike | Pilot,
    source: SourceLike | Pilot | None = None,
    costs: CostsLike = None,
    *,
    covariates: Iterable[str] | None = None,
    mediators: Iterable[str] | None = None,
    level: float = DEFAULT_LEVEL,
    rows: int | None = None,
    repeats: int | None = None,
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
    extra_arms: Iterable[CustomArm] | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    absolute: bool | None = None,
    budget: float | None = None,
    algorithm: str | None = None,
    bound: str | None = None,
    batch: int | None = None,
    min_batch: int | None = None,
    max_batch: int | None = None,
    visits: int | None = None,
    learner: LearnerLike = None,
    outcome_range: tuple[float, float] | None = None,
    min_propensity: float | None = None,
    constants: Constants | None = None,
    simulated: bool | None = None,
    seed: int | None = None,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
) -> Estimate:
    """Estimate the effect by a formula: its `covariates`, and any `mediators` or `instruments`.

    With none, the formula is the one that `select` finds in the same rows. A named formula
    refuses the keywords of the bandit. A table is used whole. None stands for a default.

    If `graph` is a pilot file, all of its batches are pooled, together with any tables in `source`.

    Parameters
    ----------
    repeats : int
        The number of splits into folds to average over. By default, more on fewer rows.
    phase1_variables : iterable of str
        In two-phase data, the nodes that every subject has. By default, the complete ones.
    sampling_probability : str
        The column of each subject's probability of being in phase 2. By default, the one that
        `select_subsample` wrote; without one, the probabilities are estimated.

    Returns
    -------
    Estimate
        The effect, with its standard error and interval, each level's mean, and the balance.
        From a pilot file without a named formula, it is a `Study`.
    """
    keywords = collect_keywords(locals())
    level = validate_value("level", level, Probability)
    if repeats is not None:
        repeats = validate_value("repeats", repeats, PositiveInteger)
    if is_pilot_file(graph) or is_pilot_file(source):
        given = drop_unset(keywords | {"rows": rows, "instruments": None})
        tables = source if is_pilot_file(graph) else None
        table_keywords = {
            k: given.pop(k) for k in TABLE_KEYWORDS if k in given and tables is not None
        }
        pilot = read_stored_pilot(graph, source, costs, given)
        roles = covariates, mediators, instruments
        return estimate_from_pilot(pilot, tables, table_keywords, roles, level, repeats)
    has_formula = covariates is not None or mediators is not None or instruments is not None
    inputs = open_inputs(graph, source, costs, keywords, has_formula=has_formula)
    if sampling_probability is None and inputs.has_columns(SUBSAMPLE_COLUMNS):
        keywords["sampling_probability"] = PROBABILITY_COLUMN
        inputs = open_inputs(graph, source, costs, keywords, has_formula=has_formula)
    notes = []
    if has_formula:
        arm = inputs.candidates.resolve_formula(covariates, mediators, instruments)
        measurements = inputs.open_measurements(arm.nodes, should_shuffle=False)
        row_count, pilot_subjects = measurements.resolve_row_count(rows), np.arange(0)
    else:
        measurements = inputs.open_measurements()
        row_count = measurements.resolve_row_count(rows)
        state = inputs.run_pilot(measurements, max_row_count=row_count)
        ranking = state.finalize_ranking()
        arm = ranking.best
        disagreement = find_disagreement(arm, collect_effect_scores(ranking, state.evaluations))
        pilot_subjects = state.ledger.find_subjects(
            frozenset() if measurements.is_table else arm.nodes | measurements.auxiliary_nodes
        )
        if len(ranking.ranks) > 1:
            notes.append("The formula is the best that a race found in the same rows.")
        if measurements.is_table and measurements.has_incomplete_data(arm.nodes):
            measurements.auxiliary_nodes = measurements.table_nodes
    subjects = np.r_[pilot_subjects, measurements.sampled_count : row_count]
    if row_count > measurements.sampled_count:
        nodes = arm.nodes | measurements.auxiliary_nodes
        measurements.sample_subjects(row_count - measurements.sampled_count, nodes)

    if has_formula:
        disagreement = _compare_instruments(inputs.candidates, measurements, arm, subjects)
    result = estimate_effect(
        inputs.candidates, measurements, arm, subjects, inputs.settings.seed, level, repeats
    )
    fields = collect_estimate_fields(
        result,
        arm,
        subjects,
        inputs.candidates,
        measurements,
        settings=inputs.settings,
        repeats=repeats,
        is_selected=not has_formula,
        notes=notes,
        disagreement=disagreement,
    )
    return Estimate(**fields)


def _compare_instruments(
    candidates: CandidateSet, measurements: Measurements, arm: Arm, subjects: Ints
) -> EffectDifference | None:
    """Test whether each of several instruments gives the same effect as the first."""
    arms = []
    for instrument in sorted(arm.instruments) if len(arm.instruments) > 1 else ():
        with suppress(DagbaiError):
            arms.append(candidates.resolve_formula(arm.covariates, None, [instrument]))
    if len(arms) < 2:
        return None
    with limit_threads():
        evaluations = CrossFitEvaluator(candidates).evaluate_arms(measurements, subjects, arms)
    scores = {a: e.effect_scores for a, e in zip(arms, evaluations, strict=True) if e.effect_scores}
    return find_disagreement(arms[0], scores)
