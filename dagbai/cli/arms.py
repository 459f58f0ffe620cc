"""`dagbai arms`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.arms.space import SETS
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.reporting import tables
from dagbai.reporting.formatting import format_count, format_money

_OWNER = "dagbai:enumerate_arms"
_SET_DESCRIPTIONS = {
    "frontier": "that the graph and prices do not rule out",
    "minimal": "from which no node can be removed",
    "all": "that the graph allows",
    "optimal": "with the least variance that the graph guarantees",
    "cheapest": "at the least price of any adjustment set",
}


@click.command(cls=StrictCommand)
@options.problem
@options.encoding
@options.keyword_option(
    "--sets",
    owner=_OWNER,
    type=click.Choice(SETS),
    help="Formulas to list: the undominated ones, the minimal ones, all valid ones, or the one "
    "adjustment set of least variance or least price.",
)
@options.keyword_option("--limit", owner=_OWNER, type=int, help="Maximum number of arms to list.")
@click.option("--draw", metavar="FILE.svg", help="Draw the graph, with one arm highlighted.")
@click.option(
    "--arm",
    default=1,
    show_default=True,
    type=click.IntRange(1),
    help="Number of the arm that --draw highlights.",
)
@options.as_json
def arms(graph: str, draw: str | None, arm: int, as_json: bool, **values: Any) -> None:
    """List the formulas that identify the effect, with their prices."""
    if draw and not draw.lower().endswith(".svg"):
        raise dagbai.SettingError(f"--draw must end in .svg; got {draw!r}.")
    keywords = options.filter_typed_options(values)
    dag = dagbai.read_graph(arguments.resolve_graph(graph))
    with output.show_progress():
        arm_list = dagbai.enumerate_arms(dag, **keywords)
    max_arm = max(len(arm_list), 1)
    if arm > max_arm:
        raise dagbai.SettingError(f"--arm must be from 1 to {max_arm}; got {arm}.")
    if draw:
        roles = {role: keywords.get(role) for role in ("treatment", "outcome")}
        dagbai.draw(dag, arm_list[arm - 1] if arm_list else None, **roles).save(draw)
    if as_json:
        output.print_json({
            "nodes": sorted(dag),
            "edges": sorted(map(list, dag.edges)),
            "complete": arm_list.complete,
            "reason": arm_list.reason,
            "arms": [item.to_dict() for item in arm_list],
        })  # fmt: skip
        return
    if arm_list:
        heading, formulas = tables.format_formulas(arm_list)
        description = _SET_DESCRIPTIONS[keywords.get("sets", options.get_default("sets", _OWNER))]
        output.print_paragraph(f"{format_count(len(arm_list), 'formula')} {description}.", heading)
        click.echo()
        costs = [format_money(item.cost) for item in arm_list]
        output.print_columns(["cost", "formula"], zip(costs, formulas, strict=True))
    if arm_list.reason:
        output.print_paragraph(arm_list.reason)
