"""The conditional independences that a graph implies, and the effect of omitted edges."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from dagbai.graph.dag import Dag, Nodes
from dagbai.graph.separators import Separators
from dagbai.identification.formula import Formula
from dagbai.identification.registry import find_violation


def iter_independences(dag: Dag, measured: Nodes) -> Iterator[tuple[str, str, Nodes]]:
    """Yield a ⫫ b | S for each pair of measured nodes that some measured set separates.

    S is the separator closest to the later node: its parents, if all of them are measured.
    """
    order = sorted(measured, key=lambda v: (len(dag.find_ancestors([v])), v))
    for first, second in combinations(order, 2):
        given: Nodes | None = frozenset(dag.parents_of[second])
        if not dag.get_parents([second]) <= measured - {first}:
            given = Separators(
                dag, frozenset([first]), frozenset([second]), measured - {first, second}
            ).find_closest_separator()
        if given is not None:
            yield first, second, given


def list_invalidating_edges(dag: Dag, first: str, second: str, formula: Formula) -> list[str]:
    """Return the edges between two nodes that would invalidate `formula` and create no cycle."""
    additions = {
        f"{tail} -> {head}": [(tail, head)]
        for tail, head in ((first, second), (second, first))
        if head not in dag.find_ancestors([tail])
    }
    latent = f"{first} <-> {second}"
    additions[latent] = [(latent, first), (latent, second)]
    invalidating = []
    for label, edges in additions.items():
        parents, children = {latent: (), **dag.parents_of}, {latent: (), **dag.children_of}
        for tail, head in edges:
            parents[head], children[tail] = [*parents[head], tail], [*children[tail], head]
        if find_violation(replace(dag, parents_of=parents, children_of=children), formula):
            invalidating.append(label)
    return invalidating
