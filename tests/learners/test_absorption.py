"""Absorbed group effects, against a regression on the groups' indicators."""

import numpy as np
import pandas as pd
import pytest
from support.studies import make_graph

import dagbai
from dagbai.data.folds import Folds
from dagbai.learners import ridge
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import Features, build_group_terms, build_terms, concatenate_terms
from dagbai.learners.linear import fit_least_squares

ROW_COUNT, GROUP_COUNT = 900, 150


@pytest.mark.parametrize("pooling", [5.0, np.inf])
@pytest.mark.parametrize("is_by_level", [False, True])
@pytest.mark.parametrize("slope_count", [0, 3])
def test_absorbed_fit_equals_fit_on_indicators(slope_count, is_by_level, pooling):
    rng = np.random.default_rng(slope_count)
    folds = Folds.split_for_crossfit(rng.integers(3, size=ROW_COUNT), 3, np.arange(ROW_COUNT) % 5)
    codes = np.where(
        rng.random(ROW_COUNT) < 0.05, np.nan, rng.integers(GROUP_COUNT, size=ROW_COUNT)
    )
    slopes = build_terms(rng.normal(size=(slope_count, ROW_COUNT)), 1.0)
    terms = concatenate_terms([slopes, build_group_terms(codes, 0.5)], ROW_COUNT)
    target, row_mask = rng.normal(size=ROW_COUNT), rng.random(ROW_COUNT) < 0.9
    task = NuisanceTask(Features(row_mask, []), target, row_mask, folds, is_by_level)
    weight = row_mask * rng.uniform(0.5, 2, ROW_COUNT)

    absorbed, dense = (
        ridge.predict(fit_least_squares(task, each, target, weight, pooling), each, folds)
        for each in (terms, terms.expand_groups())
    )

    assert len(terms.matrix) == slope_count
    np.testing.assert_allclose(absorbed, dense, atol=1e-7)


@pytest.mark.parametrize("effect_sd", [0, 1.5])
def test_many_sites_leave_the_efficient_variance(effect_sd):
    rng = np.random.default_rng(0)
    site, x = rng.integers(GROUP_COUNT, size=30_000), rng.integers(2, size=30_000)
    means, effects = rng.normal(0, [[2], [effect_sd]], (2, GROUP_COUNT))
    y = means[site] + effects[site] * x + rng.normal(size=len(x))
    frame = pd.DataFrame({"S": [f"site {k}" for k in site], "X": x, "Y": y})

    result = dagbai.estimate(make_graph("SY", "XY"), frame, covariates=["S"])

    assert result.se**2 * len(frame) == pytest.approx(4 + effects.var(), rel=0.05)
    assert result.effect == pytest.approx(effects.mean(), abs=3 * result.se)
