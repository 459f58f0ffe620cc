"""The results of the methods of `Pilot`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dagbai.display import Tabular
from dagbai.results.selection import ArmResult, Selection
from dagbai.results.serialization import Serializable, get_field_values
from dagbai.results.study import Study, StudyProgress


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Request(Serializable):
    """The result of `Pilot.ask`: the next batch to collect.

    Attributes
    ----------
    done : bool
        Whether the pilot has ended, so that nothing is requested.
    stop : str or None
        Why it ended; see `Selection.stop`.
    number : int or None
        The request's number, for `Pilot.tell`.
    rows : int
        The number of new subjects.
    columns : tuple of str
        The columns of the collection sheet.
    buy : mapping of str to float
        The items and bundles for each subject, with their prices, excluding the base price.
    price : float
        The cost per subject.
    total : float
        The cost of the batch.
    break_even_budget : float or None
        The least cost of a main study in which the request is expected to pay for itself. None
        if the file has a goal, whose requests do, or if it costs no more than the leader's rows.
    pays : bool or None
        Whether it is expected to pay for itself; None if that depends on an unstated budget.
    """

    done: bool
    stop: str | None = None
    number: int | None = None
    rows: int = 0
    columns: tuple[str, ...] = ()
    buy: Mapping[str, float]
    price: float = 0.0
    total: float = 0.0
    break_even_budget: float | None = None
    pays: bool | None = None

    def __repr__(self) -> str:
        if self.done:
            return f"<Request: none, the pilot has ended ({self.stop})>"
        measurements = f"{', '.join(self.columns)} on {self.rows:,} subjects"
        return f"<Request {self.number}: {measurements}, for {self.total:,.2f}>"


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt(Serializable):
    """The record of one batch in a pilot file.

    Attributes
    ----------
    batch : int
        The batch's number.
    request : int or None
        The request that it answers; None for rows that existed before the pilot.
    origin : str
        The source of the rows.
    told : str
        The time at which the batch was added.
    rows : int
        The number of subjects counted.
    repeated : int
        The number of rows that are stored but not counted, because an earlier row has their ID.
    spent : float
        The cost of the batch.
    withdrawn : str or None
        The time of and reason for its withdrawal.
    new : bool
        Whether this call added the batch; False if it was already stored.
    ignored_columns : tuple of str
        The columns that this call did not store, because the graph and settings do not name them.
    notes : tuple of str
        What this call skipped or reinterpreted while reading.
    """

    batch: int
    request: int | None
    origin: str
    told: str
    rows: int
    repeated: int
    spent: float
    withdrawn: str | None
    new: bool = False
    ignored_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook:
    """An approximate forecast of the rest of a pilot, at the price of the current request.

    Attributes
    ----------
    rows, cost : int, float
        The further subjects, and their cost, that give a certificate with probability 50%.
    rows_high, cost_high : int, float
        The same for probability 80%.
    pays : bool or None
        Whether more rows are expected to save the main study more than they cost.
    best_rows, best_cost, saving : int, float, float, or None
        The number of further rows that is best by that measure, their cost and the expected saving.
    """

    rows: int
    cost: float
    rows_high: int
    cost_high: float
    pays: bool | None = None
    best_rows: int | None = None
    best_cost: float | None = None
    saving: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Status(Tabular, Serializable):
    """The result of `Pilot.status`: the current state of a pilot.

    Attributes
    ----------
    done : bool
        Whether the pilot has ended.
    spent : float
        The cost so far.
    rows : int
        The number of subjects so far.
    selection : Selection or None
        The current ranking; None until the data suffice to estimate some arm, and in a study.
    study : StudyProgress or None
        The progress towards the goal, if the file has one.
    estimate : Study or None
        The pooled effect, once a study has ended or if it was asked for.
    waiting : str or None
        Why no arm leads.
    outlook : Outlook or None
        The forecast of the further subjects needed.
    batches : tuple of Receipt
        Every batch, including withdrawn ones.
    arms, best, certified, complete, regret_bound, rivals : as in Selection
        The values of `selection`; without one, (), None, False, False, inf and 0. In a study,
        `best` is its current formula.
    """

    done: bool
    spent: float
    rows: int
    selection: Selection | None
    study: StudyProgress | None = None
    estimate: Study | None = None
    waiting: str | None
    outlook: Outlook | None
    batches: tuple[Receipt, ...]

    @property
    def arms(self) -> tuple[ArmResult, ...]:
        return self.selection.arms if self.selection else ()

    @property
    def best(self) -> ArmResult | None:
        if self.study and self.study.best:
            return ArmResult.from_arm(self.study.best, status="best")
        return self.selection.best if self.selection else None

    @property
    def certified(self) -> bool:
        return bool(self.selection and self.selection.certified)

    @property
    def complete(self) -> bool:
        return bool(self.selection and self.selection.complete)

    @property
    def regret_bound(self) -> float:
        return self.selection.regret_bound if self.selection else math.inf

    @property
    def rivals(self) -> int:
        return self.selection.rivals if self.selection else 0

    def to_frame(self) -> pd.DataFrame:
        """Convert the arms to a table.

        Returns
        -------
        pandas.DataFrame
            One row for each arm, the best first; empty if there is no `selection`. In a study,
            one row with its progress.
        """
        if self.study:
            return pd.DataFrame([self.study.to_dict()]).drop(columns="batches")
        return self.selection.to_frame() if self.selection else pd.DataFrame()

    def _collect_fields(self) -> dict[str, Any]:
        properties = ("best", "arms", "certified", "complete", "regret_bound", "rivals")
        values = {name: getattr(self, name) for name in properties}
        values |= get_field_values(self, "selection")
        if self.selection:
            values |= self.selection._collect_fields()
        return values

    def __repr__(self) -> str:
        summary = "no leader yet"
        if self.study and self.best:
            summary = f"{self.study.completed:.0%} complete, by {self.best}"
        elif self.best:
            summary = f"{self.best} leads; open rivals: {self.rivals}"
        return f"<Status: {summary}; spent {self.spent:,.2f} on {self.rows:,} rows>"
