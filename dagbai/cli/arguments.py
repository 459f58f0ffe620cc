"""Resolution of paths, GRAPH and --data-source, which accept a population such as linear:3:7."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagbai
from dagbai.cli.options import get_default
from dagbai.exceptions import SettingError

if TYPE_CHECKING:
    from dagbai.simulate import Population

GRAPH_SUFFIXES = (".dot", ".gv", ".dagitty", ".gml")


def resolve_graph(name: str) -> Any:
    """Return the graph of the population called `name`, or else `name` as a path."""
    population = _find_population(name)
    return population.graph if population else name


def pop_source(keywords: dict[str, Any], is_required: bool = False) -> Any:
    """Remove "source" from the typed options in `keywords`, and return the data source."""
    names = keywords.pop("source", ())
    if not names and is_required:
        raise SettingError("This command requires data. Specify a source with --data-source.")
    if len(names) != 1:
        return list(names) or None
    population, is_graph = _find_population(names[0]), Path(names[0]).suffix in GRAPH_SUFFIXES
    if population is None and not is_graph:
        return names[0]
    seed = abs(keywords.get("seed", get_default("seed")))
    pilot_path = Path(keywords.get("record") or "")
    row_count = len(dagbai.Pilot(pilot_path).export(all_rows=True)) if pilot_path.is_file() else 0
    # A resumed pilot uses another seed, so that it samples new subjects.
    if population:
        return population.source([seed, row_count] if row_count else seed)
    return dagbai.make_simulator(
        names[0], seed + 2**32 * row_count, horizon=keywords.get("horizon")
    )


def validate_new_path(_context: object, _argument: object, path: str) -> str:
    if Path(path).exists():
        raise SettingError(f"OUTPUT {path!r} exists. Choose another path, or remove it.")
    return path


def _find_population(name: str) -> Population | None:
    """Return the population called `name`, unless a file has that name."""
    if not re.fullmatch(r"(linear|nonlinear|bounded)(:[0-9]+){0,2}", name) or Path(name).exists():
        return None
    from dagbai.simulate import population

    family, *numbers = name.split(":")
    return population(family, *map(int, numbers))
