"""`dagbai pilot`: the subcommands for a pilot whose batches are collected externally."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand
from dagbai.cli.estimate import print_estimate
from dagbai.cli.select import print_selection
from dagbai.reporting import study_text, tables, text
from dagbai.reporting.formatting import format_count, format_money

_file_argument = click.argument("file")
_study_budget_option = click.option(
    "--study-budget",
    type=float,
    help="Budget of the main study, to estimate the value of more pilot rows.",
)


@click.group()
def pilot() -> None:
    """Run a pilot or a whole study in batches: request measurements, then add the rows."""


@pilot.command(cls=StrictCommand)
@_file_argument
@options.problem
@options.estimation
@options.study_goal
@options.bandit
@options.id_column
@options.parsing
@options.as_json
def new(file: str, graph: str, as_json: bool, **values: Any) -> None:
    """Create a pilot file from a graph and prices.

    With a goal (--se, --total-budget, or --effect with --power), it runs the whole study.
    """
    dagbai.Pilot.new(file, arguments.resolve_graph(graph), **options.filter_typed_options(values))
    _print_confirmation(
        as_json, file, f"Created {file}. Run 'dagbai pilot ask' for the first request."
    )


@pilot.command(cls=StrictCommand)
@_file_argument
@click.option("--sheet", metavar="FILE", help="Write an empty collection sheet: .csv or .xlsx.")
@_study_budget_option
@options.batch_limits
@options.as_json
def ask(
    file: str, sheet: str | None, study_budget: float | None, as_json: bool, **values: Any
) -> None:
    """Request the next batch. Batch limits also apply to later requests."""
    stored_pilot = dagbai.Pilot(file)
    if limits := options.filter_typed_options(values):
        stored_pilot.amend(**limits)
    with output.show_progress():
        request = stored_pilot.ask(sheet, study_budget=study_budget)
    if as_json:
        output.print_json(request)
    elif request.done:
        stop_reason = text.STOP_REASONS[request.stop or ""]
        output.print_paragraph(
            f"Collect nothing more: {stop_reason}. 'dagbai pilot status' shows the result."
        )
    else:
        output.print_paragraph(
            f"Request {request.number}: measure {format_count(request.rows, 'new subject')}, at",
            f"{format_money(request.price)} each and {format_money(request.total)} in all.",
        )
        base_price = max(round(request.price - sum(request.buy.values()), 9), 0)
        items = [(base_price, "recruitment, treatment and outcome")]
        items += [(cost, name) for name, cost in request.buy.items()]
        click.echo()
        output.print_columns(
            ["price", "for each subject"], ((format_money(cost), name) for cost, name in items)
        )
        click.echo()
        sheet_note = f"Wrote {sheet}." if sheet else ""
        output.print_paragraph(f"Columns: {', '.join(request.columns)}.", sheet_note)
        if request.break_even_budget is not None:
            output.print_notes([" ".join(study_text.describe_request_value(request))])


@pilot.command(cls=StrictCommand)
@_file_argument
@click.argument("data")
@click.option(
    "--request", type=int, help="Number of the request that DATA answers.  [default: the latest]"
)
@click.option(
    "--existing",
    is_flag=True,
    help="The rows predate the pilot: they cost nothing, and may omit columns.",
)
@click.option(
    "--again",
    is_flag=True,
    help="Accept the rows as new subjects, although they resemble stored rows.",
)
@options.table_selection
@options.parsing
@options.as_json
def tell(file: str, data: str, as_json: bool, **values: Any) -> None:
    """Add the collected rows in DATA to the pilot."""
    with output.show_progress():
        receipt = dagbai.Pilot(file).tell(data, **options.filter_typed_options(values))
    if as_json:
        output.print_json(receipt)
    elif not receipt.new:
        output.print_paragraph(
            f"These rows are already stored as batch {receipt.batch}. Nothing was added."
        )
    else:
        cost_description = f"for request {receipt.request}, at {format_money(receipt.spent)} in all"
        cost_description = (
            "from before the pilot, at no cost" if receipt.request is None else cost_description
        )
        output.print_paragraph(
            f"Added batch {receipt.batch}: {format_count(receipt.rows, 'subject')} "
            f"{cost_description}."
        )
        if receipt.ignored_columns:
            ignored = ", ".join(receipt.ignored_columns)
            output.print_paragraph(f"Not stored, since the graph does not name them: {ignored}.")
        output.print_notes(receipt.notes)
        if receipt.repeated:
            output.print_paragraph(
                f"Not counted: {format_count(receipt.repeated, 'row')} with an earlier row's ID.",
                "The earlier values are used; to use the later ones, undo the earlier batch.",
            )


@pilot.command(cls=StrictCommand)
@_file_argument
@_study_budget_option
@click.option("--show-effect", is_flag=True, help="Show the pooled effect before the study ends.")
@options.report
@options.as_json
def status(
    file: str, study_budget: float | None, show_effect: bool, report: str | None, as_json: bool
) -> None:
    """Show the current formula, the cost so far and the forecast."""
    with output.show_progress():
        result = dagbai.Pilot(file).status(study_budget, show_effect=show_effect)
    output.write_result(result, _print_status, as_json, report)


def _print_status(result: dagbai.Status) -> None:
    if result.study:
        output.print_paragraph(*study_text.describe_progress(result.study), result.waiting or "")
    elif result.selection:
        print_selection(result.selection)
    else:
        output.print_paragraph("No arm leads yet.", result.waiting or "")
    output.print_notes([*text.describe_outlook(result)])
    output.print_table(tables.build_batches_table(result))
    if result.estimate:
        click.echo()
        print_estimate(result.estimate)
    elif result.study and result.study.best:
        output.print_notes(["The effect is hidden until the end; --show-effect shows it now."])


@pilot.command(cls=StrictCommand)
@_file_argument
@click.option("--batch", type=int, help="Number of the batch to withdraw.  [default: the last]")
@click.option("--reason", metavar="TEXT", help="Reason, stored with the batch.")
@options.as_json
def undo(file: str, as_json: bool, **values: Any) -> None:
    """Withdraw a batch. Its rows remain in the file, and are no longer used."""
    with output.show_progress():
        receipt = dagbai.Pilot(file).undo(**options.filter_typed_options(values))
    if as_json:
        output.print_json(receipt)
    else:
        output.print_paragraph(
            f"Withdrew batch {receipt.batch}, from {receipt.origin}. Its rows remain in the file."
        )
        flag = f"--request {receipt.request}" if receipt.request else "--existing"
        output.print_paragraph(
            f"To replace it with corrected rows, run 'dagbai pilot tell' with {flag}."
        )


@pilot.command(cls=StrictCommand)
@_file_argument
@options.costs
@options.encoding
@click.option("--past", is_flag=True, help="Also apply the new prices to earlier batches.")
@click.option("--epsilon", type=float, help=options.EPSILON_HELP)
@options.budget
@options.study_goal
@options.batch_limits
@options.as_json
def amend(
    file: str, costs: str | None, past: bool, encoding: str | None, as_json: bool, **values: Any
) -> None:
    """Correct the prices, or change the goal, epsilon, the budget or the limits on batches.

    A goal makes a pilot a study, which drops the pilot's --budget and --visits.
    """
    limits = options.filter_typed_options(values)
    if costs is None and not limits:
        raise dagbai.SettingError(
            "Nothing to amend. Specify --costs, a goal such as --se, --epsilon, --budget, "
            "--min-batch, --max-batch or --visits."
        )
    with output.show_progress():
        dagbai.Pilot(file).amend(costs, past=past, encoding=encoding, **limits)
    _print_confirmation(
        as_json,
        file,
        f"Amended {file}. Run 'dagbai pilot ask' again: the request may have changed.",
    )


@pilot.command(cls=StrictCommand)
@_file_argument
@click.argument("output_path", metavar="OUTPUT")
@click.option("--all-rows", is_flag=True, help="Include withdrawn and repeated rows.")
@options.as_json
def export(file: str, output_path: str, all_rows: bool, as_json: bool) -> None:
    """Write the rows to OUTPUT.csv or OUTPUT.xlsx."""
    with output.show_progress():
        frame = dagbai.Pilot(file).export(output_path, all_rows=all_rows)
    _print_confirmation(
        as_json, output_path, f"Wrote {format_count(len(frame), 'row')} to {output_path}."
    )


def _print_confirmation(as_json: bool, file: str, message: str) -> None:
    if as_json:
        output.print_json({"file": file})
    else:
        output.print_paragraph(message)
