"""The options that several commands share. Each has the name of its Python keyword.

An option has no default of its own: commands pass only the options that the user typed.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click
from click.core import ParameterSource

from dagbai.reporting.paths import validate_report_path

Decorator = Callable[[Any], Any]

SETTINGS = "dagbai.settings:Settings"


def get_default(name: str, owner: str = SETTINGS) -> Any:
    """Return the default of `name` in `owner`, the import path of a dataclass or a function."""
    definition = pkgutil.resolve_name(owner)
    if isinstance(definition, type):
        return getattr(definition, name)
    return inspect.signature(definition).parameters[name].default


class KeywordOption(click.Option):
    """An option whose help shows the default in `owner`, which is imported only for --help."""

    def __init__(self, *args: Any, owner: str = SETTINGS, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.owner = owner

    def get_help_extra(self, ctx: click.Context) -> Any:
        default = get_default(str(self.name), self.owner)
        label = ",".join(map(str, default)) if isinstance(default, tuple) else str(default)
        return {**super().get_help_extra(ctx), "default": label}


keyword_option = partial(click.option, cls=KeywordOption)


def filter_typed_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that the user typed on the command line."""
    get_source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in values.items()
        if get_source(name) is ParameterSource.COMMANDLINE
    }


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds the options in the order given."""
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def split_commas(_context: object, _option: object, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",")]


def _drop_empty_names(_context: object, _option: object, values: tuple[str, ...]) -> list[str]:
    return [value for value in values if value]


def _parse_na_values(
    _context: object, _option: object, values: tuple[str, ...]
) -> dict[str, list[str]]:
    by_column: dict[str, list[str]] = {}
    for value in values:
        column, _, codes = value.rpartition("=")
        by_column.setdefault(column or "*", []).extend(codes.split(","))
    return by_column


def _validate_report(_context: object, _option: object, path: str | None) -> str | None:
    """Validate --report while parsing, before the pilot incurs any cost."""
    if path:
        validate_report_path(path)
    return path


graph = combine_options(
    click.argument("graph"),
    click.option(
        "--treatment",
        metavar="NODE",
        help="Treatment node; required if the graph marks no exposure.",
    ),
    click.option(
        "--outcome", metavar="NODE", help="Outcome node; required if the graph marks no outcome."
    ),
    click.option(
        "--require",
        multiple=True,
        metavar="NODE",
        help="Node to measure always; repeat for each one.",
    ),
    click.option(
        "--forbid",
        multiple=True,
        metavar="NODE",
        help="Node never to measure; repeat for each one.",
    ),
)
costs = click.option(
    "--costs", metavar="FILE", help="Price table, with the columns item, cost and covers."
)
identification = combine_options(
    keyword_option(
        "--estimand",
        metavar="NAME",
        help="Effect on all subjects (ate), the treated (att), the untreated (atc) or an "
        "instrument's compliers (late).",
    ),
    keyword_option(
        "--effect-model",
        metavar="NAME",
        help="Treatment-effect model: 'any', or 'constant' to add partially linear estimators and "
        "instruments.",
    ),
    click.option(
        "--instrument",
        "instruments",
        multiple=True,
        metavar="NODE",
        help="Instrument to use; repeat for each one.",
    ),
)
cluster = click.option(
    "--cluster", metavar="NAME", help="Column of clusters, whose rows may be dependent."
)
question = combine_options(
    identification,
    cluster,
    click.option("--weights", metavar="NAME", help="Column of sampling weights."),
)
problem = combine_options(
    graph,
    costs,
    click.option(
        "--kinds",
        multiple=True,
        callback=split_commas,
        metavar="KIND,...",
        help="Kinds of formula: any of adjustment, frontdoor, frontdoor-adjusted and instrument.  "
        "[default: all that identify the estimand]",
    ),
    question,
)
formula = combine_options(
    click.option(
        "--adjust",
        "covariates",
        multiple=True,
        callback=_drop_empty_names,
        metavar="NODE",
        help='Covariate to adjust for; repeat for each one, or pass "" for no adjustment.',
    ),
    click.option(
        "--mediator",
        "mediators",
        multiple=True,
        callback=_drop_empty_names,
        metavar="NODE",
        help="Mediator of the front-door formula; repeat for each one.",
    ),
)
table_selection = combine_options(
    click.option("--table", metavar="NAME", help="Database table or workbook sheet to read."),
    click.option("--query", metavar="SQL", help="Database query to read, in place of --table."),
)
encoding = click.option(
    "--encoding",
    metavar="NAME",
    help="Text encoding of the input, such as cp1252.  [default: UTF-8]",
)
id_column = click.option("--id-column", metavar="NAME", help="Column of subject IDs.")
parsing = combine_options(
    encoding,
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal separator of the data."),
    click.option(
        "--na-values",
        multiple=True,
        callback=_parse_na_values,
        metavar="[COLUMN=]CODE,...",
        help="Additional codes for a missing value, in one column or in all; repeatable.",
    ),
)
estimation = combine_options(
    click.option("--event", metavar="LEVEL", help="Level of a binary outcome that is coded as 1."),
    click.option(
        "--contrast", metavar="TEXT", help="Treatment levels to compare, such as 'high vs low'."
    ),
    keyword_option(
        "--scale", metavar="NAME", help="Scale of the effect: difference, ratio or odds-ratio."
    ),
    click.option(
        "--horizon", type=float, help="Time up to which a survival outcome is summarised."
    ),
    click.option(
        "--summary",
        metavar="NAME",
        help="Summary of a survival outcome: risk, or rmst for the restricted mean time.  "
        "[default: risk]",
    ),
    keyword_option(
        "--learner",
        multiple=True,
        callback=split_commas,
        metavar="NAME,...",
        help="Nuisance learner: auto, linear or trees. Several are compared as separate arms.",
    ),
    keyword_option(
        "--seed",
        type=int,
        help="Random seed, 0 or more, for the order of a table's rows and the folds.",
    ),
)
data = combine_options(
    click.option(
        "--data-source",
        "source",
        multiple=True,
        metavar="SOURCE",
        help="Table file, database URL, module:function, or a simulator: a graph with "
        "coefficients, a BIF model, or a population such as linear:3. Repeat to stack tables.",
    ),
    table_selection,
    parsing,
    click.option(
        "--costs-encoding", metavar="NAME", help="Text encoding of --costs.  [default: UTF-8]"
    ),
    id_column,
    estimation,
)
simulated = click.option(
    "--simulated",
    is_flag=True,
    help="The source's subjects are simulated, so report the figures as assumed.",
)
BUDGET_HELP = "Maximum cost of the pilot, above 0."
EPSILON_HELP = "Tolerated relative excess cost × variance of the selected arm, 0 or more."
budget = click.option("--budget", type=float, help=BUDGET_HELP)
batch_limits = combine_options(
    click.option("--min-batch", type=int, help="Minimum number of subjects per batch."),
    click.option("--max-batch", type=int, help="Maximum number of subjects per batch."),
    click.option(
        "--visits",
        type=int,
        help="Maximum number of batches; requires --algorithm race and no --batch.",
    ),
)
tolerances = combine_options(
    keyword_option("--epsilon", type=float, help=EPSILON_HELP),
    keyword_option(
        "--delta",
        type=float,
        help="Tolerated probability of a wrong certificate, between 0 and 0.5.",
    ),
)
batch = click.option(
    "--batch", type=int, help="Fixed number of rows per batch, 20 or more.  [default: growing]"
)
bandit = combine_options(
    tolerances,
    budget,
    batch_limits,
    batch,
    keyword_option(
        "--algorithm", metavar="NAME", help="Selection algorithm: race, cs-lucb, cs-se or uniform."
    ),
    keyword_option(
        "--bound",
        metavar="NAME",
        help="Confidence bound: asymptotic, clt or finite-sample. The race supports "
        "only asymptotic.",
    ),
    click.option(
        "--absolute",
        is_flag=True,
        help="Interpret --epsilon in units of cost × variance; not supported by the race.",
    ),
    click.option(
        "--outcome-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="Minimum and maximum possible outcome; required by --bound finite-sample.",
    ),
    click.option(
        "--min-propensity",
        type=float,
        help="Lower bound on the propensity of either treatment level, in (0, 0.5]; required by "
        "--bound finite-sample.",
    ),
)
precision_goal = combine_options(
    click.option(
        "--se",
        type=float,
        help="Target standard error, in the outcome's unit; of a ratio, on the log scale.",
    ),
    click.option(
        "--effect", type=float, help="Effect size to detect, in place of --se; requires --power."
    ),
    click.option(
        "--power",
        type=float,
        help="Target power, between alpha and 1; with data, requires --effect.",
    ),
    keyword_option(
        "--alpha",
        type=float,
        owner="dagbai:plan",
        help="Level of the two-sided test for --power, between 0 and 0.5.",
    ),
)
study_goal = combine_options(
    precision_goal,
    click.option(
        "--total-budget",
        type=float,
        help="Maximum cost of the whole study, in place of --budget; alone, the amount to spend.",
    ),
)
phases = combine_options(
    click.option(
        "--phase1-variable",
        "phase1_variables",
        multiple=True,
        metavar="NODE",
        help="A node that phase 1 has for every subject; repeatable.  [default: complete nodes]",
    ),
    click.option(
        "--sampling-probability",
        metavar="NAME",
        help="Column of each subject's known probability of being in phase 2.",
    ),
)
level = keyword_option(
    "--level",
    type=float,
    owner="dagbai:estimate",
    help="Confidence level of the interval, between 0 and 1.",
)
record = click.option(
    "--record",
    metavar="FILE",
    help="Pilot file that stores each batch; an existing one is resumed.",
)
rows = click.option(
    "--rows", type=int, help="Number of subjects to sample from a function or a simulator."
)
report = click.option(
    "--report", metavar="FILE.html", callback=_validate_report, help="Also write an HTML report."
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)
