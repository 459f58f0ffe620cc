"""The latent nodes whose measurement would identify the effect."""

from collections.abc import Sequence, Set
from dataclasses import replace

from dagbai.graph.dag import Dag, Nodes
from dagbai.identification.base import IdentificationStrategy

MAX_WORK = 1_000_000  # latent nodes tested, times the edges of the graph


def find_identifying_latents(dag: Dag, strategies: Sequence[IdentificationStrategy]) -> list[Nodes]:
    """Return sets of latent nodes, each of which would give a formula if measured.

    The result has every single node that suffices or, if none does, one set of several nodes.
    """
    ancestors = dag.find_ancestors({dag.treatment, dag.outcome, *dag.required})
    latents = frozenset(v for v in ancestors if dag.attributes[v].get("latent"))

    def find_formula_nodes(measured_latents: Set[str]) -> Nodes | None:
        extended_dag = replace(dag, observed=dag.observed | measured_latents)
        for strategy in strategies:
            if (nodes := strategy.find_sufficient_nodes(extended_dag)) is not None:
                return nodes
        return None

    formula_nodes = find_formula_nodes(latents) if latents else None
    if formula_nodes is None:
        return []
    needed = formula_nodes & latents
    edge_count = sum(map(len, dag.parents_of.values()))
    max_attempts = MAX_WORK // (5 * edge_count + 1)
    candidates = sorted(latents, key=lambda v: (v not in needed, v))[:max_attempts]
    singletons = [frozenset([v]) for v in sorted(candidates) if find_formula_nodes({v}) is not None]
    if singletons:
        return singletons
    for node in sorted(needed)[:max_attempts]:
        if find_formula_nodes(needed - {node}) is not None:
            needed -= {node}
    return [needed]
