"""The dominance relation between adjustment sets.

Set G has no more asymptotic variance than set B, in every population, if X ⫫ G∖B | B and
Y ⫫ B∖G | G, X (Henckel et al. 2022; Rotnitzky and Smucler 2020). G *dominates* B if, in addition,
it is not more expensive and G∖B has no node with missing values.

`_find_unsafe_additions` and `_find_unsafe_removals` state the two conditions. Every `dag` in this
module is a proper back-door graph.
"""

from collections import defaultdict
from collections.abc import Mapping, Set

from dagbai.costs import Prices
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes

PricedSet = tuple[float, Nodes]


def _find_unsafe_additions(dag: Dag, nodes: Nodes, incomplete_nodes: Set[str]) -> Set[str]:
    """Return the nodes that no set which dominates `nodes` can contain."""
    return (dag.find_connected_nodes([dag.treatment], nodes) | incomplete_nodes) - nodes


def _find_unsafe_removals(nodes: Nodes, outcome_connected: Set[str]) -> Set[str]:
    """Return the nodes that no set which `nodes` dominates can contain.

    `outcome_connected` is what is d-connected to the outcome given `nodes`.
    """
    return outcome_connected - nodes


def is_dominated(dag: Dag, subject: PricedSet, rival: PricedSet, incomplete: Set[str]) -> bool:
    """Return whether `rival` dominates `subject`. The `incomplete` nodes have missing values."""
    (cost, nodes), (rival_cost, rival_nodes) = subject, rival
    if rival_cost > cost or rival_nodes & _find_unsafe_additions(dag, nodes, incomplete):
        return False
    outcome_connected = dag.find_connected_nodes([dag.outcome], rival_nodes)
    return not nodes & _find_unsafe_removals(rival_nodes, outcome_connected)


def partition_by_dominance(
    dag: Dag,
    outcome_connected: Mapping[Nodes, Set[str]],
    prices: Prices,
    incomplete_nodes: Set[str],
) -> tuple[list[PricedSet], dict[Nodes, Nodes]]:
    """Return the undominated sets, cheapest first, and the cheapest dominator of each other set.

    `outcome_connected` maps each set to the nodes d-connected to the outcome given that set.
    Bit i of a mask represents the i-th cheapest set, so a set is compared with all others at once.
    """
    prices.validate_priced(EMPTY_NODES.union(*outcome_connected))
    priced_sets = [(prices.compute_unit_cost(nodes), nodes) for nodes in outcome_connected]
    priced_sets.sort(key=lambda priced_set: (priced_set[0], sorted(priced_set[1])))
    membership_masks: dict[str, int] = defaultdict(int)
    unsafe_removal_masks: dict[str, int] = defaultdict(int)
    mask_by_max_cost = {}
    for index, (cost, nodes) in enumerate(priced_sets):
        bit = 1 << index
        mask_by_max_cost[cost] = 2 * bit - 1
        for node in nodes:
            membership_masks[node] |= bit
        for node in _find_unsafe_removals(nodes, outcome_connected[nodes]):
            unsafe_removal_masks[node] |= bit

    undominated, dominators = [], {}
    for index, (cost, nodes) in enumerate(priced_sets):
        excluded_mask = 1 << index
        for node in nodes:
            excluded_mask |= unsafe_removal_masks[node]
        for node in _find_unsafe_additions(dag, nodes, incomplete_nodes):
            excluded_mask |= membership_masks[node]
        if dominator_mask := mask_by_max_cost[cost] & ~excluded_mask:
            lowest_bit = dominator_mask & -dominator_mask
            dominators[nodes] = priced_sets[lowest_bit.bit_length() - 1][1]
        else:
            undominated.append((cost, nodes))
    return undominated, dominators
