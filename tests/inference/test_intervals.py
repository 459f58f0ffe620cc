import math

import numpy as np
import pytest
from scipy import optimize, stats

from dagbai.designs.simple import SIMPLE_RANDOM_SAMPLING
from dagbai.inference import intervals


def estimate_shape(values):
    return intervals.estimate_shape(values, np.arange(len(values)), SIMPLE_RANDOM_SAMPLING)


def compute_mean_bounds(values):
    return intervals.compute_mean_bounds(
        values.mean(), stats.sem(values), estimate_shape(values), 0.95
    )


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.95, 0.999, 1 - 1e-9])
@pytest.mark.parametrize("degrees_of_freedom", [2, 5.5, 8, 16, 44, 150, 1e6])
def test_critical_value_matches_scipy(level, degrees_of_freedom):
    expected = stats.t.isf((1 - level) / 2, degrees_of_freedom)
    actual = intervals.compute_critical_value(level, degrees_of_freedom)
    assert actual == pytest.approx(expected, rel=1e-4)


def test_shape_matches_scipy():
    values = np.random.default_rng(0).exponential(size=200)
    expected = stats.skew(values), stats.kurtosis(values, fisher=False), 200
    assert estimate_shape(values) == pytest.approx(expected)
    assert compute_mean_bounds(np.ones(10)) == (1, 1)


def test_mean_bounds_equal_students_for_normal_shape():
    bounds = intervals.compute_mean_bounds(1, 2, intervals.Shape(0, 3, 12), 0.95)
    assert bounds == pytest.approx(stats.t.interval(0.95, 11, 1, 2))


@pytest.mark.parametrize("sign", [1, -1])
def test_longer_end_solves_halls_equation(sign):
    g = 0.3
    root = optimize.brentq(lambda t: t + g * t**2 / 3 + g**2 * t**3 / 27 + g / 6 + 1.959964, -9, 0)
    bounds = intervals.compute_mean_bounds(0, 1, intervals.Shape(3 * sign, 15, 100), 0.95)
    assert bounds[sign > 0] == pytest.approx(-sign * root)


def test_mean_bounds_tend_to_wald():
    values = np.random.default_rng(0).exponential(size=400_000)
    distances = (np.array(compute_mean_bounds(values)) - values.mean()) / stats.sem(values)
    assert distances == pytest.approx([-1.96, 1.96], abs=0.01)


def test_mean_bounds_cover_lognormal_mean():
    samples = np.random.default_rng(0).lognormal(size=(2000, 40))
    low, high = np.array([compute_mean_bounds(values) for values in samples]).T
    assert 0.935 < np.mean((low < math.exp(0.5)) & (math.exp(0.5) < high)) < 0.97


@pytest.mark.parametrize("event_count", [0, 1, 7, 25, 44, 50])
def test_risk_bounds_equal_wilsons_without_weights(event_count):
    risk = event_count / 50
    expected = stats.binomtest(event_count, 50).proportion_ci(0.9, "wilson")
    bounds = intervals.compute_risk_bounds(risk, risk * (1 - risk) / 50, 50, 0.9)
    assert bounds == pytest.approx(tuple(expected), abs=1e-12)


def test_risk_contrast_tends_to_wald_with_correlated_levels():
    """Covariates make both variances smaller than p(1 - p) over the effective size."""
    covariance = 1e-8 * np.array([[4, 3], [3, 9]])
    bounds = intervals.compute_risk_contrast_bounds(
        np.array([-1, 1]), np.array([0.2, 0.6]), covariance, np.full(2, 1e6), 0.95
    )
    distances = (np.array(bounds) - 0.4) / math.sqrt(7e-8)
    assert distances == pytest.approx([-1.96, 1.96], abs=0.005)


def test_heavy_weights_need_unequal_propensities():
    assert not intervals.has_heavy_weights(np.full(500, 0.01))
    assert not intervals.has_heavy_weights(np.linspace(0.2, 0.8, 500))
    assert not intervals.has_heavy_weights(np.zeros(500))
    assert intervals.has_heavy_weights(np.r_[np.full(495, 0.5), np.full(5, 0.01)])
