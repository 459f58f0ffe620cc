"""An adaptive study in progress, which buys batches until the pooled estimate meets its goal."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.bandits.base import BanditRequest
from dagbai.bandits.study import StudyBandit
from dagbai.bandits.variance_prior import VariancePrior
from dagbai.diagnostics.agreement import EffectDifference, find_disagreement
from dagbai.diagnostics.support import MIN_CLUSTER_COUNT
from dagbai.exceptions import DataError
from dagbai.inference import calibration
from dagbai.inference.subgroups import count_subgroup_rows
from dagbai.sequential.algorithms import Algorithm
from dagbai.sequential.effect import ArmUnusableError, EffectEstimate, estimate_pooled_effect
from dagbai.sequential.evaluation import CrossFitEvaluator, collect_effect_scores
from dagbai.sequential.ledger import Batch
from dagbai.sequential.pooling import Pool, build_pool
from dagbai.sequential.state import MAX_ROWS_WITHOUT_ESTIMATE, PilotState
from dagbai.settings import DEFAULT_LEVEL
from dagbai.threads import limit_threads

BATCH_SIZE_OPTION_COUNT = 5
FINAL_REMAINING_SHARE = 0.05  # with less of the study left, the estimate has all of its splits
LAST_VISIT_Z = 1.645  # the last allowed batch reaches the goal with probability 95%
MAX_ROWS_WITH_VIOLATION = 1000
MAX_CRITICAL_VALUE_RATIO = 2  # to the normal one, since a weak instrument has no finite interval


@dataclass(frozen=True)
class PooledEstimate:
    leader: Arm
    pool: Pool
    estimate: EffectEstimate
    disagreement: EffectDifference | None


class StudyState(PilotState):
    """A pilot whose rows all count towards the effect. Without a goal, it can only pool them."""

    bandit: StudyBandit

    def add_batch(self, batch: Batch) -> None:
        super().add_batch(batch)
        self._estimates.clear()

    def estimate_effect(self, repeats: int | None = None) -> PooledEstimate:
        """Pool every batch, or raise DataError if no arm can be used."""
        if repeats not in self._estimates:
            with limit_threads():
                self._estimates[repeats] = self._pool_batches(repeats)
        return self._estimates[repeats]

    def _pool_batches(self, repeats: int | None) -> PooledEstimate:
        """If an arm disagrees with the leader, use only the leader, on the rows that allow it."""
        ranking = self.finalize_ranking()
        scores = collect_effect_scores(ranking, self.evaluations)
        arms = sorted(ranking.ranks, key=lambda arm: ranking.ranks[arm].ratio or math.inf)
        while True:
            leader = arms[0]
            disagreement = find_disagreement(
                leader, {arm: scores[arm] for arm in arms if arm in scores}
            )
            pooled_arms = [leader] if disagreement else arms
            pool = build_pool(self.bandit, self.ledger, self.measurements, leader, pooled_arms)
            try:
                estimate = estimate_pooled_effect(
                    self.candidates,
                    self.measurements,
                    pool.parts,
                    self.settings.seed,
                    DEFAULT_LEVEL,
                    repeats,
                    is_sequential=True,
                )
            except ArmUnusableError as error:  # these folds show what the bandit's do not
                arms.remove(error.arm)
                if not arms:
                    raise
            else:
                return PooledEstimate(leader, pool, estimate, disagreement)

    def get_latest_estimate(self) -> PooledEstimate | None:
        """Return the estimate that the next decision rests on, if there is one yet."""
        try:
            pooled = self.estimate_effect(repeats=1)
            remaining_share = self.forecast_row_count(pooled) / pooled.pool.equivalent_count
            is_final = self.stop_reason or remaining_share < FINAL_REMAINING_SHARE
            return self.estimate_effect() if is_final else pooled
        except DataError:
            return None

    def compute_target_se(self, estimate: EffectEstimate) -> float | None:
        """Return the standard error that meets the goal, or None for a budget alone."""
        goal = self.settings.goal
        assert goal is not None
        goal = goal.convert_to_link_scale(self.settings.scale)
        if goal.effect is None or goal.power is None:
            return goal.se
        value, se, low, high = estimate.change_level(1 - goal.alpha).effect
        critical_value = (value - low if goal.effect > 0 else high - value) / (se or math.inf)
        z = NormalDist().inv_cdf(1 - goal.alpha / 2)
        critical_value = min(max(critical_value, z), MAX_CRITICAL_VALUE_RATIO * z)
        # If the variance rises with the estimate, a low estimate stops the study early.
        bias = max(math.copysign(1, goal.effect) * estimate.shape.mean_skewness, 0)
        return abs(goal.effect) / (critical_value + bias + NormalDist().inv_cdf(goal.power))

    def forecast_row_count(self, pooled: PooledEstimate, z: float = 0.0) -> float:
        """Return the leader's further rows to the target, at `z` standard errors of the forecast.

        It is 0 only once the goal is met, which also needs enough events to trust a variance.
        """
        estimate, count = pooled.estimate, pooled.pool.equivalent_count
        target_se = self.compute_target_se(estimate)
        if target_se is None:
            return math.inf
        support = max(estimate.summary.support, 1)
        support = min(support, estimate.summary.cluster_count)
        min_count = count * max(calibration.MIN_SUPPORT / support - 1, 0)
        growth = (estimate.effect.se / target_se) ** 2
        if growth <= 1:
            return min_count
        unsampled_share = 1 - 1 / growth
        unit_count = min(count, estimate.summary.cluster_count)
        error = math.sqrt(max(estimate.shape.kurtosis - 1, 2) * unsampled_share / unit_count)
        losses = self.evaluations[pooled.leader].evidence
        overfitting = losses.optimism / 2 * unsampled_share if losses else 0
        total = count * growth * math.exp(z * error - max(overfitting, 0))
        return max(total - count, min_count, 1)

    def _build_algorithm(self) -> Algorithm:
        candidates = self.candidates
        self._estimates: dict[int | None, PooledEstimate] = {}
        prior = VariancePrior(candidates.dag, candidates.nodes, candidates.find_common_covariates())
        bandit = StudyBandit(prior, candidates.space.prices)
        return Algorithm(bandit, CrossFitEvaluator(candidates, self.settings.delta))

    def _is_stalled(self) -> bool:
        """Return whether even the best arm has had many rows without giving an estimate."""
        if self.get_latest_estimate():
            return False
        leader = self.bandit.find_leader()
        evaluation = self.evaluations.get(leader)
        has_fit = evaluation and evaluation.evidence
        max_count = MAX_ROWS_WITH_VIOLATION if has_fit else MAX_ROWS_WITHOUT_ESTIMATE
        return self.bandit.get_row_count(leader) > max_count

    def _choose_request(self) -> BanditRequest | str:
        goal = self.settings.goal
        assert goal is not None
        self._refit_stale_arms()
        if not self.bandit.arms:
            return "unusable"
        pooled, row_count = self.get_latest_estimate(), self.ledger.row_count
        if pooled and not self.forecast_row_count(pooled):
            return "goal"
        if self._needs_new_clusters(pooled):
            return "clusters"
        if (
            pooled
            and math.isinf(pooled.estimate.effect.high)
            and row_count > MAX_ROWS_WITHOUT_ESTIMATE
        ):
            return "weak"
        leader = self.bandit.find_leader()
        expected_count: float = max(calibration.DEFAULT_STUDY_ROW_COUNT, 3 * row_count)
        if pooled:
            expected_count = self.forecast_row_count(pooled)
        elif not goal.has_precision_target:
            expected_count = math.inf
        expected_count = min(expected_count, self.ledger.count_affordable(leader.cost))
        row_counts = self._list_batch_sizes(pooled, expected_count)
        can_explore = self._count_remaining_visits() > 1 and (pooled or not row_count)
        request = self.bandit.choose_batch(expected_count if can_explore else 0, row_counts)
        if all(arm.nodes <= leader.nodes for arm in request.arms):
            request = BanditRequest(row_counts[-1], request.arms)
        return self._retain_dropout_predictors(request)

    def _needs_new_clusters(self, pooled: PooledEstimate | None) -> bool:
        """Return whether recruitment has stayed in clusters too few to ever reach the goal."""
        subjects, entries = np.arange(self.ledger.row_count), self.ledger.entries
        cluster_count = self.measurements.count_clusters(subjects) if entries else None
        if cluster_count is None or len(subjects) < calibration.MAX_UNUSABLE_ROW_COUNT:
            return False
        earlier_count = max(rows.start for rows, _ in entries if 2 * rows.start <= len(subjects))
        if cluster_count > (self.measurements.count_clusters(subjects[:earlier_count]) or 0):
            return False
        if pooled is None:
            return cluster_count < MIN_CLUSTER_COUNT
        estimate, target_se = pooled.estimate, self.compute_target_se(pooled.estimate)
        within_variance = estimate.last_fit.scores.influence[0].var() / pooled.pool.equivalent_count
        return bool(target_se and estimate.effect.se**2 - 2 * within_variance > target_se**2)

    def _list_batch_sizes(self, pooled: PooledEstimate | None, expected_count: float) -> list[int]:
        """Return the sizes to choose from. The last is that of a batch which does not explore."""
        settings, row_count = self.settings, self.ledger.row_count
        visit_count = self._count_remaining_visits()
        leader_count = self.bandit.get_row_count(self.bandit.find_leader())
        largest: float = max(calibration.FIRST_STUDY_BATCH_SIZE - leader_count, leader_count / 2)
        if pooled:
            count = pooled.pool.equivalent_count
            largest = self.forecast_row_count(pooled, -calibration.UNDERSHOOT_Z)
            smallest_step = calibration.MIN_STUDY_GROWTH * count
            final_step = self.forecast_row_count(pooled) + calibration.FINAL_OVERSHOOT * count
            largest = max(largest, min(smallest_step, final_step))
            growth = math.sqrt(row_count / calibration.GROWTH_REFERENCE_ROW_COUNT)
            largest = min(largest, max(calibration.MAX_STUDY_GROWTH, growth) * row_count)
        smallest = calibration.MIN_EXPLORATION_SHARE * expected_count
        smallest = min(
            max(smallest, calibration.MIN_EXPLORATION_BATCH_SIZE, row_count / 10), largest
        )
        if not pooled:
            smallest = largest
        if visit_count == 1:
            last_count = self.forecast_row_count(pooled, LAST_VISIT_Z) if pooled else math.inf
            smallest = largest = last_count if last_count < math.inf else expected_count
        elif 1 < visit_count < math.inf:
            start = max(row_count, calibration.FIRST_STUDY_BATCH_SIZE)
            share = start * ((row_count + expected_count) / start) ** (1 / visit_count) - row_count
            smallest, largest = max(smallest, share), max(largest, share)
        sizes = np.geomspace(max(smallest, 1), max(largest, 1), BATCH_SIZE_OPTION_COUNT)
        sizes = np.ceil(sizes - 1e-9).clip(settings.min_batch or 1, settings.max_batch or math.inf)
        return [settings.batch] if settings.batch else np.unique(sizes).astype(int).tolist()

    def _retain_dropout_predictors(self, request: BanditRequest) -> BanditRequest:
        """If outcomes are missing or censored, keep each node until its test has enough rows."""
        ledger, settings = self.ledger, self.settings
        has_dropout = self.candidates.dag.outcome in self.missing_counts or settings.horizon
        if not (has_dropout and 0 < ledger.row_count < count_subgroup_rows(settings.delta)):
            return request
        nodes = ledger.entries[-1][1].nodes.union(*(arm.nodes for arm in request.arms))
        arms = tuple(arm for arm in self.bandit.arms if arm.nodes <= nodes)
        if arms == request.arms:
            return request
        missing_count = max(
            count_subgroup_rows(settings.delta) - ledger.row_count, settings.min_batch or 1
        )
        is_size_fixed = settings.batch or settings.visits
        return BanditRequest(
            request.row_count if is_size_fixed else min(request.row_count, missing_count), arms
        )
