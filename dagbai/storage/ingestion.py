"""Conversion of a collected table to the cells that a pilot file stores."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from dagbai.data.column import DeclaredLevels
from dagbai.data.duplicates import normalize_ids
from dagbai.data.exports import BATCH_COLUMN, WITHDRAWN_COLUMN
from dagbai.data.loading import parse_table, select_rows, validate_distinct_subjects
from dagbai.data.raw import RawColumn, RawTable
from dagbai.data.writers import Cell, convert_cells
from dagbai.exceptions import DataError
from dagbai.parsing.names import find_column
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.measurements import (
    build_column_specs,
    list_graph_columns,
    list_measured_columns,
)
from dagbai.settings import Settings
from dagbai.storage.sqlite import StoredBatch, StoredRequest


class Records(NamedTuple):
    """Rows of JSON cells, with the levels that the source declared for its columns."""

    columns: list[str]
    rows: list[list[Cell]]
    levels: dict[str, DeclaredLevels]


def build_batch(
    table: RawTable,
    request: StoredRequest | None,
    candidates: CandidateSet,
    settings: Settings,
    allows_repeats: bool,
) -> tuple[StoredBatch, list[str]]:
    """Validate a table, and return its storable columns as a batch, with notes on the reading.

    An answer to a request measures that request's nodes, and existing rows whatever they have.
    """
    dag, id_column = candidates.dag, settings.id_column
    available = (v for v in candidates.nodes if table.has_columns(list_measured_columns(dag, [v])))
    nodes = request.nodes if request else frozenset(available)
    specs = build_column_specs(dag, nodes, settings)
    if table.has_columns([WITHDRAWN_COLUMN]):
        raise DataError(f"{table.origin} lists withdrawn rows too. Export without all_rows.")
    parsed = parse_table(table, specs, id_column)
    if id_column:
        normalize_ids(parsed.raw_columns[id_column], id_column)
    elif not allows_repeats:
        validate_distinct_subjects([parsed], parsed.columns)
    columns = {name: parsed.get_canonical_column(name) for name in parsed.raw_columns}
    others = read_raw_columns(table, [*list_graph_columns(dag), BATCH_COLUMN], exclude=columns)
    columns |= {name: select_rows(raw, parsed.row_indices) for name, raw in others.items()}
    indices = {name: find_column(name, table.names, columns)[0] for name in columns}
    batch = StoredBatch(
        request=request.number if request else None,
        origin=Path(table.origin).name,
        nodes=nodes,
        price=request.price if request else 0.0,
        **build_records(
            {name: columns[name] for name in sorted(columns, key=indices.__getitem__)}
        )._asdict(),
    )
    return batch, parsed.notes


def read_raw_columns(
    table: RawTable, names: Collection[str], exclude: Collection[str] = ()
) -> dict[str, RawColumn]:
    """Return those of the named columns that a table has, without validating any cell."""
    matches = {name: find_column(name, table.names, names) for name in names if name not in exclude}
    indices = {name: found[0] for name, found in matches.items() if found}
    return (
        dict(zip(indices, table.read_columns([*indices.values()]), strict=True)) if indices else {}
    )


def list_ignored_columns(table: RawTable, stored_columns: Collection[str]) -> tuple[str, ...]:
    stored = {find_column(name, table.names, stored_columns)[0] for name in stored_columns}
    return tuple(name for i, name in enumerate(table.names) if i not in stored and name.strip())


def build_records(columns: Mapping[str, RawColumn]) -> Records:
    cells = (convert_cells(raw.cells) for raw in columns.values())
    levels = {name: raw.declared for name, raw in columns.items() if raw.declared}
    return Records(list(columns), list(map(list, zip(*cells, strict=True))), levels)
