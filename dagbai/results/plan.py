"""A study plan: the sample size and budget that each candidate formula needs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.display import Tabular
from dagbai.goals import Goal
from dagbai.graph.dag import Nodes
from dagbai.models.assumptions import Assumption
from dagbai.planning.break_even import BreakEven
from dagbai.results.assumptions import Sensitivity
from dagbai.results.selection import ArmResult, Disagreement, Selection
from dagbai.results.serialization import Serializable, get_field_values
from dagbai.results.two_phase import SecondPhase

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALL_SAMPLE_SIZE = 200  # below this, a plan notes that the asymptotic variance is optimistic
BASELINE_NAMES = {
    "everything": "measure everything",
    "cheapest": "cheapest set",
    "optimal": "optimal set",
}
_DATA_FIELDS = (
    *("certified", "regret_bound", "delta", "absolute", "stop", "rows", "spent"),
    *("disagreement", "credited_subjects", "pilot_cost"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Option(Serializable):
    """The size of the main study under one arm.

    Attributes
    ----------
    role : str
        "best"; a rival that may be cheaper, which is "tied" if its estimated total cost is at most
        1 + ε times the best arm's, and otherwise "open"; or a baseline: "everything", "cheapest"
        or "optimal". In a two-phase plan, "one-phase" is the best arm without a second phase.
    arm : Arm
        The formula and its cost per subject.
    variance : float or None
        The asymptotic variance per recruited subject.
    rows : int
        The number of pilot rows from which `variance` was estimated.
    subjects, subjects_low, subjects_high : int or None
        The number of subjects to recruit, with its 90% confidence interval.
    budget, budget_low, budget_high : float or None
        The total cost, with its 90% confidence interval.
    se, se_low, se_high : float or None
        The standard error at `subjects`, with its 90% confidence interval.
    at_least : bool
        Whether `variance` is a lower bound, because some columns are absent from the pilot.
    net_saving : float or None
        For a baseline of a plan from a pilot file: its cost for the plan's precision, minus that
        of the plan and the pilot.
    reason : str or None
        Why the estimates are None.
    """

    role: str
    arm: Arm
    variance: float | None = None
    rows: int = 0
    subjects: int | None = None
    subjects_low: int | None = None
    subjects_high: int | None = None
    budget: float | None = None
    budget_low: float | None = None
    budget_high: float | None = None
    se: float | None = None
    se_low: float | None = None
    se_high: float | None = None
    at_least: bool = False
    net_saving: float | None = None
    reason: str | None = None

    @property
    def name(self) -> str:
        """The display name of `role`."""
        return BASELINE_NAMES.get(self.role, self.role)

    def _collect_fields(self) -> dict[str, Any]:
        return {"role": self.role} | self.arm.to_dict() | get_field_values(self, "arm")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Plan(Tabular, Serializable):
    """The result of `plan`: what to measure, on how many subjects, and at what cost.

    Attributes
    ----------
    best : ArmResult
        The selected arm.
    subjects, subjects_low, subjects_high : int
        The number of subjects to recruit, with its 90% confidence interval.
    budget, budget_low, budget_high : float
        The total cost, with its 90% confidence interval.
    se, se_low, se_high : float
        The standard error at `subjects`, with its 90% confidence interval.
    goal : Goal
        The requested standard error, budget, or effect and power.
    options : tuple of Option
        The best arm, the tied and open rivals, and the three baselines.
    break_even : tuple of BreakEven
        The price at which each item would enter or leave the plan.
    selection : Selection
        The result of the pilot that selected the arm.
    risks : mapping of str to float
        For a power goal with a binary outcome, the risk that is assumed under each treatment
        level; `se` is that at these risks. Otherwise empty.
    phases : int
        The number of phases that were allowed.
    phase1_variables : frozenset of str
        The nodes that all `subjects` have, which may include the treatment and the outcome.
    second_phase : SecondPhase or None
        The subsample and its variables, if `phases` is 2 and one pays. `best.cost`, `budget` and
        `phase2_subjects` are then expected values.
    two_phase_saving : float or None
        The one-phase cost over the two-phase cost. With one phase, it is from a shorter search,
        and is given only if a second would save 20% or more.
    clusters, cluster_size, cluster_cost : int, float, float, or None
        With `cluster`: the number of clusters that hold `subjects`, at the pilot's mean size; and
        the price of each, which is spread over its subjects in every cost.
    credited_subjects : int
        For a pilot file, the number of the best arm's subjects that its rows are worth. They are
        not in `subjects` and `budget`, and count in `se`. Otherwise 0.
    pilot_cost : float or None
        What a pilot file's rows cost.
    sensitivity : Sensitivity or None
        What the ranges among the assumptions imply. Without data, the fields above that end in
        `_low` and `_high` are the extremes within those ranges, and the others are at their
        midpoints.
    buy, certified, disagreement, assumed, assumptions : as in Selection
        The values of `selection`. An assumed plan is never certified.
    """

    best: ArmResult
    subjects: int
    subjects_low: int
    subjects_high: int
    budget: float
    budget_low: float
    budget_high: float
    se: float
    se_low: float
    se_high: float
    goal: Goal
    options: tuple[Option, ...]
    break_even: tuple[BreakEven, ...]
    selection: Selection
    risks: Mapping[str, float] = field(default_factory=dict)
    phases: int = 1
    phase1_variables: Nodes
    second_phase: SecondPhase | None = None
    two_phase_saving: float | None = None
    clusters: int | None = None
    cluster_size: float | None = None
    cluster_cost: float | None = None
    credited_subjects: int = 0
    pilot_cost: float | None = None
    sensitivity: Sensitivity | None = None

    @property
    def assumed(self) -> bool:
        return self.selection.assumed

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        return self.selection.assumptions

    @property
    def has_data(self) -> bool:
        """Whether the plan is from rows, real or simulated."""
        return bool(self.selection.rows)

    @property
    def buy(self) -> Mapping[str, float]:
        if self.second_phase is None:
            return self.selection.buy
        record = self.selection.record
        roles = {record.dag.treatment, record.dag.outcome}
        phases = self.phase1_variables, self.second_phase.variables
        return {
            i.name: i.cost for v in phases for i in record.prices.find_cheapest_cover(v - roles)
        }

    @property
    def phase2_subjects(self) -> int:
        """The expected number of subjects who have every variable."""
        return self.second_phase.subjects if self.second_phase else self.subjects

    def get_sampling_probabilities(self, frame: pd.DataFrame) -> Floats:
        """Return each subject's probability of being in phase 2.

        Parameters
        ----------
        frame : pandas.DataFrame
            The subjects, with the columns of `phase1_variables`.

        Returns
        -------
        numpy.ndarray
            One value for each row; all 1 if there is no second phase.
        """
        phase = self.second_phase
        return phase.compute_probabilities(frame) if phase else np.ones(len(frame))

    @property
    def certified(self) -> bool:
        return self.selection.certified and not (self.second_phase or self.assumed)

    @property
    def disagreement(self) -> Disagreement | None:
        return self.selection.disagreement

    @property
    def notes(self) -> tuple[str, ...]:
        """Counts and assumptions on which the plan depends."""
        notes = list(self.selection.notes)
        best, cheapest = self.options[0], self._find_cheapest_option()
        if self.phases == 2 and not self.second_phase:
            notes.append(
                "A second phase would save too little, so every subject has every variable."
            )
        elif self.phases == 1 and self.two_phase_saving:
            notes.append(
                f"A second phase would save {1 - 1 / self.two_phase_saving:.0%} or more: ask for "
                "it with phases=2 (--phases 2)."
            )
        if self.best.rows > self.selection.rows:
            notes.append(
                f"The race selected the formula; its variance is from all {best.rows:,} rows."
            )
        if cheapest is not best and self.has_data:
            notes.append(
                f"'{cheapest.arm}' looks cheaper, on {cheapest.rows:,} rows, but the race had "
                "insufficient evidence to select it. More rows or a smaller epsilon would "
                "resolve the comparison."
            )
        if self.risks:
            risks = ", ".join(f"{risk:.3g} under {label}" for label, risk in self.risks.items())
            notes.append(f"The power is for these risks, given the effect: {risks}.")
        if self.subjects + self.credited_subjects < SMALL_SAMPLE_SIZE:
            notes.append(
                "The plan uses the asymptotic variance. So few subjects give imprecise nuisance "
                "models, and may not reach the goal."
            )
        return tuple(notes)

    def _find_cheapest_option(self) -> Option:
        """Return the tied option estimated cheaper than the best by more than ε, else the best."""

        def compute_penalized_loss(option: Option) -> float:
            penalty = 1 + self.selection.epsilon if option.role == "tied" else 1
            return penalty * option.arm.cost * (option.variance or math.inf)

        candidates = [option for option in self.options if option.role in ("best", "tied")]
        return min(candidates, key=compute_penalized_loss)

    def plot_precision(self, axes: Axes | None = None) -> Axes:
        """Plot the standard error against the budget, for the plan and the baselines.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import pilot as plots

        losses = {}
        for option in self.options:
            if option.role not in ("tied", "open") and option.variance:
                label = f"{option.name} (lower bound)" if option.at_least else option.name
                losses[label] = option.arm.cost * option.variance
        relative_interval = self.se_low / self.se, self.se_high / self.se
        budget = self.budget + self.credited_subjects * self.best.cost
        return plots.plot_precision(axes, losses, budget, relative_interval)

    def plot_phase2_fraction(self, axes: Axes | None = None) -> Axes:
        """Plot the cost of the plan's precision against the share of subjects in phase 2.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from dagbai.plotting import two_phase as plots

        phase = self.second_phase
        fractions, ratios = phase.curve if phase else (np.empty(0), np.empty(0))
        one_phase_cost = self.budget * (self.two_phase_saving or 1)
        return plots.plot_phase2_fraction(axes, fractions, self.budget * ratios, one_phase_cost)

    def plot_sensitivity(self, axes: Axes | None = None) -> Axes:
        """Plot the study's size at the ends of each range, the most influential at the top.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        import dagbai.plotting.sensitivity as plots

        bars = [
            plots.RangeBar(e.assumption.subject, e.assumption.attribute, e.at_low, e.at_high)
            for e in (self.sensitivity.effects if self.sensitivity else ())
        ]
        if self.goal.budget:
            return plots.plot_sensitivity(axes, bars, self.se, "Standard error")
        return plots.plot_sensitivity(axes, bars, self.subjects, "Subjects needed")

    def to_frame(self) -> pd.DataFrame:
        """Convert the options to a table.

        Returns
        -------
        pandas.DataFrame
            One row for each option, the best first.
        """
        return pd.DataFrame([option.to_dict() for option in self.options])

    def _collect_fields(self) -> dict[str, Any]:
        properties = ("notes", "buy", "certified", "phase2_subjects")
        values = self.selection._collect_fields() | get_field_values(self, "selection")
        values |= {name: getattr(self, name) for name in properties}
        return {k: v for k, v in values.items() if self.has_data or k not in _DATA_FIELDS}

    def __repr__(self) -> str:
        status = "certified" if self.certified else "not certified"
        interval = f" ({self.subjects_low:,} to {self.subjects_high:,})"
        return (
            f"<Plan: {self.best}; {self.subjects:,} subjects"
            f"{interval if self.has_data or self.sensitivity else ''} for {self.budget:,.0f}; "
            f"se {self.se:.3g}; {'assumed' if self.assumed else status}>"
        )
