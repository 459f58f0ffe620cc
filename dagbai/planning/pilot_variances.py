"""Variances estimated from the rows of a finished pilot."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.exceptions import DataError
from dagbai.goals import Goal
from dagbai.inference.calibration import SELECTED_TERM_CHI2
from dagbai.inference.covariance import estimate_covariance, estimate_mean_variance
from dagbai.inference.intervals import compute_critical_value, estimate_shape, has_heavy_weights
from dagbai.inference.variance_ratio import (
    ArmLosses,
    compare_variances,
    compute_first_stage_allowance,
    compute_tail_uncertainty,
    estimate_log_ratio,
)
from dagbai.planning.alternatives import build_power_model, estimate_overfitting_count
from dagbai.planning.power import MAX_OVERFITTING_SHARE, PowerModel
from dagbai.planning.variance_sources import INTERVAL_LEVEL, INTERVAL_Z, LogRatio, VarianceInterval
from dagbai.sequential.effect import estimate_effect
from dagbai.sequential.evaluation import ArmEvaluation, CrossFitEvaluator
from dagbai.sequential.fitting import FitFailure, fit_arm
from dagbai.sequential.linearization import linearize_fit, summarize_scores
from dagbai.sequential.measurements import Measurements
from dagbai.sequential.state import PilotState
from dagbai.settings import DEFAULT_LEVEL

MAX_COMPARISON_ROWS = 30_000  # only the chosen arm is fitted on more
MAX_POWER_MODEL_ROWS = 200_000
MIN_AGREEMENT_ROW_COUNT = 1000  # on so many effective rows, a variance has a relative error of 5%
BOOTSTRAP_DRAW_COUNT = 4000
TARGET_RELATIVE_WIDTH = 0.10  # a callable is sampled until the variance is known this closely
_UNMEASURED = ArmEvaluation[ArmLosses](insufficient_data_reason="the pilot did not measure it")


def compute_variance_interval(losses: ArmLosses, selection_bias: float = 0.0) -> VarianceInterval:
    """Return a variance with its interval, after adding `selection_bias` to its logarithm.

    Losses are skewed, so a sample without the large ones also understates its own error. The error
    therefore comes from the view in which it is larger, and the upper end has a t quantile with
    Hall's (1992) skewness term. It also adds one subject like the largest, since a sample is
    expected to lack one subject's share of the population beyond its maximum. Both ends allow for
    the extrapolated part, for overfitting, and for spuriously selected terms.
    """
    row_count = len(losses.subjects)
    views = (losses.loss - 2 * losses.nuisance_correction) / losses.variance
    views = losses.add_scale_influence(views)
    influence = max(views - views.mean(axis=1, keepdims=True), key=np.var)
    error = math.sqrt(estimate_mean_variance(influence, losses.subjects, losses.design))
    shape = estimate_shape(influence, losses.subjects, losses.design)
    t = compute_critical_value(INTERVAL_LEVEL, shape.degrees_of_freedom)
    hall_term = max(shape.mean_skewness, 0) * (2 * t**2 + 1) / 6
    unsampled = float(influence.max()) / row_count
    tail = compute_tail_uncertainty(row_count) * math.log1p(losses.truncation_shares.extrapolated)
    allowance = (
        abs(losses.optimism) / 4 + SELECTED_TERM_CHI2 * losses.selected_term_count / row_count
    )
    below = math.hypot(INTERVAL_Z * error, tail) + allowance
    above = (t + hall_term) * error + unsampled + tail + allowance + selection_bias
    above += compute_first_stage_allowance(losses, INTERVAL_Z)
    value, low, high = (
        losses.variance * math.exp(min(v, 50)) for v in (selection_bias, -below, above)
    )
    return VarianceInterval(value, low, high, row_count)


class PilotVariances:
    """A VarianceSource that fits arms as the race does, on all of a table's rows."""

    def __init__(self, state: PilotState, best: Arm) -> None:
        self._state, self._best = state, _remove_cost(best)
        self._evaluator = CrossFitEvaluator(state.candidates, state.settings.delta)
        self._evaluations: dict[Arm, ArmEvaluation[ArmLosses]] = {}
        self._paired_best: dict[Arm, ArmEvaluation[ArmLosses]] = {}
        """For each arm that was fitted on other measurements, the best arm's fit on those."""
        self._selection_bias, self._overfitting_factor = 0.0, 1.0
        self.prepare_arms([best])

    def prepare_arms(self, arms: Iterable[Arm]) -> None:
        """Fit arms on the pilot's rows."""
        groups: dict[bytes, tuple[Ints, list[Arm]]] = {}
        for arm in dict.fromkeys(map(_remove_cost, arms)):
            if arm not in self._evaluations:
                subjects = self._find_subjects(arm)
                subjects = subjects if arm == self._best else subjects[:MAX_COMPARISON_ROWS]
                groups.setdefault(subjects.tobytes(), (subjects, []))[1].append(arm)
        for subjects, group in groups.values():
            evaluations = [_UNMEASURED] * len(group)
            if len(subjects):
                measurements = self._state.measurements
                evaluations = self._evaluator.evaluate_arms(measurements, subjects, group)
            self._evaluations.update(zip(group, evaluations, strict=True))

    def prepare_paired_arm(self, arm: Arm, measurements: Measurements) -> None:
        """Fit an arm on other `measurements`, and the best arm on the same rows and folds."""
        arm, subjects = _remove_cost(arm), np.arange(measurements.sampled_count)
        if arm not in self._evaluations:
            self._evaluations[arm], self._paired_best[arm] = self._evaluator.evaluate_arms(
                measurements, subjects, [arm, self._best]
            )

    def validate_first_stage(self) -> None:
        """Refuse an instrument whose effect on the treatment may be 0, which no size overcomes."""
        losses = self._get_losses(self._best)
        if losses and losses.first_stage_error * compute_critical_value(DEFAULT_LEVEL) > 1:
            raise DataError(
                f"No study can be sized for '{self._best}': its first-stage F statistic is "
                f"{losses.first_stage_error**-2:.1f}, so the instrument may have no effect on the "
                "treatment. Give more rows, or another instrument."
            )

    def build_power_model(self, effect: float) -> PowerModel | None:
        """Return the best arm's model of a study with this `effect`, or None if it has no fit."""
        state, variance = self._state, self.estimate_variance(self._best)
        if variance is None:
            return None
        subjects = self._find_subjects(self._best)[:MAX_POWER_MODEL_ROWS]
        result = fit_arm(state.measurements.build_sample(subjects), self._best, state.candidates)
        if isinstance(result, FitFailure):
            return None
        summary = summarize_scores(linearize_fit(result, state.candidates), result.sample.design)
        return build_power_model(result, summary, variance, effect)

    def get_evaluations(self, arms: Iterable[Arm]) -> dict[Arm, ArmEvaluation[ArmLosses]]:
        evaluations = {arm: self._evaluations.get(_remove_cost(arm)) for arm in arms}
        return {arm: evaluation for arm, evaluation in evaluations.items() if evaluation}

    def estimate_variance(self, arm: Arm) -> VarianceInterval | None:
        """For another arm than the best, scale the best arm's variance by their paired ratio."""
        losses, best_losses = self._get_losses(arm), self._get_losses(self._best)
        if losses is None or best_losses is None:
            return None
        best = compute_variance_interval(best_losses, self._selection_bias)
        if self._heavy_weight_variance is not None:
            ratio = self._heavy_weight_variance / best_losses.variance
            low, high = best.low * min(ratio, 1), best.high * max(ratio, 1)
            best = VarianceInterval(best.value * ratio, low, high, best.row_count)
        value, low, high = (self._overfitting_factor * each for each in best[:3])
        best = VarianceInterval(value, low, high, best.row_count)
        if losses is best_losses:
            return best
        log_ratio, row_count = self.estimate_log_ratio(arm, self._best), len(losses.subjects)
        value = best.value * losses.variance / best_losses.variance
        if log_ratio is not None:
            value = best.value * math.exp(log_ratio.estimate)
        if log_ratio is None or row_count >= min(best.row_count, MAX_COMPARISON_ROWS):
            own, scale = compute_variance_interval(losses), value / losses.variance
            return VarianceInterval(value, scale * own.low, scale * own.high, row_count)
        below, above = (
            math.hypot(math.log(end / best.value), INTERVAL_Z * log_ratio.standard_error)
            for end in (best.low, best.high)
        )
        return VarianceInterval(value, value / math.exp(below), value * math.exp(above), row_count)

    def estimate_log_ratio(self, arm: Arm, reference: Arm) -> LogRatio | None:
        arm, reference = _remove_cost(arm), _remove_cost(reference)
        if arm == reference or not self._paired_best.keys() & {arm, reference}:
            return _compare_losses(self._get_losses(arm), self._get_losses(reference))
        # Subject indices differ between measurements, so the best arm links the two.
        first = _compare_losses(self._get_losses(arm), self._get_paired_losses(arm))
        if first is None or reference == self._best:
            return first
        second = _compare_losses(self._get_paired_losses(reference), self._get_losses(reference))
        if second is None:
            return None
        error = math.hypot(first.standard_error, second.standard_error)
        return LogRatio(first.estimate + second.estimate, error, first.low + second.low)

    def describe_obstacle(self, arm: Arm) -> str | None:
        evaluation = self._evaluations[_remove_cost(arm)]
        return (
            evaluation.violation.reason
            if evaluation.violation
            else evaluation.insufficient_data_reason
        )

    def is_measured(self, arm: Arm) -> bool:
        return self._evaluations[_remove_cost(arm)] is not _UNMEASURED

    def count_required_rows(self) -> int:
        """Return the size of a next batch towards TARGET_RELATIVE_WIDTH, or 0 if that is reached.

        The extrapolated part of a variance narrows too slowly to count here.
        """
        losses = self._get_losses(self._best)
        if losses is None:
            return 0
        truncation = losses.truncation and losses.truncation._replace(extrapolated=0)
        interval = compute_variance_interval(replace(losses, truncation=truncation))
        half_width = math.log(interval.high / interval.low) / 2
        growth = (half_width / math.log1p(TARGET_RELATIVE_WIDTH)) ** 2 - 1
        return math.ceil(interval.row_count * min(max(growth, 0.2), 2)) if growth > 0 else 0

    def correct_selection_bias(self, best: Arm, rivals: Sequence[Arm]) -> None:
        """Estimate the winner's curse in the best arm's log variance, by a parametric bootstrap.

        The choice is repeated on estimates drawn about the observed ones, with their differences
        halved, since sampling error has spread them. Rows from after the choice dilute the bias.
        """
        self.prepare_arms(rivals)
        selection_subjects = self._state.ledger.find_subjects(best.nodes)[:MAX_COMPARISON_ROWS]
        by_arm = {}
        for arm in [best, *rivals]:
            losses = self._get_losses(arm)
            if losses and np.isin(selection_subjects, losses.subjects).mean() > 0.5:
                by_arm[arm] = losses
        if len(by_arm) < 2 or best not in by_arm:
            return
        common = reduce(
            np.intersect1d, (each.subjects for each in by_arm.values()), selection_subjects
        )
        aligned = [
            each.select_subjects(np.searchsorted(each.subjects, common)) for each in by_arm.values()
        ]
        theta = np.log(
            [arm.cost * each.variance for arm, each in zip(by_arm, aligned, strict=True)]
        )
        influence = np.array([each.influence for each in aligned])
        covariance = estimate_covariance(influence, common, aligned[0].design)
        covariance *= len(common) / len(selection_subjects)
        rng = np.random.default_rng(0)
        errors = rng.multivariate_normal(
            0 * theta, covariance, BOOTSTRAP_DRAW_COUNT, check_valid="ignore"
        )
        winners = (theta / 2 + errors).argmin(axis=1)
        bias = errors.mean(axis=0)[winners] - errors[np.arange(BOOTSTRAP_DRAW_COUNT), winners]
        dilution = min(len(selection_subjects) / len(by_arm[best].subjects), 1)
        self._selection_bias = max(float(bias.mean()), 0.0) * dilution

    def correct_overfitting(self, goal: Goal, unit_cost: float) -> None:
        """Raise the variances to σ² (1 + c/n), for the n subjects of a goal in se or budget.

        A fit like that of `estimate` gives c. A power model has its own such term.
        """
        state, losses = self._state, self._get_losses(self._best)
        if losses is None or goal.effect is not None:
            return
        sample = state.measurements.build_sample(losses.subjects[:MAX_COMPARISON_ROWS])
        result = fit_arm(sample, self._best, state.candidates)
        if isinstance(result, FitFailure):
            return
        count = losses.variance / goal.se**2 if goal.se else (goal.budget or 1) / unit_cost
        # A variance under heavy weights is out of fold already.
        included = 0 if self._heavy_weight_variance is None else 1 / len(losses.subjects)
        share = estimate_overfitting_count(result) * max(1 / count - included, 0)
        self._overfitting_factor = 1 + min(share, MAX_OVERFITTING_SHARE)

    @cached_property
    def _heavy_weight_variance(self) -> float | None:
        """The best arm's variance as `estimate` gives it, if its weights are heavy.

        With other weights, the race's variance differs from that only by sampling error.
        """
        state, losses = self._state, self._get_losses(self._best)
        if losses is None or not any(
            has_heavy_weights(each, MIN_AGREEMENT_ROW_COUNT) for each in losses.propensity
        ):
            return None
        subjects, seed = losses.subjects, state.settings.seed
        try:
            result = estimate_effect(
                state.candidates, state.measurements, self._best, subjects, seed, INTERVAL_LEVEL
            )
        except DataError:  # these folds show a violation that the race's folds do not
            return None
        return len(subjects) * result.effect.se**2 or None

    def _get_paired_losses(self, arm: Arm) -> ArmLosses | None:
        """Return the best arm's losses on the measurements that `arm` was fitted on."""
        return self._paired_best.get(arm, self._evaluations[self._best]).evidence

    def _get_losses(self, arm: Arm) -> ArmLosses | None:
        evaluation = self._evaluations[_remove_cost(arm)]
        return None if evaluation.violation else evaluation.evidence

    def _find_subjects(self, arm: Arm) -> Ints:
        state = self._state
        if not state.measurements.is_table:
            return state.ledger.find_subjects(arm.nodes)
        return np.arange(
            state.measurements.sampled_count if arm.nodes <= state.candidates.nodes else 0
        )


def _compare_losses(losses: ArmLosses | None, reference: ArmLosses | None) -> LogRatio | None:
    if losses is None or reference is None:
        return None
    estimate, error = estimate_log_ratio(losses, reference)
    low = compare_variances(losses, reference).compute_interval(INTERVAL_Z).low
    return None if math.isnan(estimate) else LogRatio(estimate, error, low)


def _remove_cost(arm: Arm) -> Arm:
    """Return a key for an arm's variance, which does not depend on its price."""
    return Arm(formula=arm.formula, estimator=arm.estimator)
