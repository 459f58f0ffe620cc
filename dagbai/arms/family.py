"""Arms that differ only in their covariates, and the local moves between them."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dagbai.arms.arm import Arm
from dagbai.arms.dominance import is_dominated
from dagbai.costs import Prices
from dagbai.exceptions import GraphError
from dagbai.graph.dag import EMPTY_NODES, Nodes
from dagbai.identification.base import CovariateFamily

MAX_OPTIONAL_NODES = 200
MAX_SWAPS = 150


class Move(NamedTuple):
    """A neighbouring arm. Moves in one `group` drop the same item, so are mutually exclusive."""

    arm: Arm
    group: str


@dataclass(frozen=True)
class Family:
    """A family of formulas with prices, as the domain of a local search."""

    formulas: CovariateFamily
    prices: Prices
    supports_dominance: bool = False
    allows_empty_covariates: bool = True
    estimator: str | None = None
    incomplete_nodes: Set[str] = EMPTY_NODES
    """The nodes with missing values."""

    @cached_property
    def required_nodes(self) -> Nodes:
        """The nodes that every arm measures."""
        return self.formulas.separators.find_indispensable_nodes() | self.formulas.template.nodes

    @cached_property
    def optional_nodes(self) -> Nodes:
        """The covariates that some arms measure and others do not."""
        formulas = self.formulas
        indispensable = self.required_nodes - formulas.template.nodes
        graph = formulas.dag.copy_without_edges(indispensable)
        connected = graph.find_connected_component(formulas.targets, formulas.boundary_nodes)
        optional = (formulas.separators.candidates & connected) - indispensable
        if len(optional) > MAX_OPTIONAL_NODES:
            raise GraphError(
                f"The graph leaves {len(optional):,} optional variables, and a pilot can search "
                f"at most {MAX_OPTIONAL_NODES}. Forbid those that you would never measure, or "
                "merge those that are measured together into one node with several columns."
            )
        return optional

    @property
    def max_arm_count(self) -> float:
        """An upper bound on the number of arms in the family."""
        return 2.0 ** len(self.optional_nodes)

    def find_initial_arm(self) -> Arm:
        """Return a minimal arm, as the starting point of the search."""
        self.prices.validate_priced(self.optional_nodes)
        initial_sets = (EMPTY_NODES, *({v} for v in sorted(self.optional_nodes)))
        return next(arm for arm in map(self.find_nearest_arm, initial_sets) if arm)

    def find_optimal_arm(self) -> Arm | None:
        """Return the arm of the optimal adjustment set.

        Returns None if dominance does not apply, or if that set has missing values.
        """
        if not self.supports_dominance:
            return None
        optimal = self.formulas.separators.find_closest_separator()
        if optimal is None or optimal & self.incomplete_nodes:
            return None
        return self.find_nearest_arm(optimal)

    def find_nearest_arm(self, included: Set[str], excluded: Set[str] = EMPTY_NODES) -> Arm | None:
        """Return an arm with the covariates `included` and none of `excluded`, or None.

        Covariates are added as validity requires, and irrelevant ones are then removed.
        """
        formulas, separators = self.formulas, self.formulas.separators
        constrained = replace(
            separators,
            required=separators.required | included,
            candidates=separators.candidates - excluded,
        )
        if (nodes := next(constrained.iter_minimal(), None)) is None:
            return None
        relevant = nodes & formulas.dag.find_connected_nodes(formulas.targets, nodes)
        covariates = separators.required | relevant
        if not (covariates or self.allows_empty_covariates):
            return None
        formula = formulas.build_formula(covariates)
        cost = self.prices.compute_unit_cost(formula.nodes)
        return Arm(formula=formula, cost=cost, estimator=self.estimator)

    def list_moves(self, centre: Arm) -> list[Move]:
        """Return the neighbours of `centre`: one item added, dropped or swapped for another."""
        current = centre.covariates
        items = {f"node {v}": frozenset([v]) for v in sorted(self.optional_nodes)}
        for item in self.prices.items:
            if len(item.covers) > 1:
                items[item.name] = item.covers & self.optional_nodes
        removable = {name: nodes & current for name, nodes in items.items() if nodes & current}
        swaps = sorted(self._iter_swaps(current, removable), key=lambda swap: swap[0])

        neighbours = [
            (f"drop {name}", self.find_nearest_arm(current - nodes, nodes))
            for name, nodes in removable.items()
        ]
        neighbours += [
            (f"drop {name}", self.find_nearest_arm(nodes, removable[name] - nodes))
            for _, name, nodes in swaps[:MAX_SWAPS]
        ]
        neighbours += [
            (f"add {name}", self.find_nearest_arm(current | nodes))
            for name, nodes in items.items()
            if nodes - current
        ]
        moves: dict[Arm, Move] = {}
        for group, arm in neighbours:
            if arm and arm != centre and not self._is_dominated(arm, centre):
                moves.setdefault(arm, Move(arm, group))
        return list(moves.values())

    def _iter_swaps(
        self, current: Nodes, removable: dict[str, Nodes]
    ) -> Iterator[tuple[float, str, Nodes]]:
        """Yield the cost, the dropped item and the covariates of each swap.

        A node can replace an item only if they are d-connected given the other covariates.
        """
        for name, nodes in removable.items():
            remaining = current - nodes
            related = self.formulas.dag.find_connected_nodes(nodes, remaining) & self.optional_nodes
            for node in sorted(related - (current if len(nodes) == 1 else remaining)):
                swapped = remaining | {node}
                yield self.prices.compute_unit_cost(swapped), name, swapped

    def _is_dominated(self, arm: Arm, rival: Arm) -> bool:
        return self.supports_dominance and is_dominated(
            self.formulas.dag,
            (arm.cost, arm.covariates),
            (rival.cost, rival.covariates),
            self.incomplete_nodes,
        )
