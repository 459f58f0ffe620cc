"""`dagbai estimate`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.parsing.files import is_sqlite
from dagbai.reporting import assumed_text, study_text, tables, text


@click.command(cls=StrictCommand)
@options.problem
@options.formula
@options.data
@options.simulated
@options.level
@options.rows
@click.option(
    "--repeats",
    type=int,
    help="Number of cross-fitting repetitions.  [default: more for small samples]",
)
@options.phases
@options.report
@options.as_json
def estimate(graph: str, report: str | None, as_json: bool, **values: Any) -> None:
    """Estimate the effect by the specified formula, or else by the best one.

    GRAPH may be a pilot file, whose batches are then pooled, together with any --data-source.
    """
    keywords = options.filter_typed_options(values)
    with output.show_progress():
        source = arguments.pop_source(keywords, is_required=not is_sqlite(graph))
        result = dagbai.estimate(arguments.resolve_graph(graph), source, **keywords)
    output.write_result(result, print_estimate, as_json, report)


def print_estimate(result: dagbai.Estimate) -> None:
    output.print_paragraph(*text.describe_effect(result))
    output.print_notes([*text.describe_disagreement(result)])
    if isinstance(result, dagbai.Study):
        output.print_paragraph(*study_text.describe_spending(result))
        output.print_table(tables.build_study_table(result))
    else:
        output.print_paragraph(*text.describe_formula(result))
    output.print_table(tables.build_levels_table(result))
    if result.balance:
        click.echo()
        output.print_paragraph(text.describe_balance(result))
    output.print_table(assumed_text.build_assumptions_table(result.assumptions))
    output.print_notes(result.notes)
