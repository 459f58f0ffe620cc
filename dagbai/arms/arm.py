"""Arms: formulas for the effect, each with its cost per subject."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

from dagbai.costs import Prices
from dagbai.display import Tabular
from dagbai.graph.dag import Nodes
from dagbai.identification.formula import Formula
from dagbai.identification.registry import build_formula

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False)
class Arm:
    """A formula for the effect, with its cost per subject.

    Parameters
    ----------
    formula : Formula
        The identifying formula.
    cost : float, default 1.0
        Cost of one subject, including the base price.
    estimator : str, optional
        Name of the estimator, if the formula has several.

    Attributes
    ----------
    kind : str
        The formula's kind, such as "adjustment", "frontdoor", "frontdoor-adjusted",
        "instrument" or "custom".
    covariates, mediators, instruments : frozenset of str
        The measured nodes, by role.
    nodes : frozenset of str
        All measured nodes, excluding the treatment and the outcome.
    """

    formula: Formula
    cost: float = 1.0
    estimator: str | None = None

    def __hash__(self) -> int:
        # Hashing the node sets directly saves a Python call in the bandits' loops. The value is
        # not cached, because string hashes differ between processes.
        formula = self.formula
        return hash(
            (formula.covariates, formula.mediators, formula.instruments, self.cost, self.estimator)
        )

    @classmethod
    def from_prices(cls, formula: Formula, prices: Prices) -> Arm:
        return cls(formula=formula, cost=prices.compute_unit_cost(formula.nodes))

    @property
    def kind(self) -> str:
        return self.formula.kind

    @property
    def covariates(self) -> Nodes:
        return self.formula.covariates

    @property
    def mediators(self) -> Nodes:
        return self.formula.mediators

    @property
    def instruments(self) -> Nodes:
        return self.formula.instruments

    @property
    def nodes(self) -> Nodes:
        """The nodes to measure, excluding the treatment and the outcome."""
        return self.formula.nodes

    @property
    def is_custom(self) -> bool:
        return self.kind == "custom"

    @property
    def sort_key(self) -> tuple[float, int, list[str], list[str]]:
        """The key that sorts arms by ascending cost, with deterministic tie-breaking."""
        return (
            self.cost,
            len(self.nodes),
            sorted(self.mediators | self.instruments),
            sorted(self.covariates),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "covariates": sorted(self.covariates),
            "mediators": sorted(self.mediators),
            "instruments": sorted(self.instruments),
            "cost": self.cost,
            "estimator": self.estimator,
        }

    def __str__(self) -> str:
        if self.is_custom:
            return f"{self.estimator} on {self.formula}"
        return f"{self.formula} ({self.estimator})" if self.estimator else str(self.formula)

    def __repr__(self) -> str:
        return f"<Arm: {self}; {self.cost:g} a subject>"


def sort_by_distance(arms: Iterable[Arm], centre: Arm) -> list[Arm]:
    """Sort arms by the number of nodes in which they differ from `centre`."""
    return sorted(
        arms, key=lambda arm: (len(arm.nodes ^ centre.nodes), arm.sort_key, arm.estimator or "")
    )


@dataclass(frozen=True, repr=False)
class ArmList(Tabular, Sequence[Arm]):
    """An immutable sequence of arms, in ascending order of cost.

    Parameters
    ----------
    arms : tuple of Arm
        The arms.
    complete : bool, default True
        False if the enumeration stopped at a limit.
    reason : str, optional
        Why the list is empty or incomplete, or why the graph implies a zero effect.
    """

    arms: tuple[Arm, ...]
    complete: bool = True
    reason: str | None = None

    @overload
    def __getitem__(self, index: int) -> Arm: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Arm]: ...
    def __getitem__(self, index: int | slice) -> Arm | Sequence[Arm]:
        return self.arms[index]

    def __iter__(self) -> Iterator[Arm]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with one row per arm."""
        import pandas as pd

        columns = list(Arm(formula=build_formula()).to_dict())
        return pd.DataFrame([arm.to_dict() for arm in self], columns=columns)

    def __repr__(self) -> str:
        prices = f", from {self[0].cost:g} to {self[-1].cost:g} a subject" if self else ""
        return f"<ArmList of {len(self)}{prices}{'. ' + self.reason if self.reason else ''}>"
