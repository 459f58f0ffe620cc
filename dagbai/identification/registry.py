"""The registered kinds of formula."""

from dagbai.exceptions import quote_names
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.identification.adjustment import AdjustmentFormula, AdjustmentStrategy
from dagbai.identification.base import IdentificationStrategy
from dagbai.identification.formula import CustomFormula, Formula
from dagbai.identification.frontdoor import (
    AdjustedFrontDoorStrategy,
    FrontDoorFormula,
    FrontDoorStrategy,
)
from dagbai.identification.instrument import InstrumentFormula, InstrumentStrategy

STRATEGIES: dict[str, IdentificationStrategy] = {
    AdjustmentStrategy.kind: AdjustmentStrategy(),
    FrontDoorStrategy.kind: FrontDoorStrategy(),
    AdjustedFrontDoorStrategy.kind: AdjustedFrontDoorStrategy(),
    InstrumentStrategy.kind: InstrumentStrategy(),
}
"""The strategy of each kind. Formulas are enumerated in this order."""


def list_kinds() -> tuple[str, ...]:
    return tuple(STRATEGIES)


def list_continuous_treatment_kinds() -> tuple[str, ...]:
    """Return the kinds that support a continuous treatment."""
    return tuple(kind for kind in STRATEGIES if STRATEGIES[kind].supports_continuous_treatment)


def build_formula(
    covariates: Nodes = EMPTY_NODES,
    mediators: Nodes = EMPTY_NODES,
    instruments: Nodes = EMPTY_NODES,
) -> Formula:
    """Return the kind of formula that has these roles. With covariates alone, it is adjustment."""
    if instruments:
        return InstrumentFormula(covariates, mediators, instruments)
    return FrontDoorFormula(covariates, mediators) if mediators else AdjustmentFormula(covariates)


def find_violation(dag: Dag, formula: Formula) -> str | None:
    """Return a clause that says why `formula` is invalid in `dag`, or None if it is valid.

    A custom formula has no graphical criterion, so only its measurement constraints are checked.
    """
    nodes = formula.nodes
    conflicting = (nodes & {dag.treatment, dag.outcome}) | (
        formula.covariates & (formula.mediators | formula.instruments)
    )
    if conflicting:
        return f"{quote_names(sorted(conflicting))} cannot have two roles"
    if unobserved := sorted(nodes - dag.observed):
        return f"{quote_names(unobserved)} cannot be measured, being latent or forbidden"
    if missing := sorted(dag.required - nodes):
        return f"it lacks the required {quote_names(missing)}"
    if isinstance(formula, CustomFormula):
        return None
    strategy = STRATEGIES[formula.kind]
    if dag.has_continuous_treatment and not strategy.supports_continuous_treatment:
        return f"a continuous treatment takes only {' or '.join(list_continuous_treatment_kinds())}"
    if dag.question.estimand == "late" and not formula.instruments:
        return "the effect among compliers needs an instrument"
    return strategy.find_violation(dag, formula)
