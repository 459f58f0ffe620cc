"""Assembly of an Estimate or a Study, with the assumptions that it rests on."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dagbai.api.selection_result import (
    WEAK_INSTRUMENT_F,
    describe_estimator_assumptions,
    describe_missing_values,
)
from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.diagnostics.agreement import EffectDifference
from dagbai.diagnostics.balance import summarize_weighting
from dagbai.results.estimate import EstimateRecord, LevelMean
from dagbai.results.selection import Disagreement
from dagbai.results.study import FormulaShare, Study, StudyBatch, StudyProgress, StudyRecord
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.effect import EffectEstimate
from dagbai.sequential.fitting import ArmFit
from dagbai.sequential.measurements import Measurements, list_measured_columns
from dagbai.sequential.study import PooledEstimate, StudyState
from dagbai.sequential.survival_curves import estimate_survival_curves
from dagbai.settings import DEFAULT_LEVEL, Settings
from dagbai.threads import limit_threads


def collect_estimate_fields(
    result: EffectEstimate,
    arm: Arm,
    subjects: Ints,
    candidates: CandidateSet,
    measurements: Measurements,
    *,
    settings: Settings,
    repeats: int | None,
    is_selected: bool,
    notes: Sequence[str],
    disagreement: EffectDifference | None = None,
) -> dict[str, Any]:
    """Return the fields of an Estimate. The diagnostics are those of `arm` on `subjects`."""
    missing_counts, last_fit = measurements.count_missing(arm.nodes, subjects), result.last_fit
    if stage := last_fit.fitter.response.get_phase2_stage():  # unsampled values are not missing
        unsampled_count = np.count_nonzero(~stage.is_observed)
        missing_counts -= Counter(
            dict.fromkeys(last_fit.fitter.response.phase2_nodes, unsampled_count)
        )
    auxiliary_nodes, dag = measurements.auxiliary_nodes - arm.nodes, measurements.dag
    with limit_threads():
        weighting = summarize_weighting(last_fit.sample, last_fit.features, last_fit.fit)
        curves = estimate_survival_curves(last_fit, arm, candidates)
    value, _, low, high = result.effect
    if settings.scale != "difference":
        with np.errstate(over="ignore"):
            value, low, high = np.exp([value, low, high]).tolist()
    return {
        "effect": value,
        "se": result.effect.se,
        "low": low,
        "high": high,
        "level": result.level,
        "rows": len(subjects),
        "used": int(last_fit.features.row_mask.sum()),
        "contrast": measurements.build_estimand().description,
        "formula": str(arm),
        "covariates": arm.covariates,
        "mediators": arm.mediators,
        "instruments": arm.instruments,
        "scale": settings.scale,
        "clusters": measurements.count_clusters(subjects),
        "first_stage_f": result.first_stage_f,
        "curves": curves,
        "disagreement": Disagreement(**disagreement._asdict()) if disagreement else None,
        "notes": (
            *notes,
            *_describe_first_stage(result),
            *_describe_second_phase(last_fit),
            *describe_missing_values(missing_counts, len(subjects), dag.outcome, auxiliary_nodes),
            *measurements.describe_columns(),
            *describe_estimator_assumptions(candidates, settings),
            "This assumes that the graph is right.",
        ),
        "means": tuple(
            LevelMean(level=label, mean=mean.value, se=mean.se, low=mean.low, high=mean.high)
            for label, mean in result.level_means.items()
        ),
        "weighting": weighting.levels,
        "balance": weighting.balance,
        "balance_reason": weighting.reason,
        "record": EstimateRecord(
            dag=dag,
            settings=settings,
            repeats=repeats,
            overlap=weighting.overlap,
            estimator_description=candidates.get_estimator(arm).description,
            missing_counts=missing_counts,
            is_selected=is_selected,
        ),
    }


def build_study(
    state: StudyState,
    level: float = DEFAULT_LEVEL,
    repeats: int | None = None,
    notes: Sequence[str] = (),
) -> Study:
    """Pool the batches of a state whose next request has been computed."""
    pooled, goal = state.estimate_effect(repeats), state.settings.goal
    parts = pooled.pool.parts
    total_weight = sum(part.weights.sum() for part in parts)
    formulas = [
        FormulaShare(
            formula=arm, rows=int(np.count_nonzero(weights)), share=weights.sum() / total_weight
        )
        for arm, _, weights in parts
        if weights.any()
    ]
    used_count = sum(each.rows for each in formulas)
    fields = collect_estimate_fields(
        pooled.estimate.change_level(level),
        pooled.leader,
        parts[0].subjects,
        state.candidates,
        state.measurements,
        settings=state.settings,
        repeats=repeats,
        is_selected=True,
        disagreement=pooled.disagreement,
        notes=[*notes, *_describe_pool(state, pooled, state.ledger.row_count - used_count)],
    )
    fields["rows"] = state.ledger.row_count
    fields["clusters"] = state.measurements.count_clusters(np.arange(state.ledger.row_count))
    return Study(
        **fields,
        best=pooled.leader,
        spent=state.ledger.spent,
        goal=goal,
        target_se=state.compute_target_se(pooled.estimate) if goal else None,
        stop=(state.stop_reason or "paused") if goal else None,
        batches=list(_iter_batches(state, pooled)),
        formulas=tuple(sorted(formulas, key=lambda each: -each.share)),
    )


def build_study_progress(state: StudyState) -> StudyProgress:
    goal, ledger, pooled = state.settings.goal, state.ledger, state.get_latest_estimate()
    assert goal is not None
    fields: dict[str, Any] = {}
    if pooled:
        se, target_se = pooled.estimate.effect.se, state.compute_target_se(pooled.estimate)
        affordable_count = ledger.count_affordable(pooled.leader.cost)
        row_count = math.ceil(min(state.forecast_row_count(pooled), affordable_count))
        row_count, count = 0 if state.stop_reason else row_count, pooled.pool.equivalent_count
        completed = count / (count + state.forecast_row_count(pooled))
        fields = {
            "best": pooled.leader,
            "se": se,
            "target_se": target_se,
            "completed": max(completed, ledger.spent / ledger.budget),
            "remaining_rows": row_count,
            "remaining_cost": row_count * pooled.leader.cost,
            "batches": tuple(_iter_batches(state, pooled)),
            "disagreeing_formulas": pooled.disagreement.arms if pooled.disagreement else (),
        }
    return StudyProgress(
        record=StudyRecord(state.candidates.dag, state.settings),
        goal=goal,
        rows=ledger.row_count,
        spent=ledger.spent,
        stop=state.stop_reason,
        **fields,
    )


def _describe_second_phase(result: ArmFit) -> Iterator[str]:
    stage, probability = result.fitter.response.get_phase2_stage(), result.sample.phase2_probability
    if stage is None or probability is None:
        return
    yield (
        f"Phase 2 measured {stage.node} on {stage.is_observed.sum():,} of the "
        f"{stage.history.row_mask.sum():,} subjects with a complete phase 1, at the stated "
        "probabilities. Every subject's other variables are used."
    )
    if (rate := float(stage.probability.sum() / probability.sum())) < 1 - 1e-9:
        yield (
            f"That is {rate:.0%} of the number that the probabilities imply. The other "
            "measurements are assumed to have failed at random."
        )


def _describe_first_stage(result: EffectEstimate) -> Iterator[str]:
    if result.first_stage_f is None:
        return
    strength = f"The instrument's first-stage F statistic is {result.first_stage_f:,.1f}"
    if math.isinf(result.effect.high):
        yield f"{strength}: too weak to bound the effect, so ignore the estimate and its error."
    elif result.first_stage_f < WEAK_INSTRUMENT_F:
        yield f"{strength}, which is weak. Only the interval allows for that."
    else:
        yield f"{strength}."


def _iter_batches(state: StudyState, pooled: PooledEstimate) -> Iterator[StudyBatch]:
    shares = pooled.pool.equivalent_counts / pooled.pool.equivalent_count
    for (rows, batch), share, total in zip(
        state.ledger.entries, shares.tolist(), shares.cumsum().tolist(), strict=True
    ):
        counts = {
            arm: np.count_nonzero(weights[rows.start : rows.stop])
            for arm, _, weights in pooled.pool.parts
        }
        yield StudyBatch(
            rows=batch.row_count,
            columns=tuple(list_measured_columns(state.candidates.dag, batch.nodes)),
            formula=max(counts, key=counts.__getitem__) if share else None,
            requested=batch.is_requested,
            price=batch.unit_cost,
            spent=batch.row_count * batch.unit_cost,
            share=share,
            se=pooled.estimate.effect.se / math.sqrt(total) if total else math.inf,
        )


def _describe_pool(state: StudyState, pooled: PooledEstimate, unused_count: int) -> Iterator[str]:
    if unused_count:
        formula = "that formula" if pooled.disagreement else "any usable formula"
        auxiliary_nodes = ", ".join(sorted(state.measurements.auxiliary_nodes))
        predictors = f", or the predictors of missing values ({auxiliary_nodes})"
        yield (
            f"{unused_count:,} rows are not used: they lack the columns of {formula}"
            f"{predictors if auxiliary_nodes else ''}."
        )
    for reason in list(dict.fromkeys(state.exclusion_reasons.values()))[:3]:
        yield f"Some formulas were excluded: {reason}."
    if len(state.ledger.entries) > 1:
        yield "This assumes that every batch samples the same population."
