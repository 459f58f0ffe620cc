"""What each variable is worth measuring for, and the price at which each item is worth buying."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from dagbai.arms.arm import Arm, sort_by_distance
from dagbai.arms.space import ArmSpace
from dagbai.costs import Item, Prices
from dagbai.planning.variance_sources import INTERVAL_Z, VarianceSource
from dagbai.sequential.candidates import CandidateSet

MAX_ARM_COUNT = 60  # of the raced arms and of the others, those nearest the best arm


@dataclass(frozen=True, slots=True, kw_only=True)
class VariableBreakEven:
    """The extra cost per subject up to which a variable is worth measuring, however it is bought.

    Attributes
    ----------
    variable : str
        The node.
    measured : bool
        Whether the plan measures it.
    extra_cost : float
        What it now adds to the cost of the plan's other variables; if the plan does not measure
        it, to those of the best formula that would.
    price, low, high : float
        The break-even extra cost, with its 90% interval. It is infinite if every usable formula
        needs the variable, and 0 if the variable saves nothing even if it is free.
    """

    variable: str
    measured: bool
    extra_cost: float
    price: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class BreakEven:
    """Below `price` the item belongs in the best plan, with the other prices fixed.

    The price is infinite if every usable formula needs the item, and 0 if it is never worth buying.
    It concerns the item alone: a variable that a bundle supplies can be needed although its own
    item is not.

    Attributes
    ----------
    purchase_price : float
        The price up to which the item is part of the cheapest way to buy the plan's variables,
        with those variables fixed. It is infinite if there is no other way.
    variables : tuple of VariableBreakEven
        The results for the variables that the item covers, where the data determine them.
    """

    item: str
    cost: float
    bought: bool
    price: float
    low: float
    high: float
    purchase_price: float = 0.0
    variables: tuple[VariableBreakEven, ...] = ()


def compute_break_even_prices(
    best: Arm,
    raced_arms: Collection[Arm],
    candidates: CandidateSet,
    incomplete_nodes: Collection[str],
    variances: VarianceSource,
) -> Iterator[BreakEven]:
    """Yield each item's break-even price, with those of the variables that it covers.

    With the item at p, arm k costs min(aₖ, p + bₖ): its price without the item, or with it. The
    best arm without the item has a total T. One with it breaks even at T/σₖ² - bₖ, and the highest
    such price is the item's. For a variable, T is the best total of the arms that do not measure
    it, and bₖ the price of arm k's other variables.
    """
    prices = candidates.space.prices
    items = [item for item in prices.items if item.covers & candidates.nodes and prices.is_stated]
    nodes = sorted({node for item in items for node in item.covers & candidates.nodes})
    prohibitive_price = 1e4 * (prices.base + sum(item.cost for item in prices.items))
    extremes = {
        i: (prices.with_price(i, prohibitive_price), prices.with_price(i, 0)) for i in items
    }

    def list_pruned_arms(item: Item, repriced: tuple[Prices, Prices]) -> set[Arm]:
        return set(_iter_pruned_arms(best, candidates, incomplete_nodes, item, repriced))

    pruned_arms = {arm for item in items for arm in list_pruned_arms(item, extremes[item])}
    arms = [best]
    for group in (raced_arms, pruned_arms.difference(raced_arms)):
        arms += sort_by_distance(group, best)[:MAX_ARM_COUNT]
    unbundled_arms: set[Arm] = set()
    for node in nodes:
        if [item.covers for item in items if node in item.covers] != [{node}]:
            unbundled_arms |= list_pruned_arms(*_unbundle_node(prices, node, prohibitive_price))
    arms += sort_by_distance(unbundled_arms.difference(arms), best)[:MAX_ARM_COUNT]
    # Whatever MAX_ARM_COUNT omits, each node keeps an arm that differs from the best in it.
    known_arms = sort_by_distance({*raced_arms, *pruned_arms, *unbundled_arms}, best)
    for node in nodes:
        arms += [arm for arm in known_arms if (node in arm.nodes) != (node in best.nodes)][:1]
    arms = list(dict.fromkeys(arms))
    variances.prepare_arms(arms)
    log_ratios = {arm: variances.estimate_log_ratio(arm, best) for arm in arms}
    ratios = {arm: math.exp(ratio.estimate) for arm, ratio in log_ratios.items() if ratio}
    unmeasured_arms = [a for a in arms if a not in ratios and not variances.is_measured(a)]
    variables = [
        _evaluate_variable(node, best, prices, ratios, unmeasured_arms, variances) for node in nodes
    ]
    bought = prices.find_cheapest_cover(best.nodes)
    for item in sorted(items, key=lambda item: (item not in bought, item.name)):
        without, free = (
            {a: each.compute_unit_cost(a.nodes) for a in [best, *ratios]} for each in extremes[item]
        )
        user_costs = {arm: free[arm] for arm in ratios if arm.nodes & item.covers}
        if not user_costs:
            continue
        other_costs = {arm: without[arm] for arm in ratios if without[arm] < prohibitive_price}
        _, price, low, high = _solve_break_even(user_costs, other_costs, ratios, variances)
        has_substitute = without[best] < prohibitive_price
        yield BreakEven(
            item=item.name,
            cost=item.cost,
            bought=item in bought,
            price=price,
            low=low,
            high=high,
            purchase_price=round(without[best] - free[best], 8) if has_substitute else math.inf,
            variables=tuple(each for each in variables if each and each.variable in item.covers),
        )


def _evaluate_variable(
    node: str,
    best: Arm,
    prices: Prices,
    ratios: Mapping[Arm, float],
    unmeasured_arms: Collection[Arm],
    variances: VarianceSource,
) -> VariableBreakEven | None:
    """Return None if the arms with the node, or all those without it, have no data."""
    user_costs = {a: prices.compute_unit_cost(a.nodes - {node}) for a in ratios if node in a.nodes}
    other_costs = {a: prices.compute_unit_cost(a.nodes) for a in ratios if node not in a.nodes}
    if not user_costs or (not other_costs and any(node not in a.nodes for a in unmeasured_arms)):
        return None
    user, price, low, high = _solve_break_even(user_costs, other_costs, ratios, variances)
    nodes = best.nodes if node in best.nodes else user.nodes
    extra_cost = prices.compute_unit_cost(nodes) - prices.compute_unit_cost(nodes - {node})
    return VariableBreakEven(
        variable=node,
        measured=node in best.nodes,
        extra_cost=round(extra_cost, 8),
        price=price,
        low=low,
        high=high,
    )


def _solve_break_even(
    user_costs: Mapping[Arm, float],
    other_costs: Mapping[Arm, float],
    ratios: Mapping[Arm, float],
    variances: VarianceSource,
) -> tuple[Arm, float, float, float]:
    """Return the arm of `user_costs` that allows the largest surcharge, that, and its interval.

    At that surcharge its cost × variance equals the least among `other_costs`.
    """
    if not other_costs:
        return next(iter(user_costs)), math.inf, math.inf, math.inf
    alternative = min(other_costs, key=lambda arm: other_costs[arm] * ratios[arm])
    total = other_costs[alternative] * ratios[alternative]
    user = max(user_costs, key=lambda arm: total / ratios[arm] - user_costs[arm])
    ratio = variances.estimate_log_ratio(user, alternative)
    margin = min(INTERVAL_Z * ratio.standard_error, 50) if ratio else 50
    price, low, high = (
        max(round(total / ratios[user] * math.exp(shift) - user_costs[user], 8), 0.0)
        for shift in (0, -margin, margin)
    )
    return user, price, low, high


def _unbundle_node(
    prices: Prices, node: str, prohibitive_price: float
) -> tuple[Item, tuple[Prices, Prices]]:
    """Return an item for `node`, and the extreme price lists in which only it covers `node`."""
    others = [replace(i, covers=i.covers - {node}) for i in prices.items if i.covers - {node}]
    item = Item(node, prohibitive_price, frozenset([node]))
    unbundled = Prices(prices.base, [*others, item], prices.origin)
    return item, (unbundled, unbundled.with_price(item, 0))


def _iter_pruned_arms(
    best: Arm,
    candidates: CandidateSet,
    incomplete_nodes: Collection[str],
    item: Item,
    extremes: tuple[Prices, Prices],
) -> Iterator[Arm]:
    """Yield the arms that are dominated at the current prices, but not at an extreme price."""
    space, families = candidates.space, candidates.list_candidates(incomplete_nodes).families
    for family in families:
        is_member = family.formulas.build_formula(best.covariates) == best.formula
        start = best if is_member else family.find_initial_arm()
        added = family.find_nearest_arm(start.covariates | (item.covers & family.optional_nodes))
        dropped = family.find_nearest_arm(start.covariates - item.covers, item.covers)
        yield from filter(None, [added, dropped])
    if families or "adjustment" not in space.kinds:
        return
    for prices in extremes:
        repriced = ArmSpace(space.dag, prices, ["adjustment"])
        for arm in repriced.list_arms(
            incomplete_nodes=candidates.nodes.intersection(incomplete_nodes)
        ):
            cost = space.prices.compute_unit_cost(arm.nodes)
            yield from candidates.list_variants(replace(arm, cost=cost))
