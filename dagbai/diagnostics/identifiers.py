"""Detection of columns that identify subjects instead of describing them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dagbai.data.column import Column
from dagbai.exceptions import DataError

MAX_CATEGORY_COUNT = 1000
MIN_ROW_COUNT = 40
MIN_SAMPLED_ROW_COUNT = 400  # by which even MAX_CATEGORY_COUNT categories repeat in 17% of rows
MAX_DISTINCT_SHARE = 0.9


def reject_identifiers(
    columns: Mapping[str, Column], is_continuous: bool, is_complete: bool
) -> bool:
    """Raise DataError for a column with a different value for nearly every subject.

    Unless the columns are complete, as a table's are, return False if more rows must decide.
    """
    is_decided = True
    for name, column in columns.items():
        values = column.values[~np.isnan(column.values)]
        if column.labels is not None:
            distinct_count, max_count = len(column.labels), float(MAX_CATEGORY_COUNT)
            if is_complete or len(values) >= MIN_SAMPLED_ROW_COUNT:
                max_count = min(max(20, MAX_DISTINCT_SHARE * len(values)), max_count)
            is_identifier = distinct_count > max_count
            is_decided &= is_complete or distinct_count < len(values) / 4
        elif (
            is_continuous
            or len(values) < MIN_ROW_COUNT
            or (values[:40] % 1).any()
            or (values % 1).any()
        ):
            continue
        else:  # measured integers this dense would have many ties
            distinct_count = len(pd.unique(values))
            is_dense = distinct_count**2 > 40 * float(np.ptp(values))
            is_identifier = distinct_count == len(values) and is_dense
        if is_identifier:
            raise DataError(
                f"Column {name!r} has {distinct_count:,} different values in {len(values):,} rows, "
                "like an identifier or free text. Group its values, remove its node, or give the "
                "node type=continuous if it is a measurement."
            )
    return is_decided
