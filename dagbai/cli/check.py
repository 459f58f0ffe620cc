"""`dagbai check`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.goals import DEFAULT_ALPHA
from dagbai.reporting import assumed_text, tables, text


@click.command(cls=StrictCommand)
@options.problem
@options.formula
@options.data
@click.option(
    "--alpha",
    type=float,
    help=f"Family-wise probability of rejecting a correct graph.  [default: {DEFAULT_ALPHA}]",
)
@options.rows
@options.as_json
def check(graph: str, as_json: bool, **values: Any) -> None:
    """Test the graph against the data. GRAPH may be a pilot file."""
    keywords = options.filter_typed_options(values)
    with output.show_progress():
        source = arguments.pop_source(keywords)
        result = dagbai.check(arguments.resolve_graph(graph), source, **keywords)
    output.write_result(result, _print_check, as_json)


def _print_check(result: dagbai.Check) -> None:
    summary, *failures = text.describe_check(result)
    output.print_paragraph(summary)
    output.print_notes(failures)
    output.print_table(tables.build_harmless_failures_table(result))
    output.print_table(assumed_text.build_assumption_checks_table(result))
    output.print_notes(result.notes)
