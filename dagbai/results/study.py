"""The results of an adaptive study, and of any pilot file whose batches are pooled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.goals import Goal
from dagbai.graph.dag import Dag
from dagbai.graph.drawing import Drawing, draw_dag
from dagbai.results.estimate import Estimate
from dagbai.results.serialization import Serializable, get_field_values
from dagbai.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, slots=True, kw_only=True)
class StudyBatch(Serializable):
    """One batch of a study.

    Attributes
    ----------
    rows : int
        The number of subjects.
    columns : tuple of str
        What was measured on them, the treatment and the outcome included.
    formula : Arm or None
        The arm that scores most of its rows; None if the estimate does not use them.
    requested : bool
        False for rows that existed already, such as a main study's table.
    price, spent : float
        The cost per subject, and of the batch.
    share : float
        Its share of the precision, which is the inverse of the squared standard error.
    se : float
        The standard error that the batches up to this one give, at the final variances.
    """

    rows: int
    columns: tuple[str, ...]
    formula: Arm | None
    requested: bool
    price: float
    spent: float
    share: float
    se: float


@dataclass(frozen=True, slots=True, kw_only=True)
class FormulaShare(Serializable):
    """An arm of a pooled estimate, with the rows that it scores and its share of the weight."""

    formula: Arm
    rows: int
    share: float


class StudyRecord(NamedTuple):
    """The inputs of the plots and the report. It contains no subject-level data."""

    dag: Dag
    settings: Settings


class BatchPlots:
    """The plots of a result that has these attributes."""

    __slots__ = ()
    batches: Sequence[StudyBatch]
    best: Arm | None
    target_se: float | None
    record: Any

    def plot_precision(self, axes: Axes | None = None) -> Axes:
        """Plot the standard error against the spending, batch by batch.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import study as plots

        return plots.plot_precision(
            axes,
            [batch.spent for batch in self.batches],
            [batch.se for batch in self.batches],
            self.target_se,
        )

    def plot_purchases(self, axes: Axes | None = None) -> Axes:
        """Plot the subjects on whom each node was measured, in order of recruitment.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import study as plots

        dag, row_counts = self.record.dag, [batch.rows for batch in self.batches]
        by_node = {
            node: [set(dag.get_columns(node)) <= set(batch.columns) for batch in self.batches]
            for node in sorted(dag.observed - {dag.treatment, dag.outcome})
        }
        measured = {node: flags for node, flags in by_node.items() if any(flags)}
        return plots.plot_purchases(
            axes, row_counts, measured, self.best.nodes if self.best else set()
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class StudyProgress(BatchPlots, Serializable):
    """The state of a study after a batch. It does not contain the effect.

    Attributes
    ----------
    goal : Goal
        The standard error, or the effect and the power, to reach; and the budget.
    rows, spent : int, float
        The number of subjects so far, and their cost.
    stop : str or None
        Why the study has ended; see `Study.stop`.
    best : Arm or None
        The formula that later batches are expected to use. It and the fields below are None until
        the rows allow an estimate.
    se, target_se : float or None
        The pooled standard error, and the one that meets the goal unless that is only a budget.
    completed : float or None
        The share that is reached of the target precision, or of the budget if that is larger.
    remaining_rows, remaining_cost : int, float, or None
        The expected further subjects, and their cost.
    disagreeing_formulas : tuple of Arm
        Two formulas whose estimates differ significantly; otherwise empty.
    batches : tuple of StudyBatch
        Each batch, with its rows, columns and formula.
    """

    goal: Goal
    rows: int
    spent: float
    stop: str | None = None
    best: Arm | None = None
    se: float | None = None
    target_se: float | None = None
    completed: float | None = None
    remaining_rows: int | None = None
    remaining_cost: float | None = None
    disagreeing_formulas: tuple[Arm, ...] = ()
    batches: tuple[StudyBatch, ...] = ()
    record: StudyRecord = field(compare=False, repr=False)

    def draw(self) -> Drawing:
        """Draw the graph, with the current formula's variables highlighted."""
        roles = self.best.formula.roles if self.best else ()
        return draw_dag(self.record.dag, *roles)

    def _collect_fields(self) -> dict[str, Any]:
        return get_field_values(self, "record")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Study(BatchPlots, Estimate):
    """The result of `run_study`, or of `estimate` on a pilot file: an Estimate from every batch.

    `formula`, `covariates`, `mediators`, `used`, `weighting` and `balance` are those of `best`.

    Attributes
    ----------
    best : Arm
        The formula of least estimated cost × variance. It has no certificate.
    spent : float
        The cost of all batches.
    goal : Goal or None
        The study's goal; None for a pilot without one.
    target_se : float or None
        The standard error that meets the goal, unless that is only a budget.
    stop : str or None
        "goal" if the precision was reached; "budget", "visits", "rows" or "limit", whichever was
        exhausted; "clusters" or "weak" if the goal needs new clusters or a stronger instrument;
        "paused" while the study is in progress; None without a goal.
    batches : list of StudyBatch
        Each batch, with its rows, columns and formula.
    formulas : tuple of FormulaShare
        The arms that are pooled, by descending share.
    """

    best: Arm
    spent: float
    goal: Goal | None
    target_se: float | None
    stop: str | None
    batches: list[StudyBatch]
    formulas: tuple[FormulaShare, ...]

    def to_frame(self) -> pd.DataFrame:
        """Convert the batches to a table.

        Returns
        -------
        pandas.DataFrame
            One row for each batch.
        """
        records = [
            batch.to_dict() | {"formula": batch.formula and str(batch.formula)}
            for batch in self.batches
        ]
        return pd.DataFrame(records)

    def _collect_fields(self) -> dict[str, Any]:
        return Estimate._collect_fields(self) | {"batches": tuple(self.batches)}

    def __repr__(self) -> str:
        summary = Estimate.__repr__(self).removeprefix("<Estimate").removesuffix(">")
        return f"<Study{summary} in {len(self.batches)} batches, for {self.spent:,.2f}>"
