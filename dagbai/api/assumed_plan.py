"""A plan without data, from the coefficients on a graph."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dagbai.api.assumed_sensitivity import PhaseFactor, add_sensitivity
from dagbai.api.assumptions import open_model
from dagbai.api.plan_result import PlanBasis, build_plan
from dagbai.api.selection_result import assemble_selection
from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.bandits.base import ArmRank, Ranking
from dagbai.costs import CostsLike
from dagbai.data.column import Column
from dagbai.data.loading import Dataset
from dagbai.data.table_source import TableSource
from dagbai.estimands.registry import build_estimand
from dagbai.exceptions import SettingError, quote_names
from dagbai.goals import Goal
from dagbai.graph.dag import Nodes
from dagbai.graph.io.load import GraphLike
from dagbai.inference.intervals import MAX_HEAVY_ROW_SHARE, MIN_VARIANCE_ROW_COUNT
from dagbai.models.calibration import POINT_COUNT, build_normal_points
from dagbai.models.correlations import CorrelationsLike
from dagbai.models.sampling import ModelSampler
from dagbai.planning.arm_search import ArmSearch
from dagbai.planning.model_variances import ModelVariances
from dagbai.planning.options import MAX_TIED_COUNT
from dagbai.planning.ranges import Case, RangeAnalysis, resolve_goal, validate_first_stage
from dagbai.results.plan import Plan
from dagbai.results.selection import Record, rank_arms
from dagbai.sequential.measurements import Measurements
from dagbai.settings import BANDIT_KEYWORDS, Settings, drop_unset
from dagbai.threads import limit_threads

DATA_KEYWORDS = (
    *(name for name in BANDIT_KEYWORDS if name != "epsilon"),
    *("pilot_budget", "rows", "weights", "event", "learner", "simulated", "table", "query"),
    *("id_column", "na_values", "decimal"),
)
MIN_SEARCH_POINT_COUNT, SEARCH_POINTS_PER_NODE = 2**10, 32
MAX_SEARCH_ERROR = 0.05  # an arm this close to the best on the search's points is recomputed
SUGGESTION_ROW_COUNT, DESIGN_ROW_COUNT, MAX_DESIGN_ROW_COUNT = 2**11, 2**13, 2**16
MIN_DESIGN_EVENT_COUNT = 400
MIN_FIRST_STAGE_F = 30


class AssumedPlanner:
    def __init__(
        self,
        graph: GraphLike,
        costs: CostsLike,
        correlations: CorrelationsLike,
        keywords: Mapping[str, Any],
        cluster_cost: float | None,
    ) -> None:
        given = drop_unset(keywords)
        if idle := [name for name in DATA_KEYWORDS if name in given]:
            raise SettingError(f"{quote_names(idle)} needs data. Give a data source, or omit it.")
        self._model, self._candidates, self._settings = open_model(
            graph, costs, correlations, Settings(**given)
        )
        size, prices = self._model.cluster_size, self._candidates.space.prices
        self._cluster_cost, self._cluster_size = cluster_cost, size.value if size else None
        if cluster_cost is not None:
            if size is None:
                raise SettingError(
                    f"cluster_cost={cluster_cost:g} needs a cluster_size and an icc in the graph."
                )
            self._candidates.set_prices(prices.with_base(prices.base + cluster_cost / size.value))
        self._build_variances = partial(
            ModelVariances, self._model, self._candidates, self._settings
        )

    def build_plan(self, goal: Goal, phases: int, is_effect_implied: bool) -> Plan:
        """Search the arms on few quadrature points, and compute the plan's figures on many."""
        with limit_threads():
            variances, search = self._build_variances(), ArmSearch(self._candidates)
            min_count = max(SEARCH_POINTS_PER_NODE * len(self._model.nodes), MIN_SEARCH_POINT_COUNT)
            point_count = min(2 ** math.ceil(math.log2(min_count)), POINT_COUNT)
            build_coarse = partial(self._build_variances, point_count=point_count)
            coarse = build_coarse()
            arms = search.list_local_minima(coarse.compute_loss)
            arms = sorted({*arms, *search.list_neighbours(arms[0])}, key=lambda a: a.sort_key)
            arms.sort(key=coarse.compute_loss)
            limit = (1 + MAX_SEARCH_ERROR) * coarse.compute_loss(arms[0])
            leaders = [
                arm for arm in arms[: MAX_TIED_COUNT + 1] if coarse.compute_loss(arm) < limit
            ]
            best, *rivals = sorted(leaders, key=variances.compute_loss)
            validate_first_stage(best, [variances])
            link_goal = resolve_goal(goal, variances, best, is_effect_implied, can_change_sign=True)
            if is_effect_implied:
                goal = link_goal.convert_from_link_scale(self._settings.scale)
            resolve_case_goal = partial(resolve_goal, goal, arm=best, is_implied=is_effect_implied)
            analysis = None
            if any(each.is_range for each in self._model.assumptions):
                midpoint = Case({}, coarse, arms[0])
                analysis = RangeAnalysis(
                    self._model.assumptions, midpoint, build_coarse, search, resolve_case_goal
                )
                best = analysis.find_minimax_arm()
                rivals = [arm for arm in analysis.list_winners() if arm != best]
            else:
                limit = (1 + self._settings.epsilon) * variances.compute_loss(best)
                rivals = [arm for arm in rivals if variances.compute_loss(arm) <= limit]
            ranking = _build_ranking(best, arms, variances, coarse)
            basis = self._build_basis(ranking, rivals, variances, link_goal, phases, search)
            plan = build_plan(basis, goal, phases, self._cluster_cost)
            if analysis:
                sample_rows = partial(self._sample_rows, phases=phases)
                factor = PhaseFactor(plan, self._candidates, variances, sample_rows)
                plan = add_sensitivity(plan, analysis, self._build_variances, variances, factor)
            notes = (*plan.selection.notes, *_describe_weaknesses(plan, variances))
            return replace(plan, selection=replace(plan.selection, notes=notes))

    def _build_basis(
        self,
        ranking: Ranking,
        rivals: list[Arm],
        variances: ModelVariances,
        link_goal: Goal,
        phases: int,
        search: ArmSearch,
    ) -> PlanBasis:
        candidates, best, settings = self._candidates, ranking.best, self._settings
        estimator = candidates.get_estimator(best).description
        record = Record(candidates.dag, candidates.space.prices, settings, [], {}, {}, estimator)
        is_binary = variances.equations[candidates.dag.outcome].kind == "binary"
        levels = Column(np.array([0.0, 1.0]))
        outcome = replace(levels, labels=("0", "1") if is_binary else None)
        selection = assemble_selection(
            candidates,
            ranking,
            record,
            [*self._describe_model(variances, best, bool(search.families))],
            is_complete=not search.families,
            stop="assumed",
            contrast=build_estimand(variances.spec, levels, outcome).description,
        )
        power_model = None
        if link_goal.effect is not None:
            power_model = variances.build_power_model(best, link_goal.effect)
        return PlanBasis(
            candidates=candidates,
            settings=settings,
            variances=variances,
            best=best,
            rivals=rivals,
            ranked_arms=rank_arms(ranking),
            compared_arms=search.list_neighbours(best),
            power_model=power_model,
            epsilon=settings.epsilon,
            cluster_size=self._cluster_size,
            open_rows=lambda _arm: self._sample_rows(variances, best, phases),
            build_selection=lambda: selection,
        )

    def _sample_rows(
        self, variances: ModelVariances, best: Arm, phases: int
    ) -> tuple[Measurements, Ints, Nodes]:
        """Simulate quasi-random subjects with every priced node, for the search over phases."""
        dag, model, row_count = self._candidates.dag, self._model, SUGGESTION_ROW_COUNT
        if phases == 2:
            shares = [model.get_attribute(v, "prevalence") for v in (dag.treatment, dag.outcome)]
            risks = [each.value for each in shares if each]
            if dag.has_survival_outcome and variances.spec.summary == "risk":
                risks += variances.compute_moments(best).components.tolist()
            rarest = min((min(risk, 1 - risk) for risk in risks if 0 < risk < 1), default=1)
            row_count = 2 ** math.ceil(math.log2(MIN_DESIGN_EVENT_COUNT / rarest))
            row_count = min(max(row_count, DESIGN_ROW_COUNT), MAX_DESIGN_ROW_COUNT)
        rng = np.random.default_rng(self._settings.seed)
        noise = rng.permutation(build_normal_points(len(model.nodes), row_count), axis=1)
        sampler = ModelSampler(model, variances.equations, rng)
        clusters, values = sampler.sample_columns(row_count, noise)
        values = dict.fromkeys(dag.question.design_columns, 1.0 * clusters) | values
        source = TableSource(Dataset({k: Column(v) for k, v in values.items()}), None, None)
        nodes = dag.observed.intersection(model.nodes, self._candidates.space.prices.bundle_groups)
        measurements = Measurements(dag, source, self._settings)
        measurements.sample_subjects(row_count, nodes)
        return measurements, np.arange(row_count), nodes

    def _describe_model(
        self, variances: ModelVariances, best: Arm, is_searched: bool
    ) -> Iterator[str]:
        dag, equations = self._candidates.dag, variances.equations
        effect = variances.compute_moments(best).effect
        effect = effect if self._settings.scale == "difference" else math.exp(effect)
        yield f"The coefficients imply an effect of {round(effect, 10):z.3g}."
        for node in (dag.treatment, dag.outcome):
            if equations[node].kind == "continuous" and not self._model.get_attribute(node, "sd"):
                yield (
                    f"{node} has no prevalence or sd, so it is continuous, in units of its "
                    "standard deviation."
                )
        unmarked = [v for v in sorted(best.nodes) if equations[v].kind == "continuous"]
        if unmarked:
            yield f"These have no prevalence, so they are continuous: {', '.join(unmarked)}."
        if merged := [v for v in sorted(best.nodes) if len(dag.get_columns(v)) > 1]:
            yield f"Each of these is modelled as one score: {', '.join(merged)}."
        yield from variances.notes
        if is_searched:
            yield "The formulas are too many to list, so this is the best that a search found."
        if dag.has_survival_outcome:
            yield "Apart from the censoring_rate, every subject is taken to give complete data."
        else:
            yield "Every subject is taken to give complete data; recruit more for any dropout."


def _build_ranking(
    best: Arm, arms: list[Arm], variances: ModelVariances, coarse: ModelVariances
) -> Ranking:
    """Rank the arms by the search's ratios, at the scale of the best arm's exact variance."""
    ranks = {}
    for arm in dict.fromkeys([best, *arms]):
        ratio = coarse.compute_loss(arm) / coarse.compute_loss(best)
        ranks[arm] = ArmRank(
            variance=ratio * variances.compute_loss(best) / arm.cost,
            ratio=ratio,
            low=ratio,
            high=ratio,
            status="best" if arm == best else "beaten",
        )
    return Ranking(best=best, regret_bound=math.inf, certified=False, ranks=ranks)


def _describe_weaknesses(plan: Plan, variances: ModelVariances) -> Iterator[str]:
    """Yield notes on what makes an asymptotic variance a poor guide at the planned size."""
    moments = variances.compute_moments(plan.best)
    first, third = moments.inverse_propensity_moments
    variance_size, mean_size = plan.subjects * first**2 / third, plan.subjects / first
    if variance_size < min(MIN_VARIANCE_ROW_COUNT, MAX_HEAVY_ROW_SHARE * mean_size) / 4:
        yield (
            "The model has poor overlap: a few subjects with extreme propensities would decide "
            "the standard error, which may be far from the planned one."
        )
    if plan.best.instruments:
        statistic = plan.subjects * moments.first_stage_strength**2
        if statistic < MIN_FIRST_STAGE_F:
            yield (
                f"The instrument's expected first-stage F statistic is {statistic:.1f}, which is "
                "weak. The interval will be wider than the standard error suggests."
            )
