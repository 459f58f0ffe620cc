"""What a result assumes in place of data, and how much each assumption matters."""

from dataclasses import dataclass
from typing import Any

from dagbai.arms.arm import Arm
from dagbai.models.assumptions import Assumption
from dagbai.results.serialization import Serializable, get_field_values


class AssumedFields(Serializable):
    """A result whose `record` has the settings that say whether its figures are assumed."""

    __slots__ = ()
    record: Any

    @property
    def assumed(self) -> bool:
        """Whether the figures come from a model or a simulator, and not from real subjects."""
        return self.record.settings.is_assumed

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        """The values that the figures are assumed from, if they are a graph's."""
        return self.record.settings.assumptions

    def _collect_fields(self) -> dict[str, Any]:
        properties = {"assumed": self.assumed, "assumptions": self.assumptions}
        return get_field_values(self, "record") | properties


@dataclass(frozen=True, slots=True, kw_only=True)
class RangeEffect(Serializable):
    """The plan at each end of one range, with every other range at its midpoint.

    Attributes
    ----------
    assumption : Assumption
        The range.
    at_low, at_high : float
        The value of `Sensitivity.measure` at its ends.
    best_at_low, best_at_high : Arm
        The best formula at its ends.
    """

    assumption: Assumption
    at_low: float
    at_high: float
    best_at_low: Arm
    best_at_high: Arm


@dataclass(frozen=True, slots=True, kw_only=True)
class Sensitivity(Serializable):
    """How a plan depends on the assumptions that are ranges.

    Attributes
    ----------
    worst_regret : float
        The formula's largest relative excess cost, within the ranges, over the best one there.
    measure : str
        "subjects" for the number needed; under a budget, "se".
    effects : tuple of RangeEffect
        One for each range, the most influential first.
    pilot_saving : float
        The most that knowing the true values after `pilot_rows` subjects could save.
    pilot_rows, pilot_extra_cost : int, float
        The size of a pilot that measures the rival in that case too, and the price of those
        further measurements. Its rows count in the study.
    pilot_pays : bool
        Whether `pilot_saving` exceeds `pilot_extra_cost`.
    """

    worst_regret: float
    measure: str
    effects: tuple[RangeEffect, ...]
    pilot_saving: float
    pilot_rows: int
    pilot_extra_cost: float
    pilot_pays: bool
