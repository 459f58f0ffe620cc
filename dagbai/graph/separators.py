"""The sets that d-separate two groups of nodes."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import islice

from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.enumeration import Cut, enumerate_all_sets, enumerate_minimal_cuts


@dataclass(slots=True)
class Separators:
    """The subsets of `candidates` that contain `required` and d-separate two groups of nodes.

    Among the ancestors of `far_nodes`, `near_nodes` and `required`, a d-separator is a vertex cut
    of the moral graph, and no other node is needed (van der Zander, Liśkiewicz and Textor 2019).
    """

    dag: Dag
    far_nodes: Nodes
    near_nodes: Nodes
    candidates: Nodes
    required: Nodes = EMPTY_NODES

    def is_valid(self, nodes: Nodes) -> bool:
        return (
            self.required <= nodes <= self.candidates
            and self.find_separator(nodes, nodes) is not None
        )

    def find_separator(self, required: Nodes, allowed: Nodes) -> Nodes | None:
        """Return a separator that contains `required` and is contained in `allowed`, or None.

        If any exists, the ancestors in `allowed` are one.
        """
        ancestors = self.find_ancestors(required)
        reached, _ = self._traverse_moral_graph(self.near_nodes, ancestors, ancestors - allowed)
        return None if reached & self.far_nodes else allowed & ancestors

    def iter_all(self) -> Iterator[Nodes]:
        return enumerate_all_sets(self.find_separator, self.required, self.candidates)

    def iter_minimal(self) -> Iterator[Nodes]:
        """Yield the separators with no redundant optional node, closest to `near_nodes` first."""
        if not self.required <= self.candidates:
            return
        ancestors = self.find_ancestors(self.required)
        interior = ancestors - self.required
        uncuttable = interior - self.candidates

        def advance_cut(nodes: Set[str], previous: Cut) -> Cut | None:
            """Return the cut with `nodes` on its near side. `Cut.side` is the far side."""
            reached, boundary = self._traverse_moral_graph(
                nodes, ancestors, uncuttable & previous.side
            )
            if reached & self.far_nodes:
                return None
            side, boundary = self._traverse_moral_graph(
                self.far_nodes, ancestors, previous.side - boundary - reached
            )
            return Cut(frozenset(boundary - self.required), side)

        if first_cut := advance_cut(self.near_nodes, Cut(EMPTY_NODES, interior)):
            yield first_cut.nodes | self.required
            _, far_boundary = self._traverse_moral_graph(self.far_nodes, ancestors, uncuttable)
            cuts = enumerate_minimal_cuts(
                first_cut, lambda cut, node: advance_cut({node}, cut), fixed=far_boundary
            )
            yield from (cut | self.required for cut in islice(cuts, 1, None))

    def find_indispensable_nodes(self) -> Nodes:
        """Return the nodes in every separator: the required, and those adjacent to both groups."""
        ancestors = self.find_ancestors(self.required)
        uncuttable = ancestors - self.candidates
        from_far, from_near = (
            self._traverse_moral_graph(ends, ancestors, uncuttable)[1]
            for ends in (self.far_nodes, self.near_nodes)
        )
        return self.required | (from_far & from_near)

    def find_closest_separator(self) -> Nodes | None:
        """Return the separator adjacent to `near_nodes`: for adjustment, the optimal set.

        Without latents it is the parents of the causal nodes (Henckel et al. 2022). With them it
        is optimal among sets of ancestors (Smucler, Sapienza and Rotnitzky 2022).
        """
        ancestors = self.find_ancestors(self.required)
        reached, boundary = self._traverse_moral_graph(
            self.near_nodes, ancestors, ancestors - self.candidates
        )
        if reached & self.far_nodes or self.required - self.candidates:
            return None
        return self.required | boundary

    def find_connecting_nodes(self) -> Nodes:
        """Return the nodes that connect the two groups once indispensable nodes are removed."""
        ancestors = self.find_ancestors(self.required)
        traversable = ancestors - self.find_indispensable_nodes() - self.far_nodes - self.near_nodes
        from_far, from_near = (
            self._traverse_moral_graph(ends, ancestors, traversable)[0]
            for ends in (self.far_nodes, self.near_nodes)
        )
        return frozenset(from_far & from_near)

    def find_ancestors(self, required: Nodes) -> set[str]:
        return self.dag.find_ancestors(self.far_nodes | self.near_nodes | required)

    def _traverse_moral_graph(
        self, start: Set[str], ancestors: Set[str], traversable: Set[str]
    ) -> tuple[set[str], set[str]]:
        """Return the nodes that `start` reaches via `traversable`, and their boundary.

        Each node forms a clique with its parents. A clique is visited once, and its edges are
        never materialised.
        """
        get_parents, get_children = (
            self.dag.parents_of.__getitem__,
            self.dag.children_of.__getitem__,
        )
        reached, cliques, adjacent, empty = set(start), set[str](), set[str](), set[str]()
        new_nodes = reached
        while new_nodes:  # not find_reachable_nodes, whose calls take a fifth of a listing's time
            entered = (empty.union(*map(get_children, new_nodes)) & ancestors | new_nodes) - cliques
            cliques |= entered
            neighbours = entered.union(*map(get_parents, entered))
            adjacent |= neighbours
            new_nodes = (neighbours & traversable) - reached
            reached |= new_nodes
        return reached, adjacent - reached
