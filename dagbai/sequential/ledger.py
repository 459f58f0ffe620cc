"""The batches of a pilot, and what they cost."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.graph.dag import Nodes
from dagbai.sequential.measurements import MAX_ROW_COUNT


@dataclass(frozen=True, slots=True)
class Batch:
    """`nodes` measured on `row_count` new subjects, at `unit_cost` each."""

    row_count: int
    nodes: Nodes
    unit_cost: float
    arms: tuple[Arm, ...] | None = None
    """The arms that it is for. None for a stored batch, whose arms follow from the bandit."""
    is_requested: bool = True
    """False for rows that existed before the pilot."""
    is_continuation: bool = False
    """Whether it is a later step of one large stored batch."""


class Ledger:
    def __init__(self, budget: float | None) -> None:
        self.budget, self.spent, self.row_count = budget or math.inf, 0.0, 0
        self.entries: list[tuple[range, Batch]] = []
        """Each batch, after its subjects."""

    def record_batch(self, batch: Batch) -> slice:
        """Charge a batch, and return its subjects."""
        start = self.row_count
        self.row_count += batch.row_count
        self.spent += batch.row_count * batch.unit_cost
        self.entries.append((range(start, self.row_count), batch))
        return slice(start, self.row_count)

    def count_affordable(self, unit_cost: float) -> int:
        """Return the number of subjects that the remaining budget buys."""
        count = math.floor(min((self.budget - self.spent) / unit_cost + 1e-9, MAX_ROW_COUNT))
        if self.spent + count * unit_cost > self.budget:
            count -= 1
        return max(count, 0)

    def count_requests(self) -> int:
        return sum(batch.is_requested for _, batch in self.entries)

    def find_subjects(self, nodes: Nodes) -> Ints:
        """Return the subjects on whom all these nodes were measured."""
        return concatenate_ranges(each for each, batch in self.entries if nodes <= batch.nodes)


def concatenate_ranges(ranges: Iterable[range]) -> Ints:
    return np.concatenate([np.arange(0), *(np.arange(each.start, each.stop) for each in ranges)])
