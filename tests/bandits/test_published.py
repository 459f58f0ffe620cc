"""The paper's algorithms, bounds and estimators."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from support.studies import (
    CONFOUNDED_GRAPH,
    MEAN_INVERSE_PROPENSITY_SUM,
    TRUE_VARIANCES,
    RecordingSource,
    format_nodes,
    make_confounded_frame,
    make_graph,
)

import dagbai
from dagbai import Arm, Constants
from dagbai.bandits.separate_sampling import LUCB, SuccessiveElimination
from dagbai.data.folds import Folds
from dagbai.identification.registry import build_formula
from dagbai.inference.variance_bounds import SplitEstimate
from dagbai.simulate import population

ALGORITHMS = ["cs-lucb", "cs-se", "uniform"]
TIED_COSTS = {"base": 10, "V": 0, "P": 40}
RANGE_SETTINGS = {"bound": "finite-sample", "outcome_range": (0, 1), "min_propensity": 0.2}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("price", "best"), [(10, "PV"), (120, "V")])
def test_each_algorithm_finds_the_best_arm_on_separate_rows(algorithm, price, best):
    result = dagbai.select(
        CONFOUNDED_GRAPH, RecordingSource(), costs=TIED_COSTS | {"P": price}, algorithm=algorithm
    )
    assert (format_nodes(result.best), result.certified) == (best, True)
    assert result.rows == sum(arm.rows for arm in result.arms)
    assert result.spent == sum(arm.rows * arm.cost for arm in result.arms)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("tolerance", [{"epsilon": 0.3}, {"epsilon": 70, "absolute": True}])
def test_tied_arms_are_certified(algorithm, tolerance):
    assert dagbai.select(
        CONFOUNDED_GRAPH, RecordingSource(), costs=TIED_COSTS, algorithm=algorithm, **tolerance
    ).certified


def test_batch_option_fixes_the_batch_size():
    source = RecordingSource()
    dagbai.select(
        CONFOUNDED_GRAPH, source, costs=TIED_COSTS, algorithm="cs-se", batch=300, budget=1e5
    )
    assert {row_count for row_count, _ in source.requests[:-1]} == {300}


@pytest.mark.parametrize("count", [2, 3])
def test_new_rows_do_not_change_earlier_fold_assignments(count):
    level = np.random.default_rng(0).integers(0, 2, 500)
    splits = [Folds.split_for_holdout(level[:n], 2, count) for n in (101, 257, 500)]
    by_subject = [folds.fold[np.argsort(folds.order)] for folds in splits]
    assert all((later[: len(earlier)] == earlier).all() for earlier, later in pairwise(by_subject))


def has_coverage_failure(dag, source, costs, get_true_variance, **settings):
    """Return whether any arm's bounds miss its variance at any look."""
    looks = []
    dagbai.select(
        dag, source, costs, algorithm="uniform", epsilon=0, progress=looks.append, **settings
    )
    arms = [arm for look in looks for arm in look.arms if arm.variance]
    assert math.isfinite(arms[-1].variance_high)
    return any(not arm.variance_low <= get_true_variance(arm) <= arm.variance_high for arm in arms)


def make_balanced_frame(n, rng):
    """The propensity is 1/2, where its error has no first-order effect."""
    frame = make_confounded_frame(n, rng)
    x = rng.integers(0, 2, n)
    return frame.assign(X=x, Y=frame.Y - frame.X + x)


@pytest.mark.parametrize(
    ("bound", "make_frame", "weight"),
    [
        ("asymptotic", make_confounded_frame, MEAN_INVERSE_PROPENSITY_SUM),
        ("clt", make_balanced_frame, 4),
    ],
)
def test_asymptotic_bounds_cover_at_every_look(bound, make_frame, weight):
    def get_true_variance(arm):
        return TRUE_VARIANCES[format_nodes(arm)] * weight / MEAN_INVERSE_PROPENSITY_SUM

    settings = {"bound": bound, "batch": 1000, "budget": 3e5, "delta": 0.1}
    failure_count = sum(
        has_coverage_failure(
            CONFOUNDED_GRAPH,
            RecordingSource(make_frame, s),
            TIED_COSTS,
            get_true_variance,
            **settings,
        )
        for s in range(40)
    )
    assert failure_count <= binom.ppf(0.99, 40, 0.1)


@pytest.mark.parametrize("number", range(5))
def test_the_finite_sample_bound_covers_at_every_look(number):
    model = population("bounded", number=number)
    assert not has_coverage_failure(
        model.graph, model.source(number), None, model.variance, budget=3e5, **RANGE_SETTINGS
    )


@pytest.mark.parametrize(
    ("algorithm", "bandit_class"), [("cs-lucb", LUCB), ("cs-se", SuccessiveElimination)]
)
@pytest.mark.parametrize("seed", range(20))
def test_runs_stay_within_theorem_3_under_worst_case_errors(algorithm, bandit_class, seed):
    rng = np.random.default_rng(seed)
    costs, variances, scales = rng.uniform(1, 4, 4), rng.uniform(1, 3, 4), rng.uniform(0.2, 2, 4)
    arms = [
        Arm(formula=build_formula(frozenset([str(k)])), cost=cost) for k, cost in enumerate(costs)
    ]
    widths = [partial(lambda scale, n: scale / n**0.5, scale) for scale in scales]
    bandit = bandit_class(
        lambda split, n, _: widths[split.training_count](n), 0.5, 0.1, absolute=True, batch=20
    )
    for arm in arms:
        bandit.add_arm(arm)
    looks = np.zeros(4, int)
    while request := bandit.ask():
        k = arms.index(request.arms[0])
        looks[k] += 1
        estimate = variances[k] + rng.choice([-0.99, 0.99]) * widths[k](looks[k])
        split = SplitEstimate(variance=max(estimate, 1e-9), training_count=k, scoring_count=1)
        bandit.tell(20, {arms[k]: split})
    gaps = costs * variances - min(costs * variances)
    assert gaps[arms.index(bandit.get_ranking().best)] <= 0.5
    assert looks.sum() <= dagbai.sample_complexity(gaps, widths, costs, 0.5, algorithm)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": [1]}, "got lengths 2, 2 and 1"),
        ({"gaps": [0, -1]}, "gaps must all be 0 or more; got -1"),
        ({"epsilon": 0}, "epsilon must be greater than 0; got 0"),
        ({"widths": [lambda n: 1] * 2}, "never fall to epsilon / 2 = 0.25"),
        ({"algoritm": "cs-se"}, "no keyword 'algoritm'"),
    ],
)
def test_sample_complexity_names_the_invalid_argument(arguments, message):
    valid = {"gaps": [0, 2], "widths": [lambda n: n**-0.5] * 2, "costs": [1, 1], "epsilon": 0.5}
    with pytest.raises(dagbai.SettingError, match=message):
        dagbai.sample_complexity(**valid | arguments)


def test_the_users_constants_give_a_finite_sample_certificate():
    constants = Constants(lipschitz=1, subgaussian=30, nuisance_error=lambda n, alpha: n**-0.5)
    settings = {"algorithm": "cs-lucb", "bound": "finite-sample", "constants": constants}
    result = dagbai.select(CONFOUNDED_GRAPH, RecordingSource(), TIED_COSTS | {"P": 1}, **settings)
    assert (format_nodes(result.best), result.certified) == ("PV", True)
    assert "any sample size" in result.notes[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bound": "finite-sample"}, "never guessed.*outcome_range.*min_propensity.*lipschitz"),
        ({"bound": "clt", "algorithm": "race"}, "only the asymptotic bound"),
        ({"outcome_range": (0, 1)}, "serve only the finite-sample"),
        (RANGE_SETTINGS | {"outcome_range": (-99, 99)}, "only for discrete covariates"),
        (RANGE_SETTINGS, "outside outcome_range"),
    ],
)
def test_a_bound_raises_without_its_assumptions(settings, message):
    with pytest.raises(dagbai.DagbaiError, match=message):
        dagbai.select(
            CONFOUNDED_GRAPH, RecordingSource(), TIED_COSTS, **{"algorithm": "cs-se"} | settings
        )


def test_equation_1_finds_the_variance_of_a_continuous_treatments_slope():
    def make_frame(n, rng):
        v, p = rng.normal(size=(2, n))
        x = v + 2 * rng.normal(size=n)
        return pd.DataFrame({"V": v, "P": p, "X": x, "Y": x + v + 2 * p + rng.normal(size=n)})

    dag = make_graph("VX", "VY", "PY", "XY", X={"type": "continuous"})
    settings = {"algorithm": "uniform", "batch": 60_000, "budget": 3.6e6}
    result = dagbai.select(
        dag, RecordingSource(make_frame), TIED_COSTS, effect_model="constant", **settings
    )
    variances = {format_nodes(arm): arm.variance for arm in result.arms}
    assert variances == pytest.approx({"V": 5 / 4, "PV": 1 / 4}, rel=0.06)  # noise over var(X | V)
    with pytest.raises(dagbai.SettingError, match="differently weighted"):
        dagbai.select(dag, RecordingSource(make_frame), TIED_COSTS)


def test_several_estimators_of_one_formula_race_as_arms():
    def make_frame(n, rng):
        frame = make_confounded_frame(n, rng)
        return frame.assign(Y=frame.Y + 3 * abs(frame.P))

    result = dagbai.select(
        CONFOUNDED_GRAPH, RecordingSource(make_frame), learner=["linear", "trees"]
    )
    assert [arm.estimator for arm in result.arms] == ["trees", "linear"]


class KnownPropensity:
    name, nodes = "weighting", ("V",)

    def influence(self, train, rows):
        e = 0.3 + 0.4 * rows.V
        return rows.Y * (rows.X / e - (1 - rows.X) / (1 - e))


@pytest.mark.parametrize("algorithm", ["race", "uniform"])
def test_custom_arm_variance_matches_closed_form(algorithm):
    settings = {"algorithm": algorithm, "batch": 40_000, "extra_arms": [KnownPropensity()]}
    result = dagbai.select(CONFOUNDED_GRAPH, RecordingSource(), **settings)
    second_moment = (6 / 0.3 + 5 / 0.7 + 9 / 0.7 + 6 / 0.3) / 2  # E[Y² | x, v] over its propensity
    assert [arm.kind for arm in result.arms] == ["adjustment", "custom"]
    assert result.arms[1].variance == pytest.approx(second_moment - 1, rel=0.06)
