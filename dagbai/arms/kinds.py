"""Which kinds of formula race, and which nodes the optional ones may use."""

from collections.abc import Iterable
from dataclasses import replace

from dagbai.costs import Prices
from dagbai.exceptions import SettingError, quote_names
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.question import Question
from dagbai.identification.registry import STRATEGIES, list_continuous_treatment_kinds, list_kinds
from dagbai.validation import validate_choice


def resolve_kinds(
    dag: Dag, prices: Prices, kinds: Iterable[str] | None
) -> tuple[Dag, tuple[str, ...]]:
    """Return the graph with its unavailable nodes, and the kinds that suit its question.

    Instruments are left out if none is available, unless they are named or nothing else is valid.
    """
    question, selected = dag.question, _select_kinds(dag, kinds)
    if not question.has_optional_formulas:
        return dag, selected
    unpriced = dag.observed - prices.bundle_groups.keys()
    restricted = set_unavailable_nodes(dag, question.unavailable_nodes | unpriced)
    if "instrument" not in selected or list_instruments(restricted):
        return restricted, selected
    others = tuple(kind for kind in selected if kind != "instrument")
    has_other = any(STRATEGIES[kind].find_sufficient_nodes(dag) is not None for kind in others)
    if kinds is None and not question.instruments and has_other:
        return restricted, others
    return set_unavailable_nodes(
        dag, EMPTY_NODES
    ), selected  # so that an error names what is lacking


def set_unavailable_nodes(dag: Dag, nodes: Nodes) -> Dag:
    return replace(dag, question=replace(dag.question, unavailable_nodes=nodes))


def list_instruments(dag: Dag) -> list[str]:
    families = STRATEGIES["instrument"].iter_families(dag)
    return [node for family in families for node in family.template.instruments]


def describe_instruments(dag: Dag) -> str:
    """Return a sentence that names the graph's instruments and how to use them, if it has any."""
    nodes = list_instruments(replace(dag, question=Question(effect_model="constant")))
    if not nodes:
        return ""
    option = "effect_model='constant' if the effect is the same for all subjects"
    is_local = list_instruments(replace(dag, question=Question(estimand="late")))
    if is_local and not dag.has_continuous_treatment:
        option = f"estimand='late' for the effect among compliers, or {option}"
    if dag.question.allows_instruments:
        option = "kinds to include 'instrument'"
    return f" The graph has the instrument {quote_names(nodes)}: set {option}."


def _select_kinds(dag: Dag, kinds: Iterable[str] | None) -> tuple[str, ...]:
    question = dag.question
    supported = [kind for kind in STRATEGIES if STRATEGIES[kind].supports_question(question)]
    selected = tuple(supported if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
    for kind in selected or [None]:
        validate_choice("kinds", kind, list_kinds())
    if question.estimand == "late":
        selected = _filter_kinds(selected, supported, "estimand='late'")
    if dag.has_continuous_treatment:
        selected = _filter_kinds(
            selected, list_continuous_treatment_kinds(), "A continuous treatment"
        )
    return selected


def _filter_kinds(kinds: tuple[str, ...], supported: Iterable[str], cause: str) -> tuple[str, ...]:
    if remaining := tuple(kind for kind in supported if kind in kinds):
        return remaining
    raise SettingError(
        f"{cause} takes only the kind {quote_names(supported)}; got kinds={list(kinds)!r}."
    )
