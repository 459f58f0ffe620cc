"""`dagbai plan`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.reporting import assumed_text, tables, text, two_phase_text


@click.command(cls=StrictCommand)
@options.problem
@options.data
@options.simulated
@options.precision_goal
@click.option("--budget", type=float, help="Budget of the main study, in place of --se.")
@options.rows
@click.option("--pilot-budget", type=float, help=options.BUDGET_HELP)
@click.option("--cluster-cost", type=float, help="Price of each cluster, beside its subjects.")
@options.keyword_option(
    "--phases",
    type=int,
    owner="dagbai:plan",
    help="With 2, expensive variables may be measured on a subsample.",
)
@click.option(
    "--correlations",
    metavar="FILE",
    help="Correlation matrix over continuous nodes, in place of their edges' beta.",
)
@options.tolerances
@options.report
@options.as_json
def plan(graph: str, report: str | None, as_json: bool, **values: Any) -> None:
    """Compute the main study's measurements, sample size and cost.

    Specify one goal: --se, --budget, or --effect with --power. GRAPH may be a pilot file.
    Without data, its coefficients are used; `dagbai template` lists those that are needed.
    """
    keywords = options.filter_typed_options(values)
    with output.show_progress() as progress:
        source = arguments.pop_source(keywords)
        result = dagbai.plan(arguments.resolve_graph(graph), source, progress=progress, **keywords)
    output.write_result(result, _print_plan, as_json, report)


def _print_plan(result: dagbai.Plan) -> None:
    phase = result.second_phase
    if phase:
        output.print_paragraph(*two_phase_text.describe_phases(result))
        output.print_table(tables.build_strata_table(phase.strata))
    else:
        output.print_paragraph(*text.describe_recommendation(result.selection))
    click.echo()
    output.print_paragraph(*text.describe_study_size(result), *text.describe_net_savings(result))
    click.echo()
    if phase:
        output.print_paragraph(*two_phase_text.describe_confidence(result))
    else:
        output.print_paragraph(*text.describe_confidence(result.selection))
    if result.sensitivity:
        click.echo()
        output.print_paragraph(*assumed_text.describe_sensitivity(result))
        output.print_table(assumed_text.build_sensitivity_table(result))
    output.print_table(tables.build_options_table(result))
    output.print_table(tables.build_variables_table(result))
    output.print_table(tables.build_purchases_table(result))
    output.print_table(assumed_text.build_assumptions_table(result.assumptions))
    output.print_notes([*text.describe_exclusions(result.selection), *result.notes])
