"""Descriptions of two-phase plans and subsamples. Each `describe_` function yields sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dagbai.data.exports import WAVE_COLUMN
from dagbai.reporting.assumed_text import describe_origin, describe_size_range
from dagbai.reporting.formatting import format_count, format_money, format_names
from dagbai.reporting.text import describe_design, describe_plan_goal

if TYPE_CHECKING:
    from dagbai.results.plan import Plan
    from dagbai.results.two_phase import Subsample


def describe_phases(plan: Plan) -> Iterator[str]:
    phase = plan.second_phase
    assert phase is not None
    yield (
        f"Measure {format_names(plan.phase1_variables) or 'nothing'} on every subject, at "
        f"{format_money(phase.phase1_price)} each."
    )
    yield (
        f"Then measure {format_names(phase.variables)} on about {phase.subjects:,} of them, at "
        f"{format_money(phase.phase2_price)} each."
    )
    yield f"The formula is: {plan.best}."
    yield f"The estimand is {plan.selection.contrast}."


def describe_confidence(plan: Plan) -> Iterator[str]:
    if plan.disagreement:
        yield f"Two formulas disagree, so the graph or a model is wrong: {plan.disagreement}."
        yield "The selected formula may be biased. Run 'dagbai check' before the study."
    yield from describe_origin(plan.selection.record.settings)
    yield (
        f"One phase would cost about {plan.two_phase_saving:.2g} times as much, by "
        f"cross-validation on {_describe_rows(plan)}. The design is the best that a search found, "
        "and a better one may exist."
    )


def _describe_rows(plan: Plan) -> str:
    noun = plan.selection.record.row_noun
    return f"{plan.best.rows:,} {noun}" if plan.has_data else "subjects simulated from the model"


def describe_methods(plan: Plan, version: str) -> Iterator[str]:
    """Yield the sentences of a methods paragraph for a study protocol."""
    phase, selection = plan.second_phase, plan.selection
    assert phase is not None
    yield f"We will estimate {selection.contrast} in two phases, by the formula: {plan.best}."
    phase1_names = format_names(plan.phase1_variables) or "no variable"
    strata = format_count(len(phase.strata), "stratum", "strata")
    yield (
        f"All {plan.subjects:,} subjects will have {phase1_names} measured. About "
        f"{phase.subjects:,} will also have {format_names(phase.variables)}, drawn at random with "
        f"known probabilities in {strata}."
    )
    yield (
        "The formula's cross-fitted scores will be weighted by the inverse of those probabilities, "
        "and augmented by their regression on the first-phase variables."
    )
    yield from describe_design(selection.record.settings, bool(plan.best.instruments))
    yield (
        f"The design minimised the cross-validated cost times variance on {_describe_rows(plan)} "
        f"(dagbai {version}). It gives {describe_plan_goal(plan)}, at an expected cost of "
        f"{format_money(plan.budget)}."
    )
    yield from describe_size_range(plan)


def describe_subsample(result: Subsample) -> Iterator[str]:
    yield (
        f"Wave {result.wave}: measure {format_names(result.variables)} on "
        f"{format_count(result.subjects, 'subject')} of {len(result.frame):,}, at "
        f"{format_money(result.price)} each and {format_money(result.spent)} in all."
    )
    yield f"They have {WAVE_COLUMN} = {result.wave} in the output."
    yield f"The formula is: {result.formula}."
