"""Adjustment sets, by the complete criterion (Shpitser et al. 2010; Perković et al. 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass

from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.paths import describe_open_path
from dagbai.graph.separators import Separators
from dagbai.identification.base import CovariateFamily, EnumerationMode, IdentificationStrategy
from dagbai.identification.formula import Formula


@dataclass(frozen=True)
class AdjustmentFormula(Formula):
    """E[Y(x)] = E[E[Y | X=x, covariates]]."""

    estimator_path = "dagbai.estimators.aipw:AIPW"

    @property
    def kind(self) -> str:
        return "adjustment"

    def __str__(self) -> str:
        if not self.covariates:
            return "no adjustment"
        return f"adjust for {', '.join(sorted(self.covariates))}"


def find_forbidden_nodes(dag: Dag) -> Nodes:
    """Return the treatment, the proper causal nodes and their descendants.

    No valid adjustment set contains a forbidden node (Perković et al. 2018).
    """
    return frozenset({dag.treatment} | dag.find_descendants(dag.proper_causal_nodes))


def build_adjustment_criterion(dag: Dag) -> Separators:
    """Return the valid adjustment sets.

    A set is valid if it contains no forbidden node, and d-separates the treatment from the outcome
    in the proper back-door graph, which lacks the first edge of every causal path.
    """
    return Separators(
        dag.copy_without_edges({dag.treatment}, dag.proper_causal_nodes),
        far_nodes=frozenset([dag.treatment]),
        near_nodes=frozenset([dag.outcome]),
        candidates=dag.observed - find_forbidden_nodes(dag),
        required=dag.required,
    )


class AdjustmentStrategy(IdentificationStrategy):
    kind = "adjustment"
    noun = "adjustment set"
    supports_continuous_treatment = True
    is_searchable = True
    supports_dominance = True

    def enumerate_formulas(self, dag: Dag, mode: EnumerationMode) -> Iterator[Formula]:
        return next(self.iter_families(dag)).enumerate_formulas(mode)

    def find_violation(self, dag: Dag, formula: Formula) -> str | None:
        treatment, outcome = dag.treatment, dag.outcome
        if forbidden := formula.covariates & find_forbidden_nodes(dag):
            node = min(forbidden)
            relation = "lies on" if node in dag.proper_causal_nodes else "descends from a node on"
            return f"{node!r} {relation} a causal path from {treatment!r} to {outcome!r}"
        backdoor_graph = build_adjustment_criterion(dag).dag
        return describe_open_path(backdoor_graph, {treatment}, {outcome}, formula.covariates)

    def find_usable_nodes(self, dag: Dag) -> Nodes:
        family = next(self.iter_families(dag))
        return _find_connected_candidates(dag, family.separators, family.targets)

    def iter_families(self, dag: Dag) -> Iterator[CovariateFamily]:
        criterion = build_adjustment_criterion(dag)
        targets, boundary_nodes = criterion.near_nodes, criterion.far_nodes
        if not dag.question.allows_dominance:
            needed = _find_connected_candidates(dag, criterion, targets)
            criterion.candidates -= dag.question.unavailable_nodes - needed
            targets, boundary_nodes = targets | boundary_nodes, EMPTY_NODES
        yield CovariateFamily(
            AdjustmentFormula(), criterion, criterion.dag, targets, boundary_nodes
        )


def _find_connected_candidates(dag: Dag, criterion: Separators, targets: Nodes) -> Nodes:
    """Return the nodes of every valid set, and the candidates still linked to `targets`."""
    if next(criterion.iter_minimal(), None) is None:
        return EMPTY_NODES
    indispensable = criterion.find_indispensable_nodes()
    excluded = find_forbidden_nodes(dag) - dag.proper_causal_nodes - targets
    graph = criterion.dag.copy_without_edges(indispensable)
    return indispensable | (
        graph.find_connected_component(targets, excluded) & criterion.candidates
    )
