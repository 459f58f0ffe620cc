"""The slope of the outcome in a continuous treatment."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dagbai.arrays import Floats
from dagbai.data.column import Column
from dagbai.estimands.base import Estimand, EstimandSpec, describe_outcome
from dagbai.exceptions import DataError, SettingError


@dataclass(frozen=True)
class Slope(Estimand):
    """The coefficient of a partially linear model, which is its only component."""

    @classmethod
    def from_spec(cls, spec: EstimandSpec, treatment: Column, outcome: Column) -> Self | None:
        if not spec.has_continuous_treatment:
            return None
        summary = describe_outcome(spec, outcome)
        if (spec.scale, spec.estimand) != ("difference", "ate"):
            raise SettingError(
                f"A continuous treatment has only a slope; got scale={spec.scale!r} and "
                f"estimand={spec.estimand!r}. Omit them, or compare two levels of the treatment."
            )
        if treatment.labels is not None or spec.contrast:
            raise DataError(
                f"The treatment {spec.treatment!r} has type=continuous, so it must hold numbers "
                "and takes no contrast. Remove the type to compare its levels."
            )
        description = f"the slope of {summary} in {spec.treatment}, under a partially linear model"
        return cls(description, np.zeros(1), ("any value",))

    def compute_value(self, components: Floats) -> float:
        return float(components[0])

    def compute_gradient(self, components: Floats) -> Floats:
        return np.ones(1)
