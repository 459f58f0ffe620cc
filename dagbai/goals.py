"""What a study must achieve."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from dagbai.exceptions import SettingError
from dagbai.validation import ErrorRate, Probability, validate_value

DEFAULT_ALPHA = 0.05
_Magnitude = Annotated[float, Meta(gt=1e-60, lt=1e60, description="a finite number above 0")]
_Effect = Annotated[float, Meta(gt=-1e60, lt=1e60, description="a finite number")]


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """A standard error; or an effect to detect, by a two-sided test at `alpha`; or a budget.

    An adaptive study may have a budget beside another goal, and ends at whichever it reaches first.
    """

    se: float | None = None
    budget: float | None = None
    effect: float | None = None
    power: float | None = None
    alpha: float = DEFAULT_ALPHA

    def __post_init__(self) -> None:
        names = [k for k in ("se", "effect", "power") if getattr(self, k) is not None]
        if names not in (["se"], ["effect", "power"]) and (names or self.budget is None):
            raise SettingError(
                "A study needs one goal: se, or budget, or effect with power; "
                f"got {', '.join(names) or 'none'}."
            )
        constraints = {"se": _Magnitude, "budget": _Magnitude, "effect": _Effect}
        for name, annotation in (constraints | {"power": Probability, "alpha": ErrorRate}).items():
            if (value := getattr(self, name)) is not None or name == "alpha":
                object.__setattr__(self, name, validate_value(name, value, annotation))
        if self.effect is not None and self.power is not None:
            validate_value("|effect|", abs(self.effect), _Magnitude)
            if self.power <= self.alpha:
                raise SettingError(f"power must exceed alpha={self.alpha}; got {self.power}.")

    def convert_to_link_scale(self, scale: str) -> "Goal":
        """Return the goal with a ratio replaced by its logarithm, which is what `se` concerns."""
        if scale == "difference" or self.effect is None:
            return self
        if self.effect <= 0 or self.effect == 1:
            raise SettingError(
                f"With scale={scale!r}, effect must be above 0 and other than 1; got {self.effect}."
            )
        return replace(self, effect=math.log(self.effect))

    def convert_from_link_scale(self, scale: str) -> "Goal":
        if scale == "difference" or self.effect is None:
            return self
        return replace(self, effect=math.exp(self.effect))

    @property
    def has_precision_target(self) -> bool:
        return self.se is not None or self.effect is not None
