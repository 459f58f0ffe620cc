"""`dagbai explain`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand


@click.command(cls=StrictCommand)
@options.graph
@options.costs
@options.encoding
@options.formula
@options.question
@options.as_json
def explain(graph: str, as_json: bool, **values: Any) -> None:
    """Explain why a formula is invalid, or which arm dominates it."""
    keywords = options.filter_typed_options(values)
    explanation = dagbai.explain(arguments.resolve_graph(graph), **keywords)
    if as_json:
        output.print_json(explanation.to_dict())
    else:
        output.print_paragraph(explanation.reason)
