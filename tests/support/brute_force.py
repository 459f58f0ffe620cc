"""The graphical criteria by their definitions, with networkx's d-separation and every subset."""

from itertools import combinations

import networkx as nx
import numpy as np
from hypothesis import strategies as st

XY = {"treatment": "X", "outcome": "Y"}


def list_subsets(nodes):
    nodes = sorted(nodes)
    return [frozenset(s) for k in range(len(nodes) + 1) for s in combinations(nodes, k)]


def filter_minimal_sets(sets):
    return {s for s in sets if not any(other < s for other in sets)}


def get_observed_nodes(dag):
    return {v for v, latent in dag.nodes(data="latent") if not latent} - {"X", "Y"}


def is_d_separated(dag, a, b, given):
    return not a or not b or nx.is_d_separator(dag, set(a), set(b), set(given))


def remove_outgoing_edges(dag, nodes):
    return nx.restricted_view(dag, [], list(dag.out_edges(nodes)))


def is_adjustment_set(dag, nodes):
    paths = list(nx.all_simple_paths(dag, "X", "Y"))
    causal = {v for path in paths for v in path[1:]}
    if nodes & causal.union(*(nx.descendants(dag, v) for v in causal)):
        return False
    backdoor = nx.restricted_view(dag, [], [tuple(path[:2]) for path in paths])
    return is_d_separated(backdoor, "X", "Y", nodes)


def is_front_door(dag, mediators, covariates=frozenset()):
    paths = list(nx.all_simple_paths(dag, "X", "Y"))
    return (
        bool(paths)
        and all(mediators.intersection(path) for path in paths)
        and not covariates & (mediators | nx.descendants(dag, "X"))
        and is_d_separated(remove_outgoing_edges(dag, ["X"]), "X", mediators, covariates)
        and is_d_separated(
            remove_outgoing_edges(dag, mediators), mediators, "Y", covariates | {"X"}
        )
    )


def is_instrument_separated(dag, instrument, covariates, estimand):
    """Return whether `covariates` block the paths that would bias `instrument`."""
    if estimand == "late":
        backdoor = remove_outgoing_edges(dag, [instrument])
        return is_d_separated(backdoor, [instrument], "XY", covariates)
    first_edges = [tuple(path[:2]) for path in nx.all_simple_paths(dag, "X", "Y")]
    return is_d_separated(nx.restricted_view(dag, [], first_edges), [instrument], "Y", covariates)


def is_instrument(dag, instrument, covariates, estimand):
    """Return whether the pair identifies the compliers' effect ("late"), or a constant effect."""
    if not covariates | {instrument} <= get_observed_nodes(dag) - nx.descendants(dag, "X"):
        return False
    if estimand == "late":
        is_eligible = (
            nx.has_path(dag, instrument, "X")
            and all("X" in path for path in nx.all_simple_paths(dag, instrument, "Y"))
            and not covariates & nx.descendants(dag, instrument)
        )
    else:
        is_eligible = not is_d_separated(dag, [instrument], "X", covariates)
    return is_eligible and is_instrument_separated(dag, instrument, covariates, estimand)


def list_adjustment_sets(dag):
    return {s for s in list_subsets(get_observed_nodes(dag)) if is_adjustment_set(dag, s)}


def list_frontdoor_sets(dag):
    return {s for s in list_subsets(get_observed_nodes(dag)) if is_front_door(dag, s)}


def compute_unit_cost(nodes, base, items):
    """Return the cost of the cheapest cover, over every subset of the (cost, covers) items."""
    selections = (selection for k in range(len(items) + 1) for selection in combinations(items, k))
    return base + min(
        sum(item_cost for item_cost, _ in selection)
        for selection in selections
        if nodes <= set().union(*(covers for _, covers in selection))
    )


def compute_frontier(dag, compute_cost, incomplete_nodes=frozenset()):
    """Return the undominated valid sets; of two that dominate each other, the smaller."""
    valid = list_adjustment_sets(dag)

    def is_dominating(rival, subject):
        return (
            compute_cost(rival) <= compute_cost(subject)
            and not (rival - subject) & incomplete_nodes
            and is_d_separated(dag, "X", rival - subject, subject)
            and is_d_separated(dag, "Y", subject - rival, rival | {"X"})
        )

    irredundant = {
        s for s in valid if not any(s - {v} in valid and is_dominating(s - {v}, s) for v in s)
    }
    return {
        s for s in irredundant if not any(is_dominating(other, s) for other in irredundant - {s})
    }


def build_variance_function(dag, rng):
    """Draw a population of binary nodes; return the exact variance as a function of the set."""
    order, generator = list(dag), np.random.default_rng(rng.getrandbits(32))
    value = dict(zip(order, np.indices((2,) * len(order)), strict=True))
    mass = 1.0
    for node in order:
        parents = tuple(value[parent] for parent in dag.predecessors(node))
        success_probability = generator.uniform(0.05, 0.95, (2,) * len(parents))[parents]
        mass = mass * np.where(value[node], success_probability, 1 - success_probability)

    def compute_variance(nodes):
        def sum_given(values):
            others = tuple(i for i, node in enumerate(order) if node not in nodes)
            return (mass * values).sum(axis=others, keepdims=True)

        psi = 0
        for sign, indicator in ((1, value["X"]), (-1, 1 - value["X"])):
            mu, e = (
                sum_given(indicator * value["Y"]) / sum_given(indicator),
                sum_given(indicator) / sum_given(1),
            )
            psi = psi + sign * (mu + indicator / e * (value["Y"] - mu))
        return (mass * psi**2).sum() - (mass * psi).sum() ** 2

    return compute_variance


@st.composite
def dags(draw, max_nodes=7, mediated=False):
    """Random graphs with latents. A mediated one has X -> a -> Y and no edge from X to Y."""
    rng = draw(st.randoms(use_true_random=True))
    order = list("abcdefghij"[: rng.randint(3, max_nodes)])
    rng.shuffle(order)
    if mediated:
        mediator_index = order.index("a")
        order.insert(rng.randint(max(mediator_index + 1, len(order) - 1), len(order)), "Y")
        order.insert(rng.randint(max(mediator_index - 2, 0), mediator_index), "X")
    else:
        order.insert(rng.randint(len(order) - 2, len(order)), "Y")
        order.insert(rng.randint(1, len(order) - 1), "X")
    density = rng.uniform(0.15, 0.5)
    dag = nx.DiGraph([pair for pair in combinations(order, 2) if rng.random() < density])
    dag.add_nodes_from(order)
    if mediated:
        dag.add_edges_from([("X", "a"), ("a", "Y")])
        dag.remove_edges_from([("X", "Y")])
    elif order.index("X") < order.index("Y") and rng.random() < 0.7:
        dag.add_edge("X", "Y")
    for node in sorted(set(order) - {"X", "Y", "a"}):
        dag.nodes[node]["latent"] = rng.random() < 0.2
    return dag
