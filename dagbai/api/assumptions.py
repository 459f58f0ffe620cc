"""A graph's assumed model: opening it for a question, and using it as a data source."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np

from dagbai.api.docstrings import document_parameters
from dagbai.costs import CostsLike
from dagbai.data.samplers import Simulator
from dagbai.exceptions import GraphError, SettingError, quote_names
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import build_dag, read_graph
from dagbai.models.assumed import AssumedModel
from dagbai.models.assumptions import read_node_assumptions
from dagbai.models.calibration import calibrate_model
from dagbai.models.correlations import CorrelationsLike
from dagbai.models.sampling import ModelSampler
from dagbai.sequential.candidates import CandidateSet
from dagbai.settings import Settings
from dagbai.validation import reject_unknown_keywords

CLUSTER_COLUMN = "cluster"
MIN_SHARE_AT_RISK = 0.001


@reject_unknown_keywords
@document_parameters
def make_simulator(
    graph: GraphLike,
    seed: int = 0,
    *,
    correlations: CorrelationsLike = None,
    horizon: float | None = None,
) -> Simulator:
    """Return the model on a graph as a `source(n, columns)`, with each range at its midpoint.

    Parameters
    ----------
    seed : int, default 0
        The seed of the subjects. Each call of the source returns new ones.
    horizon : float
        The time to which the `icc` of a survival node refers.

    Returns
    -------
    callable
        A source for `select`, `run_study`, `plan` or `estimate`, whose results say that they are
        assumed.
    """
    settings = Settings(seed=seed, horizon=horizon)  # validates both
    model = AssumedModel(read_graph(graph), correlations)
    roles = [v for v, each in model.graph.nodes.items() if each.keys() & {"exposure", "outcome"}]
    model.validate_complete(roles if model.has_values else model.graph)
    equations = calibrate_model(model, horizon=settings.horizon).equations
    sampler = ModelSampler(model, equations, np.random.default_rng(settings.seed))
    return Simulator(sampler, model.assumptions)


def open_model(
    graph: GraphLike, costs: CostsLike, correlations: CorrelationsLike, settings: Settings
) -> tuple[AssumedModel, CandidateSet, Settings]:
    """Return a model that defines every candidate's nodes, and the settings that it implies."""
    graph = read_graph(graph).copy()
    dag = build_dag(graph, settings.treatment, settings.outcome)
    if read_node_assumptions(graph, dag.outcome).kind == "survival":
        graph.nodes[dag.outcome]["type"] = "survival"
        columns = [f"{dag.outcome}_time", f"{dag.outcome}_status"]
        graph.nodes[dag.outcome].setdefault("columns", columns)
    model = AssumedModel(graph, correlations)
    if not model.has_values:
        try:
            model.validate_complete([dag.outcome])
        except GraphError as error:
            raise SettingError(f"This needs data, or coefficients. {error}") from None
    if model.cluster_size:
        settings = replace(settings, cluster=settings.cluster or CLUSTER_COLUMN)
        if blanks := [v for v in (dag.treatment, dag.outcome) if not model.get_attribute(v, "icc")]:
            raise GraphError(
                f"With a cluster_size, {quote_names(blanks)} needs an icc. A treatment has icc=1 "
                "if it is assigned by cluster, and icc=0 if by subject."
            )
    elif settings.cluster:
        raise GraphError(
            f"cluster={settings.cluster!r} needs the graph attribute cluster_size, and an icc on "
            f"{dag.outcome!r}."
        )
    kinds = {node: each.kind for node, each in model.stated.items()}
    if kinds[dag.treatment] == "continuous":
        nx.set_node_attributes(graph, {dag.treatment: "continuous"}, "type")
        is_linear = all(kinds[node] == "continuous" for node in dag.proper_causal_nodes)
        if is_linear and (settings.estimand, settings.scale) == ("ate", "difference"):
            settings = replace(settings, effect_model="constant")
    settings = replace(settings, assumptions=model.assumptions)
    candidates = CandidateSet.from_graph(graph, costs, settings)
    try:
        candidates.list_candidates()
    except GraphError as error:
        if kinds[dag.treatment] != "continuous" or dag.proper_causal_nodes <= {dag.outcome}:
            raise
        raise GraphError(f"{error} A front door needs a prevalence on {dag.treatment!r}.") from None
    _validate_horizon(model, dag.outcome, settings.horizon)
    model.validate_complete(candidates.nodes | {dag.treatment, dag.outcome})
    has_mean = settings.scale == "ratio" and model.get_attribute(dag.outcome, "mean")
    if settings.scale != "difference" and kinds[dag.outcome] == "continuous" and not has_mean:
        remedy = "a prevalence or a mean" if settings.scale == "ratio" else "a prevalence"
        raise GraphError(f"scale={settings.scale!r} needs {remedy} on {dag.outcome!r}.")
    if kinds[candidates.dag.assigned_node] != "binary" and settings.estimand == "late":
        raise GraphError(f"estimand='late' needs a prevalence on {candidates.dag.assigned_node!r}.")
    return model, candidates, settings


def _validate_horizon(model: AssumedModel, outcome: str, horizon: float | None) -> None:
    rates = (model.get_attribute(outcome, name) for name in ("event_rate", "censoring_rate"))
    if (
        horizon
        and math.exp(-horizon * sum(rate.high for rate in rates if rate)) < MIN_SHARE_AT_RISK
    ):
        raise SettingError(
            f"At the rates of {outcome!r}, under {MIN_SHARE_AT_RISK:.1%} of the subjects are still "
            f"at risk at horizon={horizon:g}. Give an earlier time, in the unit of the rates."
        )
