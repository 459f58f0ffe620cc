"""Reading a validated causal graph, and resolving its treatment, outcome and constraints."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import networkx as nx

from dagbai.exceptions import GraphError, quote_names, suggest_name
from dagbai.graph.dag import Dag, Nodes
from dagbai.graph.io.attributes import NodeAttributes, parse_node_attributes
from dagbai.graph.io.load import GraphLike, load_graph
from dagbai.graph.io.styles import is_invisible
from dagbai.graph.io.validation import (
    Adjacency,
    validate_acyclic,
    validate_defaults,
    validate_distinct_names,
    validate_invisible_node,
)
from dagbai.graph.question import AVERAGE_EFFECT, Question
from dagbai.validation import reject_unknown_keywords


class _ValidatedGraph(NamedTuple):
    graph: nx.DiGraph
    parents_of: Adjacency
    children_of: Adjacency
    attributes: NodeAttributes
    """The parsed attributes of every node."""
    annotated: NodeAttributes
    """The same, only for the nodes that have attributes."""


@reject_unknown_keywords
def read_graph(graph: GraphLike) -> nx.DiGraph:
    """Read and validate a causal graph.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        A file may contain DOT, dagitty text, GML, BIF or an edge list.

    Returns
    -------
    networkx.DiGraph
        A new graph, with the node attributes `exposure`, `outcome`, `latent`, `cost`, `columns`
        and `type` parsed. `observed="no"` becomes `latent=True`, and edges with `style="invis"`
        are omitted.

    Raises
    ------
    GraphError
        If the graph cannot be parsed or has a cycle. Also if two node names differ only in letter
        case, whitespace, Unicode form or a trailing full stop, unless each has its own `columns`
        or the graph attribute `distinct_names` is true.
    """
    loaded = _load_validated_graph(graph)
    result = nx.DiGraph()
    result.graph.update(loaded.graph.graph)
    result.add_nodes_from(loaded.attributes.items())
    result.add_edges_from(loaded.graph.edges(data=True))
    return result


def build_dag(
    graph: GraphLike,
    treatment: str | None = None,
    outcome: str | None = None,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
    question: Question = AVERAGE_EFFECT,
) -> Dag:
    """Return a validated Dag. `treatment` and `outcome` default to the nodes so flagged."""
    _, parents_of, children_of, attributes, annotated = _load_validated_graph(graph)
    latent = {v for v in annotated if "latent" in annotated[v]}
    if treatment is None:
        treatment = _find_flagged_node("treatment", "exposure", annotated)
    treatment = _resolve_role("treatment", treatment, attributes)
    if outcome is None:
        outcome = _find_flagged_node("outcome", "outcome", annotated)
    outcome = _resolve_role("outcome", outcome, attributes)
    if treatment == outcome:
        raise GraphError(
            f"{treatment!r} is both the treatment and the outcome. Name two different nodes."
        )
    required, forbidden = resolve_nodes(require, attributes), resolve_nodes(forbid, attributes)
    if question.instruments:
        resolve_nodes(question.instruments, attributes)
    if unmeasurable := sorted(required & (latent | forbidden)):
        raise GraphError(
            f"{quote_names(unmeasurable)} cannot be both required and latent or forbidden. "
            "Remove one of the constraints."
        )
    return Dag(
        parents_of=parents_of,
        children_of=children_of,
        attributes=attributes,
        treatment=treatment,
        outcome=outcome,
        observed=frozenset(attributes).difference(latent, forbidden, (treatment, outcome)),
        required=required - {treatment, outcome},
        question=question,
    )


def collect_names(names: Iterable[str] | None) -> Nodes:
    """Return `names` as a set. A string is treated as a single name."""
    return frozenset(
        [names] if isinstance(names, str) else map(str, () if names is None else names)
    )


def resolve_nodes(names: Iterable[str], nodes: Mapping[str, object]) -> Nodes:
    """Return `names` as a set, or raise GraphError if one is not in `nodes`."""
    resolved = collect_names(names)
    for name in sorted(resolved.difference(nodes)):
        hint = suggest_name(name, nodes) or f" Its nodes are {quote_names(sorted(nodes))}."
        raise GraphError(f"The graph has no node {name!r}.{hint}")
    return resolved


def _load_validated_graph(source: GraphLike) -> _ValidatedGraph:
    graph = load_graph(source)
    if graph.graph:
        validate_defaults(graph.graph)
    attributes = dict(graph.nodes(data=True))
    annotated = {v: parse_node_attributes(v, raw) for v, raw in attributes.items() if raw}
    attributes |= annotated
    invisible = [v for v, parsed in annotated.items() if "style" in parsed and is_invisible(parsed)]
    if invisible:
        for node in invisible:
            validate_invisible_node(graph, node, annotated.pop(node))
            del attributes[node]
        graph = graph.copy()  # it may be the caller's object
        graph.remove_nodes_from(invisible)
    validate_distinct_names(graph, annotated)
    # `_pred` is private, but has no public counterpart of `adjacency()`. Copying it through
    # `predecessors` takes 7 µs on 22 nodes: 10% of the time to find one adjustment set.
    parents_of, children_of = graph._pred, dict(graph.adjacency())
    validate_acyclic(graph, parents_of, children_of)
    return _ValidatedGraph(graph, parents_of, children_of, attributes, annotated)


def _find_flagged_node(role: str, flag: str, nodes: Mapping[str, Mapping[str, Any]]) -> str:
    flagged = [v for v in nodes if flag in nodes[v]]
    if len(flagged) != 1:
        problem = f"{quote_names(sorted(flagged))} as {flag}" if flagged else f"no {role}"
        raise GraphError(
            f"The graph marks {problem}. Give exactly one node {flag}=true, "
            f"or name it with the {role} option."
        )
    return flagged[0]


def _resolve_role(role: str, name: str, nodes: Mapping[str, Mapping[str, Any]]) -> str:
    if name not in nodes:
        (name,) = resolve_nodes([name], nodes)
    if nodes[name].get("latent"):
        raise GraphError(
            f"The {role} {name!r} is marked latent, but it must be measured. "
            f"Remove the attribute, or name another {role}."
        )
    return name
