"""The results of arm selection."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.bandits.base import Ranking
from dagbai.costs import Prices
from dagbai.display import Tabular
from dagbai.graph.dag import Dag
from dagbai.graph.drawing import Drawing, draw_dag
from dagbai.results.assumptions import AssumedFields
from dagbai.results.serialization import Serializable, get_field_values
from dagbai.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABELLED_ARMS = 6  # plots label these by their row in the table of arms


@dataclass(frozen=True, kw_only=True, repr=False)
class ArmResult(Serializable, Arm):
    """An arm with its estimates from the pilot.

    Attributes
    ----------
    formula, cost, estimator : as in Arm
        The formula, the cost per subject and the estimator's name.
    variance : float or None
        The asymptotic variance per recruited subject.
    variance_low, variance_high : float or None
        Confidence bounds on `variance`, from the algorithms that bound each arm separately.
    ratio : float or None
        Cost × variance relative to the best arm's, on the subjects that the two share.
    low, high : float
        Confidence bounds on `ratio`.
    rows : int
        The number of subjects on which the arm was evaluated.
    status : str
        "best", "open", "resolved" (not better by more than ε), "beaten" or "excluded".
    reason : str or None
        Why the arm is excluded.
    """

    variance: float | None = None
    variance_low: float | None = None
    variance_high: float | None = None
    ratio: float | None = None
    low: float = 0.0
    high: float = math.inf
    rows: int = 0
    status: str
    reason: str | None = None

    @classmethod
    def from_arm(cls, arm: Arm, **estimates: Any) -> ArmResult:
        """Return `arm` with the other fields set from `estimates`."""
        return cls(**vars(arm), **estimates)

    def to_arm(self) -> Arm:
        """Return the arm without its estimates, as it is keyed in a ranking."""
        return Arm(**{arm_field.name: getattr(self, arm_field.name) for arm_field in fields(Arm)})

    def _collect_fields(self) -> dict[str, Any]:
        return Arm.to_dict(self) | get_field_values(self, *(item.name for item in fields(Arm)))

    def __repr__(self) -> str:
        variance = "" if self.variance is None else f", variance {self.variance:.4g}"
        return f"<Arm: {self}; {self.cost:g} a subject{variance}; {self.status}>"


def _count_open_arms(arms: Sequence[ArmResult]) -> int:
    return sum(arm.status == "open" for arm in arms)


def rank_arms(ranking: Ranking) -> tuple[ArmResult, ...]:
    """Return the arms of `ranking`, sorted by status and then by cost × variance."""
    results = [ArmResult.from_arm(arm, **asdict(rank)) for arm, rank in ranking.ranks.items()]
    status_order = {"best": 0, "beaten": 2}
    results.sort(
        key=lambda arm: (status_order.get(arm.status, 1), arm.ratio or math.inf, arm.sort_key)
    )
    return tuple(results)


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """The state of a pilot after a batch, as passed to the `progress` callback.

    Attributes
    ----------
    rows : int
        The number of subjects so far.
    spent : float
        The cost so far.
    arms : tuple of ArmResult
        The arms, the leader first; empty until some arm can be estimated.
    regret_bound : float
        The upper confidence bound on the leader's relative excess cost.
    """

    rows: int
    spent: float
    arms: tuple[ArmResult, ...]
    regret_bound: float

    @classmethod
    def from_ranking(cls, rows: int, spent: float, ranking: Ranking | None) -> Progress:
        """Return the state after `rows` subjects that cost `spent`, given their `ranking`."""
        if ranking is None:
            return cls(rows=rows, spent=spent, arms=(), regret_bound=math.inf)
        return cls(
            rows=rows, spent=spent, arms=rank_arms(ranking), regret_bound=ranking.regret_bound
        )

    @property
    def rivals(self) -> int:
        """The number of arms whose status is "open"."""
        return _count_open_arms(self.arms)


@dataclass(frozen=True, slots=True, kw_only=True)
class Disagreement(Serializable):
    """Two formulas' estimates, which differ only by sampling error if the graph is correct.

    Attributes
    ----------
    arms : tuple of two Arm
        The formulas.
    effects : tuple of two float
        Their estimates.
    se : float
        The standard error of the difference.
    p : float
        The p-value, corrected for the number of pairs tested.
    """

    arms: tuple[Arm, Arm]
    effects: tuple[float, float]
    se: float
    p: float

    def __str__(self) -> str:
        pairs = zip(self.arms, self.effects, strict=True)
        first, second = (f"'{arm}' gives {effect:.3g}" for arm, effect in pairs)
        return f"{first} and {second}; their difference has standard error {self.se:.2g}"


@dataclass(frozen=True)
class Record:
    """The inputs of the plots and the report. It contains no subject-level data.

    Attributes
    ----------
    dag : Dag
        The causal graph.
    prices : Prices
        The measurement costs.
    settings : Settings
        The options of the selection.
    history : sequence of (int, float, Ranking or None)
        The cumulative row count, the cumulative cost and the ranking after each batch.
    spending : mapping of str or None to float
        The pilot's cost by item; the key None is the base price.
    overlap : mapping of str to array
        For each treatment level, a histogram of the fitted propensity of the last level.
    estimator_description : str or None
        The best arm's estimator as a noun phrase for the methods paragraph, such as "augmented
        inverse probability weighting".
    is_existing_data : bool
        Whether the rows are from a table used without a budget, so that nothing was spent on them.
    """

    dag: Dag
    prices: Prices
    settings: Settings
    history: Sequence[tuple[int, float, Ranking | None]]
    spending: Mapping[str | None, float]
    overlap: Mapping[str, Ints]
    estimator_description: str | None = None
    is_existing_data: bool = False

    @property
    def row_noun(self) -> str:
        """What the rows are, in the plural."""
        if self.settings.simulated:
            return "simulated subjects"
        return "existing rows" if self.is_existing_data else "pilot subjects"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Selection(Tabular, AssumedFields):
    """The result of `select`: the arm of least estimated cost × variance, with its guarantee.

    Attributes
    ----------
    best : ArmResult
        The selected arm.
    arms : tuple of ArmResult
        Every arm evaluated, the best first.
    certified : bool
        Whether, with probability 1 - δ, `best` has at most 1 + ε times the least cost × variance.
    complete : bool
        Whether every arm that the graph does not rule out was evaluated.
    regret_bound : float
        The upper confidence bound on the relative excess cost of `best`, certified or not.
    spent : float
        The cost of the pilot; for existing data, the price of the rows and columns used.
    rows : int
        The number of subjects in the pilot.
    stop : str
        Why the pilot ended: "certified"; "rows", "budget", "visits" or "limit", whichever was
        exhausted; or "paused".
    buy : mapping of str to float
        The items and bundles that `best` needs, with their prices, excluding the base price.
    contrast : str or None
        A description of the estimand.
    epsilon, delta : float
        The tolerance ε and the error probability δ.
    absolute : bool
        Whether ε is in units of cost × variance, rather than relative.
    notes : tuple of str
        Counts and assumptions on which the result depends.
    disagreement : Disagreement or None
        A pair of arms whose estimates differ significantly, which prevents certification.
    assumed, assumptions : bool, tuple of Assumption
        Whether the subjects are simulated, and the graph's values if they follow those. The other
        fields then describe the simulated population, and say nothing of a real one.
    record : Record
        The inputs of the plots and the report.
    """

    best: ArmResult
    arms: tuple[ArmResult, ...]
    certified: bool
    complete: bool
    regret_bound: float
    spent: float
    rows: int
    stop: str
    buy: Mapping[str, float]
    contrast: str | None
    epsilon: float
    delta: float
    absolute: bool
    notes: tuple[str, ...]
    disagreement: Disagreement | None = None
    record: Record = field(compare=False)

    @property
    def rivals(self) -> int:
        """The number of arms whose status is "open"."""
        return _count_open_arms(self.arms)

    def draw(self) -> Drawing:
        """Draw the graph, with the best arm's variables highlighted.

        Returns
        -------
        Drawing
            An SVG image, which a notebook displays and `save` writes.
        """
        return draw_dag(self.record.dag, *self.best.formula.roles)

    def plot_costs(self, axes: Axes | None = None) -> Axes:
        """Plot each arm's cost against its variance, with lines of equal cost × variance.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        # Each variance is derived from the paired ratio, which is what the algorithm compares.
        best_loss = self.best.cost * (self.best.variance or np.nan)
        points = []
        for number, arm in enumerate(self.arms, 1):
            if arm.ratio and arm.variance:
                label = str(number) if number <= MAX_LABELLED_ARMS else ""
                variance = best_loss * arm.ratio / arm.cost
                points.append(plots.ArmPoint(arm.cost, variance, arm.status, label))
        return plots.plot_costs(axes, points)

    def plot_race(self, axes: Axes | None = None) -> Axes:
        """Plot each rival's lower bound on `ratio` against the number of subjects.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        lines = []
        for number, arm in enumerate(self.arms[1:], 2):
            if points := _list_lower_bounds(arm.to_arm(), self.record):
                label = f"arm {number}" if number <= MAX_LABELLED_ARMS else ""
                lines.append((label, np.array(points)))
        threshold = None if self.absolute else 1 / (1 + self.epsilon)
        return plots.plot_race(axes, lines, threshold, self.record.row_noun)

    def plot_spending(self, axes: Axes | None = None) -> Axes:
        """Plot the pilot's cost by item; for existing data, the price of the rows used.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        base_label = "base price" if self.record.is_existing_data else "recruitment"
        bars = [
            plots.SpendingBar(item or base_label, amount, item is None or item in self.buy)
            for item, amount in self.record.spending.items()
        ]
        return plots.plot_spending(axes, bars, self.record.row_noun)

    def plot_overlap(self, axes: Axes | None = None) -> Axes:
        """Plot the best arm's fitted propensities, by treatment level.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        return plots.plot_overlap(axes, self.record.dag.assigned_node, self.record.overlap)

    def plot_precision(self, axes: Axes | None = None) -> Axes:
        """Plot the best arm's standard error against the main study's budget.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        best = self.best
        losses = {"best arm": best.cost * best.variance} if best.variance else {}
        return plots.plot_precision(axes, losses, 10 * self.spent or 1e4 * best.cost)

    def to_frame(self) -> pd.DataFrame:
        """Convert the arms to a table.

        Returns
        -------
        pandas.DataFrame
            One row for each arm, the best first.
        """
        return pd.DataFrame([arm.to_dict() for arm in self.arms])

    def __repr__(self) -> str:
        status = "certified" if self.certified else "not certified"
        bound = f"regret at most {self.regret_bound:.1%}".replace("at most inf%", "unbounded")
        usage = f"spent {self.spent:,.2f} on {self.rows:,} rows"
        if self.record.is_existing_data or self.assumed:
            usage = f"used {self.rows:,} {self.record.row_noun}"
        if self.assumed and not self.rows:
            return f"<Selection: {self.best}; {self.best.cost:g} a subject; assumed>"
        if self.assumed:
            status = "assumed"
        return (
            f"<Selection: {self.best}; {self.best.cost:g} a subject; {status}, {bound} at "
            f"delta={self.delta:g}; {usage}>"
        )


def _list_lower_bounds(arm: Arm, record: Record) -> list[tuple[int, float]]:
    """Return (row count, lower bound) for each batch that updated `arm`; NaN while it leads."""
    points = []
    previous_row_count = -1
    for row_count, _, ranking in record.history:
        rank = ranking.ranks.get(arm) if ranking else None
        if rank is None:
            continue
        if rank.status == "best":
            points.append((row_count, math.nan))
        elif rank.rows > previous_row_count or rank.status == "open":
            points.append((row_count, rank.low))
        previous_row_count = rank.rows
    return points
