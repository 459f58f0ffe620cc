"""Missing values: response probabilities, and the augmented score of the observed data.

Let R indicate a complete row, W be what is always observed, and π = P(R = 1 | W). Any full-data
score ψ becomes

    E[ψ | W] + R / π · (ψ - E[ψ | W]),

which is unbiased if either regression is right (Robins, Rotnitzky and Zhao 1994). With several
incomplete nodes this is applied once for each, from the most complete to the least, and each node
joins W for those after it. A second phase is a stage whose π is known.
"""

import math
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.data.column import Column
from dagbai.estimators.phase2_weights import index_strata, rake_weights, scale_to_effective_size
from dagbai.estimators.sample import Sample
from dagbai.estimators.score_prediction import ResidualTerm, predict_own_level, predict_scores
from dagbai.identification.formula import Formula
from dagbai.learners.base import Learner, NuisanceTask
from dagbai.learners.features import Features, Variable
from dagbai.learners.linear import LinearLearner

MIN_MODELLED_COUNT = 5  # with fewer missing values, a response probability is a constant
MIN_ORDERED_AUXILIARY_SHARE = 0.05  # with fewer, an indicator of missingness serves as well
MIN_UNSAMPLED_SHARE = 0.01  # so that a row which is always sampled keeps some weight in regressions
MAX_LINEAR_MISSING_SHARE, MAX_LINEAR_MISSING_COUNT = 0.02, 100
MIN_NONRESPONSE_Z = 2
OUTCOME_QUANTILES = (1 / 3, 2 / 3)


@dataclass(frozen=True)
class ResponseStage:
    """One incomplete node, given the nodes before it."""

    node: str
    history: Features
    """The variables that may predict its missingness, on the rows that have all earlier nodes."""
    is_by_level: bool
    is_observed: Bools
    """The rows that have it and all earlier nodes."""
    probability: Floats
    """Of observing it, by view and row."""
    is_designed: bool = False
    """Whether it is a second phase with known probabilities. `node` then names all of its nodes."""


class ResponseModel:
    """The response stages of one formula on one sample.

    Every score is linear in the outcome. So if the outcome is the last stage, the formula above is
    applied to the outcome itself, and the nuisances keep its rows. That stage is omitted if no
    auxiliary node is available, since estimators then model the response on their own variables.
    An instrument's estimator cannot, since its regressions omit the treatment.
    """

    def __init__(
        self, sample: Sample, formula: Formula, learner: Learner, requires_outcome: bool = False
    ) -> None:
        self._sample, self._learner = sample, learner
        spec = sample.spec
        required = {spec.treatment, spec.outcome, *formula.nodes}
        auxiliary = sample.auxiliary_nodes - required
        counts = {node: sample.count_missing(node) for node in sorted(required | auxiliary)}
        self.stages: list[ResponseStage] = []
        self.outcome_stage: ResponseStage | None = None
        self.phase2_nodes = phase2_nodes = _find_phase2_nodes(sample, counts) & required
        max_count = max(counts[node] for node in required)
        if not max_count:
            return
        masks = {node: sample.find_observed_rows(node) for node in counts}
        min_count = MIN_ORDERED_AUXILIARY_SHARE * len(sample)
        ordered = [v for v in required if counts[v]]
        if not phase2_nodes:
            ordered += [v for v in auxiliary if min_count < counts[v] < max_count]
        ordered.sort(key=lambda v: (v in phase2_nodes, counts[v], v == spec.outcome, v))
        history = sorted(masks.keys() - ordered - _find_phase2_nodes(sample, counts))
        row_mask = np.ones(len(sample), bool)
        for node in ordered:
            is_outcome_stage = node == ordered[-1] == spec.outcome and not requires_outcome
            if node in phase2_nodes and not self.get_phase2_stage():
                is_sampled = np.logical_or.reduce([masks[v] for v in phase2_nodes])
                stage = self._build_phase2_stage(phase2_nodes, history, row_mask, is_sampled)
                if is_outcome_stage:
                    self.outcome_stage = stage
                    break
                self.stages.append(stage)
                row_mask = stage.is_observed
                history = [*history, *sorted(v for v in phase2_nodes if masks[v][row_mask].all())]
            if node in history:
                continue
            if is_outcome_stage and not (auxiliary or formula.instruments):
                break
            stage = self._fit_stage(node, history, row_mask, masks[node])
            if is_outcome_stage:
                self.outcome_stage = stage
            else:
                self.stages.append(stage)
            history, row_mask = [*history, node], stage.is_observed

    @cached_property
    def weights(self) -> Floats | None:
        """R / π out of fold, for every stage but `outcome_stage`; None if there is none."""
        return self._compute_weights(self.stages)[0] if self.stages else None

    def compute_fitting_weights(self) -> Floats:
        """Return the complete rows' weights in a nuisance fit, with any sampling weights."""
        sample, weights = self._sample, self.weights
        assert weights is not None
        counts = (
            np.ones(len(sample)) if sample.sampling_weights is None else sample.sampling_weights
        )
        stage = next((stage for stage in self.stages if stage.is_designed), None)
        if stage is None:
            return weights * counts / (weights * counts)[weights > 0].mean()
        cells = sample.folds.level * stage.is_by_level
        if sample.is_outcome_observed.all():
            cuts = np.quantile(sample.outcome, OUTCOME_QUANTILES)
            cells = cells * (len(cuts) + 1) + np.searchsorted(cuts, sample.outcome)
        groupings = [index_strata(stage.probability[0]), cells]
        return scale_to_effective_size(rake_weights(weights * counts, counts, groupings))

    def get_phase2_stage(self) -> ResponseStage | None:
        return next((s for s in [*self.stages, self.outcome_stage] if s and s.is_designed), None)

    def augment_outcome(self, outcome: Floats) -> Floats:
        """Return an outcome for every row, with the mean of the real one given the history."""
        stage = self.outcome_stage
        assert stage is not None
        mean = predict_own_level(self._learner, self._build_task(stage, outcome))[0]
        return mean + stage.is_observed / stage.probability[0] * (outcome - mean)

    def augment_scores(self, scores: Floats, term: ResidualTerm | None = None) -> Floats:
        """Extend scores, by view, component and row, from the complete rows to every row."""
        for stage in reversed(self.stages):
            scores = np.where(stage.is_observed, scores, 0)
            if stage.history.variables or stage.is_by_level:
                task, probability = self._build_task(stage, scores[0]), stage.probability[0]
                if stage.is_designed:  # these weights minimise the variance that sampling adds
                    weights = (1 + MIN_UNSAMPLED_SHARE - probability) / np.square(probability)
                    task = replace(task, weights=weights / weights[task.row_mask].mean())
                mean = predict_scores(
                    self._choose_score_learner(stage),
                    task,
                    term if stage is self.stages[-1] else None,
                )
            else:
                mean = scores.sum(axis=-1, keepdims=True) / max(stage.is_observed.sum(), 1)
            scores = mean + (stage.is_observed / stage.probability)[:, None] * (scores - mean)
        return scores

    def _choose_score_learner(self, stage: ResponseStage) -> Learner:
        """The regression only stands in for the missing rows, so for very few a line suffices."""
        row_count = int(stage.history.row_mask.sum())
        missing_count = row_count - int(stage.is_observed.sum())
        is_few = missing_count < min(MAX_LINEAR_MISSING_SHARE * row_count, MAX_LINEAR_MISSING_COUNT)
        return LinearLearner() if is_few else self._learner

    def _fit_stage(
        self, node: str, history: Sequence[str], row_mask: Bools, is_observed: Bools
    ) -> ResponseStage:
        sample, is_observed = self._sample, is_observed & row_mask
        observed_count, row_count = int(is_observed.sum()), int(row_mask.sum())
        share = np.full((1, len(sample)), max(observed_count, 1) / max(row_count, 1))
        if min(observed_count, row_count - observed_count) < MIN_MODELLED_COUNT:
            return ResponseStage(node, Features(row_mask, []), False, is_observed, share)
        stage = ResponseStage(node, *build_history(sample, history, row_mask), is_observed, share)

        def fit_probability() -> Floats:
            task = replace(self._build_task(stage, is_observed.astype(float)), row_mask=row_mask)
            probability = predict_own_level(self._learner, task, is_probability=True)
            return np.maximum(probability, share / math.sqrt(observed_count))

        key = "response", id(self._learner), node, *sorted(history)
        return replace(stage, probability=sample.get_or_compute(key, row_mask, fit_probability))

    def _build_phase2_stage(
        self, nodes: Set[str], history: Sequence[str], row_mask: Bools, is_sampled: Bools
    ) -> ResponseStage:
        """If significantly fewer rows have values than were drawn, the others failed at random."""
        probability, is_sampled = self._sample.phase2_probability, is_sampled & row_mask
        assert probability is not None
        expected, variance = probability @ row_mask, (probability * (1 - probability)) @ row_mask
        if is_sampled.sum() < expected - MIN_NONRESPONSE_Z * math.sqrt(variance):
            probability = probability * max(is_sampled.sum(), 1) / expected
        features, is_by_level = build_history(self._sample, history, row_mask)
        name = ", ".join(sorted(nodes))
        return ResponseStage(name, features, is_by_level, is_sampled, probability[None], True)

    def _build_task(self, stage: ResponseStage, target: Floats) -> NuisanceTask:
        folds, weights = self._sample.folds, self._sample.sampling_weights
        return NuisanceTask(
            stage.history, target, stage.is_observed, folds, stage.is_by_level, weights
        )

    @staticmethod
    def _compute_weights(stages: Sequence[ResponseStage]) -> Floats:
        return stages[-1].is_observed / math.prod(stage.probability for stage in stages)


def build_history(sample: Sample, nodes: Collection[str], row_mask: Bools) -> tuple[Features, bool]:
    """Return the predictors that these nodes give, and whether regressions are by level."""
    spec = sample.spec
    is_by_level = sample.level_node in nodes and not spec.has_continuous_treatment
    variables = sample.get_variables(set(nodes) - {sample.level_node} if is_by_level else nodes)
    variables += [_build_indicator(v) for v in variables if not v.is_observed[row_mask].all()]
    if sample.follow_up is not None and spec.outcome in nodes:
        _, is_event, is_censored = sample.follow_up
        columns = {
            "summary": sample.outcome,
            "event": is_event.astype(float),
            "censored": is_censored.astype(float),
        }
        variables.append(Variable(spec.outcome, {k: Column(v) for k, v in columns.items()}))
    return Features(row_mask, variables), is_by_level


def _find_phase2_nodes(sample: Sample, missing_counts: Mapping[str, int]) -> set[str]:
    """Return the incomplete nodes outside phase 1: by default, those missing by design."""
    if sample.phase2_probability is None:
        return set()
    if sample.phase1_nodes is not None:
        return {v for v, count in missing_counts.items() if count and v not in sample.phase1_nodes}
    unsampled_count = len(sample) - sample.phase2_probability.sum()
    return {v for v, count in missing_counts.items() if count > unsampled_count / 2}


def _build_indicator(variable: Variable) -> Variable:
    return Variable(variable.node, {"is_observed": Column(variable.is_observed.astype(float))})
