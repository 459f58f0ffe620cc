"""Front-door sets, by Pearl's criterion for the set as a whole, with or without covariates."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from dagbai.exceptions import quote_names
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes, find_reachable_nodes
from dagbai.graph.enumeration import Cut, enumerate_all_sets, enumerate_minimal_cuts
from dagbai.graph.paths import describe_open_path, find_open_path
from dagbai.graph.separators import Separators
from dagbai.identification.base import CovariateFamily, EnumerationMode, IdentificationStrategy
from dagbai.identification.formula import Formula


@dataclass(frozen=True)
class FrontDoorFormula(Formula):
    """The front-door formula through `mediators`, conditional on any `covariates`."""

    estimator_path = "dagbai.estimators.frontdoor:FRONT_DOOR"

    @property
    def kind(self) -> str:
        return "frontdoor-adjusted" if self.covariates else "frontdoor"

    def __str__(self) -> str:
        text = f"front door through {', '.join(sorted(self.mediators))}"
        return f"{text} given {', '.join(sorted(self.covariates))}" if self.covariates else text


class FrontDoorCriterion:
    """The sets M that are a front door given `covariates` C, which the treatment does not affect.

    1. Every directed path from treatment X to outcome Y meets M.
    2. C blocks every back-door path from X to M.
    3. X and C block every back-door path from M to Y.

    Condition 2 excludes nodes individually. For the others, expand the outcome's side: a child of
    one of its nodes has a back-door path to Y, so it is added, and a parent is added unless it is
    in M. M is valid if X is never added (Wienöbst et al. 2024; Fulcher et al. 2020 for covariates).
    """

    def __init__(self, dag: Dag, covariates: Nodes = EMPTY_NODES) -> None:
        self.treatment, self.outcome, self.covariates = dag.treatment, dag.outcome, covariates
        self.has_causal_path = bool(dag.proper_causal_nodes)
        confounded = dag.copy_without_edges({self.treatment}).find_connected_nodes(
            [self.treatment], covariates
        )
        self.candidates = dag.observed - covariates - confounded
        self.dag = dag
        self._conditioned_dag = dag.copy_without_edges(covariates)

    def find_mediators(self, required: Nodes, allowed: Nodes) -> Nodes | None:
        """Return a valid set that contains `required` and is contained in `allowed`, or None."""
        if not (self.has_causal_path and required <= self.candidates):
            return None
        side = self._find_outcome_side(
            {self.outcome}, allowed & self.candidates, self._find_ancestors(required)
        )
        if self.treatment in side or side & required:
            return None
        return required | (self._conditioned_dag.get_parents(side) - side)

    def iter_all(self, required: Nodes = EMPTY_NODES) -> Iterator[Nodes]:
        return enumerate_all_sets(self.find_mediators, required, self.candidates)

    def iter_minimal(
        self, required: Nodes = EMPTY_NODES, allowed: Nodes | None = None
    ) -> Iterator[Nodes]:
        """Yield the valid sets from which no optional node can be dropped."""
        if not (self.has_causal_path and required <= self.candidates):
            return iter(())
        allowed = self.candidates if allowed is None else allowed & self.candidates
        dag, ancestors = self._conditioned_dag, self._find_ancestors(required)

        def find_cut_around(start: Set[str]) -> Cut | None:
            side = self._find_outcome_side(start, allowed, ancestors)
            if self.treatment in side or side & required:
                return None
            boundary = (dag.get_parents(side) - side) | required
            # Keep only the boundary nodes that are reachable from the treatment's side.
            treatment_side = find_reachable_nodes(
                {self.treatment, *required},
                lambda new_nodes: (
                    dag.get_parents(new_nodes - {self.treatment})
                    | dag.get_children(new_nodes - boundary) & ancestors
                ),
            )
            side = self._find_outcome_side({self.outcome}, boundary & treatment_side, ancestors)
            return Cut(required | (dag.get_parents(side) - side), side)

        first_cut = find_cut_around({self.outcome})
        return enumerate_minimal_cuts(
            first_cut, lambda cut, node: find_cut_around({*cut.side, node}), required
        )

    def _find_ancestors(self, required: Nodes) -> set[str]:
        return self.dag.find_ancestors({self.outcome, *self.covariates, *required}) - {
            self.treatment
        }

    def _find_outcome_side(
        self, start: Set[str], blockers: Set[str], ancestors: Set[str]
    ) -> set[str]:
        def expand_nodes(new_nodes: set[str]) -> set[str]:
            if self.treatment in new_nodes:
                return set()
            return (self._conditioned_dag.get_parents(new_nodes) - blockers) | (
                self._conditioned_dag.get_children(new_nodes) & ancestors
            )

        return find_reachable_nodes(start, expand_nodes)


def build_covariate_criterion(dag: Dag, mediators: Nodes) -> Separators:
    """Return the covariate sets with which `mediators`, all affected by X, are a front door.

    Conditions 2 and 3 reduce to one: with no edge out of X or M, C separates M from X and Y.
    """
    return Separators(
        dag.copy_without_edges(mediators | {dag.treatment}),
        far_nodes=frozenset([dag.treatment, dag.outcome]),
        near_nodes=mediators,
        candidates=dag.observed - dag.treatment_descendants,
        required=dag.required - dag.treatment_descendants,
    )


def iter_adjusted_mediator_sets(dag: Dag) -> Iterator[Nodes]:
    """Yield the mediator sets that are minimal given all covariates, or given only the required.

    They contain only descendants of the treatment: any other member can serve as a covariate.
    """
    mediators = dag.required & dag.treatment_descendants
    covariates = dag.required - dag.treatment_descendants
    ancestors = dag.find_ancestors({dag.outcome, *dag.required})
    yielded = set()
    all_covariates = (dag.observed - dag.treatment_descendants) & ancestors
    for given in dict.fromkeys([all_covariates, covariates]):
        for nodes in FrontDoorCriterion(dag, given).iter_minimal(
            mediators, dag.treatment_descendants
        ):
            if nodes not in yielded:
                yielded.add(nodes)
                yield nodes


class FrontDoorStrategy(IdentificationStrategy):
    """The front-door criterion without covariates."""

    kind = "frontdoor"
    noun = "front door"

    def enumerate_formulas(self, dag: Dag, mode: EnumerationMode) -> Iterator[Formula]:
        criterion = FrontDoorCriterion(dag)
        iter_sets = criterion.iter_all if mode == "all" else criterion.iter_minimal
        return (FrontDoorFormula(mediators=mediators) for mediators in iter_sets(dag.required))

    def find_violation(self, dag: Dag, formula: Formula) -> str | None:
        return _find_frontdoor_violation(dag, formula)

    def find_usable_nodes(self, dag: Dag) -> Nodes:
        criterion = FrontDoorCriterion(dag)
        if next(criterion.iter_minimal(dag.required), None) is None:
            return EMPTY_NODES
        return criterion.candidates & dag.find_ancestors([dag.outcome])


class AdjustedFrontDoorStrategy(IdentificationStrategy):
    """The front-door criterion with covariates: one family for each set of mediators."""

    kind = "frontdoor-adjusted"
    noun = "front door"
    is_searchable = True

    def enumerate_formulas(self, dag: Dag, mode: EnumerationMode) -> Iterator[Formula]:
        for family in self.iter_families(dag):
            yield from (each for each in family.enumerate_formulas(mode) if each.covariates)

    def find_violation(self, dag: Dag, formula: Formula) -> str | None:
        return _find_frontdoor_violation(dag, formula)

    def find_sufficient_nodes(self, dag: Dag) -> Nodes | None:
        mediators = next(iter_adjusted_mediator_sets(dag), None)
        if mediators is None:
            return None
        return mediators | next(
            build_covariate_criterion(dag, mediators).iter_minimal(), EMPTY_NODES
        )

    def find_usable_nodes(self, dag: Dag) -> Nodes:
        if next(iter_adjusted_mediator_sets(dag), None) is None:
            return EMPTY_NODES
        covariates = (
            dag.find_connected_component(dag.proper_causal_nodes, EMPTY_NODES)
            - dag.treatment_descendants
        )
        return dag.observed & (dag.proper_causal_nodes | covariates)

    def iter_families(self, dag: Dag) -> Iterator[CovariateFamily]:
        # The graph cannot rank front doors, but a covariate d-separated from X, M and Y is
        # irrelevant.
        for mediators in iter_adjusted_mediator_sets(dag):
            criterion = build_covariate_criterion(dag, mediators)
            template = FrontDoorFormula(mediators=mediators)
            yield CovariateFamily(template, criterion, dag, targets=criterion.far_nodes | mediators)


def _find_frontdoor_violation(dag: Dag, formula: Formula) -> str | None:
    treatment, outcome = dag.treatment, dag.outcome
    covariates, mediators = formula.covariates, formula.mediators
    if affected := covariates & dag.treatment_descendants:
        return f"the covariate {min(affected)!r} is affected by {treatment!r}"
    if not dag.proper_causal_nodes:
        return f"there is no causal path from {treatment!r} to {outcome!r}"
    mediator_backdoor_graph = dag.copy_without_edges(mediators)
    causal_graph = mediator_backdoor_graph.build_subgraph(dag.proper_causal_nodes | {treatment})
    if path := find_open_path(causal_graph, {treatment}, {outcome}, EMPTY_NODES, directed=True):
        return f"the causal path {path} avoids {quote_names(sorted(mediators))}"
    treatment_backdoor_graph = dag.copy_without_edges({treatment})
    if cause := describe_open_path(treatment_backdoor_graph, {treatment}, mediators, covariates):
        return cause
    given = covariates | {treatment}
    return describe_open_path(mediator_backdoor_graph, mediators, {outcome}, given)
