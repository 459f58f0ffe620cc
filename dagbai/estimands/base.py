"""The interface of an estimand."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dagbai.arrays import Floats
from dagbai.data.column import Column
from dagbai.exceptions import DataError, quote_names


@dataclass(frozen=True, slots=True)
class EstimandSpec:
    """The estimand as the user stated it, before any row shows the treatment's levels."""

    treatment: str
    outcome: str
    contrast: Mapping[str, float] | None = None
    has_continuous_treatment: bool = False
    scale: str = "difference"
    estimand: str = "ate"
    assigned_node: str | None = None
    """The node whose levels sort a sample; by default, the treatment."""
    horizon: float | None = None
    summary: str = "risk"
    has_named_event: bool = False


@dataclass(frozen=True)
class Estimand(ABC):
    """A differentiable function of components, such as E[Y(x)] for each treatment level x.

    Estimators return a score for each component. The estimand is applied last, and its influence
    function follows by the delta method.
    """

    description: str
    levels: Floats
    """The treatment's values, in the order of the components."""
    labels: tuple[str, ...]

    @classmethod
    @abstractmethod
    def from_spec(cls, spec: EstimandSpec, treatment: Column, outcome: Column) -> Self | None:
        """Return the estimand for these columns, or None if `spec` asks for another class."""

    @abstractmethod
    def compute_value(self, components: Floats) -> float: ...

    @abstractmethod
    def compute_gradient(self, components: Floats) -> Floats: ...

    def compute_hessian(self, components: Floats) -> Floats:
        """Differentiate the gradient numerically. A linear estimand gives exactly 0."""
        steps = 1e-6 * np.abs(components) + 1e-100
        gradient = self.compute_gradient(components)
        changes = [self.compute_gradient(components - step) - gradient for step in np.diag(steps)]
        return -np.array(changes) / steps[:, None]

    @property
    def target_level(self) -> int | None:
        """The treatment level of the subjects whom the components average over; None for all."""
        return None

    def list_required_levels(self) -> list[int]:
        """Return the indices of the levels whose components the value depends on."""
        return list(range(len(self.levels)))


def describe_outcome(spec: EstimandSpec, outcome: Column) -> str:
    """Return the outcome's summary in words, or raise DataError if it has no mean."""
    name = spec.outcome
    if spec.horizon is not None:
        if spec.summary == "rmst":
            return f"the restricted mean time without {name} up to {spec.horizon:g}"
        return f"the risk of {name} by time {spec.horizon:g}"
    if outcome.labels is None or len(outcome.labels) < 2:
        return f"the mean of {name}"
    if len(outcome.labels) > 2:
        raise DataError(
            f"The outcome {name!r} has {len(outcome.labels)} categories: "
            f"{quote_names(outcome.labels, 6)}. Recode it as two categories; name a category in "
            "na_values if it is missing; or give the node type=continuous to average codes."
        )
    return f"the probability that {name} = {outcome.labels[1]}"
