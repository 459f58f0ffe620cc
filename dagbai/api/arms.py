"""Public functions that enumerate, explain and draw arms."""

from collections.abc import Iterable

from dagbai.arms.arm import Arm, ArmList
from dagbai.arms.explanation import Explanation, explain_formula
from dagbai.arms.space import DEFAULT_LIMIT, ArmSpace
from dagbai.costs import CostsLike
from dagbai.exceptions import SettingError
from dagbai.graph.drawing import Drawing, draw_dag
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import build_dag, collect_names, resolve_nodes
from dagbai.graph.question import Question
from dagbai.identification.registry import build_formula
from dagbai.validation import reject_unknown_keywords


@reject_unknown_keywords
def enumerate_arms(
    graph: GraphLike,
    costs: CostsLike = None,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    kinds: Iterable[str] | None = None,
    sets: str = "frontier",
    limit: int | None = DEFAULT_LIMIT,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
    estimand: str = Question.estimand,
    effect_model: str = Question.effect_model,
    instruments: Iterable[str] = (),
    cluster: str | None = None,
    weights: str | None = None,
    encoding: str | None = None,
) -> ArmList:
    """List the formulas that identify the effect, in ascending order of cost.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    costs : path or mapping, optional
        A price file, or a mapping from node (or "base") to price. Overrides the nodes' `cost`
        attributes. If no price is given anywhere, every arm costs 1.
    treatment, outcome : str, optional
        Node names. Default to the nodes with the attributes `exposure` and `outcome`.
    kinds : iterable of str, optional
        Any of "adjustment", "frontdoor", "frontdoor-adjusted" and "instrument". Defaults to all
        that identify the estimand.
    sets : {"frontier", "minimal", "all", "optimal", "cheapest"}, default "frontier"
        "frontier" omits the formulas that the graph and the prices rule out. "optimal" and
        "cheapest" return that single adjustment set, which is found without enumeration.
    limit : int or None, default 1000
        Maximum number of arms, at least 1. None means no limit.
    require, forbid : iterable of str, optional
        Nodes that every formula must measure, and nodes that none may measure.
    estimand : {"ate", "att", "atc", "late"}, default "ate"
        The subjects whose effect is meant. It changes which formulas are valid, or dominated.
    effect_model : {"any", "constant"}, default "any"
        With "constant", instruments identify the effect too, and no set dominates another.
    instruments : iterable of str, optional
        The nodes to use as instruments.
    cluster, weights : str, optional
        Columns of the data. With either, no adjustment set dominates another.
    encoding : str, optional
        Text encoding of the price file.

    Returns
    -------
    ArmList
        The arms. If the list is empty or not `complete`, `reason` says why.

    Examples
    --------
    >>> import networkx as nx
    >>> dag = nx.DiGraph([("V", "X"), ("V", "Y"), ("P", "Y"), ("I", "X"), ("X", "Y")])
    >>> list(enumerate_arms(dag, {"base": 10, "V": 1, "P": 4}, treatment="X", outcome="Y"))
    [<Arm: adjust for V; 11 a subject>, <Arm: adjust for P, V; 15 a subject>]
    """
    question = Question(
        estimand=estimand,
        effect_model=effect_model,
        instruments=collect_names(instruments),
        cluster=cluster,
        weights=weights,
    )
    dag = build_dag(graph, treatment, outcome, require, forbid, question)
    return ArmSpace(dag, costs, kinds, encoding).list_arms(sets, limit)


@reject_unknown_keywords
def explain(
    graph: GraphLike,
    costs: CostsLike = None,
    *,
    covariates: Iterable[str] = (),
    mediators: Iterable[str] = (),
    treatment: str | None = None,
    outcome: str | None = None,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
    estimand: str = Question.estimand,
    effect_model: str = Question.effect_model,
    instruments: Iterable[str] = (),
    cluster: str | None = None,
    weights: str | None = None,
    encoding: str | None = None,
) -> Explanation:
    """Report why a formula is invalid, or which arm dominates it.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    costs : path or mapping, optional
        A price file, or a mapping from node (or "base") to price. Overrides the nodes' `cost`
        attributes. If no price is given anywhere, every arm costs 1.
    covariates : iterable of str, optional
        The nodes to adjust for.
    mediators : iterable of str, optional
        The mediators of a front-door formula. Without them or `instruments`, it is an adjustment.
    treatment, outcome : str, optional
        Node names. Default to the nodes with the attributes `exposure` and `outcome`.
    require, forbid : iterable of str, optional
        Nodes that every formula must measure, and nodes that none may measure.
    estimand : {"ate", "att", "atc", "late"}, default "ate"
        The subjects whose effect is meant. It changes which formulas are valid, or dominated.
    effect_model : {"any", "constant"}, default "any"
        With "constant", instruments identify the effect too, and no set dominates another.
    instruments : iterable of str, optional
        The nodes to use as instruments.
    cluster, weights : str, optional
        Columns of the data. With either, no adjustment set dominates another.
    encoding : str, optional
        Text encoding of the price file.

    Returns
    -------
    Explanation
        With the attributes `valid`, `reason` and `dominated_by`.

    Examples
    --------
    >>> import networkx as nx
    >>> dag = nx.DiGraph([("V", "X"), ("V", "Y"), ("X", "Y")])
    >>> explain(dag, treatment="X", outcome="Y").reason
    "The formula 'no adjustment' is not valid: the path X <- V -> Y is open."
    """
    question = Question(
        estimand=estimand,
        effect_model=effect_model,
        instruments=collect_names(instruments),
        cluster=cluster,
        weights=weights,
    )
    dag = build_dag(graph, treatment, outcome, require, forbid, question)
    formula = build_formula(
        resolve_nodes(covariates, dag.attributes),
        resolve_nodes(mediators, dag.attributes),
        question.instruments,
    )
    return explain_formula(ArmSpace(dag, costs, encoding=encoding), formula)


@reject_unknown_keywords
def draw(
    graph: GraphLike,
    arm: Arm | None = None,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
) -> Drawing:
    """Draw the graph, marking its treatment, outcome and latent nodes.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    arm : Arm, optional
        An arm whose nodes are also marked.
    treatment, outcome : str, optional
        Node names. Default to the nodes with the attributes `exposure` and `outcome`.

    Returns
    -------
    Drawing
        An SVG image, which a notebook displays.
    """
    dag, arm = build_dag(graph, treatment, outcome), arm or Arm(formula=build_formula())
    if not isinstance(arm, Arm):
        raise SettingError(f"arm must be an Arm, such as one from enumerate_arms; got {arm!r}.")
    resolve_nodes(arm.nodes, dag.attributes)
    return draw_dag(dag, *arm.formula.roles)
