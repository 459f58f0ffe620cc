"""Conversion of an arm's rows into the evidence that a bandit uses."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.bandits.base import Ranking
from dagbai.diagnostics.agreement import EffectScores, build_effect_scores
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.estimators.sample import Sample
from dagbai.estimators.scores import compute_holdout_losses, compute_losses, compute_scale_influence
from dagbai.exceptions import InsufficientDataError
from dagbai.inference.subgroups import count_subgroup_rows
from dagbai.inference.variance_bounds import SplitEstimate
from dagbai.inference.variance_ratio import ArmLosses
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.fitting import ArmFit, FitFailure, fit_arm
from dagbai.sequential.measurements import Measurements
from dagbai.settings import Settings

EvidenceT = TypeVar("EvidenceT")
MAX_COMPARED_FIRST_STAGE_ERROR = 0.2
MAX_REUSED_ROW_COUNT = 30_000


@dataclass(frozen=True)
class ArmEvaluation(Generic[EvidenceT]):
    """An arm's evidence, or why there is none, and any violation of its assumptions."""

    evidence: EvidenceT | None = None
    violation: AssumptionViolation | None = None
    insufficient_data_reason: str | None = None
    effect_scores: EffectScores | None = None


def collect_effect_scores(
    ranking: Ranking, evaluations: Mapping[Arm, ArmEvaluation[Any]]
) -> dict[Arm, EffectScores]:
    """Return the scores of the ranked arms, except those that violate their own assumptions."""
    return {
        arm: evaluation.effect_scores
        for arm, evaluation in evaluations.items()
        if arm in ranking.ranks and evaluation.effect_scores and not evaluation.violation
    }


@dataclass
class ArmEvaluator(ABC, Generic[EvidenceT]):
    candidates: CandidateSet
    delta: float = Settings.delta

    shares_subjects: ClassVar[bool]
    """Whether a subject serves every arm whose nodes were measured, or only the requested one."""

    def evaluate_arms(
        self, measurements: Measurements, subjects: Ints, arms: Sequence[Arm]
    ) -> list[ArmEvaluation[EvidenceT]]:
        try:
            sample = self.build_sample(measurements, subjects, arms)
        except InsufficientDataError as error:
            return [ArmEvaluation(insufficient_data_reason=str(error))] * len(arms)
        return [self._evaluate_arm(sample, arm) for arm in arms]

    def _evaluate_arm(self, sample: Sample, arm: Arm) -> ArmEvaluation[EvidenceT]:
        result = fit_arm(sample, arm, self.candidates)
        if isinstance(result, FitFailure):
            return ArmEvaluation(None, result.violation, str(result.cause))
        try:
            evidence = self.summarize_fit(result)
        except InsufficientDataError as error:
            return ArmEvaluation(None, result.violation, str(error))
        effect_scores = None  # a weak instrument's estimate is far from normal, so is not compared
        if result.estimate_first_stage_error() < MAX_COMPARED_FIRST_STAGE_ERROR:
            effect_scores = build_effect_scores(sample, result.fit, result.scores)
        return ArmEvaluation(evidence, result.violation, effect_scores=effect_scores)

    @abstractmethod
    def build_sample(
        self, measurements: Measurements, subjects: Ints, arms: Sequence[Arm]
    ) -> Sample: ...

    @abstractmethod
    def summarize_fit(self, result: ArmFit) -> EvidenceT: ...


class CrossFitEvaluator(ArmEvaluator[ArmLosses]):
    """For the race: every arm is cross-fitted on the same folds."""

    shares_subjects = True
    _last_sample: tuple[object, Sample] | None = None

    def build_sample(
        self, measurements: Measurements, subjects: Ints, arms: Sequence[Arm]
    ) -> Sample:
        """Reuse the last sample with its caches, since a search asks for arms in several rounds."""
        if len(subjects) > MAX_REUSED_ROW_COUNT:
            return measurements.build_sample(subjects, is_for_race=True)
        key = measurements, measurements.sampled_count, subjects.tobytes()
        if self._last_sample is None or self._last_sample[0] != key:
            self._last_sample = key, measurements.build_sample(subjects, is_for_race=True)
        return self._last_sample[1]

    def summarize_fit(self, result: ArmFit) -> ArmLosses:
        sample, fit = result.sample, result.fit
        loss, terms = compute_losses(fit, result.scores, sample, should_truncate=True)
        nodes = frozenset(variable.node for variable in result.features.variables)
        subgroup_row_count, undersampled_nodes = count_subgroup_rows(self.delta), frozenset[str]()
        if len(sample) < subgroup_row_count:
            # While outcomes are missing, any node may yet prove to predict which.
            has_dropout = not sample.is_outcome_observed.all() or bool(sample.follow_up)
            covariates = result.features.covariates
            undersampled_nodes = frozenset(
                v.node for v in covariates if has_dropout or v.has_rare_value
            )
        scale_influence = compute_scale_influence(fit, result.scores, sample)
        return ArmLosses(
            scale_influence=None
            if scale_influence is None
            else sample.restore_order(scale_influence),
            first_stage_error=result.estimate_first_stage_error(),
            nodes=nodes,
            undersampled_nodes=undersampled_nodes,
            subgroup_row_count=subgroup_row_count,
            unlearned_share=result.unlearned_share,
            subjects=sample.subjects,
            design=sample.design,
            loss=sample.restore_order(loss),
            nuisance_correction=sample.restore_order(terms.nuisance_correction),
            propensity=sample.restore_order(fit.propensity * fit.row_mask),
            expected_loss=sample.restore_order(terms.expected_loss),
            support=result.support,
            truncation=terms.truncation,
            selected_term_count=fit.selected_term_count,
            is_parametric=result.is_parametric,
            can_lead=result.violation is None,
        )


class HoldoutEvaluator(ArmEvaluator[SplitEstimate]):
    """For Malek and Chiappa's algorithms: nuisances from one fold, the variance from another."""

    shares_subjects = False

    def build_sample(
        self, measurements: Measurements, subjects: Ints, arms: Sequence[Arm]
    ) -> Sample:
        fold_count = 2 if self.candidates.get_estimator(arms[0]).is_uncentred else 3
        return measurements.build_sample(subjects, holdout_fold_count=fold_count)

    def summarize_fit(self, result: ArmFit) -> SplitEstimate:
        sample, bounded_learner = result.sample, self.candidates.bounded_learner
        holdout = compute_holdout_losses(result.fit, sample)
        return SplitEstimate(
            variance=max(float(holdout.loss.mean()), 1e-200),
            training_count=holdout.training_count,
            solving_count=holdout.solving_count,
            scoring_count=len(holdout.loss),
            loss_variance=float(holdout.loss.var()),
            implied_loss_variance=holdout.implied_loss_variance,
            correction_variance=float(holdout.nuisance_correction.var()),
            support=result.support * len(holdout.loss) / len(sample),
            can_lead=result.violation is None,
            cell_counts=bounded_learner.count_cell_rows(sample, result.features)
            if bounded_learner
            else (),
            contrast=tuple(result.scores.gradient),
        )
