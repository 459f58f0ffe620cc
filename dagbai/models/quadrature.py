"""Weighted rows whose means are a model's expectations.

The rows are quasi-random in the noise of the covariates and mediators. A binary treatment is summed
over, and the outcome is given by its conditional mean and variance. An inverse weight is the
exponential of a linear predictor, so the noise along that predictor is oversampled in its tails.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats
from dagbai.models.calibration import build_normal_points
from dagbai.models.equations import Equation, condition_on_cluster

MIN_STRETCHED_NORM, MAX_STRETCH = 0.5, 2.5
TIME_POINTS, TIME_WEIGHTS = np.polynomial.legendre.leggauss(16)
TIME_POINTS, TIME_WEIGHTS = (TIME_POINTS + 1) / 2, TIME_WEIGHTS / 2  # on (0, 1)


class Quadrature(NamedTuple):
    """With clusters, the rows have the shape (treatment level, half, sign, cluster).

    The two halves of a cluster are independent given its shared noise, and each is an antithetic
    pair of subjects.
    """

    values: Mapping[str, Floats]
    """In the user's units. Those of the outcome are the conditional means of its summary."""
    weights: Floats
    """With a mean of 1."""
    outcome_variance: Floats
    risk: Floats | None
    """Of a binary outcome, or of the event by the horizon."""
    cluster_count: int


def build_quadrature(
    equations: Mapping[str, Equation],
    treatment: str,
    outcome: str,
    point_count: int,
    horizon: float | None = None,
    summary: str = "risk",
) -> Quadrature:
    """Return the rows of every node that does not descend from the outcome."""
    is_summed, nodes = equations[treatment].kind == "binary", list[str]()
    for node, equation in equations.items():
        if node != outcome and set(nodes).issuperset(equation.slopes):
            nodes.append(node)
    sampled = [node for node in nodes if node != treatment or not is_summed]
    clustered = [node for node in [treatment, outcome, *nodes] if equations[node].cluster_share]
    clustered = list(dict.fromkeys(clustered))
    noise, shared = _build_noise(len(sampled), len(clustered), point_count)
    weights = np.ones(noise.shape[1])
    for gradient in _list_weight_gradients(equations, treatment, sampled):
        weights *= _stretch_noise(noise, gradient)
    level_count, subject_count = 1 + is_summed, len(weights)
    noises = dict(zip(sampled, np.tile(noise, level_count), strict=True))
    shared_noises = dict(zip(clustered, np.tile(shared, level_count), strict=True))
    weights, values = np.tile(weights, level_count), dict[str, Floats]()
    for node in nodes:
        equation, shared_noise = equations[node], shared_noises.get(node, 0.0)
        predictor = equation.compute_predictor(values, len(weights))
        if node in noises:
            values[node] = equation.compute_values(predictor, noises[node], shared_noise)
            continue
        values[node] = np.repeat([0.0, 1.0], subject_count)
        propensity = equation.compute_risk(predictor, None)
        propensity = condition_on_cluster(propensity, shared_noise, equation.cluster_share)
        weights *= np.where(values[node], propensity, 1 - propensity)
    equation = equations[outcome]
    predictor = equation.compute_predictor(values, len(weights))
    mean, variance = _compute_outcome_moments(
        equation, predictor, shared_noises.get(outcome, 0.0), horizon, summary
    )
    return Quadrature(
        values={v: equations[v].convert_to_unit(values[v]) for v in nodes} | {outcome: mean},
        weights=weights / weights.mean(),
        outcome_variance=variance,
        risk=None if equation.kind == "continuous" else equation.compute_risk(predictor, horizon),
        cluster_count=subject_count // 4 if clustered else 0,
    )


def _build_noise(own_count: int, shared_count: int, point_count: int) -> tuple[Floats, Floats]:
    """Return each subject's own noise and their cluster's, by node."""
    if not shared_count:
        points = build_normal_points(max(own_count, 1), point_count)
        return points[:own_count].copy(), points[:0]
    points = build_normal_points(shared_count + 2 * own_count, point_count // 2)
    first, second = points[shared_count::2], points[shared_count + 1 :: 2]
    return np.hstack([first, -first, second, -second]), np.tile(points[:shared_count], 4)


def _list_weight_gradients(
    equations: Mapping[str, Equation], treatment: str, sampled: list[str]
) -> list[Floats]:
    """Return the gradients in the noise of the propensity's logit, and of a log density ratio.

    The second is that of the treatment's continuous children, which a front door squares.
    """
    if equations[treatment].kind != "binary":
        return []
    gradients, shifts = dict[str, Floats](), np.zeros(len(sampled))

    def propagate_gradient(equation: Equation) -> Floats:
        terms = (slope * gradients[v] for v, slope in equation.slopes.items() if v in gradients)
        return sum(terms, np.zeros(len(sampled)))

    for index, node in enumerate(sampled):
        if (equation := equations[node]).kind == "continuous":
            gradients[node] = propagate_gradient(equation)
            gradients[node][index] = equation.noise_sd * math.sqrt(1 - equation.cluster_share)
            shifts[index] = equation.slopes.get(treatment, 0) / equation.noise_sd
    return [propagate_gradient(equations[treatment]), 2 * shifts]


def _stretch_noise(noise: Floats, gradient: Floats) -> Floats | float:
    """Widen one coordinate in place, reflect it onto `gradient`, and return importance weights."""
    norm = float(np.linalg.norm(gradient))
    if norm < MIN_STRETCHED_NORM:
        return 1.0
    index, scale = np.abs(gradient).argmax(), min(math.hypot(1, norm), MAX_STRETCH)
    weights = scale * np.exp((1 - scale**2) * np.square(noise[index]) / 2)
    noise[index] *= scale
    normal = gradient / math.copysign(norm, gradient[index])
    normal[index] += 1
    noise -= np.outer(normal, normal @ noise) * (2 / (normal @ normal))
    return weights


def _compute_outcome_moments(
    equation: Equation,
    predictor: Floats,
    shared_noise: Floats | float,
    horizon: float | None,
    summary: str,
) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the uncensored summary, given the parents and cluster."""

    def compute_risk(time: float | None) -> Floats:
        risk = equation.compute_risk(predictor, time)
        return condition_on_cluster(risk, shared_noise, equation.cluster_share)

    if equation.kind == "continuous":
        mean = equation.convert_to_unit(equation.compute_values(predictor, 0.0, shared_noise))
        variance = (equation.sd * equation.noise_sd) ** 2 * (1 - equation.cluster_share)
        return mean, np.full(len(mean), variance)
    if summary == "risk":
        risk = compute_risk(horizon)
        return risk, risk * (1 - risk)
    assert horizon is not None
    survival = 1 - np.array([compute_risk(horizon * each) for each in TIME_POINTS])
    mean = horizon * TIME_WEIGHTS @ survival
    return mean, 2 * horizon**2 * (TIME_WEIGHTS * TIME_POINTS) @ survival - np.square(mean)


def compute_censoring_variance(
    risk: Floats, censoring_rate: float, horizon: float, summary: str
) -> Floats:
    """Return what censoring adds to the variance of the augmented outcome of an exponential time.

    For the survival function S and the censoring rate c it is, by Robins and Rotnitzky (1992),

        ∫ var(Y | T > t) S(t) c exp(c t) dt.
    """
    hazards = np.geomspace(1e-5, 30, 200)[:, None]  # cumulative, to the horizon
    remaining = hazards * (1 - TIME_POINTS)
    survival = np.exp(-remaining)
    variance = survival * (1 - survival)
    if summary == "rmst":
        variance = (-np.expm1(-2 * remaining) - 2 * remaining * survival) * (horizon / hazards) ** 2
    censoring = min(censoring_rate * horizon, 50)
    added = variance * censoring * np.exp((censoring - hazards) * TIME_POINTS) @ TIME_WEIGHTS
    return np.interp(risk, -np.expm1(-hazards[:, 0]), added)
