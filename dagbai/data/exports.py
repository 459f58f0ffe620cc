"""A pilot's export, in which a column is empty for the batches that did not collect it.

Those cells are not missing values: a main study that measures the column would have them.
"""

from collections.abc import Collection, Iterator

import pandas as pd

from dagbai.data.raw import RawTable
from dagbai.exceptions import DataError, quote_names
from dagbai.parsing.names import match_columns

BATCH_COLUMN, WITHDRAWN_COLUMN = "pilot_batch", "pilot_withdrawn"
SUBSAMPLE_COLUMNS = PROBABILITY_COLUMN, SAMPLED_COLUMN = "sampling_probability", "is_sampled"
WAVE_COLUMN = "sampling_wave"
MIN_BATCH_SIZE = 20  # in a smaller batch, a collected column may be empty


def split_batches(frame: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, set[str]]]:
    """Yield each batch of an export, or any other table whole, with its empty columns."""
    numbers = frame[BATCH_COLUMN] if BATCH_COLUMN in frame else pd.Series(0, frame.index)
    for _, batch in frame.groupby(numbers, sort=False, dropna=False):
        yield batch, set(batch.columns[(batch.isna() | (batch == "")).all()])


def validate_complete_columns(table: RawTable, columns: Collection[str]) -> None:
    """Refuse to rank formulas on an export as on one table, if its batches differ in columns."""
    if not table.has_columns([BATCH_COLUMN]):
        return
    indices = match_columns({BATCH_COLUMN, *columns}, table.names, table.origin)
    frame = pd.DataFrame(dict(zip(indices, table.read_cells([*indices.values()]), strict=True)))
    for batch, empty_columns in split_batches(frame):
        if empty_columns and len(batch) >= MIN_BATCH_SIZE:
            raise DataError(
                f"In {table.origin}, a pilot's export, batch {batch[BATCH_COLUMN].iloc[0]} did not "
                f"collect {quote_names(sorted(empty_columns))}, which a table would count as "
                "missing. Use the pilot file, or tell the export to a new pilot. 'estimate' takes "
                "it with a named formula."
            )
