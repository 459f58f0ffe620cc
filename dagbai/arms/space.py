"""The set of arms of one study."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import islice

from dagbai.arms.arm import Arm, ArmList
from dagbai.arms.cheapest import find_cheapest_set
from dagbai.arms.family import Family
from dagbai.arms.frontier import Frontier, compute_frontier
from dagbai.arms.kinds import describe_instruments, resolve_kinds
from dagbai.costs import CostsLike, read_prices
from dagbai.exceptions import GraphError, quote_names
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.identification.base import CovariateFamily, EnumerationMode, IdentificationStrategy
from dagbai.identification.formula import Formula
from dagbai.identification.latents import find_identifying_latents
from dagbai.identification.registry import STRATEGIES
from dagbai.validation import PositiveInteger, validate_choice, validate_value

_ENUMERATION_MODES: dict[str, EnumerationMode] = {
    "frontier": "candidates",
    "minimal": "minimal",
    "all": "all",
}
_SINGLE_SETS = ("optimal", "cheapest")
SETS = (*_ENUMERATION_MODES, *_SINGLE_SETS)
DEFAULT_LIMIT = 1000
MAX_RACED_ARMS = 500  # above this, families of more than MAX_RACED_FAMILY_SIZE arms are searched
MAX_RACED_FAMILY_SIZE = 32
MAX_FAMILIES = 16


class ArmSpace:
    """The valid formulas of the selected `kinds` in a graph, with their prices."""

    def __init__(
        self,
        dag: Dag,
        costs: CostsLike,
        kinds: Iterable[str] | None = None,
        encoding: str | None = None,
    ) -> None:
        self.prices = read_prices(costs, dag.attributes, (dag.treatment, dag.outcome), encoding)
        self.dag, self.kinds = resolve_kinds(dag, self.prices, kinds)
        self.strategies = [STRATEGIES[kind] for kind in STRATEGIES if kind in self.kinds]
        self._frontiers: dict[Nodes, Frontier] = {}

    def list_arms(
        self,
        sets: str = "frontier",
        limit: int | None = DEFAULT_LIMIT,
        incomplete_nodes: Set[str] = EMPTY_NODES,
    ) -> ArmList:
        """Return up to `limit` arms, taken from the kinds in round-robin order."""
        validate_choice("sets", sets, SETS)
        if limit is not None:
            limit = validate_value("limit", limit, PositiveInteger)
        listings = [
            self._enumerate_formulas(each, sets, incomplete_nodes) for each in self.strategies
        ]
        formulas = _interleave_formulas(listing for listing, _ in listings)
        listed = list(islice(formulas, limit))
        self.prices.validate_priced(EMPTY_NODES.union(*(formula.nodes for formula in listed)))
        unsorted_arms = (Arm.from_prices(formula, self.prices) for formula in listed)
        arms = tuple(sorted(unsorted_arms, key=lambda arm: arm.sort_key))
        if not all(is_complete for _, is_complete in listings):
            reason = (
                "The frontier is too large to list. These arms are valid, but others are "
                "missing, and may dominate some of them."
            )
            return ArmList(arms, complete=False, reason=reason)
        if next(formulas, None) is not None:
            reason = f"The list is cut at {len(arms):,} arms. Raise the limit to see more."
            return ArmList(arms, complete=False, reason=reason)
        if not arms and sets in _SINGLE_SETS and self.list_arms("minimal", 1):
            return ArmList((), reason=f"Only an adjustment set can be {sets}, and none is listed.")
        return ArmList(arms, reason=self.describe_obstacle(bool(arms)))

    def partition_arms(
        self, incomplete_nodes: Set[str] = EMPTY_NODES
    ) -> tuple[Sequence[Arm], Sequence[Family]]:
        """Return the frontier's arms to race, and the families to search for the remainder."""
        listed = self.list_arms("frontier", MAX_RACED_ARMS, incomplete_nodes)
        if listed.complete:
            return listed, []
        formulas: list[Formula] = []
        families: list[Family] = []
        for strategy in self.strategies:
            if not strategy.is_searchable:
                candidates = strategy.enumerate_formulas(self.dag, "candidates")
                formulas += islice(candidates, MAX_RACED_ARMS + 1)
                _validate_race_size(len(formulas), len(families))
                continue
            for family in strategy.iter_families(self.dag):
                candidates, is_complete = self._enumerate_family(strategy, family, incomplete_nodes)
                members = list(islice(candidates, MAX_RACED_FAMILY_SIZE + 1))
                if is_complete and len(members) <= MAX_RACED_FAMILY_SIZE:
                    # Without covariates, a member may belong to another strategy.
                    formulas += (member for member in members if member.kind == strategy.kind)
                else:
                    searched_family = Family(
                        family,
                        self.prices,
                        supports_dominance=self.has_dominance(strategy),
                        allows_empty_covariates=family.template.kind in self.kinds,
                        incomplete_nodes=self._find_harmful_additions(incomplete_nodes),
                    )
                    families.append(searched_family)
                _validate_race_size(len(formulas), len(families))
        return [Arm.from_prices(formula, self.prices) for formula in formulas], families

    def has_dominance(self, strategy: IdentificationStrategy) -> bool:
        return strategy.supports_dominance and self.dag.question.allows_dominance

    def compute_frontier(self, incomplete_nodes: Set[str] = EMPTY_NODES) -> Frontier:
        harmful_nodes = frozenset(self._find_harmful_additions(incomplete_nodes))
        if harmful_nodes not in self._frontiers:
            self._frontiers[harmful_nodes] = compute_frontier(self.dag, self.prices, harmful_nodes)
        return self._frontiers[harmful_nodes]

    def iter_minimal_arms(self) -> Iterator[Arm]:
        """Yield the minimal formulas of the kinds in round-robin order, as unpriced arms."""
        listings = (each.enumerate_formulas(self.dag, "minimal") for each in self.strategies)
        return (Arm(formula=formula) for formula in _interleave_formulas(listings))

    def find_usable_nodes(self) -> Nodes:
        """Return the nodes that an arm might measure, for any prices and missing values."""
        usable_sets = (strategy.find_usable_nodes(self.dag) for strategy in self.strategies)
        return self.dag.required.union(*usable_sets)

    def describe_obstacle(self, has_arms: bool) -> str | None:
        """Return why no effect can be estimated, or None if one can."""
        treatment, outcome = self.dag.treatment, self.dag.outcome
        if not self.dag.proper_causal_nodes:
            return (
                f"The graph has no causal path from {treatment!r} to {outcome!r}, so it says that "
                "the effect is zero. Add the edge if an effect is possible."
            )
        if has_arms:
            return None
        nouns = " or ".join(dict.fromkeys(strategy.noun for strategy in self.strategies))
        message = (
            f"No {nouns} exists for the effect of {treatment!r} on {outcome!r} among the "
            "variables that may be measured, though another formula may identify it."
        )
        if latent_sets := find_identifying_latents(self.dag, self.strategies):
            names = quote_names(sorted(EMPTY_NODES.union(*latent_sets)))
            quantifier = "any one of " if len(latent_sets) > 1 else ""
            message += f" Measuring {quantifier}{names}, now latent, would give one."
        return message + ("" if "instrument" in self.kinds else describe_instruments(self.dag))

    def _enumerate_formulas(
        self, strategy: IdentificationStrategy, sets: str, incomplete_nodes: Set[str]
    ) -> tuple[Iterator[Formula], bool]:
        """Return the formulas that `sets` selects, and whether the enumeration is complete."""
        if strategy.supports_dominance and sets in ("frontier", *_SINGLE_SETS):
            (family,) = strategy.iter_families(self.dag)
            if sets == "frontier":
                return self._enumerate_family(strategy, family, incomplete_nodes)
            if sets == "optimal":
                nodes = family.separators.find_closest_separator()
            else:
                nodes = find_cheapest_set(family.separators, self.prices)
            return iter([] if nodes is None else [family.build_formula(nodes)]), True
        if sets in _SINGLE_SETS:
            return iter(()), True
        return strategy.enumerate_formulas(self.dag, _ENUMERATION_MODES[sets]), True

    def _enumerate_family(
        self, strategy: IdentificationStrategy, family: CovariateFamily, incomplete_nodes: Set[str]
    ) -> tuple[Iterator[Formula], bool]:
        """Return the undominated candidates of `family`, and whether they are complete."""
        if not self.has_dominance(strategy):
            return family.enumerate_formulas("candidates"), True
        frontier = self.compute_frontier(incomplete_nodes)
        return map(family.build_formula, frontier), frontier.complete

    def _find_harmful_additions(self, incomplete_nodes: Set[str]) -> Set[str]:
        """Return the nodes that may raise the variance although they only predict the outcome.

        For the effect on the treated any may, by the variation of the effect that it reveals.
        """
        return incomplete_nodes if self.dag.question.estimand == "ate" else self.dag.observed


def _validate_race_size(formula_count: int, family_count: int) -> None:
    if formula_count > MAX_RACED_ARMS or family_count > MAX_FAMILIES:
        raise GraphError(
            "The graph has too many sets of mediators or instruments to race: the limits "
            f"are {MAX_RACED_ARMS} formulas and {MAX_FAMILIES} families. Forbid the nodes that you "
            "would never measure, or choose fewer kinds."
        )


def _interleave_formulas(listings: Iterable[Iterator[Formula]]) -> Iterator[Formula]:
    """Yield from `listings` in round-robin order."""
    queue = deque(listings)
    while queue:
        listing = queue.popleft()
        if (formula := next(listing, None)) is not None:
            yield formula
            queue.append(listing)
