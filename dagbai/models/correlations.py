"""A correlation matrix over continuous nodes, as assumptions."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from dagbai.data.column import ColumnSpec
from dagbai.data.loading import select_rows
from dagbai.data.parsing import parse_column
from dagbai.data.raw import RawColumn
from dagbai.data.readers import ReadOptions, TableLike, open_table
from dagbai.exceptions import DataError, SettingError, quote_names
from dagbai.models.assumptions import Assumption, NodeAssumptions
from dagbai.parsing.names import find_column, format_cell

CorrelationsLike = TableLike | None
MAX_ASYMMETRY = 0.011  # a rounding error in two decimals


def read_correlations(
    matrix: CorrelationsLike, nodes: Mapping[str, NodeAssumptions]
) -> dict[frozenset[str], Assumption]:
    """Return each pair's correlation. One triangle of the matrix may be empty."""
    if matrix is None:
        return {}
    names, values = _read_matrix(matrix, list(nodes))
    if others := [name for name in names if nodes[name].kind != "continuous"]:
        raise DataError(
            f"correlations takes continuous nodes; {quote_names(others)} is not. Omit it from the "
            "matrix, and put its coefficients on its edges."
        )
    correlations = {}
    for i, j in combinations(range(len(names)), 2):
        stated = [each for each in (values[i, j], values[j, i]) if not np.isnan(each)]
        if not stated or np.ptp(stated) > MAX_ASYMMETRY or np.abs(stated).max() >= 1:
            raise DataError(
                f"correlations needs one value between -1 and 1 for {names[i]!r} and "
                f"{names[j]!r}; got {' and '.join(f'{each:g}' for each in stated) or 'none'}."
            )
        values[i, j] = values[j, i] = value = float(np.mean(stated))
        subject = f"{names[i]} and {names[j]}"
        pair = frozenset([names[i], names[j]])
        correlations[pair] = Assumption(subject, "correlation", value, value, value)
    if (np.abs(values.diagonal() - 1) > MAX_ASYMMETRY).any():
        raise DataError("The diagonal of correlations must be 1 or empty; give no covariances.")
    np.fill_diagonal(values, 1)
    if np.linalg.eigvalsh(values)[0] <= 0:
        raise DataError("correlations is not positive definite, so no population has it.")
    return correlations


def _remove_stars(column: RawColumn) -> RawColumn:
    """Remove the marks of significance that papers append to a correlation."""
    cells = column.cells.map(lambda cell: cell.rstrip("*†‡ ") if isinstance(cell, str) else cell)
    return replace(column, cells=cells)


def _read_matrix(matrix: TableLike, nodes: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the nodes of the columns, and their values with the rows in the same order."""
    if not isinstance(matrix, pd.DataFrame | str | os.PathLike):
        raise SettingError(
            "correlations must be a DataFrame or a file, with the nodes' names on both axes; got "
            f"{type(matrix).__name__}."
        )
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.index, pd.RangeIndex):
        matrix = matrix.reset_index(allow_duplicates=True)
    table = open_table(matrix, nodes, ReadOptions(), "correlations")
    columns = table.read_columns(range(len(table.names)))
    is_filled = np.any([each.cells.notna() & (each.cells != "") for each in columns], axis=0)
    columns = [select_rows(each, np.flatnonzero(is_filled)) for each in columns]

    def find_node(name: object) -> str | None:
        matches = find_column(format_cell(name), nodes)
        return nodes[matches[0]] if len(matches) == 1 else None

    labels = next((each.cells for each in columns if any(map(find_node, each.cells))), None)
    pairs = zip(map(find_node, table.names), columns, strict=True)
    matrix_columns = [(name, each) for name, each in pairs if name and each.cells is not labels]
    names = [name for name, _ in matrix_columns]
    row_names = [*map(find_node, names if labels is None else labels)]
    if labels is not None and None in row_names:
        unknown = labels.iloc[row_names.index(None)]
        raise DataError(f"{table.origin} names {unknown!r}, which is not a node of the graph.")
    is_square = len(set(names)) == len(names) == len(columns[0].cells)
    if not is_square or set(row_names) != set(names) or len(names) < 2:
        raise DataError(
            f"{table.origin} must have one row and one column for each of two or more nodes; it "
            f"has {len(columns[0].cells)} rows and the columns {quote_names(names)}."
        )
    specs = (ColumnSpec(name, "continuous", na_values=("-", "–", "—")) for name in names)
    parsed = map(parse_column, (_remove_stars(each) for _, each in matrix_columns), specs)
    values = np.array([column.values for column in parsed]).T
    return names, values[[row_names.index(name) for name in names]]
