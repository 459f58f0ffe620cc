"""Conditional instruments (Brito and Pearl 2002; Henckel, Buttenschoen and Maathuis 2024).

Neither an instrument Z nor its covariates W may descend from the treatment X.

For a constant effect, W must d-separate Z from the outcome Y once the first edge of every causal
path is removed, and leave Z d-connected to X.

The effect among compliers needs more, so that every W gives the same estimand. Z must cause X, and
cause Y only through X; and W must be an adjustment set for the effects of Z on both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from dagbai.exceptions import quote_names
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.paths import describe_open_path, find_open_path
from dagbai.graph.question import Question
from dagbai.graph.separators import Separators
from dagbai.identification.base import CovariateFamily, EnumerationMode, IdentificationStrategy
from dagbai.identification.formula import Formula


@dataclass(frozen=True)
class InstrumentFormula(Formula):
    """The effect of `instruments` on the outcome over that on the treatment, given `covariates`."""

    estimator_path = "dagbai.estimators.instrumental:INSTRUMENTAL_VARIABLES"

    @property
    def kind(self) -> str:
        return "instrument"

    def __str__(self) -> str:
        noun = "instruments" if len(self.instruments) > 1 else "instrument"
        text = f"{noun} {', '.join(sorted(self.instruments))}"
        return f"{text} given {', '.join(sorted(self.covariates))}" if self.covariates else text


def build_conditioning_criterion(dag: Dag, instruments: Nodes) -> Separators:
    """Return the covariate sets that block the paths which `instruments` must not have."""
    candidates = dag.observed - dag.treatment_descendants - instruments
    if dag.question.estimand == "late":
        graph, near_nodes = dag.copy_without_edges(instruments), {dag.treatment, dag.outcome}
        candidates -= dag.find_descendants(instruments)
    else:
        graph = dag.copy_without_edges({dag.treatment}, dag.proper_causal_nodes)
        near_nodes = {dag.outcome}
    return Separators(
        graph,
        far_nodes=instruments,
        near_nodes=frozenset(near_nodes),
        candidates=candidates - dag.question.unavailable_nodes,
        required=dag.required - instruments,
    )


class InstrumentStrategy(IdentificationStrategy):
    """One family of covariate sets for each node that is an instrument."""

    kind = noun = "instrument"
    supports_continuous_treatment = True
    is_searchable = True

    def supports_question(self, question: Question) -> bool:
        return question.allows_instruments

    def enumerate_formulas(self, dag: Dag, mode: EnumerationMode) -> Iterator[Formula]:
        # Only the full listing has the instruments that are relevant through a collider alone.
        for family in _iter_separable_families(dag) if mode == "all" else self.iter_families(dag):
            yield from (each for each in family.enumerate_formulas(mode) if _is_relevant(dag, each))

    def find_violation(self, dag: Dag, formula: Formula) -> str | None:
        treatment, instruments, covariates = dag.treatment, formula.instruments, formula.covariates
        if formula.mediators:
            return "it has both instruments and mediators"
        if affected := formula.nodes & dag.treatment_descendants:
            return f"{min(affected)!r} is affected by {treatment!r}"
        if not dag.proper_causal_nodes:
            return f"there is no causal path from {treatment!r} to {dag.outcome!r}"
        if dag.question.estimand == "late":
            if cause := _find_complier_violation(dag, instruments):
                return cause
            if affected := covariates & dag.find_descendants(instruments):
                return f"the covariate {min(affected)!r} is affected by the instrument"
        criterion = build_conditioning_criterion(dag, instruments)
        if cause := describe_open_path(
            criterion.dag, instruments, criterion.near_nodes, covariates
        ):
            return cause
        if not _is_relevant(dag, formula):
            condition = f" given {quote_names(sorted(covariates))}" if covariates else ""
            return f"{quote_names(sorted(instruments))} is independent of {treatment!r}{condition}"
        return None

    def find_usable_nodes(self, dag: Dag) -> Nodes:
        nodes = EMPTY_NODES
        for family in self.iter_families(dag):
            criterion = family.separators
            indispensable = criterion.find_indispensable_nodes()
            connected = family.dag.copy_without_edges(indispensable).find_connected_component(
                family.targets, EMPTY_NODES
            )
            nodes |= family.template.nodes | indispensable | criterion.candidates & connected
        return nodes

    def iter_families(self, dag: Dag) -> Iterator[CovariateFamily]:
        """Yield the families whose covariates nearest to the outcome leave the instrument relevant.

        If those do not, no ancestors do (van der Zander, Textor and Liśkiewicz 2015).
        """
        for family in _iter_separable_families(dag):
            if _is_relevant(dag, next(family.enumerate_formulas("minimal"))):
                yield family


def _iter_separable_families(dag: Dag) -> Iterator[CovariateFamily]:
    question = dag.question
    nodes = dag.observed - dag.treatment_descendants - question.unavailable_nodes
    for node in sorted(nodes & (question.instruments or nodes) if dag.proper_causal_nodes else ()):
        instruments = frozenset([node])
        if question.estimand == "late" and _find_complier_violation(dag, instruments):
            continue
        criterion = build_conditioning_criterion(dag, instruments)
        if next(criterion.iter_minimal(), None) is not None:
            # A covariate that is d-separated from the targets changes neither residual.
            targets = criterion.near_nodes
            if question.estimand != "late" or question.has_complex_design:
                targets |= instruments
            template = InstrumentFormula(instruments=instruments)
            yield CovariateFamily(template, criterion, criterion.dag, targets)


def _is_relevant(dag: Dag, formula: Formula) -> bool:
    return not formula.instruments.isdisjoint(
        dag.find_connected_nodes([dag.treatment], formula.covariates)
    )


def _find_complier_violation(dag: Dag, instruments: Nodes) -> str | None:
    if len(instruments) > 1:
        return "the effect among compliers takes one instrument"
    if dag.treatment not in dag.find_descendants(instruments):
        return f"{min(instruments)!r} does not cause {dag.treatment!r}"
    graph = dag.copy_without_edges({dag.treatment})
    path = find_open_path(graph, instruments, {dag.outcome}, EMPTY_NODES, directed=True)
    return path and f"the causal path {path} avoids {dag.treatment!r}"
