"""Plain text and JSON for standard output."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

import dagbai
from dagbai.reporting.formatting import format_count, format_money
from dagbai.reporting.tables import TextTable
from dagbai.results.serialization import encode_json

if TYPE_CHECKING:
    from dagbai import Progress, StudyProgress

LINE_WIDTH = 96


@contextmanager
def show_progress() -> Iterator[Callable[[Progress | StudyProgress], None] | None]:
    """Show progress on a terminal, and redirect the output of a user's function to stderr."""
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield None
            return
        from rich.console import Console

        with Console(stderr=True).status("Working") as status:
            yield lambda progress: status.update(_describe_progress(progress))


def _describe_progress(progress: Progress | StudyProgress) -> str:
    usage = f"{progress.rows:,} rows priced at {format_money(progress.spent)}"
    if isinstance(progress, dagbai.Progress):
        return f"{usage}, {format_count(progress.rivals, 'rival')} left"
    return f"{usage}, {progress.completed or 0:.0%} complete"


def write_result(
    result: Any, print_text: Callable[[Any], None], as_json: bool, report_path: str | None = None
) -> None:
    """Print `result`, then write its report even if printing failed."""
    try:
        if as_json:
            print_json(result)
        else:
            print_text(result)
    finally:
        if report_path:
            with show_progress():
                dagbai.write_report(result, report_path)


def print_paragraph(*sentences: str) -> None:
    """Print the non-empty `sentences` as one wrapped paragraph."""
    text = _escape_control_characters(" ".join(filter(None, sentences)))
    click.echo(textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False))


def print_notes(paragraphs: Sequence[str]) -> None:
    if paragraphs:
        click.echo()
    for paragraph in paragraphs:
        print_paragraph(paragraph)


def print_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print right-aligned columns, and a final left-aligned text column."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for *cells, last in lines:
        click.echo("  ".join([*map(str.rjust, cells, widths), _escape_control_characters(last)]))


def print_table(table: TextTable) -> None:
    """Print a table with its caption and footnote, after an empty line."""
    if table.rows or table.footnote:
        click.echo()
    if table.caption:
        print_paragraph(table.caption)
    if table.rows:
        print_columns(table.header, table.rows)
    if table.footnote:
        print_paragraph(table.footnote)


def print_json(document: Any) -> None:
    """Print a result or a dictionary as one line of JSON."""
    click.echo(encode_json(document))


def _escape_control_characters(text: str) -> str:
    """Escape control characters, so that a node's name cannot control the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
