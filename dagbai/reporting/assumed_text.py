"""Descriptions of figures that are assumed. Each `describe_` function yields sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dagbai.reporting.formatting import format_number, format_percent, format_rounded
from dagbai.reporting.tables import TextTable

if TYPE_CHECKING:
    from dagbai.models.assumptions import Assumption
    from dagbai.results.check import Check
    from dagbai.results.plan import Plan
    from dagbai.settings import Settings

MIN_REPORTED_REGRET = 0.005


def describe_origin(settings: Settings) -> Iterator[str]:
    """Say that the figures are assumed, if they are."""
    if settings.simulated:
        yield (
            "These figures are assumed: all subjects were simulated, so they hold only if the "
            "simulator is right."
        )
    elif settings.assumptions:
        yield (
            "These figures are assumed: they follow from the values on the graph, and no data "
            "were used."
        )


def describe_model(settings: Settings) -> Iterator[str]:
    """State the model and its values, for a methods paragraph."""
    if not settings.assumptions:
        return
    yield (
        "The model is linear with normal noise for continuous variables, logistic for binary ones"
        + (", and exponential for event and censoring times." if settings.horizon else ".")
    )
    by_attribute: dict[str, list[str]] = {}
    for each in settings.assumptions:
        value = f"{each.value:.3g}" if settings.simulated else each.format_value()
        by_attribute.setdefault(each.attribute, []).append(f"{each.subject}, {value}")
    for attribute, entries in by_attribute.items():
        yield f"Assumed {_PLURAL_NOUNS[attribute]}: {'; '.join(entries)}."


_PLURAL_NOUNS = {
    "prevalence": "prevalences",
    "sd": "standard deviations",
    "mean": "means",
    "beta": "standardised slopes",
    "odds_ratio": "conditional odds ratios",
    "hazard_ratio": "conditional hazard ratios",
    "event_rate": "mean event rates",
    "censoring_rate": "censoring rates",
    "icc": "residual intraclass correlations",
    "cluster_size": "cluster sizes",
    "correlation": "correlations",
}


def describe_size_range(plan: Plan) -> Iterator[str]:
    if not plan.sensitivity:
        return
    yield "That is for the midpoints of the assumed ranges."
    if plan.goal.budget:
        low, high = map(format_number, (plan.se_low, plan.se_high))
        yield f"Within them, the standard error is from {low} to {high}."
    else:
        yield (
            f"Within them, the goal needs from {plan.subjects_low:,} to {plan.subjects_high:,} "
            f"subjects, which cost {format_rounded(plan.budget_low, 3)} to "
            f"{format_rounded(plan.budget_high, 3)}."
        )


def describe_sensitivity(plan: Plan) -> Iterator[str]:
    sensitivity = plan.sensitivity
    if sensitivity is None:
        return
    extra_cost = sensitivity.pilot_extra_cost
    formula = "the one-phase formula" if plan.second_phase else "this formula"
    if sensitivity.worst_regret < MIN_REPORTED_REGRET:
        yield (
            f"Throughout the ranges, {formula} is the best, so a pilot cannot pay for itself by "
            "finding a better one."
        )
    else:
        yield (
            f"Within the ranges, {formula} has the least worst-case regret: it costs up to "
            f"{format_percent(sensitivity.worst_regret)} more than the best one would. So "
            "another may be cheaper at the midpoints."
        )
    if sensitivity.worst_regret >= MIN_REPORTED_REGRET and not sensitivity.pilot_saving:
        yield f"A pilot cannot pay for itself, since it takes {sensitivity.pilot_rows} subjects."
    elif sensitivity.worst_regret >= MIN_REPORTED_REGRET:
        yield (
            f"A pilot {'could' if sensitivity.pilot_pays else 'cannot'} pay for itself by finding "
            f"that one: it would save at most {format_rounded(sensitivity.pilot_saving)}, and "
            f"comparing the formulas on the first {sensitivity.pilot_rows} subjects adds "
            f"{format_rounded(extra_cost) if extra_cost else 'no cost'}."
        )
    yield f"The assumption that matters most is the {sensitivity.effects[0].assumption.label}."


def build_sensitivity_table(plan: Plan) -> TextTable:
    sensitivity, rows = plan.sensitivity, []
    if sensitivity is None:
        return TextTable([], [])
    for effect in sensitivity.effects:
        assumption, values = effect.assumption, (effect.at_low, effect.at_high)
        cells = [
            f"{v:,.0f}" if sensitivity.measure == "subjects" else format_number(v) for v in values
        ]
        changes = "yes" if effect.best_at_low != effect.best_at_high else "no"
        rows.append([assumption.format_value(), *cells, changes, assumption.label])
    measure = "standard error" if sensitivity.measure == "se" else "subjects needed"
    return TextTable(
        ["range", "at low", "at high", "changes formula", "assumption"],
        rows,
        f"The {measure} at each end of a range, with the other ranges at their midpoints:",
    )


def build_assumptions_table(assumptions: Sequence[Assumption]) -> TextTable:
    rows = [[each.attribute, each.format_value(), each.subject] for each in assumptions]
    return TextTable(["attribute", "value", "of"], rows, "The assumptions:" if rows else "")


def build_assumption_checks_table(check: Check) -> TextTable:
    rows = [
        [
            each.assumption.format_value(),
            f"{each.estimate:.3g}",
            f"{each.low:.3g} to {each.high:.3g}",
            "yes" if each.is_off else "no",
            each.assumption.label,
        ]
        for each in check.assumptions
    ]
    off_count = sum(each.is_off for each in check.assumptions)
    caption = (
        f"The data contradict {off_count or 'none'} of {len(rows)} assumed values. With data, "
        "plans and estimates do not use those values."
    )
    header = [
        "assumed",
        "estimate",
        f"joint {100 * (1 - check.alpha):g}% interval",
        "off",
        "assumption",
    ]
    return TextTable(header, rows, caption if rows else "")
