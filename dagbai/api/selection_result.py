"""Assembly of a Selection from a pilot's state, with the assumptions that it rests on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from dagbai.arms.arm import Arm
from dagbai.bandits.base import ArmRank, Ranking
from dagbai.diagnostics.agreement import count_propensities, find_disagreement
from dagbai.exceptions import DataError
from dagbai.inference.variance_ratio import ArmLosses
from dagbai.results.selection import ArmResult, Disagreement, Progress, Record, Selection, rank_arms
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.evaluation import ArmEvaluation, collect_effect_scores
from dagbai.sequential.state import PilotState
from dagbai.settings import Settings

Evaluations = Mapping[Arm, ArmEvaluation[Any]]


WEAK_INSTRUMENT_F = 30


def build_progress(state: PilotState) -> Progress:
    return Progress.from_ranking(*state.history[-1])


def build_selection(state: PilotState, evaluations: Evaluations | None = None) -> Selection:
    """Return the pilot's result. `evaluations` on more rows replace those of the race."""
    ranking, measurements = state.finalize_ranking(), state.measurements
    dag, missing_counts, row_count = measurements.dag, state.missing_counts, state.ledger.row_count
    if evaluations and measurements.is_table:
        nodes = ranking.best.nodes | (missing_counts.keys() - {dag.treatment, dag.outcome})
        row_count = measurements.sampled_count
        missing_counts = measurements.count_missing(frozenset(nodes), slice(row_count))
    notes = [
        *describe_missing_values(
            missing_counts,
            row_count,
            dag.outcome,
            measurements.auxiliary_nodes - ranking.best.nodes,
        )
    ]
    notes += measurements.describe_columns()
    losses = (evaluations or state.evaluations)[ranking.best].evidence
    if isinstance(losses, ArmLosses) and losses.first_stage_error > WEAK_INSTRUMENT_F**-0.5:
        notes.append(
            f"The instrument's first-stage F statistic is {losses.first_stage_error**-2:.1f}, "
            "which is weak. Its variance, and any study size from it, may be far too small."
        )
    if state.has_searched_families:
        notes.append(
            "The arms are too many to race, so they were searched. The bound covers those not "
            "raced too, by assuming that several changes of variables together lower the variance "
            "by no more than the sum of what each does alone."
        )
    if len(ranking.ranks) > 1:
        notes.append(_describe_guarantee(state.settings))
    disagreement = None
    if state.stop_reason:
        scores = collect_effect_scores(ranking, evaluations or state.evaluations)
        if difference := find_disagreement(ranking.best, scores):
            disagreement = Disagreement(**difference._asdict())
    reasons = state.exclusion_reasons.items()
    return assemble_selection(
        state.candidates,
        ranking,
        _build_record(state, ranking.best),
        notes,
        excluded=[ArmResult.from_arm(arm, status="excluded", reason=why) for arm, why in reasons],
        disagreement=disagreement,
        is_complete=not state.has_searched_families,
        stop="certified" if ranking.certified else state.stop_reason or "paused",
        contrast=measurements.build_estimand().description,
        row_count=state.ledger.row_count,
        spent=state.ledger.spent,
    )


def build_selection_without_data(candidates: CandidateSet, settings: Settings) -> Selection:
    arms, families = candidates.list_candidates()
    if families or len(arms) > 1:
        raise DataError(
            "The graph and prices leave several arms, and only data can rank them. "
            "Give a data source, or use plan with coefficients on the graph."
        )
    best, rank = arms[0], ArmRank(ratio=1.0, low=1.0, high=1.0, status="best")
    ranking = Ranking(best=best, regret_bound=0.0, certified=True, ranks={best: rank})
    description = candidates.get_estimator(best).description
    record = Record(candidates.dag, candidates.space.prices, settings, [], {}, {}, description)
    notes = ["No data were read, so this assumes complete columns, and overlap."]
    return assemble_selection(candidates, ranking, record, notes)


def describe_missing_values(
    counts: Mapping[str, int], row_count: int, outcome: str, auxiliary_nodes: Set[str] = frozenset()
) -> Iterator[str]:
    if outcome in counts:
        yield f"{counts[outcome]:,} of {row_count:,} outcomes are missing."
    if listed := ", ".join(f"{v} ({counts[v]:,})" for v in sorted(counts.keys() - {outcome})):
        yield f"Rows have missing values in {listed}."
    if counts:
        others = f", and {', '.join(sorted(auxiliary_nodes))}" if auxiliary_nodes else ""
        yield (
            "Every row is used, and variances include the loss. This assumes that values are "
            "missing at random given the treatment, an observed outcome and the formula's "
            f"variables{others}; not given any node that was not measured."
        )


def describe_estimator_assumptions(candidates: CandidateSet, settings: Settings) -> Iterator[str]:
    if settings.scale != "difference":
        yield "Variances and standard errors are of the ratio's logarithm."
    if settings.cluster:
        yield f"Rows with the same {settings.cluster} may be dependent; clusters are independent."
    if settings.weights:
        yield f"The population is the sample weighted by {settings.weights}."
    if settings.horizon:
        yield (
            "Censoring is assumed to be independent of the event time, given the treatment, the "
            "formula's variables and any other measured node that predicts it."
        )
    if settings.estimand == "late":
        yield (
            "Compliers are those whose treatment follows the instrument. This assumes that no "
            "subject does the opposite, and says nothing of the effect on other subjects."
        )
    if candidates.has_constant_effect:
        yield "Partially linear arms and instruments assume that all subjects have the same effect."
    if candidates.custom_arms:
        yield "Extra arms are assumed to estimate the same effect."


def assemble_selection(
    candidates: CandidateSet,
    ranking: Ranking,
    record: Record,
    notes: list[str],
    *,
    excluded: Sequence[ArmResult] = (),
    disagreement: Disagreement | None = None,
    is_complete: bool = True,
    stop: str = "certified",
    contrast: str | None = None,
    row_count: int = 0,
    spent: float = 0.0,
) -> Selection:
    arms, prices = [*rank_arms(ranking), *excluded], candidates.space.prices
    assumptions = []
    if not prices.is_stated:
        assumptions.append(
            "No prices were given, so every subject costs 1 and the least variance wins."
        )
    elif not prices.base:
        assumptions.append("There is no base price: recruiting a subject is taken to be free.")
    return Selection(
        best=arms[0],
        arms=tuple(arms),
        certified=ranking.certified and not disagreement,
        complete=is_complete,
        regret_bound=ranking.regret_bound,
        spent=spent,
        rows=row_count,
        stop=stop,
        buy={item.name: item.cost for item in prices.find_cheapest_cover(ranking.best.nodes)},
        contrast=contrast,
        epsilon=record.settings.epsilon,
        delta=record.settings.delta,
        absolute=record.settings.absolute,
        notes=(*assumptions, *describe_estimator_assumptions(candidates, record.settings), *notes),
        disagreement=disagreement,
        record=record,
    )


def _build_record(state: PilotState, best: Arm) -> Record:
    prices, spending = state.candidates.space.prices, Counter[str | None]()
    for _, batch in state.ledger.entries:
        scale = batch.row_count * batch.unit_cost / (prices.compute_unit_cost(batch.nodes) or 1)
        spending.update({None: scale * prices.base})
        spending.update({i.name: scale * i.cost for i in prices.find_cheapest_cover(batch.nodes)})
    scores = state.evaluations[best].effect_scores
    histograms = count_propensities(scores) if scores and not best.is_custom else {}
    description = state.candidates.get_estimator(best).description
    dag, history = state.candidates.dag, state.history
    return Record(
        dag,
        prices,
        state.settings,
        history,
        +spending,
        histograms,
        description,
        state.is_existing_data,
    )


def _describe_guarantee(settings: Settings) -> str:
    if settings.bound == "finite-sample":
        return "The bounds hold at any sample size, if the graph and the constants are right."
    fit = "fit exactly" if settings.bound == "clt" else "fit"
    return f"The bounds are asymptotic, and assume that the graph is right and the models {fit}."
