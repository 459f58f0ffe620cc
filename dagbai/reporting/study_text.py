"""Descriptions of adaptive studies. Each `describe_` function yields sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dagbai.reporting.formatting import (
    format_count,
    format_money,
    format_number,
    format_rounded,
    format_share,
)
from dagbai.reporting.text import STOP_REASONS, describe_goal, describe_inference

if TYPE_CHECKING:
    from dagbai.results.pilot import Request
    from dagbai.results.study import Study, StudyProgress


_PAST_STOP_REASONS = {
    "goal": "it was reached",
    "budget": "the budget was spent",
    "visits": "the limit on batches was reached",
    "rows": "no subjects were left",
    "limit": "the limit on rows was reached",
    "clusters": "no new clusters were available",
    "weak": "the instrument proved too weak",
    "unusable": "no formula could be used",
}


def describe_spending(result: Study) -> Iterator[str]:
    batches = format_count(len(result.batches), "batch", "batches")
    clusters = f" in {result.clusters:,} clusters" if result.clusters else ""
    yield f"It pools {batches}, with {result.rows:,} subjects{clusters}."
    if result.spent:
        yield f"The study spent {format_money(result.spent)}."
    if result.stop == "paused":
        yield "The study is in progress: do not let this effect stop it or change its goal."
    elif result.stop and result.goal:
        is_short = result.stop != "goal" and result.goal.has_precision_target
        ending = "ended short of its goal," if is_short else "ended"
        yield f"It {ending} because {STOP_REASONS[result.stop]}."
    yield f"The best formula is: {result.best}."


def describe_progress(progress: StudyProgress) -> Iterator[str]:
    yield f"The goal is {describe_goal(progress.goal)}."
    yield f"So far, {progress.rows:,} subjects have cost {format_money(progress.spent)}."
    if progress.stop:
        yield f"The study has ended, because {STOP_REASONS[progress.stop]}."
    if progress.best is None:
        return
    scale = "" if progress.record.settings.scale == "difference" else ", on the log scale"
    yield f"The standard error is {format_number(progress.se)}{scale}."
    if not progress.stop:
        yield f"The study is {min(progress.completed or 0, 0.99):.0%} complete."
        yield (
            f"Expect about {format_rounded(progress.remaining_rows or 0)} more subjects, which "
            f"cost {format_rounded(progress.remaining_cost or 0)}."
        )
    yield f"The current formula is: {progress.best}."
    if progress.disagreeing_formulas:
        first, second = progress.disagreeing_formulas
        yield (
            f"'{first}' and '{second}' disagree on the effect, so the graph or a model is wrong. "
            "Run 'dagbai check' on this file before you spend more."
        )


def describe_request_value(request: Request) -> Iterator[str]:
    """Say whether a pilot's further columns can repay their price in the main study."""
    budget = request.break_even_budget
    if budget is None:
        return
    if request.pays is not None:
        yield f"This request is {'' if request.pays else 'not '}expected to pay for itself."
    if budget < float("inf"):
        yield f"It pays only if the main study costs over about {format_rounded(budget)}."
    if not request.pays:
        yield "Give the study's goal with 'dagbai pilot amend' to buy only what pays."


def describe_study_methods(result: Study, version: str) -> Iterator[str]:
    """Yield the sentences of a methods paragraph for a paper."""
    batches = format_count(len(result.batches), "batch", "batches")
    yield f"We estimated {result.contrast}, from {result.rows:,} subjects in {batches}."
    existing_count = sum(batch.rows for batch in result.batches if not batch.requested)
    if existing_count:
        yield (
            f"Of those, {existing_count:,} came from existing tables, whose size and variables "
            f"dagbai {version} did not choose."
        )
    is_adaptive = existing_count < result.rows
    if is_adaptive and result.goal:
        yield (
            f"{'The rest of the' if existing_count else 'The'} design was adaptive (dagbai "
            f"{version}). Before each batch, its size and its "
            "variables were chosen to minimise the expected total cost, among the formulas that "
            "our causal graph allows. Those choices and the stopping rule used prices and "
            "estimated variances, and did not test the effect."
        )
        if result.stop == "paused":
            yield f"This is an interim estimate; the goal is {describe_goal(result.goal)}."
        else:
            yield f"The goal was {describe_goal(result.goal)}."
        if result.stop != "paused" and result.batches[-1].requested:
            yield f"Recruitment stopped when {_PAST_STOP_REASONS[result.stop or '']}."
    elif is_adaptive:
        yield (
            f"A pilot (dagbai {version}) chose the variables of its batches adaptively, from "
            "prices and estimated variances, among the formulas that our causal graph allows."
        )
    if result.disagreement:
        yield (
            f"Two formulas gave different effects, which contradicts the graph: "
            f"{result.disagreement}. We report the first alone, from the subjects who have its "
            "variables."
        )
    else:
        shares = "; ".join(f"{e.formula} ({format_share(e.share)})" for e in result.formulas)
        yield (
            "Each subject contributed the influence function of the most precise formula that "
            "their variables allowed, weighted by its inverse variance, with the formula and the "
            f"weight chosen on other folds. The formulas and their weights were: {shares}."
        )
    yield "The interval's small-sample corrections allowed for a data-dependent sample size."
    if len(result.formulas) > 1 and result.weighting:
        yield f"The diagnostics that follow are for the formula '{result.best}'."
    yield from describe_inference(result)
