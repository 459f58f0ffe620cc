"""The race as a state machine, on synthetic losses."""

import numpy as np
import pytest
from scipy.stats import binom

from dagbai import Arm, SettingError
from dagbai.bandits.racing import Race
from dagbai.identification.registry import build_formula
from dagbai.inference.variance_ratio import ArmLosses

A, B, C = (Arm(formula=build_formula(covariates=frozenset(node))) for node in "abc")


def make_losses(loss):
    ones = np.ones((1, len(loss)))
    return ArmLosses(
        subjects=np.arange(len(loss)),
        loss=np.array([loss, loss]),
        nuisance_correction=np.zeros((2, len(loss))),
        propensity=ones,
        expected_loss=0 * ones,
        support=len(loss),
    )


def run_race(seed, variances, epsilon, delta):
    """Return the final ranking of a race on independent χ² losses with the given means."""
    rng, race = np.random.default_rng(seed), Race(epsilon, delta)
    losses = {arm: np.empty(0) for arm in variances}
    for arm in variances:
        race.add_arm(arm)
    while request := race.ask():
        for arm, variance in variances.items():
            losses[arm] = np.r_[losses[arm], variance * rng.chisquare(1, request.row_count)]
        race.tell(request.row_count, {arm: make_losses(losses[arm]) for arm in request.arms})
    return race.get_ranking()


def test_error_rate_is_within_delta_when_rivals_are_just_outside_epsilon():
    rankings = [run_race(seed, {A: 1.21, B: 1, C: 1.21}, 0.2, 0.1) for seed in range(150)]
    assert all(ranking.certified for ranking in rankings)
    assert sum(ranking.best != B for ranking in rankings) <= binom.ppf(0.99, 150, 0.1)


def test_smaller_epsilon_or_delta_needs_more_rows():
    def count_rows(epsilon, delta):
        rankings = [run_race(seed, {A: 1, B: 1}, epsilon, delta) for seed in range(15)]
        return sum(ranking.ranks[ranking.best].rows for ranking in rankings)

    assert count_rows(0.1, 0.1) > count_rows(0.3, 0.1) < count_rows(0.3, 0.001)


def test_race_rejects_a_family():
    with pytest.raises(SettingError, match="use LocalSearchRace"):
        Race(epsilon=0.05, delta=0.05).add_family(None)


def test_a_new_leader_reactivates_a_resolved_rival_but_not_an_eliminated_one():
    rng = np.random.default_rng(0)
    loss, other = rng.chisquare(1, (2, 1500))
    other *= loss.mean() / other.mean()
    race, expensive = Race(epsilon=0.05, delta=0.05), Arm(formula=build_formula(), cost=50)
    for arm in (A, B, C, expensive):
        race.add_arm(arm)
    assert race.ask().arms == (A, B, C, expensive)

    first = {A: loss, B: 0.98 * loss + 0.021 * other, C: 1.002 * other, expensive: loss}
    race.tell(1500, {arm: make_losses(values) for arm, values in first.items()})
    assert race.ask().arms == (A, C)

    race.tell(38, {A: make_losses(np.r_[loss, [2] * 38]), C: make_losses(np.r_[other, [0.5] * 38])})
    assert (race.ask().row_count, race.ask().arms) == (0, (B,))
    race.tell(0, {B: make_losses(first[B])})
    assert set(race.ask().arms) == {A, B, C}
    assert race.get_ranking().best == C
