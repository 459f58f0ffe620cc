"""The interface that each kind of formula implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.enumeration import enumerate_relevant_sets
from dagbai.graph.question import Question
from dagbai.graph.separators import Separators
from dagbai.identification.formula import Formula

EnumerationMode = Literal["minimal", "all", "candidates"]
"""The "candidates" are the formulas worth racing: those that the graph does not exclude."""


@dataclass(frozen=True)
class CovariateFamily:
    """The valid formulas that differ from `template` only in their covariates."""

    template: Formula
    separators: Separators
    """The valid covariate sets."""
    dag: Dag
    targets: Nodes
    """A covariate is irrelevant unless it is d-connected to these nodes in `dag`."""
    boundary_nodes: Nodes = EMPTY_NODES
    """A covariate that is connected to `targets` only through these nodes is never searched."""

    def build_formula(self, covariates: Nodes) -> Formula:
        return replace(self.template, covariates=covariates)

    def enumerate_formulas(self, mode: EnumerationMode) -> Iterator[Formula]:
        """Yield the family's formulas. The candidates are those with no irrelevant covariate."""
        separators = self.separators
        if mode == "minimal":
            return map(self.build_formula, separators.iter_minimal())
        if mode == "all":
            return map(self.build_formula, separators.iter_all())
        relevant_sets = enumerate_relevant_sets(
            self.dag,
            self.targets,
            separators.find_separator,
            separators.required,
            separators.candidates,
        )
        return (self.build_formula(covariates) for covariates, _ in relevant_sets)


class IdentificationStrategy(ABC):
    """The graphical criterion of one kind of formula.

    A subclass must set `kind` and `noun`, and implement `enumerate_formulas` and `find_violation`.
    """

    kind: ClassVar[str]
    """The value of the `kinds` option that selects the strategy, and of its formulas' `kind`."""
    noun: ClassVar[str]
    """The singular noun for a formula in messages, such as "adjustment set"."""
    supports_continuous_treatment: ClassVar[bool] = False
    is_searchable: ClassVar[bool] = False
    """Whether `iter_families` covers every candidate, so that a pilot can search locally."""
    supports_dominance: ClassVar[bool] = False
    """Whether the strategy has one family, that of the adjustment sets, whose asymptotic
    variances the graph orders. Enables the frontier, and the optimal and the cheapest set."""

    def supports_question(self, question: Question) -> bool:
        """Return whether a valid formula of this kind estimates what `question` asks for."""
        return question.estimand != "late"

    @abstractmethod
    def enumerate_formulas(self, dag: Dag, mode: EnumerationMode) -> Iterator[Formula]:
        """Yield valid formulas lazily, in a deterministic order.

        Each must measure all of `dag.required` and only nodes in `dag.observed`.
        """

    @abstractmethod
    def find_violation(self, dag: Dag, formula: Formula) -> str | None:
        """Return a clause that says how `formula` violates the criterion, or None if it is valid.

        `registry.find_violation` has already checked the measurement constraints.
        """

    def find_sufficient_nodes(self, dag: Dag) -> Nodes | None:
        """Return the nodes of one valid formula, or None if there is no formula."""
        formula = next(self.enumerate_formulas(dag, "minimal"), None)
        return None if formula is None else formula.nodes

    def find_usable_nodes(self, dag: Dag) -> Nodes:
        """Return a superset of the nodes that the candidates measure."""
        return EMPTY_NODES if self.find_sufficient_nodes(dag) is None else dag.observed

    def iter_families(self, dag: Dag) -> Iterator[CovariateFamily]:
        """Yield the families of covariate sets. Used only if `is_searchable`."""
        return iter(())
