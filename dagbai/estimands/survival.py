"""A censored time as an outcome: the event by a horizon, or the time restricted to it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column
from dagbai.estimands.base import EstimandSpec
from dagbai.exceptions import DataError, quote_names
from dagbai.parsing.names import FALSE_WORDS, TRUE_WORDS, normalize_name

EVENT_WORDS = TRUE_WORDS | {"event", "dead", "died", "death", "deceased"}
CENSORING_WORDS = FALSE_WORDS | {"censored", "censoring", "censor", "cens", "no event", "alive"}


class FollowUp(NamedTuple):
    """Each subject's follow-up to the horizon. A subject with a missing value has neither flag."""

    time: Floats
    is_event: Bools
    is_censored: Bools
    """Before the horizon."""


def read_outcome(
    spec: EstimandSpec, columns: Mapping[str, Column], subjects: Ints | slice = slice(None)
) -> Column:
    """Return the outcome. A censored one is what was seen of it, which understates the truth."""
    if spec.horizon is None:
        (outcome,) = columns.values()
        return outcome[subjects]
    time, is_event, _ = read_follow_up(spec, columns, subjects)
    return Column(time if spec.summary == "rmst" else is_event + 0 * time)


def read_follow_up(
    spec: EstimandSpec, columns: Mapping[str, Column], subjects: Ints | slice
) -> FollowUp:
    assert spec.horizon is not None
    (time_name, time_column), (status_name, status_column) = columns.items()
    status = _read_status(status_name, status_column[subjects], time_name, spec.has_named_event)
    time = time_column.values[subjects] + 0 * status
    if time_column.labels is not None or (time < 0).any():
        found = quote_names(time_column.labels or [f"{np.nanmin(time):g}"], 3)
        raise DataError(f"The times in {time_name!r} must be numbers, 0 or more; got {found}.")
    return FollowUp(
        time=np.minimum(time, spec.horizon),
        is_event=(status == 1) & (time <= spec.horizon),
        is_censored=(status == 0) & (time < spec.horizon),
    )


def _read_status(name: str, column: Column, time_name: str, has_named_event: bool) -> Floats:
    values, labels = column.values, column.labels or ()
    is_invalid = (values != 0) & (values != 1) & ~np.isnan(values)
    if is_invalid.any():
        found = quote_names([column.get_label(v) for v in np.unique(values[~np.isnan(values)])[:6]])
        raise DataError(
            f"The status {name!r} must be 1 for an event and 0 if censored; got {found}. The "
            f"node's columns are the time, {time_name!r}, and then the status. For two other "
            "codes, name the event with event. Competing risks are not supported."
        )
    if has_named_event or not labels:
        return values
    keys = list(map(normalize_name, labels))
    signs = [(key in EVENT_WORDS) - (key in CENSORING_WORDS) for key in keys]
    order = (signs[1] if len(signs) > 1 else 0) - signs[0]
    if not order:
        raise DataError(
            f"The status {name!r} has the labels {quote_names(labels)}, which do not show which is "
            "the event. Name it with event."
        )
    return values if order > 0 else 1 - values
