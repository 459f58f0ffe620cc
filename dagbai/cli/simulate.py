"""`dagbai simulate`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from dagbai.cli import options, output
from dagbai.cli.command import StrictCommand

_experiment_option = partial(options.keyword_option, owner="dagbai.simulate:Experiment")


@click.command(cls=StrictCommand)
@click.option(
    "--figure",
    type=click.Choice(["1a", "1b", "2a", "2b"]),
    help="Use the settings of this figure of the paper as defaults.",
)
@_experiment_option(
    "--family", metavar="NAME", help="Family of populations: linear, nonlinear or bounded."
)
@click.option(
    "--graph", metavar="FILE", help="Graph with coefficients, in place of --family and --paths."
)
@options.costs
@click.option("--horizon", type=float, help="Time for the survival outcome of --graph.")
@_experiment_option(
    "--paths", type=int, multiple=True, help="Number of back-door paths, from 1 to 8; repeatable."
)
@_experiment_option("--populations", type=int, help="Number of populations for each --paths.")
@_experiment_option("--runs", type=int, help="Number of runs on each population.")
@_experiment_option(
    "--algorithms",
    multiple=True,
    callback=options.split_commas,
    metavar="NAME,...",
    help="Algorithms to compare: any of race, cs-lucb, cs-se and uniform; with --subjects, study.",
)
@click.option(
    "--subjects",
    type=int,
    help="Compare whole studies, to the precision of the best formula on so many subjects.",
)
@_experiment_option(
    "--bound",
    metavar="NAME",
    help="Confidence bound of the paper's algorithms: asymptotic, clt or finite-sample.",
)
@click.option("--printed", is_flag=True, help="Use the confidence widths as printed in the paper.")
@_experiment_option("--epsilon", type=float, help=options.EPSILON_HELP)
@_experiment_option("--delta", type=float, help="Tolerated error probability, between 0 and 0.5.")
@click.option(
    "--absolute",
    is_flag=True,
    help="Interpret --epsilon in units of cost × variance, except in the race.",
)
@options.batch
@_experiment_option("--budget", type=float, help="Maximum cost of each run.")
@click.option(
    "--learner",
    metavar="NAME",
    help="Nuisance learner: auto, linear or trees.  [default: linear; trees if nonlinear]",
)
@_experiment_option("--seed", type=int, help="Number of the first population.")
@click.option(
    "--trace", is_flag=True, help="Record and plot the confidence bounds after each batch."
)
@click.option(
    "--jobs",
    default=-1,
    show_default=True,
    help="Number of worker processes, or -1 for one per core.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Dask scheduler that executes the runs.")
@click.option(
    "--output",
    "output_path",
    metavar="DIRECTORY",
    help="Output directory.  [default: simulation, or figure-NAME with --figure]",
)
@click.option("--overwrite", is_flag=True, help="Replace existing results in the output directory.")
@options.as_json
def simulate(
    figure: str | None,
    jobs: int,
    scheduler: str | None,
    output_path: str | None,
    overwrite: bool,
    as_json: bool,
    **values: Any,
) -> None:
    """Compare the algorithms on populations with known variances."""
    from rich.console import Console
    from rich.progress import track

    from dagbai.simulate import Experiment, figures

    figure_settings = figures.FIGURES[figure] if figure else {}
    experiment = Experiment(**figure_settings | options.filter_typed_options(values))
    output_directory = Path(output_path or (f"figure-{figure}" if figure else "simulation"))
    results = track(
        experiment.run(jobs, scheduler),
        "Running pilots",
        total=len(experiment),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    figures.write_results(results, output_directory, overwrite)
    plot_path = figures.plot_experiment(experiment, output_directory)
    records = figures.summarize_runs(output_directory).to_dict("records")
    if as_json:
        output.print_json(
            {"settings": asdict(experiment), "summary": records, "output": str(output_directory)}
        )
        return
    columns = ["formulas", "runs", "wrong", "capped", "rows", "spent"]
    header = [*columns[:-2], "mean rows", "mean cost"]
    formats = dict.fromkeys(columns, ",.0f")
    if experiment.subjects:
        header, formats["cost_ratio"] = [*header, "total / oracle"], ",.2f"
    output.print_columns(
        [*header, "algorithm"],
        (
            [*(format(row[k], spec) for k, spec in formats.items()), row["algorithm"]]
            for row in records
        ),
    )
    output.print_paragraph("These figures are assumed: all subjects were simulated.")
    output.print_paragraph(f"Wrote {output_directory / 'runs.csv'} and {plot_path}.")
