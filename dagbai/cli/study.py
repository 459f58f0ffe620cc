"""`dagbai study`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.cli.estimate import print_estimate


@click.command(cls=StrictCommand)
@options.problem
@options.data
@options.simulated
@options.precision_goal
@click.option("--budget", type=float, help="Maximum total cost; alone, the amount to spend.")
@options.level
@options.batch_limits
@options.batch
@options.record
@options.report
@options.as_json
def study(graph: str, report: str | None, as_json: bool, **values: Any) -> None:
    """Run a whole study adaptively, and estimate the effect from every batch.

    Specify a goal: --se, --budget, or --effect with --power.
    """
    keywords = options.filter_typed_options(values)
    with output.show_progress() as progress:
        source = arguments.pop_source(keywords, is_required=True)
        result = dagbai.run_study(
            arguments.resolve_graph(graph), source, progress=progress, **keywords
        )
    output.write_result(result, print_estimate, as_json, report)
