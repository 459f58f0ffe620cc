"""Three algorithms that enumerate node sets with polynomial delay, in a deterministic order."""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any, NamedTuple, TypeVar

from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes, Walk

Branch = TypeVar("Branch", bound=tuple[Any, ...])
SetFinder = Callable[[Nodes, Nodes], Nodes | None]
"""Given `required` and `allowed`, returns a valid set between the two, if there is one."""


def enumerate_all_sets(find_set: SetFinder, required: Nodes, allowed: Nodes) -> Iterator[Nodes]:
    """Yield every valid set between `required` and `allowed`.

    The sets other than a known one are partitioned by the first node on which they differ from
    it, and one call of `find_set` decides each class (van der Zander, Liśkiewicz and Textor 2019).
    """
    order = sorted(allowed - required)

    def iter_branches(known_set: Nodes, first_index: int) -> Iterator[tuple[Nodes, int]]:
        for i in reversed(range(first_index, len(order))):
            undecided = frozenset(order[i + 1 :])
            decided = (known_set ^ {order[i]}) - undecided
            if (other := find_set(decided, decided | undecided)) is not None:
                yield other, i + 1

    root = find_set(required, allowed) if required <= allowed else None
    if root is not None:
        yield from (nodes for nodes, _ in _traverse_depth_first((root, 0), iter_branches))


class Cut(NamedTuple):
    """A minimal vertex cut between treatment and outcome, and the nodes on one side of it."""

    nodes: Nodes
    side: Set[str]


def enumerate_minimal_cuts(
    first_cut: Cut | None, advance: Callable[[Cut, str], Cut | None], fixed: Set[str] = EMPTY_NODES
) -> Iterator[Nodes]:
    """Yield every minimal cut, starting with the closest to the outcome (after Takata 2010).

    `advance(cut, node)` returns the closest minimal cut that also has `node` on the outcome's
    side. The successors of a cut are partitioned by the first of its nodes that they omit. Every
    cut contains the nodes in `fixed`.
    """

    def iter_successors(cut: Cut, kept: Set[str]) -> Iterator[tuple[Cut, Set[str]]]:
        movable = sorted(cut.nodes - kept - fixed)
        while movable:
            moved = advance(cut, movable.pop())
            retained = {*kept, *movable}
            if moved is not None and moved.nodes >= retained:
                yield moved, retained

    if first_cut is not None:
        root: tuple[Cut, Set[str]] = first_cut, EMPTY_NODES
        yield from (cut.nodes for cut, _ in _traverse_depth_first(root, iter_successors))


def _traverse_depth_first(
    root: Branch, iter_children: Callable[..., Iterator[Branch]]
) -> Iterator[Branch]:
    stack = [iter([root])]
    while stack:
        if (found := next(stack[-1], None)) is None:
            stack.pop()
        else:
            yield found
            stack.append(iter_children(*found))


def enumerate_relevant_sets(
    dag: Dag,
    targets: Iterable[str],
    find_set: SetFinder,
    required: Nodes,
    allowed: Nodes,
    eager: Set[str] = EMPTY_NODES,
    is_pruned: Callable[[Nodes], bool] = lambda nodes: False,
) -> Iterator[tuple[Nodes, Set[str]]]:
    """Yield the valid sets in which every optional member is d-connected to `targets`.

    Each set is paired with all nodes d-connected to `targets` given that set. Open walks start at
    `targets`, and the enumeration branches only where one reaches an undecided node. A node in
    `eager` is always included when a walk enters it from a child. No superset of a set that
    `is_pruned` is yielded.
    """
    if not required <= allowed or (witness := find_set(required, allowed)) is None:
        return
    undecided = allowed - required
    walk = dag.traverse_open_walks(Walk(up=set(targets)), required, paused=undecided)
    stack: list[tuple[Nodes, Nodes, Walk, Nodes, str | None]]
    stack = [(required, undecided, walk, witness, None)]
    while stack:
        included, undecided, walk, known_set, last_node = stack.pop()
        if last_node is not None:
            if (last_node in known_set) != (last_node in included):
                if (witness := find_set(included, included | undecided)) is None:
                    continue
                known_set = witness
            walk = dag.traverse_open_walks(
                Walk(walk.up & {last_node}, walk.down & {last_node}), included, undecided, walk
            )
        if pending := undecided & walk.up or undecided & walk.down:
            node = min(pending)
            undecided -= {node}
            if not (node in eager and node in walk.up):
                stack.append((included, undecided, walk, known_set, node))
            if not is_pruned(included | {node}):
                stack.append((included | {node}, undecided, walk, known_set, node))
        else:
            yield included, walk.nodes
