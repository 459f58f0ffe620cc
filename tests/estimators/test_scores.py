"""Scores on finite populations, against numerical derivatives of the identification formulas.

A population is a table of probabilities over the covariate, the treatment, the mediator, the
outcome and its response indicator. The efficient influence function of a functional is its
derivative towards a point mass, so the expected values come from the formulas alone.
"""

import numpy as np
import pytest
from scipy.special import expit

from dagbai.estimators.aipw import AIPWScore
from dagbai.estimators.frontdoor import FrontDoorScore, FrontDoorVariance
from dagbai.estimators.partially_linear import compute_partially_linear_score

SHAPE = C, X, M, Y, R = 2, 3, 3, 2, 2
CONTRAST = np.array([-1.0, 0.25, 0.75])
Y_VALUES = np.array([-1.0, 2.5])
c, x, m, y, is_observed = (axis.ravel() for axis in np.indices(SHAPE))
INDICATOR, OUTCOME = 1.0 * (x == np.arange(X)[:, None]), Y_VALUES[y] * is_observed


def make_population(seed, is_confounded):
    """Return the probabilities, and the effect of intervening in the mechanisms."""
    rng = np.random.default_rng(seed)

    def draw_table(*shape):
        return rng.dirichlet(np.full(shape[-1], 3.0), shape[:-1])

    latent_count = 2 if is_confounded else 1
    p_cu = draw_table(C * latent_count).reshape(C, -1)
    p_x, p_m = draw_table(C, latent_count, X), draw_table(C, X, M)
    p_y = draw_table(C, latent_count, M, Y)
    p_r = draw_table(C, X, M, R) if is_confounded else draw_table(C, X, 1, R).repeat(M, axis=2)
    mass = np.einsum("cu,cux,cxm,cumy,cxms->cxmys", p_cu, p_x, p_m, p_y, p_r)
    return mass.ravel(), np.einsum("cu,cxm,cumy,y,x", p_cu, p_m, p_y, Y_VALUES, CONTRAST)


def normalize_axis(table, axis):
    return table / table.sum(axis, keepdims=True)


def evaluate_adjustment(mass):
    table = mass.reshape(SHAPE)
    mu = normalize_axis(table[..., 1].sum(2), -1) @ Y_VALUES
    return table.sum((1, 2, 3, 4)) @ mu @ CONTRAST


def evaluate_front_door(mass):
    table = mass.reshape(SHAPE)
    mu, p_m = normalize_axis(table[..., 1], -1) @ Y_VALUES, normalize_axis(table.sum((3, 4)), -1)
    return np.einsum("ca,cxm,cam,x", table.sum((2, 3, 4)), p_m, mu, CONTRAST)


def compute_aipw_terms(mass, mu_error=0.0, q_error=1.0):
    """Return the uncentred influence function of the contrast, and the nuisance correction."""
    table = mass.reshape(SHAPE)
    p_y = normalize_axis(table[..., 1].sum(2), -1)
    mu, q = p_y @ Y_VALUES, normalize_axis(table.sum((2, 3)), (1, 2))[..., 1]
    score = AIPWScore(
        indicator=INDICATOR * is_observed,
        outcome=OUTCOME,
        outcome_mean=mu[c].T + mu_error,
        propensity=q[c].T * q_error,
    )
    terms = score.compute_variance_influence(CONTRAST[:, None], (p_y @ Y_VALUES**2 - mu**2)[c].T)
    return CONTRAST @ score.compute_level_scores(), terms.nuisance_correction


def compute_front_door_terms(mass, mu_error=0.0, pi_error=1.0, m_error=1.0, target=None):
    table = mass.reshape(SHAPE)
    p_y = normalize_axis(table[..., 1], -1)
    mu = p_y @ Y_VALUES + mu_error
    pi = normalize_axis(table.sum((2, 3, 4)) * pi_error, -1)
    p_m = normalize_axis(table.sum((3, 4)) * m_error, -1)
    score = FrontDoorScore(
        indicator=INDICATOR,
        is_observed=is_observed,
        outcome=OUTCOME,
        mu=mu[c, :, m].T,
        s=normalize_axis(table.sum(3), -1)[c, :, m, 1].T,
        pi=pi[c].T,
        p=normalize_axis(pi[..., None] * p_m, 1)[c, :, m].T,
        eta=np.einsum("cam,cxm->axc", mu, p_m)[..., c],
        target_mask=np.ones((X, 1)) if target is None else np.eye(X)[:, [target]],
    )
    residual_variance = (p_y @ Y_VALUES**2 - mu**2)[c, :, m].T
    variance = FrontDoorVariance(score, CONTRAST[:, None], residual_variance, mass)
    has_same_c = c == c[:, None]
    derivative_pi = (variance.compute_derivative_pi() * mass) @ has_same_c / (mass @ has_same_c)
    correction = variance.compute_nuisance_correction(derivative_pi)
    return CONTRAST @ score.compute_level_scores(), correction


def compute_derivative(functional, mass, step=1e-7):
    directions = (np.eye(len(mass)) - mass) * step
    return np.array([functional(mass + d) - functional(mass - d) for d in directions]) / (2 * step)


ESTIMATORS = [
    (compute_aipw_terms, evaluate_adjustment, False),
    (compute_front_door_terms, evaluate_front_door, True),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("compute_terms", "functional", "is_confounded"), ESTIMATORS)
def test_score_is_unbiased_and_efficient(compute_terms, functional, is_confounded, seed):
    mass, effect = make_population(seed, is_confounded)
    psi, efficient = compute_terms(mass)[0], compute_derivative(functional, mass)

    assert mass @ psi == pytest.approx(effect)
    assert psi - effect == pytest.approx(efficient, abs=1e-5)
    assert mass @ (psi - effect) ** 2 == pytest.approx(mass @ efficient**2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("compute_terms", "functional", "is_confounded"), ESTIMATORS)
def test_corrected_loss_is_influence_of_variance(compute_terms, functional, is_confounded, seed):
    def compute_variance(mass):
        return mass @ (compute_terms(mass)[0] - functional(mass)) ** 2

    mass, effect = make_population(seed, is_confounded)
    psi, correction = compute_terms(mass)

    actual = (psi - effect) ** 2 - 2 * correction - compute_variance(mass)
    assert actual == pytest.approx(compute_derivative(compute_variance, mass), rel=1e-4, abs=1e-4)


def compute_treated_aipw_terms(mass, target):
    table = mass.reshape(SHAPE)
    p_y = normalize_axis(table[..., 1].sum(2), -1)
    mu, joint = p_y @ Y_VALUES, normalize_axis(table.sum((2, 3)), (1, 2))
    score = AIPWScore(
        indicator=INDICATOR * is_observed,
        outcome=OUTCOME,
        outcome_mean=mu[c].T[None],
        propensity=joint[c, :, 1].T[None],
        target_indicator=INDICATOR[target],
        density_ratio=np.tile(joint[c, target].sum(-1), (1, X, 1)),
    )
    gradient, variance = CONTRAST[:, None], (p_y @ Y_VALUES**2 - mu**2)[c].T
    terms = score.compute_variance_influence(gradient * score.density_ratio, variance)
    correction = score.compute_target_correction(gradient, variance, target, mass)
    return CONTRAST @ score.compute_level_scores()[0], (terms.nuisance_correction + correction)[0]


@pytest.mark.parametrize("target", [0, 2])
@pytest.mark.parametrize("compute_terms", [compute_treated_aipw_terms, compute_front_door_terms])
def test_corrected_loss_on_the_treated_is_influence_of_variance(compute_terms, target):
    """The effect and the treated share are held fixed here; `compute_scale_influence` adds them."""
    mass, _ = make_population(0, is_confounded=compute_terms is compute_front_door_terms)
    numerator, correction = compute_terms(mass, target=target)
    centre = mass @ numerator / (mass @ INDICATOR[target]) * INDICATOR[target]

    def compute_variance(mass):
        return mass @ (compute_terms(mass, target=target)[0] - centre) ** 2

    actual = (numerator - centre) ** 2 - 2 * correction - compute_variance(mass)
    assert actual == pytest.approx(compute_derivative(compute_variance, mass), rel=1e-4, abs=1e-4)


def test_aipw_score_is_doubly_robust():
    mass, effect = make_population(0, is_confounded=False)
    errors = {"mu_error": 3.0 * c - np.arange(X)[:, None], "q_error": 0.5 + 0.7 * c}

    def compute_bias(*names):
        return mass @ compute_aipw_terms(mass, **{k: errors[k] for k in names})[0] - effect

    assert [compute_bias("mu_error"), compute_bias("q_error")] == pytest.approx([0, 0], abs=1e-12)
    assert abs(compute_bias("mu_error", "q_error")) > 0.1


@pytest.mark.parametrize(
    ("misspecified", "is_unbiased"),
    [(["mu"], True), (["pi"], True), (["mu", "pi"], True), (["m"], True), (["m", "mu"], False)],
)
def test_front_door_needs_mediator_model_or_both_others(misspecified, is_unbiased):
    mass, effect = make_population(0, is_confounded=True)
    rng = np.random.default_rng(1)
    errors = {
        "mu": rng.normal(0, 2, (C, X, M)),
        "pi": rng.uniform(0.3, 3, (C, X)),
        "m": rng.uniform(0.3, 3, (C, X, M)),
    }
    psi, _ = compute_front_door_terms(mass, **{f"{k}_error": errors[k] for k in misspecified})
    assert (abs(mass @ psi - effect) < 1e-12) == is_unbiased


def test_partially_linear_score_has_second_order_bias():
    z, dose, noise = (axis.ravel() for axis in np.meshgrid([0, 1.0], [-2, 2.0], [-1, 1.0]))
    treatment = 3 * z + dose

    def compute_score(error):
        return compute_partially_linear_score(
            treatment=treatment,
            outcome=0.5 * treatment + 4 * z + noise,
            treatment_mean=(3 + error) * z,
            outcome_mean=(5.5 - error) * z,
        )

    def compute_bias(error):
        a, b = compute_score(error)
        return a.mean() / b.mean() - 0.5

    a, b = compute_score(0)
    assert compute_bias(0) == 0
    assert np.mean(((a - 0.5 * b) / b.mean()) ** 2) == 1 / 4  # var(noise) / var(X | Z)
    assert compute_bias(0.02) == pytest.approx(4 * compute_bias(0.01), rel=1e-3)


@pytest.mark.parametrize("slope", [0.5, 1.5, 3])
def test_truncated_variance_is_lower_bound_and_true_propensity_completes_it(slope):
    """Each of 200 values of Z has 100 rows, split exactly as the propensity says. σ² is 1."""
    z = np.linspace(-2, 2, 200).repeat(100)
    e = np.round(expit(1.5 * z), 2)
    is_treated = np.tile(np.arange(100), 200) < np.round(100 * e)
    fitted = e if slope == 1.5 else expit(slope * z)
    q, ones, gradient = np.array([[1 - fitted, fitted]] * 2), np.ones(len(z)), np.array([-1, 1])
    indicator = 1.0 * np.array([~is_treated, is_treated])
    score = AIPWScore(indicator=indicator, outcome=ones, outcome_mean=0 * q, propensity=q)

    terms = score.truncate_weights(gradient[:, None], np.ones_like(q), ones > 0)

    truncated = np.mean((gradient @ score.compute_level_scores()) ** 2 + terms.loss_adjustment)
    expected = np.mean(1 / e / (1 - e))
    assert truncated < expected
    is_exact = truncated + terms.truncation.extrapolated == pytest.approx(expected, rel=1e-9)
    assert is_exact == (slope == 1.5)
    assert np.sign(round(terms.truncation.count_correction, 9)) == np.sign(1.5 - slope)
