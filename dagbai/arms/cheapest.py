"""The cheapest valid set, as a minimum vertex cut with set-cover costs."""

from dataclasses import replace

from dagbai.costs import Item, Prices
from dagbai.exceptions import CostError
from dagbai.graph.dag import EMPTY_NODES, Nodes
from dagbai.graph.separators import Separators

SOLVER_TIMEOUT_SECONDS = 30


def find_cheapest_set(separators: Separators, prices: Prices) -> Nodes | None:
    """Return the separator of minimum cost or, if no prices are stated, of minimum size.

    Each node forms a clique of the moral graph with its parents. A reachability indicator
    propagates from the near side through cliques, stops at a node that a selected item covers,
    and must be 0 on the far side.
    Without bundles this is a linear program, the minimum cut of Smucler and Rotnitzky (2022).
    """
    # Imported here, so that other listings do not load NumPy and SciPy.
    import numpy as np
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import coo_array

    if (minimal_set := next(separators.iter_minimal(), None)) is None:
        return None
    indispensable, connecting = (
        separators.find_indispensable_nodes(),
        separators.find_connecting_nodes(),
    )
    optional = connecting & separators.candidates
    if not optional:
        return minimal_set
    prices.validate_priced(optional | indispensable)
    items = [item for item in prices.items if item.covers & (optional | indispensable)]
    items = items if prices.is_stated else [Item(item.name, 1, item.covers) for item in items]

    variable_indices: dict[tuple[str, object], int] = {("item", i): i for i in range(len(items))}
    constraint_rows: list[dict[tuple[str, object], float]] = []  # each row's sum is at least 0
    covering: dict[str, dict[tuple[str, object], float]] = {}
    for i, item in enumerate(items):
        for node in item.covers & (optional | indispensable):
            covering.setdefault(node, {})["item", i] = 1
    relevant = connecting | separators.near_nodes | separators.far_nodes
    for head in sorted(separators.find_ancestors(separators.required)):
        for node in sorted(relevant & {head, *separators.dag.parents_of[head]}):
            constraint_rows.append({("node", node): 1, ("clique", head): -1})
            constraint_rows.append(
                {("clique", head): 1, ("node", node): -1} | covering.get(node, {})
            )
    constraint_rows += [
        covering[node] | {("node", min(separators.near_nodes)): -1}
        for node in sorted(indispensable)
    ]

    entries = [
        (value, i, variable_indices.setdefault(key, len(variable_indices)))
        for i, row in enumerate(constraint_rows)
        for key, value in row.items()
    ]
    values, row_indices, column_indices = np.array(entries, int).T
    lower_bounds, upper_bounds, cost = (
        np.zeros(len(variable_indices)),
        np.ones(len(variable_indices)),
        np.zeros(len(variable_indices)),
    )
    lower_bounds[[variable_indices["node", v] for v in separators.near_nodes]] = 1
    upper_bounds[[variable_indices["node", v] for v in separators.far_nodes]] = 0
    cost[: len(items)] = [item.cost for item in items]
    solution = milp(
        cost,
        integrality=[1 if i < len(items) else 0 for i in range(len(variable_indices))],
        bounds=Bounds(lower_bounds, upper_bounds),
        constraints=LinearConstraint(coo_array((values, (row_indices, column_indices))), lb=0),
        options={"time_limit": SOLVER_TIMEOUT_SECONDS, "mip_rel_gap": 0},
    )
    if not solution.success or solution.x is None:
        raise CostError(
            f"The cheapest set was not found in {SOLVER_TIMEOUT_SECONDS} seconds. Remove "
            "overlapping bundles, or keep only the subgraph around the treatment and the outcome."
        )
    covered = EMPTY_NODES.union(
        *(item.covers for item, x in zip(items, solution.x, strict=False) if x > 0.5)
    )
    return next(replace(separators, candidates=separators.candidates & covered).iter_minimal())
