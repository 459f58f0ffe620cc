"""`dagbai convert`."""

from __future__ import annotations

import click

import dagbai
from dagbai.cli import arguments
from dagbai.cli.command import StrictCommand


@click.command(cls=StrictCommand)
@click.argument("graph")
@click.argument("output_path", metavar="OUTPUT", callback=arguments.validate_new_path)
def convert(graph: str, output_path: str) -> None:
    """Write a graph as DOT (OUTPUT.dot) or as dagitty text (OUTPUT.dagitty)."""
    dagbai.write_graph(arguments.resolve_graph(graph), output_path)
