"""Testing of the graph against the data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from dagbai.api.docstrings import document_parameters
from dagbai.api.inputs import Inputs, is_pilot_file, open_inputs
from dagbai.api.pilot import Pilot
from dagbai.arms.arm import Arm
from dagbai.arms.space import ArmSpace
from dagbai.costs import CostsLike
from dagbai.data.loading import Dataset
from dagbai.data.sources import SourceLike
from dagbai.data.table_source import TableSource
from dagbai.diagnostics.agreement import compare_effects
from dagbai.diagnostics.independence import MIN_ROW_COUNT, SCREENING_LEVEL, estimate_dependence
from dagbai.estimators.custom import CustomArm
from dagbai.estimators.sample import Sample
from dagbai.exceptions import DataError, GraphError, quote_names
from dagbai.goals import DEFAULT_ALPHA
from dagbai.graph.dag import Dag, Nodes
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import read_graph
from dagbai.identification.implications import iter_independences, list_invalidating_edges
from dagbai.inference.variance_bounds import Constants
from dagbai.planning.assumption_checks import AssumptionCheck, check_assumptions
from dagbai.results.check import Check, Independence
from dagbai.results.selection import Disagreement
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.evaluation import CrossFitEvaluator
from dagbai.sequential.measurements import Measurements, list_measured_columns
from dagbai.sequential.state import PilotState
from dagbai.settings import ContrastLike, LearnerLike, NaValuesLike, Settings, collect_keywords
from dagbai.threads import limit_threads
from dagbai.validation import ErrorRate, reject_unknown_keywords, validate_value

MAX_NODE_COUNT, MAX_FORMULA_COUNT, MAX_TABLE_ROWS = 300, 24, 50_000
MAX_RACED_NODE_COUNT = 32


@reject_unknown_keywords
@document_parameters
def check(
    graph: GraphLike | Pilot,
    source: SourceLike | Pilot | None = None,
    costs: CostsLike = None,
    *,
    covariates: Iterable[str] | None = None,
    mediators: Iterable[str] | None = None,
    alpha: float = DEFAULT_ALPHA,
    rows: int | None = None,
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
    seed: int | None = None,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
) -> Check:
    """Test the independences that the graph implies, and whether its formulas agree on the effect.

    Failures are related to the named formula, or else to the one that `select` finds. A pilot file
    may stand for the graph and the source. A callable is asked for every measurable node; of a
    table, up to 50,000 rows are used. Any coefficients on the graph are compared with their
    estimates. None stands for a default.

    Parameters
    ----------
    alpha : float, default 0.05
        The family-wise error rate of all the tests.

    Returns
    -------
    Check
        Every test, and whether the graph passed.
    """
    keywords = collect_keywords(locals())
    alpha = validate_value("alpha", alpha, ErrorRate)
    has_formula = covariates is not None or mediators is not None or instruments is not None
    graph = graph if is_pilot_file(graph) else read_graph(graph)
    inputs = open_inputs(graph, source, costs, keywords, {"rows": rows}, has_formula)
    chosen = (
        inputs.candidates.resolve_formula(covariates, mediators, instruments)
        if has_formula
        else None
    )
    with limit_threads():
        return _check_graph(inputs, graph, chosen, rows, alpha)


def _check_graph(
    inputs: Inputs, graph: GraphLike, chosen: Arm | None, rows: int | None, alpha: float
) -> Check:
    candidates, state, dag = inputs.candidates, inputs.stored_state, inputs.candidates.dag
    if state:
        nodes = frozenset(
            v for v in candidates.nodes if len(state.ledger.find_subjects(frozenset([v])))
        )
    else:
        nodes = (chosen.nodes if chosen else candidates.nodes) | inputs.list_available_nodes(
            dag.observed
        )
    if len(nodes) > MAX_NODE_COUNT:
        raise GraphError(
            f"A check takes {MAX_NODE_COUNT} measured nodes, and this has {len(nodes):,}. "
            "Forbid those far from the treatment and the outcome."
        )
    measurements = state.measurements if state else _sample_all_nodes(inputs, nodes, rows)
    all_subjects, notes = np.arange(measurements.sampled_count), []
    if chosen is None:
        try:
            if not state and _is_wide_search(inputs):
                settings = replace(inputs.settings, learner="linear")
                inputs = replace(inputs, candidates=CandidateSet(candidates.space, settings))
                notes.append("The formulas are many, so one was searched for with linear learners.")
            chosen = (state or _race_sampled_rows(inputs, measurements)).finalize_ranking().best
        except (GraphError, DataError) as obstacle:
            notes.append(f"No formula is chosen. {obstacle}")

    implied = list(iter_independences(dag, nodes | {dag.treatment, dag.outcome}))
    sample = measurements.build_sample(all_subjects)
    independences, determined_nodes = _test_independences(sample, dag, implied, chosen, alpha / 2)
    assumptions, assumption_notes = _compare_assumptions(graph, sample, nodes, alpha)
    notes += assumption_notes
    scores = {}
    for arm in _iter_compared_arms(candidates, nodes, chosen):
        subjects = state.ledger.find_subjects(arm.nodes) if state else all_subjects
        if len(subjects):
            (evaluation,) = CrossFitEvaluator(candidates).evaluate_arms(
                measurements, subjects, [arm]
            )
            if evaluation.effect_scores and not evaluation.violation:
                scores[arm] = evaluation.effect_scores
    differences = compare_effects(scores, list(combinations(scores, 2)))
    disagreements = tuple(Disagreement(**d._asdict()) for d in differences if d.p < alpha / 2)

    if absent := sorted(dag.observed - nodes):
        notes.append(f"There are no data on {quote_names(absent)}, so they were not tested.")
    missing_counts = (
        state.missing_counts if state else measurements.count_missing(nodes, all_subjects)
    )
    if missing_counts:
        incomplete = quote_names(sorted(missing_counts))
        notes.append(f"Rows that lack {incomplete} were left out of those nodes' tests.")
    if dag.has_survival_outcome:
        notes.append(
            f"{dag.outcome!r} was tested as its observed time and status, so a node that only "
            "predicts censoring appears to depend on it."
        )
    if determined_nodes:
        notes.append(
            "Exact functions of a conditioning set, and so independent of every node given it: "
            f"{quote_names(sorted(determined_nodes))}."
        )
    if untested_count := len(implied) - len(independences):
        notes.append(
            f"{untested_count:,} of the graph's independences could not be tested: that takes "
            f"{MIN_ROW_COUNT} complete rows, in which both nodes vary."
        )
    has_passed = not disagreements and not any(each.failed for each in independences)
    if has_passed:
        notes.append(
            "A graph can pass and still be wrong: most hidden causes leave no trace in data."
        )
    return Check(
        passed=has_passed,
        alpha=alpha,
        rows=measurements.sampled_count,
        formula=chosen,
        independences=independences,
        formulas=tuple(scores),
        disagreements=disagreements,
        assumptions=tuple(assumptions),
        notes=(*notes, *measurements.describe_columns()),
    )


def _compare_assumptions(
    graph: GraphLike, sample: Sample, nodes: Nodes, alpha: float
) -> tuple[list[AssumptionCheck], list[str]]:
    """Return the checks of the graph's values, with notes. A pilot file stores no such values."""
    if is_pilot_file(graph):
        return [], []
    try:
        roles = {sample.spec.treatment, sample.spec.outcome}
        checks, unchecked = check_assumptions(graph, sample, nodes | roles, alpha)
    except GraphError as error:
        return [], [f"The values on the graph were not compared with the data. {error}"]
    if not unchecked:
        return checks, []
    return checks, [
        f"Not compared with the data: {quote_names(each.label for each in unchecked)}. That takes "
        "one column of the assumed kind for the node and, for a coefficient, for all its parents."
    ]


def _sample_all_nodes(inputs: Inputs, nodes: Nodes, rows: int | None) -> Measurements:
    measurements = inputs.open_measurements(nodes)
    row_count = measurements.resolve_row_count(rows)
    measurements.sample_subjects(
        min(row_count, MAX_TABLE_ROWS) if measurements.is_table else row_count, nodes
    )
    return measurements


def _is_wide_search(inputs: Inputs) -> bool:
    """Return whether the default race would take much longer than the tests."""
    candidates = inputs.candidates
    if inputs.settings.learner != Settings.learner or len(candidates.nodes) <= MAX_RACED_NODE_COUNT:
        return False
    return not candidates.custom_arms and bool(candidates.list_candidates().families)


def _race_sampled_rows(inputs: Inputs, measurements: Measurements) -> PilotState:
    dag, row_count = measurements.dag, measurements.sampled_count
    names = list_measured_columns(dag, inputs.candidates.nodes)
    columns = {name: measurements.source.get_column(name)[:row_count] for name in names}
    source = TableSource(Dataset(columns), inputs.settings.seed % 2**64, dag.question.cluster)
    return inputs.run_pilot(Measurements(dag, source, inputs.settings))


def _test_independences(
    sample: Sample,
    dag: Dag,
    implied: Sequence[tuple[str, str, Nodes]],
    chosen: Arm | None,
    level: float,
) -> tuple[tuple[Independence, ...], Nodes]:
    """Return the independences that could be tested, with Holm's correction, the worst first.

    Also return the nodes that were found to be exact functions of a conditioning set.
    """
    is_screened = len(implied) * SCREENING_LEVEL > 1  # Holm's correction makes such p-values 1
    recheck_level = level * 10 / len(implied) if is_screened else level  # until 90% have failed
    dependences = (
        (estimate_dependence(sample, *each, dag.parents_of, recheck_level, is_screened), *each)
        for each in implied
    )
    tests = [(test, a, b, given) for test, a, b, given in dependences if test]
    tests.sort(key=lambda each: (each[0].p, -abs(each[0].correlation), each[1], each[2]))
    results, p = [], 0.0
    for rank, (test, a, b, given) in enumerate(tests):
        p = min(max(p, test.p * (len(tests) - rank)), 1)
        harmful = []
        if chosen and p < level:
            harmful = list_invalidating_edges(dag, a, b, chosen.formula)
        result = Independence(
            a=a,
            b=b,
            given=tuple(sorted(given)),
            p=p,
            correlation=test.correlation,
            rows=test.row_count,
            failed=p < level,
            harmful=tuple(harmful),
            nonlinear_in=test.nonlinear_in,
        )
        results.append(result)
    return tuple(results), frozenset(v for test, *_ in tests for v in test.determined_nodes)


def _iter_compared_arms(
    candidates: CandidateSet, nodes: Nodes, chosen: Arm | None
) -> Iterator[Arm]:
    """Yield the minimal formulas, which use different parts of the graph, and the chosen one."""
    dag, space = replace(candidates.dag, observed=nodes), candidates.space
    if dag.proper_causal_nodes and (
        candidates.has_constant_effect or not dag.has_continuous_treatment
    ):
        minimal = ArmSpace(dag, space.prices, space.kinds).iter_minimal_arms()
        arms = [candidates.list_variants(arm)[0] for arm in islice(minimal, MAX_FORMULA_COUNT)]
        by_formula = {arm.formula: arm for arm in [*arms, chosen] if arm}
        yield from (arm for arm in by_formula.values() if arm.nodes <= nodes)
