"""The adjustment sets that a study would use without a pilot."""

from contextlib import suppress

from dagbai.arms.arm import Arm
from dagbai.exceptions import CostError
from dagbai.identification.adjustment import AdjustmentFormula, build_adjustment_criterion
from dagbai.sequential.candidates import CandidateSet


def list_baseline_arms(candidates: CandidateSet) -> dict[str, Arm]:
    """Return, by role: every priced covariate, the cheapest valid set, and the optimal set."""
    space, dag = candidates.space, candidates.dag
    if "adjustment" not in space.kinds:
        return {}
    criterion = build_adjustment_criterion(dag)
    priced = (criterion.candidates & space.prices.bundle_groups.keys()) - dag.treatment_descendants
    priced |= criterion.required
    if criterion.is_valid(priced):
        node_sets = {"everything": priced}
    else:
        subset = criterion.find_separator(criterion.required, priced)
        node_sets = {} if subset is None else {"everything": subset}
    for role in ("cheapest", "optimal"):
        with suppress(CostError):  # a set with an unpriced node is no baseline
            for arm in space.list_arms(role):
                node_sets[role] = arm.covariates
    arms = {
        role: Arm.from_prices(AdjustmentFormula(frozenset(v)), space.prices)
        for role, v in node_sets.items()
    }
    return {role: candidates.list_variants(arm)[0] for role, arm in arms.items()}
