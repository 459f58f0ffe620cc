"""Columns whose curves were tested in vain, which the neighbouring arms need not test again."""

from collections import deque
from collections.abc import Iterable

from dagbai.arrays import Floats
from dagbai.learners.basis import Basis

MAX_RELATIVE_DISTANCE, MAX_DISTANCE_IN_ROWS = 0.01, 10
MAX_REFERENCE_COUNT = 4


class NullColumns:
    """For one target on one set of rows: the columns that explain nothing of some residuals.

    They can explain no more of another residual than its squared distance from one of those, which
    is kept below 1% of the variance, or the variance of 10 rows.
    """

    def __init__(self) -> None:
        self._references: deque[tuple[Floats, dict[int, Basis]]] = deque(maxlen=MAX_REFERENCE_COUNT)

    def find_null_ids(self, residual: Floats) -> set[int]:
        """Return the `id` of each basis that is null for a residual near this one."""
        ratio = max(MAX_RELATIVE_DISTANCE, MAX_DISTANCE_IN_ROWS / len(residual))
        limit, ids = ratio * (residual @ residual), set[int]()
        for reference, bases in self._references:
            if (difference := residual - reference) @ difference <= limit:
                ids |= bases.keys()
        return ids

    def add_reference(self, residual: Floats, bases: Iterable[Basis]) -> None:
        self._references.append((residual, {id(basis): basis for basis in bases}))
