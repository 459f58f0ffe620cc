"""Hazards that are proportional within periods, with a baseline for each treatment level.

Times are integer ranks, cut into intervals at `edges`. A period is a run of intervals with one
relative risk. It starts as the whole follow-up, and is split while a score test finds that a
covariate's effect changes within it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from dagbai.arrays import Floats, Ints
from dagbai.learners import ridge
from dagbai.learners.base import Learner, NuisanceTask
from dagbai.learners.features import Terms, concatenate_terms
from dagbai.learners.linear import DEVIANCE_TOLERANCE, fit_least_squares
from dagbai.learners.score_tests import is_significant

MAX_SCORING_ITERATIONS, MAX_LEARNER_ITERATIONS, TIE_ITERATIONS = 15, 6, 4
MAX_STEP, MAX_LOG_RISK = 1.5, 8
MAX_EXTRAPOLATION = 1.5  # of the log risk, beyond the range of the last iteration's
MAX_JUMP_SHARE = 0.999  # of those at risk, so that a cumulative hazard stays finite
MIN_EVENT_COUNT = 5  # with fewer, the hazard does not depend on the covariates
SPLIT_COUNT, MIN_SPLIT_EVENT_COUNT = 4, 100


@dataclass(frozen=True)
class Hazards:
    """Within an interval, a row's hazard is its relative risk times its level's baseline."""

    relative_risks: list[Floats]
    """By interval and row."""
    baselines: Floats
    """The cumulative hazard, by level and rank."""
    residuals: Floats
    """Each row's martingale residual."""


def fit_hazards(learner: Learner, task: NuisanceTask, ranks: Ints, edges: Ints) -> Hazards:
    """Fit the event indicators in `task.target`. Interval k ends at the rank `edges[k]`."""
    bounds = np.r_[-1, edges]
    jumps, residuals = np.zeros((task.folds.level_count, edges[-1] + 1)), np.zeros(len(ranks))
    risks: dict[int, Floats] = {}
    pending = [(0, len(edges))]
    while pending:
        first, last = pending.pop()
        period = _Period(task, ranks, bounds[first], bounds[last])
        risk = np.exp(period.fit_log_risk(learner))
        period_jumps = period.estimate_jumps(risk)
        cuts = np.unique(np.linspace(first, last, SPLIT_COUNT + 1).round().astype(int))
        if period.has_changing_effect(risk, period_jumps, bounds[cuts] - bounds[first]):
            pending += pairwise(cuts.tolist())
            continue
        risks |= dict.fromkeys(range(first, last), risk)
        jumps[:, bounds[first] + 1 : bounds[last] + 1] = period_jumps[:, :-1]
        residuals += np.subtract(*period.compute_counts(risk, period_jumps))
    return Hazards([risks[k] for k in range(len(edges))], jumps.cumsum(axis=1), residuals)


class _Period:
    """The rows at risk after the rank `start`, followed up to the rank `end`.

    Tied times have the grouped likelihood of Prentice and Gloeckler (1978). An event then stands
    for the Poisson count that is expected if it is not 0, and Cox's model fits those counts.
    """

    def __init__(self, task: NuisanceTask, ranks: Ints, start: int, end: int) -> None:
        row_mask = task.row_mask & (ranks > start)
        self._task = replace(
            task, row_mask=row_mask, target=task.target * row_mask * (ranks <= end)
        )
        self._weight, self._rank_count = self._task.row_weight, end - start + 1
        self._ranks = (ranks - start - 1).clip(0, self._rank_count - 1)
        self._cells = task.folds.level * self._rank_count + self._ranks

    def fit_log_risk(self, learner: Learner) -> Floats:
        """Run Fisher scoring with linear terms, and then with the learner's out-of-fold fit."""
        task, log_risk = self._task, np.zeros(len(self._ranks))
        if not len(self._terms.matrix) or task.target.sum() < MIN_EVENT_COUNT:
            return log_risk
        for _ in range(MAX_SCORING_ITERATIONS):
            response, information = self._compute_working_response(log_risk)
            coefficients = fit_least_squares(task, self._terms, response, information, np.inf)
            step = ridge.predict_own_level(coefficients[-1], self._terms, task.folds) - log_risk
            log_risk = (log_risk + step.clip(-MAX_STEP, MAX_STEP)).clip(-MAX_LOG_RISK, MAX_LOG_RISK)
            if information @ np.square(step) < DEVIANCE_TOLERANCE:
                break
        for _ in range(MAX_LEARNER_ITERATIONS if learner.is_parametric else 1):
            response, information = self._compute_working_response(log_risk)
            weights = information / information[task.row_mask].mean()
            predictions = learner.predict_mean(replace(task, target=response, weights=weights))
            # One row with an extreme covariate must not get an extrapolated risk.
            low, high = np.quantile(log_risk[task.row_mask], [0.01, 0.99])
            fitted = predictions[0, task.folds.level, np.arange(len(log_risk))]
            step = fitted.clip(low - MAX_EXTRAPOLATION, high + MAX_EXTRAPOLATION) - log_risk
            log_risk = log_risk + step
            if not is_significant(information @ np.square(step), 2 * len(self._terms.matrix)):
                break
        return log_risk

    def estimate_jumps(self, risk: Floats) -> Floats:
        """Return the baseline's jumps. Without covariates they give the Kaplan-Meier estimate."""
        at_risk, risk_totals = self._sum_at_risk(np.ones(len(risk))), self._sum_at_risk(risk)
        events = self._sum_by_rank(self._task.target)
        jumps = -np.log1p(-np.minimum(events / at_risk, MAX_JUMP_SHARE)) * at_risk / risk_totals
        for _ in range(TIE_ITERATIONS if self._has_ties else 0):
            jumps = self._sum_by_rank(self._impute_counts(risk, jumps)) / risk_totals
        return jumps

    def compute_counts(self, risk: Floats, jumps: Floats) -> tuple[Floats, Floats]:
        """Return each row's count of events, and its expected count."""
        expected = jumps.cumsum(axis=1).ravel()[self._cells] * risk * self._task.row_mask
        return self._impute_counts(risk, jumps), expected

    def has_changing_effect(self, risk: Floats, jumps: Floats, cuts: Ints) -> bool:
        """Test whether the residuals between the `cuts` correlate with the terms, at any level."""
        task, matrix = self._task, self._terms.matrix
        if len(cuts) < 3 or not len(matrix) or task.target.sum() < MIN_SPLIT_EVENT_COUNT:
            return False
        counts, chi2 = self._impute_counts(risk, jumps), []
        baselines = np.pad(jumps.cumsum(axis=1), [(0, 0), (1, 0)])
        for start, end in pairwise(cuts):
            exits = (self._ranks + 1).clip(start, end)
            increase = baselines[task.folds.level, exits] - baselines[task.folds.level, start]
            expected = risk * increase * self._weight
            residuals = (
                counts * ((start <= self._ranks) & (self._ranks < end)) * self._weight - expected
            )
            for rows in task.folds.level_slices:
                terms, total = matrix[:, rows], expected[rows].sum() + 1e-300
                terms = terms - (terms @ expected[rows] / total)[:, None]
                variance = (expected[rows] * self._weight[rows] + np.square(residuals[rows])) / 2
                chi2.append(
                    np.square(terms @ residuals[rows]) / (np.square(terms) @ variance + 1e-9)
                )
        largest = float(np.sum(chi2, axis=0).max()) - 2 * np.log(len(matrix))
        return is_significant(largest, len(chi2))

    @cached_property
    def _terms(self) -> Terms:
        parts = [variable.main_terms for variable in self._task.features.variables]
        return concatenate_terms(parts, len(self._ranks))

    @cached_property
    def _has_ties(self) -> bool:
        return bool(np.bincount(self._cells, self._task.target).max() > 1)

    def _compute_working_response(self, log_risk: Floats) -> tuple[Floats, Floats]:
        """Return the working response, and its weight."""
        risk = np.exp(log_risk)
        counts, expected = self.compute_counts(risk, self.estimate_jumps(risk))
        response = log_risk + (counts - expected) / np.where(expected > 0, expected, np.inf)
        return response, expected * self._weight

    def _impute_counts(self, risk: Floats, jumps: Floats) -> Floats:
        mean = np.maximum(jumps.ravel()[self._cells] * risk, 1e-12)
        return self._task.target * mean / -np.expm1(-mean)

    def _sum_by_rank(self, values: Floats) -> Floats:
        cell_count = self._task.folds.level_count * self._rank_count
        sums = np.bincount(self._cells, values * self._weight, cell_count)
        return sums.astype(float, copy=False).reshape(-1, self._rank_count)

    def _sum_at_risk(self, values: Floats) -> Floats:
        return self._sum_by_rank(values)[:, ::-1].cumsum(axis=1)[:, ::-1] + 1e-300
