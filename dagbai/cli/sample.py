"""`dagbai sample`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.reporting import tables, two_phase_text


@click.command(cls=StrictCommand)
@options.problem
@options.formula
@options.data
@options.phases
@click.option("--budget", type=float, required=True, help="Maximum cost of this wave.")
@click.option(
    "--output",
    metavar="FILE",
    required=True,
    help="New CSV or xlsx file for the cohort, with the subjects to measure marked.",
)
@options.as_json
def sample(graph: str, as_json: bool, **values: Any) -> None:
    """Draw the subjects of an existing cohort on whom to measure the expensive variables.

    Fill in their values in the output. Then pass that file here for another wave, or to 'estimate'.
    """
    keywords = options.filter_typed_options(values)
    source = arguments.pop_source(keywords, is_required=True)
    with output.show_progress():
        result = dagbai.select_subsample(arguments.resolve_graph(graph), source, **keywords)
    output.write_result(result, print_subsample, as_json)


def print_subsample(result: dagbai.Subsample) -> None:
    output.print_paragraph(*two_phase_text.describe_subsample(result))
    output.print_table(tables.build_strata_table(result.strata))
    output.print_notes(result.notes)
