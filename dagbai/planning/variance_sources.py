"""The interface between planning and whatever supplies the arms' variances."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple, Protocol

from dagbai.arms.arm import Arm

INTERVAL_LEVEL = 0.9
INTERVAL_Z = NormalDist().inv_cdf((1 + INTERVAL_LEVEL) / 2)


class VarianceInterval(NamedTuple):
    value: float
    low: float
    high: float
    row_count: int
    """The rows that it was estimated from; 0 if it is assumed."""

    @classmethod
    def from_value(cls, value: float) -> "VarianceInterval":
        return cls(value, value, value, 0)


class LogRatio(NamedTuple):
    """The logarithm of one arm's variance over another's."""

    estimate: float
    standard_error: float
    low: float
    """A one-sided 95% lower bound, which also allows for bias."""


class VarianceSource(Protocol):
    """Asymptotic variances for each recruited subject. Methods return None for an unusable arm."""

    def prepare_arms(self, arms: Iterable[Arm]) -> None:
        """Announce arms before they are queried, so that work can be shared among them."""

    def estimate_variance(self, arm: Arm) -> VarianceInterval | None: ...

    def estimate_log_ratio(self, arm: Arm, reference: Arm) -> LogRatio | None: ...

    def describe_obstacle(self, arm: Arm) -> str | None:
        """Return why an arm has no variance."""

    def is_measured(self, arm: Arm) -> bool:
        """Return whether there is any information on all of an arm's nodes."""
