"""Shortest open paths, formatted for messages."""

from collections import deque
from collections.abc import Set

from dagbai.exceptions import quote_names
from dagbai.graph.dag import Dag


def find_open_path(
    dag: Dag, starts: Set[str], ends: Set[str], given: Set[str], directed: bool = False
) -> str | None:
    """Return a shortest path from `starts` to `ends` that is open conditional on `given`.

    Each collider on it is in `given` or has a descendant there, and no other node is in `given`.
    """
    open_colliders = dag.find_ancestors(given)
    initial_arrow = "->" if directed else "<-"
    queue = deque((v, initial_arrow, v) for v in sorted(starts))
    visited = {(v, initial_arrow) for v in starts}
    while queue:
        node, arrow, path = queue.popleft()
        if node in ends:
            return path
        steps = [(child, "->") for child in dag.children_of[node] if node not in given]
        if not directed and (node in open_colliders if arrow == "->" else node not in given):
            steps += [(parent, "<-") for parent in dag.parents_of[node]]
        for neighbour, next_arrow in sorted(set(steps) - visited):
            visited.add((neighbour, next_arrow))
            label = f"({neighbour})" if " <-> " in neighbour else neighbour
            queue.append((neighbour, next_arrow, f"{path} {next_arrow} {label}"))
    return None


def describe_open_path(dag: Dag, starts: Set[str], ends: Set[str], given: Set[str]) -> str | None:
    """Return a clause that names an open path, or None if `given` d-separates the two sets."""
    path = find_open_path(dag, starts, ends, given)
    if path is None:
        return None
    condition = f" given {quote_names(sorted(given))}" if given else ""
    return f"the path {path} is open{condition}"
