"""A graph with blanks for the attributes that a plan without data needs."""

import os
from collections.abc import Iterable

from dagbai.api.docstrings import document_parameters
from dagbai.arms.space import ArmSpace
from dagbai.graph.io.edges import is_bidirected_edge_node
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import build_dag, collect_names, read_graph, resolve_nodes
from dagbai.graph.io.write import write_graph
from dagbai.graph.question import Question
from dagbai.models.assumptions import (
    BLANK,
    COEFFICIENT_NAMES,
    GRAPH_SUBJECT,
    format_edge,
    parse_attributes,
    read_node_assumptions,
)
from dagbai.settings import Settings
from dagbai.validation import reject_unknown_keywords


@reject_unknown_keywords
@document_parameters
def write_template(
    graph: GraphLike,
    path: str | os.PathLike[str],
    *,
    binary: Iterable[str] = (),
    treatment: str | None = None,
    outcome: str | None = None,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
    estimand: str = Settings.estimand,
    effect_model: str = Settings.effect_model,
    instruments: Iterable[str] | None = None,
    cluster: str | None = None,
) -> dict[str, list[str]]:
    """Write a graph with "?" for each value that `plan` needs in place of data.

    Stated values are kept. A node that cannot affect any formula gets no blank.

    Parameters
    ----------
    path : str or path-like
        The file to write, as DOT (.dot, .gv) or as dagitty text (.dagitty, .txt).
    binary : iterable of str
        The binary nodes, besides those with a `prevalence` or `type=categorical`. The treatment is
        binary unless it has `type=continuous`, an `sd`, or an edge with a `beta` into it.
    cluster : str
        Any name, to add the blanks of a study in clusters.

    Returns
    -------
    dict of str to list of str
        The nodes and edges that have each blank attribute.
    """
    graph = read_graph(graph)
    question = Question(
        estimand=estimand,
        effect_model=effect_model,
        instruments=collect_names(instruments),
        cluster=cluster,
    )
    dag = build_dag(graph, treatment, outcome, require, forbid, question)
    roles, binary = {dag.treatment, dag.outcome}, set(resolve_nodes(binary, dag.attributes))
    relevant = dag.find_ancestors(ArmSpace(dag, None).find_usable_nodes() | roles)
    _, attributes, coefficients = read_node_assumptions(graph, dag.treatment)
    if not (dag.has_continuous_treatment or "sd" in attributes or any(coefficients.values())):
        binary.add(dag.treatment)
    if estimand == "late":
        binary |= {min(arm.instruments) for arm in ArmSpace(dag, None).list_arms("minimal", 1)}
    blanks: dict[str, list[str]] = {}

    def add_blank(target: dict[str, object], subject: str, name: str) -> None:
        if not parse_attributes(subject, target).get(name):
            target[name] = BLANK
            blanks[name] = list(dict.fromkeys([*blanks.get(name, ()), subject]))

    for node in filter(relevant.__contains__, dag.attributes):
        if node in roles:
            graph.nodes[node]["exposure" if node == dag.treatment else "outcome"] = True
        if node in binary:
            add_blank(graph.nodes[node], node, "prevalence")
        kind, attributes, _ = read_node_assumptions(graph, node)
        names = ["sd"] if node in roles and kind == "continuous" else []
        for name in [*attributes, *names, *(["icc"] if cluster and node in roles else [])]:
            add_blank(graph.nodes[node], node, name)
        for parent in graph.pred[node]:
            heads = graph.succ[parent] if is_bidirected_edge_node(graph, parent) else [node]
            for head in heads:
                label = format_edge(graph, parent, node)
                add_blank(graph.edges[parent, head], label, COEFFICIENT_NAMES[kind])
    for node in graph.nodes - roles:
        graph.nodes[node].pop("exposure", None)
        graph.nodes[node].pop("outcome", None)
    if cluster:
        add_blank(graph.graph, GRAPH_SUBJECT, "cluster_size")
    write_graph(graph, path)
    return blanks
