"""The default learner fits nonlinear signals, and loses little efficiency on linear ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom, norm
from support.studies import (
    CONFOUNDED_GRAPH,
    MEAN_INVERSE_PROPENSITY_SUM,
    estimate_arm_variance,
    make_confounded_frame,
    make_graph,
)

import dagbai

PAIR = make_graph("VX", "VY", "PY", "QY", "XY")
SHAPES = {
    "a parabola": lambda p, q, x: (p, q, 2 * p**2),
    "a wave": lambda p, q, x: (p, q, 3 * np.sin(3 * p)),
    "a log-normal marker": lambda p, q, x: (np.exp(2 * p), q, 2 * p),
    "a product": lambda p, q, x: (p, q, 2 * p * q),
    "cells": lambda p, q, x: (p > 0, np.array(["a", "b"])[1 * (q > 0)], 4.0 * (p * q > 0)),
    "integer codes": lambda p, q, x: (
        np.round(p).clip(-2, 2),
        q,
        4 * (np.round(p).clip(-2, 2) % 2),
    ),
}


def make_frame(shape, n, seed=0):
    """Return a frame in which, given the signal, the residual variance is 1."""
    rng = np.random.default_rng(seed)
    frame = make_confounded_frame(n, rng)
    p, q, signal = shape(*rng.normal(size=(2, n)), frame.X)
    return frame.assign(P=p, Q=q, Y=frame.X + frame.V + signal + rng.normal(size=n))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_reaches_the_efficient_variance(shape):
    frame = make_frame(SHAPES[shape], 8000)
    assert estimate_arm_variance(PAIR, frame, "PQV", learner="auto") == pytest.approx(
        MEAN_INVERSE_PROPENSITY_SUM, rel=0.08
    )


def test_an_effect_modifier_adds_its_own_variance():
    frame = make_frame(lambda p, q, x: (p, q, 2 * p * x), 8000)
    assert estimate_arm_variance(PAIR, frame, "PV", learner="auto") == pytest.approx(
        MEAN_INVERSE_PROPENSITY_SUM + 4, rel=0.06
    )


def test_unequal_noise_is_weighted_by_the_propensity():
    frame = make_confounded_frame(20_000)
    frame["Y"] = np.where(frame.X > frame.V, 3, 1) * frame.P  # variance 9 where the weight is 1/0.3
    expected = MEAN_INVERSE_PROPENSITY_SUM + 0.5 * 8 / 0.3
    assert estimate_arm_variance(CONFOUNDED_GRAPH, frame, "V", learner="auto") == pytest.approx(
        expected, rel=0.06
    )


def test_a_curved_confounder_leaves_no_bias():
    rng = np.random.default_rng(0)
    v = rng.uniform(-2, 2, 4000)
    x = 1 * (rng.random(4000) < expit(0.7 * v**2 - 1))
    frame = pd.DataFrame({"V": v, "X": x, "Y": rng.poisson(0.5 + v**2) + x})
    auto, linear = (
        dagbai.estimate(make_graph("VX", "VY", "XY"), frame, learner=name)
        for name in ("auto", "linear")
    )
    assert auto.low < 1 < auto.high < linear.low


def test_the_default_is_as_precise_as_linear_on_200_linear_rows():
    def compute_log_rmse(learner):
        variances = [
            estimate_arm_variance(
                CONFOUNDED_GRAPH, make_confounded_frame(200, s), "PV", learner=learner
            )
            for s in range(60)
        ]
        return np.sqrt(np.mean(np.log(np.array(variances) / MEAN_INVERSE_PROPENSITY_SUM) ** 2))

    assert compute_log_rmse("auto") < 1.1 * compute_log_rmse("linear")


def test_constant_and_duplicated_columns_change_little():
    frame = make_confounded_frame(1000).assign(Q=lambda t: t.P, K=7, T="same")
    dag = make_graph("VX", "VY", "PY", "XY", P={"columns": ["P", "Q", "K", "T"]})
    padded, plain = (
        dagbai.estimate(g, frame, covariates=["P", "V"]) for g in (dag, CONFOUNDED_GRAPH)
    )
    assert padded.effect == pytest.approx(plain.effect, abs=plain.se / 3)


def make_irregular_frame(seed, n, missing_rate):
    """Return a frame with rare levels, a long tail and missing outcomes, and its true effect."""
    rng = np.random.default_rng(seed)
    frame = make_confounded_frame(n, rng).assign(
        Q=rng.choice([*"abcdef"], n, p=[0.6, 0.3, 0.07, *[0.01] * 3])
    )
    frame["P"] = np.exp(rng.uniform(0, 4) * frame.P)
    transform = [lambda y: y, lambda y: 1.0 * (y > 3), lambda y: np.round(np.exp(y / 2))][seed % 3]
    frame["Y"] = transform(frame.Y).mask(rng.random(n) < missing_rate)
    # Y(0) is V + N(0, 5) with V ~ Bernoulli(1/2), and Y(1) = Y(0) + 1.
    noise = norm.ppf((np.arange(20_000) + 0.5) / 20_000, scale=5**0.5)
    untreated = np.r_[noise, noise + 1]
    return frame, np.mean(transform(untreated + 1) - transform(untreated))


def estimate_irregular_effect(frame):
    return dagbai.estimate(PAIR, frame, covariates=["P", "Q", "V"], repeats=1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(60, 400), st.sampled_from([0, 0.01, 0.05, 0.3]))
def test_irregular_data_give_an_accurate_estimate_or_a_data_error(seed, n, missing_rate):
    frame, effect = make_irregular_frame(seed, n, missing_rate)
    try:
        result = estimate_irregular_effect(frame)
    except dagbai.DataError:
        assert n * frame.Y.notna().mean() < 100
    else:
        assert abs(result.effect - effect) < 4 * result.se
        # A difference in means between equal groups has a standard error of 2 sd / √n.
        assert result.se < 3 * 2 * frame.Y.std() / frame.Y.count() ** 0.5


def test_intervals_cover_the_effect_on_irregular_data():
    miss_count = 0
    for seed in range(90):
        frame, effect = make_irregular_frame(seed, 300, 0.05)
        result = estimate_irregular_effect(frame)
        miss_count += not result.low <= effect <= result.high
    assert miss_count <= binom.ppf(0.99, 90, 0.05)
