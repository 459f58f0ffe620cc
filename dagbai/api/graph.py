"""Public functions that enumerate the node sets which identify an effect."""

from collections.abc import Iterable, Iterator

from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import build_dag
from dagbai.identification.adjustment import build_adjustment_criterion
from dagbai.identification.frontdoor import FrontDoorCriterion
from dagbai.validation import reject_unknown_keywords


@reject_unknown_keywords
def adjustment_sets(
    graph: GraphLike,
    minimal: bool = True,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
) -> Iterator[frozenset[str]]:
    """Enumerate the valid adjustment sets.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    minimal : bool, default True
        If True, yield only the sets from which no optional node can be removed; otherwise all.
    treatment, outcome : str, optional
        Node names. Default to the nodes with the attributes `exposure` and `outcome`.
    require, forbid : iterable of str, optional
        Nodes that every formula must measure, and nodes that none may measure.

    Returns
    -------
    iterator of frozenset of str
        The sets, generated lazily in a deterministic order.

    Examples
    --------
    >>> import networkx as nx
    >>> dag = nx.DiGraph([("V", "X"), ("V", "Z"), ("Z", "Y"), ("X", "Y")])
    >>> [sorted(s) for s in adjustment_sets(dag, treatment="X", outcome="Y")]
    [['Z'], ['V']]
    """
    criterion = build_adjustment_criterion(build_dag(graph, treatment, outcome, require, forbid))
    return criterion.iter_minimal() if minimal else criterion.iter_all()


@reject_unknown_keywords
def frontdoor_sets(
    graph: GraphLike,
    minimal: bool = True,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    require: Iterable[str] = (),
    forbid: Iterable[str] = (),
) -> Iterator[frozenset[str]]:
    """Enumerate the sets of mediators that satisfy Pearl's front-door criterion.

    Parameters
    ----------
    graph : path, or graph of networkx, pydot or pgmpy
        The causal graph.
    minimal : bool, default True
        If True, yield only the sets from which no optional node can be removed; otherwise all.
    treatment, outcome : str, optional
        Node names. Default to the nodes with the attributes `exposure` and `outcome`.
    require, forbid : iterable of str, optional
        Nodes that every formula must measure, and nodes that none may measure.

    Returns
    -------
    iterator of frozenset of str
        The sets, generated lazily in a deterministic order.

    Examples
    --------
    >>> import networkx as nx
    >>> dag = nx.DiGraph([("U", "X"), ("U", "Y"), ("X", "M"), ("M", "Y")])
    >>> [sorted(s) for s in frontdoor_sets(dag, treatment="X", outcome="Y")]
    [['M']]
    """
    dag = build_dag(graph, treatment, outcome, require, forbid)
    criterion = FrontDoorCriterion(dag)
    return criterion.iter_minimal(dag.required) if minimal else criterion.iter_all(dag.required)
