"""Descriptions of results. Each `describe_` function yields sentences."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING

from dagbai.inference.subgroups import count_subgroup_rows
from dagbai.reporting.assumed_text import describe_model, describe_origin, describe_size_range
from dagbai.reporting.formatting import (
    format_conditioning_set,
    format_count,
    format_money,
    format_names,
    format_number,
    format_p_value,
    format_percent,
    format_rounded,
    format_share,
    format_to_precision,
)

if TYPE_CHECKING:
    from dagbai.goals import Goal
    from dagbai.results.check import Check
    from dagbai.results.estimate import Estimate
    from dagbai.results.pilot import Status
    from dagbai.results.plan import Plan
    from dagbai.results.selection import Selection
    from dagbai.settings import Settings

STOP_REASONS = {
    "certified": "the selection is resolved",
    "goal": "the goal is reached",
    "rows": "the data are exhausted",
    "budget": "the budget is exhausted",
    "visits": "the visit limit is reached",
    "limit": "the row limit is reached",
    "clusters": "the batches bring no new clusters, without which the goal cannot be reached",
    "weak": "the instrument is too weak to bound the effect",
    "unusable": "no formula can be used on these rows",
    "paused": "the pilot is in progress",
}
MAX_LISTED = 8
MAX_REPORTED_REGRET = 1000  # a larger bound is described as no bound
CERTIFICATE_SCOPE = "This covers subgroups of at least 1% of subjects."
EARLY_CERTIFICATE_SCOPE = (
    "This covers subgroups of at least 1% of subjects, unless one alone doubles the variance."
)


def describe_recommendation(result: Selection) -> Iterator[str]:
    best = result.best
    if best.is_custom:
        yield f"Measure {format_names(best.nodes) or 'only the treatment and the outcome'}."
    elif best.mediators or best.instruments:
        yield f"Measure {format_names(best.nodes)}, and use the {best}."
    elif best.covariates:
        yield f"Measure and adjust for {format_names(best.covariates)}."
    else:
        yield "Measure only the treatment and the outcome: no adjustment is needed."
    if best.estimator and not (best.mediators or best.instruments):
        yield f"Use the estimator '{best.estimator}'."
    auxiliary_nodes = result.record.prices.mandatory_nodes - best.nodes
    if auxiliary_nodes:
        yield f"Also measure {format_names(auxiliary_nodes)}, to correct for missing values."
    bundles = result.buy.keys() - best.nodes - auxiliary_nodes
    yield f"A subject costs {format_money(best.cost)}" + (
        f", including all of {format_names(bundles)}." if bundles else "."
    )
    if result.contrast:
        yield f"The estimand is {result.contrast}."


def _describe_certificate_scope(result: Selection) -> str:
    """State the subgroups covered. A rival dropped on few rows may not have sampled one."""
    row_count = min(arm.rows for arm in result.arms if arm.status != "excluded")
    is_early = row_count < count_subgroup_rows(result.delta)
    return EARLY_CERTIFICATE_SCOPE if is_early else CERTIFICATE_SCOPE


def describe_confidence(result: Selection) -> Iterator[str]:
    confidence = f"{100 * (1 - result.delta):g}% confidence"
    usable_arms = [arm for arm in result.arms if arm.status != "excluded"]
    yield from describe_origin(result.record.settings)
    if result.assumed and not result.rows:
        return
    regret, success, failure = _describe_regret(result), "Certified", "Not certified"
    if result.assumed:
        success, failure = "Resolved in the simulation", "Not resolved in the simulation"
    if result.disagreement:
        yield f"{failure}: two formulas disagree, so the graph or a model is wrong."
        yield f"{result.disagreement}."
        yield "The selected formula may be biased. Run 'dagbai check' before the main study."
    elif len(usable_arms) == 1 and result.complete:
        yield f"{success}: no other formula remains to compare."
    elif result.certified and result.absolute:
        yield (
            f"{success}: with {confidence}, cost × variance is within {result.epsilon:g} "
            "of the minimum."
        )
        yield _describe_certificate_scope(result)
    elif result.certified:
        yield f"{success}: with {confidence}, {regret}"
        yield _describe_certificate_scope(result)
    else:
        rivals = format_count(result.rivals, "rival")
        yield f"{failure}: {STOP_REASONS[result.stop]}, with {rivals} still open."
        if result.regret_bound > MAX_REPORTED_REGRET:
            yield "There are too few rows to bound the excess cost of this choice."
        else:
            yield f"It is the best estimate so far, and with {confidence} {regret}"
        requirement = "" if result.absolute else f"; the tolerance is {100 * result.epsilon:g}%"
        yield f"More rows would tighten the bound{requirement}."
    if result.rows and result.assumed:
        yield f"{result.rows:,} simulated subjects would cost {format_money(result.spent)}."
    elif result.rows and result.record.is_existing_data:
        yield f"{result.rows:,} existing rows were used."
    elif result.rows:
        yield f"The pilot spent {format_money(result.spent)} on {result.rows:,} subjects."


def _describe_regret(result: Selection) -> str:
    if not result.regret_bound:
        return "this choice is the cheapest at any precision."
    return (
        f"this choice costs at most {format_percent(result.regret_bound)} more than the "
        "cheapest formula at the same precision."
    )


def describe_exclusions(result: Selection) -> Iterator[str]:
    reasons = [arm.reason for arm in result.arms if arm.status == "excluded"]
    for reason in list(dict.fromkeys(reasons))[:MAX_LISTED]:
        arms = [arm for arm in result.arms if arm.reason == reason]
        label = format_count(len(arms), "arm") if arms[1:] else f"'{arms[0]}'"
        yield f"Excluded {label}: {reason}."


def describe_study_size(plan: Plan) -> Iterator[str]:
    goal = plan.goal
    if not plan.credited_subjects:
        yield f"Recruit {plan.subjects:,} subjects, for {format_money(plan.budget)} in all."
    else:
        yield f"Recruit {plan.subjects:,} more subjects, for {format_money(plan.budget)}."
        yield (
            f"The pilot's rows count too, and are worth {plan.credited_subjects:,} such subjects; "
            "'dagbai estimate' pools them."
        )
    if plan.clusters:
        yield f"They form {plan.clusters:,} clusters of about {plan.cluster_size:.3g}."
        if plan.cluster_cost:
            yield (
                f"Each cluster's price of {format_money(plan.cluster_cost)} is included, as a "
                "share of its subjects' base price."
            )
    if not plan.has_data:
        yield f"That gives {describe_plan_goal(plan)}."
        yield from describe_size_range(plan)
        return
    if goal.budget:
        interval = f"{format_number(plan.se_low)} to {format_number(plan.se_high)}"
        yield f"That gives a standard error of {format_number(plan.se)} (90% interval {interval})."
        return
    yield f"That gives {describe_plan_goal(plan)}."
    yield (
        f"With 90% confidence, the requirement is {plan.subjects_low:,} to {plan.subjects_high:,} "
        f"subjects, which cost {format_rounded(plan.budget_low, 3)} to "
        f"{format_rounded(plan.budget_high, 3)}."
    )


def describe_net_savings(plan: Plan) -> Iterator[str]:
    savings = {each.name: each for each in plan.options if each.net_saving is not None}
    if savings:
        yield f"The pilot cost {format_money(plan.pilot_cost or 0)}. Net of that, this plan"
    for index, (name, option) in enumerate(savings.items(), 1):
        saving = option.net_saving or 0
        amount = format_rounded(abs(saving), 3)
        if saving >= 0:
            clause = f"saves {'at least ' if option.at_least else ''}{amount} over"
        else:
            clause = f"costs {'at most ' if option.at_least else ''}{amount} more than"
        yield f"{clause} '{name}'{'.' if index == len(savings) else ';'}"


def describe_goal(goal: Goal) -> str:
    budget = f"a budget of {format_money(goal.budget)}" if goal.budget else ""
    if goal.effect is not None and goal.power is not None:
        target = (
            f"{100 * goal.power:g}% power to detect an effect of {goal.effect:.4g}, in a two-sided "
            f"test at the {100 * goal.alpha:g}% level"
        )
    else:
        target = f"a standard error of {goal.se:.3g}" if goal.se else "the least standard error"
    return f"{target}, within {budget}" if budget else target


def describe_plan_goal(plan: Plan) -> str:
    return f"a standard error of {plan.se:.3g}" if plan.goal.budget else describe_goal(plan.goal)


def describe_outlook(status: Status) -> Iterator[str]:
    outlook = status.outlook
    if outlook is None:
        return
    yield (
        f"A certificate has probability 50% within about {format_rounded(outlook.rows)} more "
        f"subjects, which cost {format_rounded(outlook.cost)}, and 80% within "
        f"{format_rounded(outlook.rows_high)}, "
        f"which cost {format_rounded(outlook.cost_high)}."
    )
    if outlook.best_cost is not None and outlook.saving is not None:
        conclusion = "can pay:" if outlook.pays else "is unlikely to pay: at best,"
        yield (
            f"More piloting {conclusion} {outlook.best_rows:,} more subjects cost "
            f"{format_rounded(outlook.best_cost)}, and are expected to save the main study "
            f"{format_rounded(outlook.saving)}."
        )


def describe_check(check: Check) -> Iterator[str]:
    """Yield a paragraph for the result, and one for each failure that affects the formula."""
    formula_count = len(check.formulas)
    disagreement = (
        f"{format_count(len(check.disagreements), 'pair')} of them disagree on the effect"
    )
    if not check.independences and formula_count < 2:
        yield f"Nothing could be tested on {check.rows:,} rows, so the graph is unverified."
        return
    yield (
        f"The graph {'passes' if check.passed else 'fails'} on {check.rows:,} rows, at the "
        f"{100 * check.alpha:g}% level. "
        f"Of {format_count(len(check.independences), 'independence')} "
        f"tested, the data reject {len(check.failed) or 'none'}. "
    ) + (
        f"{formula_count} formulas were compared, and "
        f"{disagreement if check.disagreements else 'they agree'}."
        if formula_count > 1
        else "There are fewer than two formulas to compare."
    )
    if check.formula and check.failed:
        yield f"The formula assessed is: {check.formula}."
    for test in check.failed:
        if not test.harmful:
            continue
        term = f" with a nonlinear term of {test.nonlinear_in}" if test.nonlinear_in else ""
        yield (
            f"{test.a} and {test.b} are dependent{format_conditioning_set(test.given)} "
            "(correlation "
            f"{test.correlation:.2f}{term}, p {format_p_value(test.p)}). "
            f"An edge {' or '.join(test.harmful)} "
            "would invalidate the formula."
        )
    for pair in check.disagreements[:MAX_LISTED]:
        yield f"{pair} (p {format_p_value(pair.p)})."


def describe_methods(result: Selection, plan: Plan | None, version: str) -> Iterator[str]:
    """Yield the sentences of a methods paragraph for a study protocol."""
    best, record = result.best, result.record
    method = _describe_method(record.estimator_description, *best.formula.roles)
    estimand = result.contrast or f"the effect of {record.dag.treatment}"
    yield f"We will estimate {estimand}{method}, with five-fold cross-fitting."
    yield from describe_design(record.settings, bool(best.instruments))
    if plan and not plan.has_data:
        yield from _describe_assumed_choice(plan, version)
        return
    if not result.rows:
        yield f"No other formula that our causal graph allows can cost less (dagbai {version})."
        return
    algorithm = record.settings.algorithm
    procedure = "a paired race" if algorithm == "race" else f"the algorithm {algorithm}"
    rows, sample = record.row_noun, "sample"
    yield (
        "Among the formulas that our causal graph allows, we sought the "
        "minimum cost per subject times asymptotic variance (Malek and Chiappa 2021), by "
        f"{procedure} on {result.rows:,} {rows} (dagbai {version})."
    )
    if result.disagreement:
        yield f"Two formulas gave different effects in the {sample}, which contradicts the graph."
    elif result.regret_bound > MAX_REPORTED_REGRET:
        yield f"The {sample} was too small to bound the excess cost of this choice."
    elif len(result.arms) > 1:
        yield f"With {100 * (1 - result.delta):g}% confidence, {_describe_regret(result)}"
        if result.certified and sum(arm.status != "excluded" for arm in result.arms) > 1:
            yield _describe_certificate_scope(result)
    if plan:
        pooled = " and the pilot's, pooled," if plan.credited_subjects else ""
        yield (
            f"At a variance of {format_number(plan.best.variance)} per recruited subject, "
            "estimated from "
            f"{plan.best.rows:,} rows with missing data included, {plan.subjects:,} subjects"
            f"{pooled} give {describe_plan_goal(plan)}, at a total cost of "
            f"{format_money(plan.budget)}."
        )
        if not plan.goal.budget:
            interval = f"{plan.subjects_low:,} to {plan.subjects_high:,}"
            yield f"The 90% interval for the number of subjects needed is {interval}."


def _describe_assumed_choice(plan: Plan, version: str) -> Iterator[str]:
    criterion = "the least cost per subject times asymptotic variance"
    if plan.sensitivity:
        criterion = "the least worst-case regret in cost per subject times asymptotic variance"
    yield (
        f"Among the formulas that our causal graph allows, we sought {criterion} under this model "
        f"(dagbai {version})."
    )
    yield (
        f"At an assumed variance of {format_number(plan.best.variance)} per subject, "
        f"{plan.subjects:,} subjects give {describe_plan_goal(plan)}, at a total cost of "
        f"{format_money(plan.budget)}."
    )
    yield from describe_size_range(plan)


def describe_design(settings: Settings, has_instrument: bool) -> Iterator[str]:
    """Yield what the scale, the sampling, censoring, an instrument and a model call for."""
    if settings.scale != "difference":
        yield "Standard errors and intervals are computed on the log scale."
    if settings.cluster:
        yield (
            f"Folds and standard errors treat the rows with the same {settings.cluster} as one "
            "cluster, with a t correction for the number of clusters."
        )
    if settings.weights:
        yield f"The models and the estimate use the sampling weights {settings.weights}."
    if settings.sampling_probability:
        yield (
            "Some variables were measured on a second-phase subsample with known probabilities. "
            "Its scores were weighted by their inverse, and augmented by their regression on the "
            "first-phase variables of all subjects."
        )
    if settings.horizon:
        yield (
            "Censoring is corrected by augmented inverse probability weighting, with piecewise "
            "proportional hazards models of censoring and of the event, stratified by treatment."
        )
    if has_instrument:
        assumption = "monotonicity" if settings.estimand == "late" else "a constant effect"
        method = "Anderson and Rubin's" if settings.scale == "difference" else "widened"
        yield f"We assume {assumption}. The interval is {method}, to allow for a weak instrument."
    yield from describe_origin(settings)
    yield from describe_model(settings)


def _describe_method(
    estimator: str | None, covariates: Set[str], mediators: Set[str], instruments: Set[str]
) -> str:
    method = f" by {estimator}" if estimator else ""
    given = f", given {format_names(covariates)}" if covariates else ""
    if instruments:
        return f"{method} with the instrument {format_names(instruments)}{given}"
    if mediators:
        return f"{method} through {format_names(mediators)}{given}"
    if covariates:
        return f"{method}, adjusting for {format_names(covariates)}"
    return f"{method}, unadjusted"


def describe_effect(result: Estimate) -> Iterator[str]:
    effect, se, low, high = format_to_precision(
        result.se, result.effect, result.se, result.low, result.high
    )
    se += "" if result.scale == "difference" else " on the log scale,"
    yield (
        f"The estimate is {effect}, with standard error {se} and {100 * result.level:g}% interval "
        f"{low} to {high}."
    )
    yield f"The estimand is {result.contrast}."
    yield from describe_origin(result.record.settings)


def describe_disagreement(result: Estimate) -> Iterator[str]:
    if result.disagreement:
        yield (
            f"Two formulas disagree, so the graph or a model is wrong: {result.disagreement}. The "
            "estimate may be biased. Run 'dagbai check' on the rows before you rely on it."
        )


def describe_formula(result: Estimate) -> Iterator[str]:
    yield f"The formula is: {result.formula}."
    complete = f"; {result.used:,} have all its variables" if result.used < result.rows else ""
    clusters = f" in {result.clusters:,} clusters" if result.clusters else ""
    yield f"It used {result.rows:,} rows{clusters}{complete}."


def describe_balance(result: Estimate) -> str:
    if not result.balance:
        return f"Covariate balance is not reported: {result.balance_reason}."
    before = max(result.balance, key=lambda entry: abs(entry.before))
    after = max(result.balance, key=lambda entry: abs(entry.after))
    return (
        f"The largest absolute standardised mean difference was {abs(before.before):.2f} "
        f"({before.name}) before weighting, and {abs(after.after):.2f} ({after.name}) after."
    )


def describe_estimate_methods(result: Estimate, version: str) -> Iterator[str]:
    """Yield the sentences of a methods paragraph for a paper."""
    record = result.record
    method = _describe_method(
        record.estimator_description, result.covariates, result.mediators, result.instruments
    )
    yield f"We estimated {result.contrast}{method}, from {result.rows:,} rows (dagbai {version})."
    if record.is_selected:
        yield (
            "Among the formulas that our causal graph allows, this one was selected on the same "
            "rows, for the least cost per subject times asymptotic variance (Malek and Chiappa "
            "2021)."
        )
    else:
        yield "This formula identifies the effect if our causal graph is correct."
    yield from describe_inference(result)


def describe_inference(result: Estimate) -> Iterator[str]:
    """Yield the sentences on fitting, missing values, weights and the result."""
    record = result.record
    yield (
        "Nuisance functions were estimated with five-fold cross-fitting, and the standard error "
        "from the influence function."
    )
    yield from describe_design(record.settings, bool(result.instruments))
    if record.missing_counts:
        counts = ", ".join(f"{v} ({n:,})" for v, n in sorted(record.missing_counts.items()))
        yield f"Values were missing in {counts}, and were assumed to be missing at random."
    if result.weighting:
        sizes = "; ".join(
            f"{each.effective_sample_size:,.0f} of {each.rows:,} rows at "
            f"{record.dag.treatment} = {each.level}"
            for each in result.weighting
        )
        largest = format_share(max(each.max_weight_share for each in result.weighting))
        yield f"Kish's effective sample size under the inverse propensity weights was {sizes}."
        yield f"The largest weight was {largest} of its level's total."
    if result.balance:
        yield describe_balance(result)
    effect, low, high = format_to_precision(result.se, result.effect, result.low, result.high)
    interval = f"{100 * result.level:g}% confidence interval {low} to {high}"
    yield f"The estimate was {effect} ({interval})."
