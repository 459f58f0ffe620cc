"""`dagbai select`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.reporting import assumed_text, tables, text

MAX_PRINTED_ARMS = 8


@click.command(cls=StrictCommand)
@options.problem
@options.data
@options.simulated
@options.bandit
@options.record
@options.report
@options.as_json
def select(graph: str, report: str | None, as_json: bool, **values: Any) -> None:
    """Find the formula of least cost × variance."""
    keywords = options.filter_typed_options(values)
    with output.show_progress() as progress:
        source = arguments.pop_source(keywords)
        result = dagbai.select(
            arguments.resolve_graph(graph), source, progress=progress, **keywords
        )
    output.write_result(result, print_selection, as_json, report)


def print_selection(result: dagbai.Selection) -> None:
    output.print_paragraph(*text.describe_recommendation(result))
    click.echo()
    output.print_paragraph(*text.describe_confidence(result))
    if result.rows:
        output.print_table(tables.build_arms_table(result, MAX_PRINTED_ARMS))
    output.print_table(assumed_text.build_assumptions_table(result.assumptions))
    output.print_notes([*text.describe_exclusions(result), *result.notes])
