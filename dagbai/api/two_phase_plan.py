"""From a one-phase plan and some rows to the best two-phase plan."""

import math
from collections.abc import Callable, Sequence

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.graph.dag import Dag, Nodes
from dagbai.planning.phase2_residuals import Phase2Residuals
from dagbai.planning.strata import describe_rule
from dagbai.planning.two_phase import Candidate, Design, DesignSearch
from dagbai.planning.variance_sources import INTERVAL_Z, VarianceInterval, VarianceSource
from dagbai.results.selection import ArmResult
from dagbai.results.two_phase import SecondPhase, Stratum
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.fitting import ArmFit, fit_arm
from dagbai.sequential.measurements import Measurements, build_column_specs
from dagbai.settings import Settings

MAX_SEARCH_ROW_COUNT = 10_000
MAX_ARM_COUNT = 8
MIN_PROXY_SHARE = 0.9  # of the rows, on which a node must be observed to serve as a proxy

RowOpener = Callable[[Arm], tuple[Measurements, Ints, Nodes]]
"""Returns subjects who have an arm's nodes and as many other priced ones as possible, and those."""


def find_two_phase_design(
    candidates: CandidateSet,
    ranked_arms: Sequence[ArmResult],
    variances: VarianceSource,
    open_rows: RowOpener,
    precision: float,
    min_saving: float,
) -> Design | None:
    """Return the best design; or, with a `min_saving` above 0, any that saves so much.

    `precision` is the study's inverse squared standard error.
    """
    dag, ranked_arms = candidates.dag, [arm for arm in ranked_arms if not arm.is_custom]
    prices, roles = candidates.space.prices, frozenset([dag.treatment, dag.outcome])
    fixed_nodes = (roles - prices.own_costs.keys()) | prices.mandatory_nodes
    min_price = prices.compute_phase_costs(fixed_nodes, roles - fixed_nodes)[0]
    max_price = max((arm.cost for arm in ranked_arms[:MAX_ARM_COUNT]), default=-1)
    if min_price > (1 - min_saving) * max_price:
        return None
    variances.prepare_arms(arms := _choose_arms(ranked_arms))
    by_arm = {arm: each.value for arm in arms if (each := variances.estimate_variance(arm))}
    one_phase_loss = by_arm.get(arms[0], math.inf) * arms[0].cost
    measurements, subjects, nodes = open_rows(arms[0])
    sample, fitted = measurements.build_sample(subjects), []
    for arm, variance in by_arm.items():
        is_promising = min_price * variance < (1 - min_saving) * one_phase_loss
        result = fit_arm(sample, arm, candidates) if is_promising and arm.nodes <= nodes else None
        if isinstance(result, ArmFit):
            candidate = Candidate(
                arm=arm,
                nodes=arm.nodes | roles,
                variance=variance,
                residuals=Phase2Residuals(result),
                learner=candidates.get_learner(arm),
            )
            fitted.append(candidate)
    proxies = frozenset(v for v in nodes if sample.find_observed_rows(v).mean() >= MIN_PROXY_SHARE)
    search = DesignSearch(
        prices=prices, fixed_nodes=fixed_nodes, proxies=proxies, precision=precision
    )
    if min_saving:
        return search.find_sufficient_design(fitted, (1 - min_saving) * one_phase_loss)
    return search.find_best_design(fitted, one_phase_loss)


def compute_design_variance(design: Design, one_phase: VarianceInterval) -> VarianceInterval:
    """Add the error of what phase 2 adds to that of the arm's variance, unless that is assumed."""
    if not one_phase.row_count:
        return VarianceInterval.from_value(design.variance)
    below, above = (
        math.hypot(end - one_phase.value, INTERVAL_Z * design.variance_error) / design.variance
        for end in (one_phase.low, one_phase.high)
    )
    value = design.variance
    return VarianceInterval(
        value, value * math.exp(-below), value * math.exp(above), one_phase.row_count
    )


def build_second_phase(
    design: Design, dag: Dag, settings: Settings, subject_count: int, saving: float
) -> SecondPhase:
    rules, shares, probabilities = design.allocation
    strata = (
        Stratum(
            description=describe_rule(rule),
            subjects=round(share * subject_count),
            probability=probability,
            sampled=round(share * subject_count * probability),
        )
        for rule, share, probability in zip(
            rules, shares.tolist(), probabilities.tolist(), strict=True
        )
    )
    return SecondPhase(
        variables=design.candidate.nodes - design.phase1_nodes,
        subjects=round(design.phase2_fraction * subject_count),
        phase1_price=design.phase_costs[0],
        phase2_price=design.phase_costs[1],
        strata=tuple(strata),
        saving=saving,
        rules=rules,
        specs=build_column_specs(dag, design.phase1_nodes - {dag.treatment, dag.outcome}, settings),
        curve=design.curve,
    )


def _choose_arms(ranked_arms: Sequence[ArmResult]) -> list[Arm]:
    """Return the best arms in one phase, and those of least variance, which phase 2 may afford."""
    by_variance = sorted(ranked_arms, key=lambda arm: (arm.ratio or math.inf) / arm.cost)
    pairs = zip(ranked_arms, by_variance, strict=True)
    return list(dict.fromkeys(arm.to_arm() for pair in pairs for arm in pair))[:MAX_ARM_COUNT]
