"""Assembly of what the ranges among a plan's assumptions imply for it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.exceptions import GraphError
from dagbai.graph.dag import Nodes
from dagbai.models.assumed import Scenario
from dagbai.planning.model_variances import ModelVariances
from dagbai.planning.phase2_residuals import Phase2Residuals
from dagbai.planning.power import add_second_phase
from dagbai.planning.ranges import Case, RangeAnalysis
from dagbai.planning.sample_size import StudySize, compute_study_size
from dagbai.planning.strata import assign_strata
from dagbai.planning.variance_sources import VarianceInterval
from dagbai.results.assumptions import RangeEffect, Sensitivity
from dagbai.results.plan import Option, Plan
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.fitting import FitFailure, fit_arm
from dagbai.sequential.measurements import Measurements

PILOT_ROW_COUNT = 200  # about the rows on which an adaptive study settles a clear difference
_INTERVAL_FIELDS = [name for name in StudySize._fields if name.endswith(("_low", "_high"))]


class PhaseFactor:
    """The ratio of a plan's variance to its formula's in one phase, in any scenario.

    The strata and their probabilities stay those of the plan.
    """

    def __init__(
        self,
        plan: Plan,
        candidates: CandidateSet,
        midpoint: ModelVariances,
        sample_rows: Callable[[ModelVariances, Arm], tuple[Measurements, Ints, Nodes]],
    ) -> None:
        self._plan, self._candidates, self._midpoint = plan, candidates, midpoint
        self._arm, self._sample_rows = plan.options[0].arm, sample_rows
        self._added_variances: dict[ModelVariances, float] = {}

    def __call__(self, variances: ModelVariances) -> float:
        if self._plan.second_phase is None:
            return 1.0
        assert self._plan.best.variance is not None
        planned = self._plan.best.variance - self._midpoint.compute_moments(self._arm).variance
        change = self._get_added_variance(variances) - self._get_added_variance(self._midpoint)
        return 1 + max(planned + change, 0) / variances.compute_moments(self._arm).variance

    def _get_added_variance(self, variances: ModelVariances) -> float:
        """Return E[(1/π - 1) (ψ - E[ψ | phase 1])²], on simulated subjects."""
        if variances not in self._added_variances:
            phase, nodes = self._plan.second_phase, self._plan.phase1_variables
            assert phase is not None
            measurements, subjects, _ = self._sample_rows(variances, self._arm)
            sample = measurements.build_sample(subjects)
            result = fit_arm(sample, self._arm, self._candidates)
            if isinstance(result, FitFailure):
                raise GraphError(f"Within the ranges, two phases cannot be planned. {result.cause}")
            squares = Phase2Residuals(result).compute_squares(nodes, result.fitter.learner)
            columns = {k: c for v in sample.get_variables(nodes) for k, c in v.columns.items()}
            probabilities = np.array([stratum.probability for stratum in phase.strata])
            by_row = probabilities[assign_strata(phase.rules, columns, len(sample))]
            self._added_variances[variances] = float(np.mean((1 / by_row - 1) * squares))
        return self._added_variances[variances]


def add_sensitivity(
    plan: Plan,
    analysis: RangeAnalysis,
    build_variances: Callable[[Scenario], ModelVariances],
    midpoint: ModelVariances,
    phase_factor: PhaseFactor,
) -> Plan:
    """Widen each option's sizes to their extremes within the ranges, and rank the ranges."""
    first = plan.options[0]
    analysis.add_extreme_cases(first.arm, phase_factor)

    @cache
    def get_variances(case: Case) -> ModelVariances:
        return build_variances(case.scenario) if case.scenario else midpoint

    def compute_factor(option: Option, variances: ModelVariances) -> float:
        return phase_factor(variances) if option is first else 1

    def compute_size(option: Option, case: Case) -> StudySize:
        arm, variances = option.arm, get_variances(case)
        variance = variances.compute_moments(arm).variance * compute_factor(option, variances)
        goal, power_model = analysis.resolve_goal(variances), None
        if goal.effect is not None:
            power_model = variances.build_power_model(plan.selection.best, goal.effect)
            if option is first and plan.second_phase:
                power_model = add_second_phase(power_model, plan.phase2_subjects / plan.subjects)
        interval = VarianceInterval.from_value(variance)
        size = compute_study_size(goal, arm.cost, interval, power_model, 0, plan.cluster_size)
        se = size.se * math.sqrt(size.subjects / option.subjects) if option.subjects else size.se
        return size._replace(se_low=se, se_high=se)

    end_sizes = {
        case: compute_size(first, case) for ends in analysis.ends.values() for case in ends
    }

    def widen_option(option: Option) -> Option:
        if option.variance is None or option.at_least:
            return option
        cases = sorted(
            analysis.cases,
            key=lambda case: (
                analysis.compute_requirement(option.arm, case.variances)
                * compute_factor(option, case.variances)
            ),
        )
        sizes = [option, compute_size(option, cases[0]), compute_size(option, cases[-1])]
        sizes += end_sizes.values() if option is first else ()
        ends = {
            name: (min if name.endswith("_low") else max)(getattr(each, name) for each in sizes)
            for name in _INTERVAL_FIELDS
        }
        return replace(option, **ends)

    options = tuple(map(widen_option, plan.options))
    return replace(
        plan,
        options=options,
        sensitivity=_build_sensitivity(plan, analysis, end_sizes),
        **{name: getattr(options[0], name) for name in _INTERVAL_FIELDS},
    )


def _build_sensitivity(
    plan: Plan, analysis: RangeAnalysis, end_sizes: Mapping[Case, StudySize]
) -> Sensitivity:
    """Regrets and a pilot's value concern the one-phase formula."""
    arm, has_budget = plan.options[0].arm, plan.goal.budget is not None
    choice = plan.selection.best.to_arm()
    reference = analysis.compute_requirement(arm, analysis.midpoint.variances)

    def compute_factor(case: Case) -> float:
        return analysis.compute_requirement(arm, case.variances) / reference

    def compute_measure(case: Case) -> float:
        return end_sizes[case].se_low if has_budget else end_sizes[case].subjects

    def compute_saving(case: Case) -> float:
        subject_count = plan.subjects * (1 if has_budget else compute_factor(case))
        regret = case.compute_regret(choice)
        return max(subject_count - PILOT_ROW_COUNT, 0) * arm.cost * max(regret, 0) / (1 + regret)

    effects = [
        RangeEffect(
            assumption=assumption,
            at_low=compute_measure(low),
            at_high=compute_measure(high),
            best_at_low=low.winner,
            best_at_high=high.winner,
        )
        for assumption, (low, high) in analysis.ends.items()
    ]
    centre = plan.se if has_budget else plan.subjects
    effects.sort(key=lambda e: min(e.at_low, e.at_high, centre) - max(e.at_low, e.at_high, centre))
    worst = max(analysis.cases, key=compute_saving)
    price = plan.selection.record.prices.compute_unit_cost(choice.nodes | worst.winner.nodes)
    saving, extra_cost = compute_saving(worst), PILOT_ROW_COUNT * (price - choice.cost)
    return Sensitivity(
        worst_regret=max(0.0, *(case.compute_regret(choice) for case in analysis.cases)),
        measure="se" if has_budget else "subjects",
        effects=tuple(effects),
        pilot_saving=saving,
        pilot_rows=PILOT_ROW_COUNT,
        pilot_extra_cost=extra_cost,
        pilot_pays=saving > extra_cost,
    )
