"""Variances that follow from an assumed model, by each arm's own estimator on a quadrature."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats, Ints
from dagbai.data.column import Column
from dagbai.designs.simple import SimpleRandomSampling
from dagbai.estimands.contrast import LinearContrast
from dagbai.estimators.base import Fit
from dagbai.estimators.nuisances import NuisanceFitter
from dagbai.estimators.response import ResponseModel
from dagbai.estimators.sample import Sample
from dagbai.estimators.score_prediction import predict_own_level
from dagbai.learners.features import Features
from dagbai.learners.population import PopulationLearner
from dagbai.models.assumed import AssumedModel, Scenario
from dagbai.models.calibration import POINT_COUNT, calibrate_model
from dagbai.models.quadrature import build_quadrature, compute_censoring_variance
from dagbai.planning.alternatives import compute_test_variance_ratio, is_comparison, shift_risks
from dagbai.planning.power import LocationShiftModel, PowerModel, RiskModel
from dagbai.planning.variance_sources import LogRatio, VarianceInterval
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.measurements import build_estimand_spec
from dagbai.settings import Settings

LOST_SUBJECT_COUNT, LOST_SUBJECTS_PER_NODE, LOST_CLUSTERS_PER_NODE = 10, 8, 3
"""What the interval's corrections cost, and what fitting a node's slopes does. The last counts for
the share of the variance that is due to clustering. benchmarks/assumptions.py measures power."""


class ArmMoments(NamedTuple):
    """Per recruited subject. The entries are the components, and then log E[b]."""

    effect: float
    """On the link scale."""
    components: Floats
    gradient: Floats
    covariance: Floats
    effective_shares: Floats | None
    """Each level's effective sample size, if the components are risks."""
    cluster_share: float
    """Of the variance, that from the covariance within clusters."""
    inverse_propensity_moments: tuple[float, float]
    """E[1/q] and E[1/q³], at the level for which the second is larger."""
    kurtosis: float
    """Of one subject's influence on the effect, if the outcome's noise is normal."""
    first_stage_strength: float
    """E[b] / sd(b), whose square is an instrument's F statistic per subject."""

    @property
    def variance(self) -> float:
        return max(float(self.gradient @ self.covariance[:-1, :-1] @ self.gradient), 1e-200)


class _QuadratureDesign(SimpleRandomSampling):
    def __init__(self, weights: Floats) -> None:
        self._weights = weights

    def read_weights(self, subjects: Ints) -> Floats:
        return self._weights[subjects]


class ModelVariances:
    """A VarianceSource for one scenario. Its intervals have no width."""

    def __init__(
        self,
        model: AssumedModel,
        candidates: CandidateSet,
        settings: Settings,
        scenario: Scenario | None = None,
        point_count: int = POINT_COUNT,
    ) -> None:
        dag = candidates.dag
        self._candidates, self._learner = candidates, PopulationLearner()
        self.spec = spec = build_estimand_spec(dag, settings)
        self._cluster_size = model.cluster_size.value if model.cluster_size else 1
        self.equations, self.notes = calibrate_model(model, scenario, spec.horizon, point_count)
        self._rows = rows = build_quadrature(
            self.equations, dag.treatment, dag.outcome, point_count, spec.horizon, spec.summary
        )
        self._sample = Sample(
            lambda node: {node: Column(rows.values[node])},
            np.arange(len(rows.weights)),
            replace(spec, horizon=None),
            _QuadratureDesign(rows.weights),
            dag,
            is_for_race=True,
            holdout_fold_count=1,
        )
        self._order = self._sample.folds.order
        self._weights = rows.weights[self._order] / len(rows.weights)
        self._moments: dict[object, ArmMoments] = {}

    def prepare_arms(self, arms: Iterable[Arm]) -> None:
        """Do nothing: an arm is evaluated when it is first queried."""

    def is_measured(self, arm: Arm) -> bool:
        return arm.nodes <= self._rows.values.keys()

    def describe_obstacle(self, arm: Arm) -> str:
        return "the graph has no coefficients for some of its nodes"

    def estimate_variance(self, arm: Arm) -> VarianceInterval | None:
        if not self.is_measured(arm):
            return None
        return VarianceInterval.from_value(self.compute_moments(arm).variance)

    def estimate_log_ratio(self, arm: Arm, reference: Arm) -> LogRatio | None:
        """Assumptions rule out no arm, so there is no lower bound."""
        if not (self.is_measured(arm) and self.is_measured(reference)):
            return None
        ratio = self.compute_moments(arm).variance / self.compute_moments(reference).variance
        return LogRatio(math.log(ratio), 0.0, -math.inf)

    def compute_loss(self, arm: Arm) -> float:
        """Return an arm's cost × variance."""
        return arm.cost * self.compute_moments(arm).variance

    def compute_moments(self, arm: Arm) -> ArmMoments:
        key = arm.formula, arm.estimator
        if key not in self._moments:
            sample, formula = self._sample, arm.formula
            response = ResponseModel(sample, formula, self._learner)
            fitter = NuisanceFitter(
                sample, formula, sample.build_features(formula), self._learner, response
            )
            fit = self._candidates.get_estimator(arm).fit(fitter)
            self._moments[key] = self._integrate_scores(fit, fitter)
        return self._moments[key]

    def build_power_model(self, arm: Arm, effect: float) -> PowerModel:
        """Return the model of a study by `arm`, if the effect on the link scale is `effect`."""
        moments, estimand = self.compute_moments(arm), self._sample.estimand
        lost_count = LOST_CLUSTERS_PER_NODE * self._cluster_size * moments.cluster_share
        lost_count += LOST_SUBJECTS_PER_NODE
        overfitting_count = LOST_SUBJECT_COUNT + lost_count * len(arm.nodes)
        if moments.effective_shares is None or not is_comparison(estimand):
            transform = np.array([[*moments.gradient, 0], [*(0 * moments.gradient), 1]])
            covariance = transform @ moments.covariance @ transform.T
            ratio = compute_test_variance_ratio(covariance, effect, self.spec.scale)
            # A front door's score multiplies residuals, so its interval has few degrees of freedom.
            excess_kurtosis = moments.kurtosis - 3 if arm.mediators else 0
            return LocationShiftModel(
                kurtosis=3 + excess_kurtosis / self._cluster_size,
                units_per_subject=1 / self._cluster_size,
                overfitting_count=overfitting_count,
                test_variance_ratio=ratio if arm.instruments else 1,
            )
        assert isinstance(estimand, LinearContrast)
        assumed = moments.components
        risks, _ = shift_risks(estimand, [0, 1], assumed, effect)
        ratios = np.sqrt(risks * (1 - risks) / (assumed * (1 - assumed)))
        return RiskModel(
            risks=dict(zip(estimand.labels, risks.tolist(), strict=True)),
            weights=estimand.weights,
            scale=estimand.scale,
            clusters_per_subject=1 / self._cluster_size if self._cluster_size > 1 else math.inf,
            covariance=moments.covariance[:-1, :-1] * np.outer(ratios, ratios),
            effective_shares=moments.effective_shares,
            log_variance_error=0,
            reference_variance=VarianceInterval.from_value(moments.variance),
            overfitting_count=overfitting_count,
        )

    def _integrate_scores(self, fit: Fit, fitter: NuisanceFitter) -> ArmMoments:
        """A score is linear in the outcome, so the outcome's noise adds α² var(Y | parents)."""
        weights, numerators = self._weights, fit.numerators[0]
        denominator = np.ones(len(weights)) if fit.denominator is None else fit.denominator[0]
        scale = denominator @ weights
        components = numerators @ weights / scale
        influence = np.vstack([numerators - components[:, None] * denominator, denominator - scale])
        influence /= scale
        assert fit.compute_residual_term is not None
        slopes = np.vstack([fit.compute_residual_term().weights / scale, 0 * weights])

        def integrate_noise(variance: Floats) -> Floats:
            return (slopes * (weights * variance)) @ slopes.T

        independent = (influence * weights) @ influence.T
        independent += integrate_noise(self._rows.outcome_variance[self._order])
        within_clusters = self._compute_cluster_covariance(influence)
        covariance = independent + within_clusters
        if self.spec.horizon is not None:
            covariance += integrate_noise(self._compute_censoring_variance(fitter))
        effective_shares, inverse = None, fit.density_ratio / fit.propensity
        has_risks = self._rows.risk is not None and self.spec.summary == "risk"
        if has_risks and len(components) == 2 and not fit.instrument_term_count:
            level_weights = self._sample.treatment_indicator * inverse
            kish_shares = np.square(level_weights @ weights) / (np.square(level_weights) @ weights)
            design_effects = covariance.diagonal()[:2] / independent.diagonal()[:2]
            effective_shares = kish_shares / design_effects.clip(min=1)
        third, first = max(
            zip(inverse * inverse * inverse @ weights, inverse @ weights, strict=True)
        )
        gradient = fit.estimand.compute_gradient(components) if fit.estimand else np.ones(1)
        clustered, total = (
            gradient @ each[:-1, :-1] @ gradient for each in (within_clusters, covariance)
        )
        squares = np.square(gradient @ influence[:-1])
        noise = np.square(gradient @ slopes[:-1]) * self._rows.outcome_variance[self._order]
        fourth_moment = (squares * squares + 6 * squares * noise + 3 * noise * noise) @ weights
        return ArmMoments(
            kurtosis=float(fourth_moment / ((squares + noise) @ weights + 1e-150) ** 2),
            cluster_share=max(float(clustered / (total + 1e-300)), 0.0),
            effect=fit.estimand.compute_value(components) if fit.estimand else float(components[0]),
            components=components,
            gradient=gradient,
            covariance=covariance,
            effective_shares=effective_shares,
            first_stage_strength=math.copysign((abs(covariance[-1, -1]) + 1e-300) ** -0.5, scale),
            inverse_propensity_moments=(float(first), float(third)),
        )

    def _compute_cluster_covariance(self, influence: Floats) -> Floats:
        """Return (m - 1) var E[ψ | cluster], from the products of each cluster's two halves."""
        count = self._rows.cluster_count
        if not count:
            return np.zeros((len(influence), len(influence)))
        weighted = self._sample.restore_order(influence * self._weights)
        halves = weighted.reshape(len(influence), -1, 2, 2, count).sum(axis=(1, 3))
        products = 4 * count * halves[:, 0] @ halves[:, 1].T
        return (self._cluster_size - 1) * (products + products.T) / 2

    def _compute_censoring_variance(self, fitter: NuisanceFitter) -> Floats:
        """Given the treatment and the formula's nodes, the time is taken to be exponential."""
        sample, spec, risk = self._sample, self.spec, self._rows.risk
        assert risk is not None
        assert spec.horizon is not None
        nodes = fitter.formula.nodes | {spec.treatment}
        if not spec.has_continuous_treatment:
            nodes -= {sample.level_node}
        features = Features(fitter.row_mask, sample.get_variables(nodes))
        task = fitter.build_task(features, risk[self._order], is_by_level=True)
        rate = self.equations[spec.outcome].censoring_rate
        fitted_risk = predict_own_level(self._learner, task)[0]
        return compute_censoring_variance(fitted_risk, rate, spec.horizon, spec.summary)
