"""The prior, the posterior and the knowledge gradient of an adaptive study."""

import numpy as np
import pytest
from scipy import integrate, stats
from support.studies import make_graph

from dagbai import Arm
from dagbai.bandits.knowledge_gradient import KnowledgeGradient
from dagbai.bandits.variance_posterior import VariancePosterior
from dagbai.bandits.variance_prior import Normal, VariancePrior
from dagbai.graph.io.read import build_dag
from dagbai.identification.registry import build_formula
from dagbai.inference.variance_ratio import ArmLosses


def make_arm(covariates, cost=1.0):
    return Arm(formula=build_formula(frozenset(covariates)), cost=cost)


def make_losses(subjects, losses):
    views, zeros = np.array([losses, losses]), np.zeros((2, len(losses)))
    return ArmLosses(
        subjects=subjects,
        loss=views,
        nuisance_correction=zeros,
        propensity=zeros,
        expected_loss=zeros,
        support=len(losses),
    )


def test_prior_follows_the_order_of_the_graph():
    # An instrument I raises the variance, a predictor P lowers it, and Z is nearer to Y than V.
    dag = build_dag(make_graph("IX", "VX", "VZ", "ZY", "PY", "XY"))
    arms = [make_arm(nodes) for nodes in ("IV", "V", "Z", "PZ")]
    prior = VariancePrior(dag, frozenset("IVZP"), frozenset()).compute_distribution(arms)
    assert (np.diff(prior.mean) < 0).all()
    assert np.linalg.eigvalsh(prior.covariance).min() > 0


def test_posterior_compares_arms_on_their_shared_subjects():
    rng = np.random.default_rng(0)
    losses = rng.chisquare(1, 3000) * np.where(np.arange(3000) < 300, 1.3, 1)
    evidence = [make_losses(np.arange(3000), losses), make_losses(np.arange(300), losses[:300] / 2)]
    posterior = VariancePosterior(Normal(np.zeros(2), np.eye(2)), evidence).compute_distribution()
    assert np.diff(posterior.mean)[0] == pytest.approx(np.log(0.5), abs=0.06)


def test_posterior_of_a_fold_ignores_the_other_subjects():
    rng, is_used = np.random.default_rng(0), np.arange(2000) % 2 == 0
    losses = rng.chisquare(1, (2, 2000))
    losses[1, ~is_used] *= 3
    evidence = [make_losses(np.arange(2000), each) for each in losses]
    model = VariancePosterior(Normal(np.zeros(2), np.eye(2)), evidence)
    expected = np.log(losses[:, is_used].mean(axis=1))
    assert model.compute_distribution(is_used).mean == pytest.approx(expected, abs=0.02)


def test_expected_cost_matches_quadrature():
    arms, gap, prior_variance, row_count, remaining_count = (
        [make_arm("V", 10), make_arm("PV", 20)],
        -0.6,
        0.25,
        100,
        50_000,
    )
    purchase = KnowledgeGradient(
        arms=arms,
        posterior=Normal(np.array([0, gap]), np.diag([0, prior_variance])),
        noise_covariance=np.diag([1e-9, 5]),
        is_usable=np.array([True, False]),
        compute_unit_cost=lambda nodes: 10 * len(nodes),
    ).choose_purchase(remaining_count, [row_count])
    update = stats.norm(gap + np.log(2), prior_variance / np.sqrt(prior_variance + 5 / row_count))
    price, _ = integrate.quad(lambda x: np.exp(min(x, 0)) * update.pdf(x), -5, 5, points=[0])
    expected = 2 * row_count + (remaining_count - row_count * np.exp(-gap)) * price
    assert purchase.nodes == {"P", "V"}
    assert purchase.expected_cost == pytest.approx(expected, rel=0.02)
