"""The base class of every formula for an effect."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from dagbai.graph.dag import EMPTY_NODES, Nodes


@dataclass(frozen=True)
class Formula(ABC):
    """The nodes that a formula measures, by role. Each kind of formula is a subclass."""

    covariates: Nodes = EMPTY_NODES
    mediators: Nodes = EMPTY_NODES
    instruments: Nodes = EMPTY_NODES

    estimator_path: ClassVar[str]
    """The estimator's fitting function, as "module:function". It is named and not imported, so
    that listing formulas does not load NumPy."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """The key of the formula's strategy in `registry.STRATEGIES`."""

    @property
    def nodes(self) -> Nodes:
        """The nodes to measure, excluding the treatment and the outcome."""
        if self.mediators or self.instruments:
            return self.covariates | self.mediators | self.instruments
        return self.covariates

    @property
    def roles(self) -> tuple[Nodes, Nodes, Nodes]:
        return self.covariates, self.mediators, self.instruments

    @abstractmethod
    def __str__(self) -> str: ...


@dataclass(frozen=True)
class CustomFormula(Formula):
    """The nodes of a user's own estimator, as `covariates`, whatever their role in it."""

    @property
    def kind(self) -> str:
        return "custom"

    def __str__(self) -> str:
        return ", ".join(sorted(self.covariates)) or "treatment and outcome"
