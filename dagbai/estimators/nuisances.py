"""The cross-fitted nuisance functions that estimators share."""

from copy import copy
from dataclasses import replace

import numpy as np

from dagbai.arrays import Bools, Floats
from dagbai.estimators.censoring import CensoringModel
from dagbai.estimators.residual_variance import fit_residual_variance
from dagbai.estimators.response import ResponseModel
from dagbai.estimators.sample import Sample
from dagbai.identification.formula import Formula
from dagbai.learners.base import FitSummary, Learner, NuisanceTask
from dagbai.learners.features import Features
from dagbai.learners.null_columns import NullColumns

MIN_ROWS_PER_SHARED_TERM = 10


class NuisanceFitter:
    """Fits regressions for one formula on one sample. Results are indexed by (view, level, row)."""

    def __init__(
        self,
        sample: Sample,
        formula: Formula,
        features: Features,
        learner: Learner,
        response: ResponseModel,
    ) -> None:
        self.sample, self.formula, self.learner = sample, formula, learner
        self.response, self._weights = response, sample.sampling_weights
        if response.weights is not None:
            features = Features(response.weights > 0, features.covariates, features.mediators)
            self._weights = response.compute_fitting_weights()
        self.features, self.row_mask = features, features.row_mask
        self._folds = sample.folds.share_model() if self._can_share_model() else sample.folds
        self.outcome_summary = FitSummary(needs_unlearned_share=sample.is_for_race)
        self._summaries = [self.outcome_summary]
        self.censoring = None
        if sample.follow_up is not None:
            nodes = formula.nodes | sample.list_baseline_auxiliary_nodes()
            row_mask = self.row_mask & sample.is_outcome_observed
            censoring_weights = self._weights
            if stage := response.outcome_stage:  # a proxy may predict whether the time is known
                censoring_weights = self.row_weights / stage.probability[0]
                censoring_weights /= censoring_weights[row_mask].mean()
            self.censoring = CensoringModel(sample, nodes, learner, row_mask, censoring_weights)
        self._set_outcome(self.censoring.compute_outcome() if self.censoring else sample.outcome)

    def _can_share_model(self) -> bool:
        """Return whether a second phase of covariates is fitted without cross-fitting.

        Phase 1 explains a nuisance's error only if that is one function for all rows. What differs
        between the folds' models is multiplied by the inverse sampling probability instead. With
        few terms, and the treatment and the outcome in phase 1, one model hides no residual.
        """
        roles, nodes = (
            {self.sample.spec.treatment, self.sample.spec.outcome},
            self.response.phase2_nodes,
        )
        if not (nodes and nodes.isdisjoint(roles) and self.learner.is_parametric):
            return False
        term_count = sum(each.linear_terms.term_count for each in self.features.variables)
        return MIN_ROWS_PER_SHARED_TERM * term_count <= int(self.row_mask.sum())

    def with_outcome(self, outcome: Floats) -> "NuisanceFitter":
        """Return a fitter for another outcome of the same subjects."""
        fitter = copy(self)
        fitter._set_outcome(outcome)
        return fitter

    def _set_outcome(self, outcome: Floats) -> None:
        self.outcome, self.is_outcome_observed = outcome, self.sample.is_outcome_observed
        if self.response.outcome_stage:
            self.outcome = self.response.augment_outcome(outcome)
            self.is_outcome_observed = np.ones(len(outcome), bool)
        self.outcome_mask = self.row_mask & self.is_outcome_observed

    @property
    def row_weights(self) -> Floats:
        """The weights with which the complete rows represent the population."""
        return (
            self.row_mask.astype(float) if self._weights is None else self.row_mask * self._weights
        )

    def compute_mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.row_weights))

    @property
    def selected_term_count(self) -> int:
        return sum(summary.selected_term_count for summary in self._summaries)

    def build_task(
        self,
        features: Features,
        target: Floats,
        row_mask: Bools | None = None,
        is_by_level: bool = False,
        summary: FitSummary | None = None,
    ) -> NuisanceTask:
        """Return a regression on complete rows, weighted by their inverse response probability."""
        row_mask = self.row_mask if row_mask is None else row_mask
        summary = summary or FitSummary()
        if summary is not self.outcome_summary:
            self._summaries.append(summary)
        return NuisanceTask(
            features, target, row_mask, self._folds, is_by_level, self._weights, summary
        )

    def build_target_indicator(self) -> Floats | None:
        """Return, by view and row, whether a subject is one of the estimand's; None if all are."""
        sample, level = self.sample, self.sample.estimand.target_level
        view_count = len(sample.folds.model_index)
        return None if level is None else sample.treatment_indicator[[level] * view_count]

    def fit_outcome_mean(self) -> Floats:
        """Return E[Y | x, features]."""
        task = self.build_task(
            self.features, self.outcome, self.outcome_mask, True, self.outcome_summary
        )
        if self.sample.is_for_race:
            null_columns = self.sample.get_or_compute(NullColumns, self.outcome_mask, NullColumns)
            task = replace(task, null_columns=null_columns)
        return self.learner.predict_mean(task)

    def fit_residual_variance(
        self, outcome_mean: Floats, propensity: Floats, outcome: Floats | None = None
    ) -> Floats:
        """Return var(Y | x, features). Each view has the first one's pattern, at its own scale."""
        indicator = self.sample.treatment_indicator * self.outcome_mask
        indicator = indicator if self._weights is None else indicator * self._weights
        squares = np.square((self.outcome if outcome is None else outcome) - outcome_mean)
        pattern = fit_residual_variance(squares[0], indicator, outcome_mean[0], propensity)
        scale = np.vecdot(indicator, squares) / np.maximum(np.vecdot(indicator, pattern), 1e-300)
        return pattern * scale[..., None]

    def fit_propensity(self, features: Features) -> Floats:
        """Return P(x | features), shared among the arms that have the same predictors of it."""
        features = self.sample.select_propensity_features(features)
        key: tuple[object, ...] = id(self.learner), *features.variables, len(features.mediators)
        if self.response.weights is not None:
            key += (self.formula,)

        def fit_shared() -> tuple[Floats, list[FitSummary]]:
            start = len(self._summaries)
            return self._fit_multinomial(features), self._summaries[start:]

        propensity, summaries = self.sample.get_or_compute(key, self.row_mask, fit_shared)
        self._summaries += [
            s for s in summaries if not any(s is known for known in self._summaries)
        ]
        return propensity

    def floor_propensity(self, propensity: Floats) -> Floats:
        """Keep any row from carrying more than 1/√nₓ of its level's weight (Ionides 2008)."""
        if self.sample.is_for_race or len(self.sample.folds.model_index) < 2:
            return propensity
        indicator, weights = self.sample.treatment_indicator, self.row_weights
        shares = indicator @ (weights * self.outcome_mask) / weights.sum()
        counts = np.maximum(indicator @ self.outcome_mask, 1)
        return np.maximum(propensity, (shares / np.sqrt(counts))[:, None])

    def fit_response_probability(self) -> Floats:
        """Return P(Y is observed | x, features)."""
        is_observed = self.is_outcome_observed
        if is_observed[self.row_mask].all():
            return np.ones((1, 1, 1))
        return self._fit_probability(
            self.build_task(self.features, is_observed.astype(float), None, True)
        )

    def _fit_multinomial(self, features: Features) -> Floats:
        """Fit each level's odds against the most frequent level (Begg and Gray 1984)."""
        indicator, folds = self.sample.treatment_indicator, self.sample.folds
        reference = int(indicator.sum(axis=1).argmax())
        odds = np.ones((len(folds.model_index), *indicator.shape))
        for level in set(range(len(indicator))) - {reference}:
            row_mask = self.row_mask & ((folds.level == level) | (folds.level == reference))
            probability = self._fit_probability(
                self.build_task(features, indicator[level], row_mask)
            )
            odds[:, level] = probability[:, 0] / (1 - probability[:, 0])
        return odds / odds.sum(axis=1, keepdims=True)

    def _fit_probability(self, task: NuisanceTask) -> Floats:
        """Keep predictions 1/2n away from 0 and 1, which is the resolution of n rows."""
        margin = 0.5 / len(self.row_mask)
        return self.learner.predict_probability(task).clip(margin, 1 - margin)
