"""Helpers that open a data source directly."""

import numpy as np

from dagbai.data import sources
from dagbai.data.column import ColumnSpec
from dagbai.data.readers import ReadOptions

COLUMN_TYPES = dict.fromkeys(["dose", "drug", "site"])


def open_source(source, types, seed, table=None):
    specs = {name: ColumnSpec(name, column_type) for name, column_type in types.items()}
    return sources.open_source(source, specs, ReadOptions(table=table), seed)


def read_rows(source, column_types=COLUMN_TYPES):
    """Return a table's rows in sampling order, with lower-case labels and None for missing."""
    table = open_source(source, column_types, seed=0)
    columns = [table.get_column(name) for name in column_types]
    cells = [[None if np.isnan(v) else c.get_label(v).lower() for v in c.values] for c in columns]
    return list(zip(*cells, strict=True))
