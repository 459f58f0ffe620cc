"""Censored times: an outcome for every subject, whose mean is that of the uncensored outcome.

Let G(t) be the probability of remaining uncensored, given the treatment and the covariates, and
R(t) = 1[uncensored at t] / G(t), which stops changing at the event. An outcome Y becomes

    R(horizon) Y - ∫ E[Y | T > t, treatment, covariates] dR(t),

which is unbiased if either model is right (Rubin and van der Laan 2007). Every score is linear in
the outcome, so each formula's estimator then applies as it is.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.estimators.sample import Sample
from dagbai.graph.dag import Nodes
from dagbai.learners.base import Learner, NuisanceTask
from dagbai.learners.features import Features
from dagbai.learners.hazards import Hazards, fit_hazards

INTERVAL_COUNT = 12  # the conditional mean in the integral is constant within each


class CensoringModel:
    """The hazards of censoring and of the event, given `nodes`, on the rows in `row_mask`.

    The event at the k-th distinct time has the rank 2k, and a censoring then has 2k + 1.
    """

    def __init__(
        self,
        sample: Sample,
        nodes: Nodes,
        learner: Learner,
        row_mask: Bools,
        weights: Floats | None = None,
    ) -> None:
        assert sample.follow_up is not None
        assert sample.spec.horizon is not None
        self._sample, self._learner, self._follow_up = sample, learner, sample.follow_up
        time = np.nan_to_num(self._follow_up.time)
        self._distinct_times, indices = np.unique(
            np.r_[time, sample.spec.horizon], return_inverse=True
        )
        self._ranks = 2 * indices[:-1] + ~self._follow_up.is_event
        exits = np.sort(indices[:-1][self._follow_up.is_event | self._follow_up.is_censored])
        if len(np.unique(exits)) > INTERVAL_COUNT:
            exits = exits[np.arange(1, INTERVAL_COUNT) * len(exits) // INTERVAL_COUNT]
        self._edges = 2 * np.unique(np.r_[exits, indices[-1]])
        if sample.level_node != sample.spec.treatment or sample.spec.has_continuous_treatment:
            nodes |= {sample.spec.treatment}
        features = Features(row_mask, sample.get_variables(nodes - {sample.level_node}))
        self._task = NuisanceTask(features, time, row_mask, sample.folds, True, weights)

    @property
    def times(self) -> Floats:
        """The ends of the intervals, of which the last is the horizon."""
        return self._distinct_times[self._edges // 2]

    @cached_property
    def censoring(self) -> Hazards:
        return self._fit_hazards(self._follow_up.is_censored)

    @property
    def weights(self) -> Floats:
        """R at the horizon."""
        return self._weights[-1]

    def compute_outcome(self) -> Floats:
        """Return the risk or the restricted time, as the estimand requires."""
        if not self._follow_up.is_censored.any():
            return self._sample.outcome
        if self._sample.spec.summary == "rmst":
            return self._compute_restricted_time()
        *_, survival = self.iter_survival()
        return 1 - survival

    def iter_survival(self) -> Iterator[Floats]:
        """Yield the outcome 1[T > t] for each of `times`."""
        integral, hazards = np.zeros(len(self._ranks)), self._hazards_at_edges
        for index, edge in enumerate(self._edges):
            start, end = hazards[:, index], hazards[:, index + 1]
            before, after = self._weights[index : index + 2]
            survival = self._compute_survival(index, end - self._hazards_at_censoring[:, index])
            integral = (
                integral * self._compute_survival(index, end - start) + (before - after) * survival
            )
            yield after * (self._ranks > edge) + integral

    @cached_property
    def _weights(self) -> list[Floats]:
        """R at the start, and at each edge. It is at most √n, so no row decides an estimate."""
        model, levels = self.censoring, self._sample.folds.level
        weights, hazard, baseline = [np.ones(len(levels))], np.zeros(len(levels)), np.zeros(1)
        for edge, risk in zip(self._edges, model.relative_risks, strict=True):
            previous, baseline = baseline, model.baselines[levels, np.minimum(self._ranks, edge)]
            hazard = np.minimum(hazard + risk * (baseline - previous), math.log(len(levels)) / 2)
            is_censored = self._follow_up.is_censored & (self._ranks < edge)
            weights.append(np.where(is_censored, 0, np.exp(hazard)))
        return weights

    @cached_property
    def _hazards_at_edges(self) -> Floats:
        """By level, the baseline hazard of the event at the start and at each edge."""
        return np.pad(self._events.baselines[:, self._edges], [(0, 0), (1, 0)])

    @cached_property
    def _events(self) -> Hazards:
        return self._fit_hazards(self._follow_up.is_event)

    @cached_property
    def _hazards_at_censoring(self) -> Floats:
        """By level and interval, the baseline hazard of the event at a typical censoring time."""
        jumps = np.diff(self.censoring.baselines, prepend=0) + 1e-100
        starts = np.r_[0, self._edges[:-1] + 1]
        weighted = np.add.reduceat(jumps * self._events.baselines, starts, axis=1)
        return weighted / np.add.reduceat(jumps, starts, axis=1)

    def _compute_restricted_time(self) -> Floats:
        """Integrate backwards, with `remaining` for the expected time beyond each edge."""
        times, hazards = self.times, self._hazards_at_edges
        areas = (self._events.baselines[:, :-1:2] * np.diff(self._distinct_times)).cumsum(axis=1)
        areas = np.pad(areas, [(0, 0), (1, 0)])[
            :, self._edges // 2
        ]  # of the baselines, to each edge
        outcome, remaining = self.weights * self._sample.outcome, np.zeros(len(self._ranks))
        for index in reversed(range(len(times))):
            start, end = hazards[:, index], hazards[:, index + 1]
            before, after = self._weights[index : index + 2]
            survival = self._compute_survival(index, end - self._hazards_at_censoring[:, index])
            outcome += (before - after) * (times[index] + survival * remaining)
            if index:
                length = times[index] - times[index - 1]
                mean_hazard = (areas[:, index] - areas[:, index - 1]) / length
                remaining *= self._compute_survival(index, end - start)
                remaining += length * self._compute_survival(index, mean_hazard - start)
        return outcome

    def _fit_hazards(self, is_exit: Bools) -> Hazards:
        task = replace(self._task, target=is_exit.astype(float))
        return fit_hazards(self._learner, task, self._ranks, self._edges)

    def _compute_survival(self, interval_index: int, baseline_increase: Floats) -> Floats:
        """Return the probability of no event while each level's baseline hazard rises so much."""
        risk = self._events.relative_risks[interval_index]
        return np.exp(-risk * baseline_increase[self._sample.folds.level])
