"""The result of estimating an effect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from dagbai.arrays import Ints
from dagbai.diagnostics.balance import Balance, LevelWeights
from dagbai.display import Tabular
from dagbai.graph.dag import Dag, Nodes
from dagbai.graph.drawing import Drawing, draw_dag
from dagbai.inference.intervals import compute_critical_value
from dagbai.results.assumptions import AssumedFields
from dagbai.results.selection import Disagreement
from dagbai.sequential.survival_curves import SurvivalCurve
from dagbai.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, slots=True, kw_only=True)
class LevelMean:
    """The outcome's mean if every subject received one treatment level.

    Attributes
    ----------
    level : str
        The treatment level.
    mean, se : float
        The point estimate and its standard error.
    low, high : float
        The limits of the confidence interval.
    """

    level: str
    mean: float
    se: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class EstimateRecord:
    """The inputs of an estimate's plots and report. It contains no subject-level data.

    Attributes
    ----------
    dag : Dag
        The causal graph.
    settings : Settings
        The options of the estimate.
    repeats : int or None
        The number of splits into folds, if it was given.
    overlap : mapping of str to array
        For each treatment level, a histogram of the fitted propensity of the last level.
    estimator_description : str
        The estimator as a noun phrase for the methods paragraph.
    missing_counts : mapping of str to int
        The number of missing values of each incomplete node.
    is_selected : bool
        Whether a race selected the formula.
    """

    dag: Dag
    settings: Settings
    repeats: int | None
    overlap: Mapping[str, Ints]
    estimator_description: str
    missing_counts: Mapping[str, int]
    is_selected: bool


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Estimate(Tabular, AssumedFields):
    """The result of `estimate`: an effect with its standard error and confidence interval.

    Attributes
    ----------
    effect : float
        The point estimate.
    se : float
        Its standard error; for a ratio, that of its logarithm.
    scale : str
        "difference", "ratio" or "odds-ratio".
    low, high : float
        The limits of the confidence interval.
    level : float
        The confidence level.
    rows : int
        The number of rows read.
    used : int
        The number of rows in which the treatment and all the formula's variables are observed.
    contrast : str
        A description of the estimand.
    formula : str
        A description of the formula.
    covariates, mediators, instruments : frozenset of str
        The formula's nodes.
    notes : tuple of str
        Counts and assumptions on which the result depends.
    means : tuple of LevelMean
        The outcome's mean under each treatment level. Empty for a slope.
    weighting : tuple of LevelWeights
        Each level's effective sample size and largest weight. Empty unless the estimator weights
        by the inverse propensity.
    balance : tuple of Balance
        The standardised mean difference of each covariate column or category, before and after
        weighting. Like `weighting`, it is from the last split into folds.
    balance_reason : str or None
        Why `balance` is empty.
    clusters : int or None
        The number of clusters.
    first_stage_f : float or None
        The robust F statistic of an instrument's effect on the treatment.
    curves : tuple of SurvivalCurve
        For a survival outcome, the adjusted curve of each treatment level, from the last split.
    disagreement : Disagreement or None
        Two formulas whose estimates differ significantly, which contradicts the graph.
    assumed, assumptions : as in Selection
        Whether the subjects are simulated, and from which values.
    record : EstimateRecord
        The inputs of the plots and the report.
    """

    effect: float
    se: float
    low: float
    high: float
    level: float
    rows: int
    used: int
    contrast: str
    formula: str
    covariates: Nodes
    mediators: Nodes
    instruments: Nodes
    scale: str
    clusters: int | None
    first_stage_f: float | None
    curves: tuple[SurvivalCurve, ...]
    notes: tuple[str, ...]
    means: tuple[LevelMean, ...]
    weighting: tuple[LevelWeights, ...]
    balance: tuple[Balance, ...]
    balance_reason: str | None
    disagreement: Disagreement | None
    record: EstimateRecord = field(compare=False)

    def draw(self) -> Drawing:
        """Draw the graph, with the formula's variables highlighted.

        Returns
        -------
        Drawing
            An SVG image, which a notebook displays and `save` writes.
        """
        return draw_dag(self.record.dag, self.covariates, self.mediators, self.instruments)

    def plot_balance(self, axes: Axes | None = None) -> Axes:
        """Plot the absolute standardised mean differences, before and after weighting.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import estimate as plots

        points = [plots.BalancePoint(each.name, each.before, each.after) for each in self.balance]
        return plots.plot_balance(axes, points)

    def plot_overlap(self, axes: Axes | None = None) -> Axes:
        """Plot the fitted propensities, by treatment level.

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

    def plot_survival(self, axes: Axes | None = None) -> Axes:
        """Plot the adjusted survival curves, with pointwise intervals.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import estimate as plots

        dag, z = self.record.dag, compute_critical_value(self.level)
        curves = {
            f"{dag.treatment} = {each.level}": (
                each.times,
                each.survival,
                [z * se for se in each.se],
            )
            for each in self.curves
        }
        return plots.plot_survival(axes, dag.get_columns(dag.outcome)[0], curves)

    def to_frame(self) -> pd.DataFrame:
        """Convert the estimate to a table.

        Returns
        -------
        pandas.DataFrame
            One row, without `notes` and the results by level or by covariate.
        """
        omitted = [
            "notes",
            "means",
            "weighting",
            "balance",
            "balance_reason",
            "curves",
            "assumptions",
        ]
        disagreement = self.disagreement and str(self.disagreement)
        return pd.DataFrame([self.to_dict() | {"disagreement": disagreement}]).drop(columns=omitted)

    def __repr__(self) -> str:
        warning = "; two formulas disagree, so it may be biased" if self.disagreement else ""
        warning += "; simulated" if self.assumed else ""
        return (
            f"<Estimate of {self.contrast}: {self.effect:.4g} (se {self.se:.3g}; "
            f"{100 * self.level:g}% interval {self.low:.4g} to {self.high:.4g}); "
            f"{self.formula}; {self.rows:,} rows{warning}>"
        )
