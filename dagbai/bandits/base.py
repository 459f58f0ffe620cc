"""The interface of a bandit algorithm: its requests and its ranking."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family

EvidenceT_contra = TypeVar("EvidenceT_contra", contravariant=True)


@dataclass(frozen=True, slots=True)
class BanditRequest:
    """Measure `row_count` new subjects for `arms`, then refit them. A count of 0 only refits."""

    row_count: int
    arms: tuple[Arm, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmRank:
    """An arm's variance, and its cost × variance over the best arm's, with bounds on that ratio."""

    variance: float | None = None
    variance_low: float | None = None
    variance_high: float | None = None
    ratio: float | None = None
    low: float = 0.0
    high: float = math.inf
    rows: int = 0
    status: str = "open"
    """One of "best", "open", "resolved" (at most ε better than the leader) and "beaten"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking:
    """The leader, with a bound on its relative excess cost over the best arm at equal precision."""

    best: Arm
    regret_bound: float
    certified: bool
    ranks: Mapping[Arm, ArmRank]


class Bandit(Protocol[EvidenceT_contra]):
    @property
    def arms(self) -> Collection[Arm]:
        """The arms that a later request may contain."""

    def add_arm(self, arm: Arm) -> None:
        """Add an arm, at any time."""

    def add_family(self, family: Family) -> None:
        """Add a family of arms that is too large to enumerate, at any time."""

    def remove_arm(self, arm: Arm) -> None:
        """Remove an arm that was found to be unusable."""

    def ask(self) -> BanditRequest | None:
        """Return the next request, or None once the leader is certified or no arm is left."""

    def tell(self, row_count: int, evidence: Mapping[Arm, EvidenceT_contra | None]) -> None:
        """Record `row_count` new subjects, and each refitted arm's evidence (None if too few)."""

    def get_ranking(self) -> Ranking | None:
        """Return the current ranking, valid at any stopping time; None until an arm can lead."""
