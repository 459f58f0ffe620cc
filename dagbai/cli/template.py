"""`dagbai template`."""

from __future__ import annotations

from typing import Any

import click

import dagbai
from dagbai.cli import arguments, options, output
from dagbai.cli.command import StrictCommand

_MEANINGS = {
    "prevalence": "the share of subjects with a 1",
    "sd": "the standard deviation, in the unit of the effect",
    "beta": "the child's change in SDs, for one SD of the parent or from its 0 to its 1",
    "odds_ratio": "given the other parents, for one SD of the parent or from its 0 to its 1",
    "hazard_ratio": "given the other parents, for one SD of the parent or from its 0 to its 1",
    "event_rate": "events per subject and unit of time, on average",
    "censoring_rate": "losses to follow-up per subject and unit of time",
    "icc": "the intraclass correlation, given the node's parents; 1 if clusters are randomised",
    "cluster_size": "the number of subjects in a cluster",
}


@click.command(cls=StrictCommand)
@options.graph
@click.argument("output_path", metavar="OUTPUT", callback=arguments.validate_new_path)
@click.option(
    "--binary",
    multiple=True,
    metavar="NODE",
    help="A binary node besides the treatment; repeat for each one.",
)
@options.identification
@options.cluster
def template(graph: str, output_path: str, **values: Any) -> None:
    """Write the graph to OUTPUT with a blank for each value that a plan without data needs."""
    keywords = options.filter_typed_options(values)
    blanks = dagbai.write_template(arguments.resolve_graph(graph), output_path, **keywords)
    if not blanks:
        output.print_paragraph(f"Wrote {output_path}. It needs no further values.")
        return
    output.print_paragraph(
        f'Wrote {output_path}. Replace each "?" by a number, or by a range such as "0.2..0.5", and',
        "run 'dagbai plan' on it. A node without a prevalence is continuous; name the others with",
        "--binary.",
    )
    output.print_notes(
        [f"{name} ({_MEANINGS[name]}): {', '.join(each)}." for name, each in blanks.items()]
    )
