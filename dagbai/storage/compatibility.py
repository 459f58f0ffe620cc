"""Checks that new rows can be pooled with a pilot file's batches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dagbai.arrays import Floats
from dagbai.exceptions import DataError, quote_names
from dagbai.graph.dag import Dag
from dagbai.storage.deduplication import describe_batch, iter_active_batches, list_ids
from dagbai.storage.sqlite import StoredBatch

MAX_STORED_CELL_COUNT = 20_000_000
MIN_COMPARED_COUNT = 30
CENTRAL_QUANTILES = (0.1, 0.9)


def validate_file_size(batches: Sequence[StoredBatch]) -> None:
    cell_count = sum(len(batch.rows) * len(batch.columns) for batch in batches)
    if cell_count > MAX_STORED_CELL_COUNT:
        raise DataError(
            f"With {batches[-1].origin} the pilot file would hold {cell_count:,} cells; the limit "
            f"is {MAX_STORED_CELL_COUNT:,}. Give the table to 'dagbai estimate' instead."
        )


def validate_compatible_batch(new: StoredBatch, batches: Sequence[StoredBatch], dag: Dag) -> None:
    """Refuse a repeated subject whose ID may span rows, and a change of coding or of units.

    Covariates are not compared, since some, such as a date, change from batch to batch. For the
    same reason, ranges are not compared between clusters.
    """
    active_batches, question = list(iter_active_batches(batches, None)), dag.question
    id_column = question.repeated_id_column
    for old in active_batches if id_column else ():
        assert id_column is not None
        if shared_ids := sorted(set(list_ids(new, id_column)) & set(list_ids(old, id_column))):
            raise DataError(
                f"The {id_column} {quote_names(shared_ids)} is in both {new.origin} and "
                f"{describe_batch(old)}. Keep all of a subject's rows in one of them."
            )
    names = [*dag.get_columns(dag.treatment), *dag.get_columns(dag.outcome), question.weights]
    for name in filter(None, names):
        old_values, new_values = _read_numbers(active_batches, name), _read_numbers([new], name)
        if min(len(old_values), len(new_values)) < MIN_COMPARED_COUNT:
            continue
        old_levels, new_levels = set(old_values), set(new_values)
        old_range, new_range = (np.quantile(v, CENTRAL_QUANTILES) for v in (old_values, new_values))
        is_recoded = len(old_levels) == len(new_levels) == 2 and old_levels != new_levels
        is_disjoint = max(old_range[0], new_range[0]) > min(old_range[1], new_range[1])
        if name == question.weights:
            is_recoded = is_disjoint
        elif not question.cluster and len(old_levels | new_levels) > 3:
            is_recoded |= is_disjoint
        if is_recoded:
            raise DataError(
                f"{name!r} is mostly {new_range[0]:g} to {new_range[1]:g} in {new.origin}, but "
                f"{old_range[0]:g} to {old_range[1]:g} in the earlier rows. Use the same coding "
                "and units in both."
            )


def _read_numbers(batches: Sequence[StoredBatch], name: str) -> Floats:
    cells = []
    for batch in batches:
        index = batch.columns.index(name)
        cells += [row[index] for row in batch.rows]
    return pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").dropna().to_numpy(float)
