"""The validity of one formula, and any arm that dominates it."""

from dataclasses import dataclass, replace
from typing import Any

from dagbai.arms.arm import Arm
from dagbai.arms.space import ArmSpace
from dagbai.exceptions import quote_names
from dagbai.identification.formula import Formula
from dagbai.identification.registry import STRATEGIES, find_violation


@dataclass(frozen=True, slots=True, repr=False)
class Explanation:
    """Whether a formula identifies the effect, and whether another arm dominates it.

    Attributes
    ----------
    valid : bool
        Whether the formula satisfies its graphical criterion.
    reason : str
        The result in words, with the open path or forbidden node if the formula is invalid.
    dominated_by : Arm or None
        An arm with no more cost and no more variance, if there is one.
    """

    valid: bool
    reason: str
    dominated_by: Arm | None = None

    def to_dict(self) -> dict[str, Any]:
        dominator = self.dominated_by.to_dict() if self.dominated_by else None
        return {"valid": self.valid, "reason": self.reason, "dominated_by": dominator}

    def __repr__(self) -> str:
        return f"<Explanation: {self.reason}>"


def explain_formula(space: ArmSpace, formula: Formula) -> Explanation:
    """Check `formula` against its criterion and, if dominance applies, against the frontier."""
    if cause := find_violation(space.dag, formula):
        return Explanation(False, f"The formula '{formula}' is not valid: {cause}.")
    prefix = f"The formula '{formula}' is valid"
    strategy = STRATEGIES[formula.kind]
    if formula.instruments:
        is_local = space.dag.question.estimand == "late"
        given = f"given {quote_names(sorted(formula.covariates))}, " if formula.covariates else ""
        assumption = "no subject defies the instrument" if is_local else "the effect is constant"
        reason = (
            f"{prefix}: {given}every open path from {quote_names(sorted(formula.instruments))} to "
            f"{space.dag.outcome!r} passes through {space.dag.treatment!r} and its effect. It "
            f"assumes that {assumption}."
        )
        return Explanation(True, reason)
    if not space.has_dominance(strategy):
        return Explanation(True, f"{prefix}. Only data can rank {strategy.noun}s.")
    frontier = space.compute_frontier()
    cost = space.prices.compute_unit_cost(formula.nodes)
    dominator = frontier.find_dominating_set(formula.covariates)
    if dominator != formula.covariates:
        arm = Arm.from_prices(replace(formula, covariates=dominator), space.prices)
        reason = (
            f"{prefix}, but '{arm}' dominates it: that costs {arm.cost:g} against {cost:g}, "
            "and has no more variance in any population with complete columns."
        )
        return Explanation(True, reason, arm)
    caveat = "" if frontier.complete else " among those tried; the frontier is too large to list"
    return Explanation(True, f"{prefix}, and no other dominates it{caveat}.")
