"""The tables of a result, as text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from dagbai.arms.arm import Arm
from dagbai.reporting.formatting import (
    format_conditioning_set,
    format_money,
    format_names,
    format_number,
    format_p_value,
    format_rounded,
    format_share,
    format_to_precision,
)

if TYPE_CHECKING:
    from dagbai.results.check import Check
    from dagbai.results.estimate import Estimate
    from dagbai.results.pilot import Status
    from dagbai.results.plan import Option, Plan
    from dagbai.results.selection import ArmResult, Selection
    from dagbai.results.study import Study
    from dagbai.results.two_phase import Stratum


class TextTable(NamedTuple):
    """Numeric columns and a final text column, with a caption above and a footnote below."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    footnote: str = ""

    def drop_column(self, name: str) -> TextTable:
        index = self.header.index(name)
        header, *rows = ([*row[:index], *row[index + 1 :]] for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)


def format_formulas(arms: Sequence[Arm]) -> tuple[str, list[str]]:
    """Return a heading that names the common covariates, and what each arm adds to them."""
    common = frozenset.intersection(*(arm.covariates for arm in arms))
    if len(arms) < 2 or len(common) < 3 or any(arm.is_custom for arm in arms):
        return "", [str(arm) for arm in arms]

    def format_additions(arm: Arm) -> str:
        parts = [format_names(arm.covariates - common)]
        parts += [f"front door through {format_names(arm.mediators)}"] if arm.mediators else []
        parts += [f"instrument {format_names(arm.instruments)}"] if arm.instruments else []
        estimator = f" ({arm.estimator})" if arm.estimator else ""
        return f"+ {'; '.join(filter(None, parts)) or 'nothing else'}{estimator}"

    return f"Each of these adjusts for {format_names(common)}:", [
        format_additions(arm) for arm in arms
    ]


def build_arms_table(result: Selection, max_arms: int) -> TextTable:
    """Tabulate the first `max_arms` arms that are not excluded."""
    usable_arms = [arm for arm in result.arms if arm.status != "excluded"]
    listed_arms = usable_arms[:max_arms]
    heading, descriptions = format_formulas(listed_arms)
    footnotes = []
    if len(usable_arms) > 1:
        footnotes.append("Cost × variance and its interval are relative to the best arm.")
    if len(usable_arms) > max_arms:
        footnotes.append(f"--json lists all {len(usable_arms):,} arms.")
    rows = [
        [*_format_arm_cells(arm), formula]
        for arm, formula in zip(listed_arms, descriptions, strict=True)
    ]
    header = ["cost", "variance", "cost × var", "interval", "rows", "status", "formula"]
    return TextTable(header, rows, heading, " ".join(footnotes))


def _format_arm_cells(arm: ArmResult) -> list[str]:
    interval = "unbounded" if arm.high > 1e6 else f"{arm.low:.2f} to {arm.high:.2f}"
    return [
        format_money(arm.cost),
        format_number(arm.variance),
        "-" if arm.ratio is None else f"{arm.ratio:.2f}",
        "" if arm.status == "best" else interval,
        f"{arm.rows:,}",
        arm.status,
    ]


def build_options_table(plan: Plan) -> TextTable:
    heading, descriptions = format_formulas([option.arm for option in plan.options])
    has_budget_goal, footnote = plan.goal.budget is not None, []
    for option in plan.options:
        if option.reason:
            note = f"No estimate for '{option.name}': {option.reason}."
            footnote += [] if note in footnote else [note]
        elif option.at_least:
            footnote.append(
                "Some columns of 'measure everything' are absent from the data, so the optimal "
                "set's variance is used as a lower bound."
            )
    if any(option.role == "open" for option in plan.options):
        evidence = "data" if plan.has_data else "ranges"
        footnote.append(f"An open arm is one that the {evidence} do not rule out as the cheapest.")
    rows = [
        [
            option.name,
            format_money(option.arm.cost),
            *_format_option_cells(option, has_budget_goal),
            formula,
        ]
        for option, formula in zip(plan.options, descriptions, strict=True)
    ]
    header = [
        "",
        "price",
        "subjects",
        "se" if has_budget_goal else "total",
        "90% interval" if plan.has_data else "range",
        "formula",
    ]
    table = TextTable(header, rows, heading, " ".join(footnote))
    return table if plan.has_data or plan.sensitivity else table.drop_column("range")


def _format_option_cells(option: Option, has_budget_goal: bool) -> list[str]:
    if option.subjects is None:
        return ["-"] * 3
    values = (option.se, option.se_low, option.se_high)
    values = values if has_budget_goal else (option.budget, option.budget_low, option.budget_high)
    value, low, high = (
        format_number(value) if has_budget_goal else format_rounded(value or 0, 3)
        for value in values
    )
    if option.at_least:
        prefix = "" if has_budget_goal else "≥ "
        return [f"{prefix}{option.subjects:,}", f"≥ {value}", f"≥ {low}"]
    return [f"{option.subjects:,}", value, f"{low} to {high}"]


def build_variables_table(plan: Plan) -> TextTable:
    """Tabulate what each variable is worth, however it is bought."""
    entries = {each.variable: each for item in plan.break_even for each in item.variables}
    rows, required_nodes, unused_nodes = [], [], []
    for entry in sorted(entries.values(), key=lambda each: (not each.measured, each.variable)):
        if math.isinf(entry.price):
            required_nodes.append(entry.variable)
        elif not entry.high and not entry.measured:
            unused_nodes.append(entry.variable)
        else:
            interval = f"{format_rounded(entry.low)} to {format_rounded(entry.high)}"
            rows.append(
                [
                    "yes" if entry.measured else "no",
                    format_money(entry.extra_cost),
                    format_rounded(entry.price, 3),
                    interval if entry.low < entry.high else "",
                    entry.variable,
                ]
            )
    footnote = {"Needed at any price": required_nodes, "No saving even if free": unused_nodes}
    table = TextTable(
        ["in the plan", "extra cost now", "worth up to", "90% interval", "variable"],
        rows,
        "The extra cost per subject up to which each variable is worth measuring:" if rows else "",
        " ".join(f"{label}: {format_names(nodes)}." for label, nodes in footnote.items() if nodes),
    )
    return table if plan.has_data else table.drop_column("90% interval")


def build_purchases_table(plan: Plan) -> TextTable:
    """Tabulate the items that are one of several ways to buy some of the plan's variables."""
    rows = [
        [
            "yes" if entry.bought else "no",
            format_money(entry.cost),
            format_money(entry.purchase_price),
            entry.item,
        ]
        for entry in plan.break_even
        if 0 < entry.purchase_price < math.inf
    ]
    caption = "How to buy the plan's variables, with the other prices fixed:" if rows else ""
    return TextTable(["bought", "price", "worth buying up to", "item"], rows, caption)


def build_levels_table(result: Estimate) -> TextTable:
    """Tabulate each treatment level's mean and weights, omitting the columns without values."""
    cells: dict[str, dict[str, str]] = {}
    for mean in result.means:
        value, se, low, high = format_to_precision(mean.se, mean.mean, mean.se, mean.low, mean.high)
        interval_heading = f"{100 * result.level:g}% interval"
        cells[mean.level] = {"mean": value, "se": se, interval_heading: f"{low} to {high}"}
    for weights in result.weighting:
        cells.setdefault(weights.level, {}).update(
            {
                "rows": f"{weights.rows:,}",
                "effective rows": f"{weights.effective_sample_size:,.0f}",
                "largest weight": format_share(weights.max_weight_share),
            }
        )
    header = list(dict.fromkeys(name for row in cells.values() for name in row))
    rows = [[*(row.get(name, "-") for name in header), level] for level, row in cells.items()]
    return TextTable([*header, "level"], rows)


def build_balance_table(result: Estimate, max_rows: int) -> TextTable:
    """Tabulate the `max_rows` largest differences after weighting."""
    entries = sorted(result.balance, key=lambda entry: -abs(entry.after))
    rows = [[f"{each.before:z.3f}", f"{each.after:z.3f}", each.name] for each in entries[:max_rows]]
    levels = [weights.level for weights in result.weighting]
    difference = "the largest level mean minus the smallest"
    if result.instruments:
        difference = "the difference between the instrument's levels"
    elif len(levels) == 2:
        difference = f"level {levels[1]} minus level {levels[0]}"
    footnote = f"Each is {difference}, in unweighted pooled standard deviations." if rows else ""
    if len(entries) > max_rows:
        footnote += f" --json lists all {len(entries):,}."
    return TextTable(["unweighted", "weighted", "covariate"], rows, "", footnote)


def build_batches_table(status: Status) -> TextTable:
    rows = []
    for batch in status.batches:
        origin = batch.origin + (f" (withdrawn {batch.withdrawn})" if batch.withdrawn else "")
        rows.append(
            [
                str(batch.batch),
                batch.told[:10],
                f"{batch.rows:,}",
                format_money(batch.spent),
                origin,
            ]
        )
    return TextTable(["batch", "added", "subjects", "spent", "source"], rows)


def build_study_table(result: Study) -> TextTable:
    """Tabulate the batches, each with the nodes that it measured beyond its formula's."""
    dag, rows = result.record.dag, []
    heading, descriptions = format_formulas([b.formula or result.best for b in result.batches])
    for number, (batch, text) in enumerate(zip(result.batches, descriptions, strict=True), 1):
        measured = {v for v in dag.observed if set(dag.get_columns(v)) <= set(batch.columns)}
        others = measured - {dag.treatment, dag.outcome} - (batch.formula or result.best).nodes
        if batch.formula is None:
            text = "not used"
        elif others:
            text += f"; also measured {format_names(others)}"
        money = map(format_money, (batch.price, batch.spent))
        cells = [f"{batch.rows:,}", *money, format_share(batch.share), format_number(batch.se)]
        rows.append([str(number), *cells, text])
    header = ["batch", "subjects", "price", "spent", "weight", "se so far", "formula"]
    return TextTable(header, rows, heading)


def build_strata_table(strata: Sequence[Stratum]) -> TextTable:
    rows = [
        [f"{e.subjects:,}", f"{e.probability:.2g}", f"{e.sampled:,}", e.description] for e in strata
    ]
    return TextTable(["subjects", "probability", "to measure", "stratum"], rows)


def build_harmless_failures_table(check: Check) -> TextTable:
    rows = [
        [
            f"{test.correlation:.2f}",
            format_p_value(test.p).strip("= "),
            f"{test.a} and {test.b}{format_conditioning_set(test.given)}"
            + (f" (nonlinear in {test.nonlinear_in})" if test.nonlinear_in else ""),
        ]
        for test in check.failed
        if not test.harmful
    ]
    if not rows:
        caption = ""
    elif check.formula:
        caption = "These are dependent, but no edge between them would invalidate the formula:"
    else:
        caption = "These are dependent:"
    return TextTable(["correlation", "p", "pair"], rows, caption)
