"""A new estimand, sampling design or kind of formula needs one class and one registration."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from support.studies import make_graph

import dagbai
from dagbai.designs import registry as designs
from dagbai.designs.simple import SimpleRandomSampling
from dagbai.estimands import registry as estimands
from dagbai.estimands.base import Estimand
from dagbai.identification.base import IdentificationStrategy
from dagbai.identification.formula import Formula
from dagbai.identification.registry import STRATEGIES


def make_trial(row_count=4000):
    rng = np.random.default_rng(0)
    treatment = rng.integers(0, 2, row_count)
    return pd.DataFrame({"X": treatment, "Y": rng.normal(4 + 2 * treatment)})


class LogMeanRatio(Estimand):
    @classmethod
    def from_spec(cls, spec, treatment, outcome):
        return cls("the log ratio of means", np.array([0.0, 1.0]), ("0", "1"))

    def compute_value(self, components):
        return float(np.log(components[1] / components[0]))

    def compute_gradient(self, components):
        return np.array([-1, 1]) / components


def test_registered_estimand_gets_delta_method_variance(monkeypatch):
    monkeypatch.setattr(estimands, "ESTIMANDS", [LogMeanRatio, *estimands.ESTIMANDS])
    frame, expected_variance = make_trial(), 2 / 4**2 + 2 / 6**2
    means = frame.groupby("X").Y.mean()

    result = dagbai.estimate(make_graph("XY"), frame, covariates=[])

    assert result.effect == pytest.approx(np.log(means[1] / means[0]), abs=1e-3)
    assert result.se**2 * len(frame) == pytest.approx(expected_variance, rel=0.06)
    variance = dagbai.plan(make_graph("XY"), frame, se=0.01).best.variance
    assert variance == pytest.approx(expected_variance, rel=0.06)


class ConsecutivePairs(SimpleRandomSampling):
    def index_units(self, subjects):
        return pd.factorize(subjects // 2)[0]

    def assign_folds(self, subjects, levels, fold_count):
        return subjects // 2 % fold_count


def test_registered_design_gives_cluster_standard_error(monkeypatch):
    single = make_trial()
    expected = dagbai.estimate(make_graph("XY"), single, covariates=[]).se
    monkeypatch.setattr(designs, "DESIGNS", [lambda *_: ConsecutivePairs(), *designs.DESIGNS])
    doubled = single.loc[single.index.repeat(2)].assign(id=range(2 * len(single)))

    result = dagbai.estimate(make_graph("XY"), doubled, covariates=[])

    assert result.se == pytest.approx(expected, rel=0.02)


@dataclass(frozen=True)
class RandomizedFormula(Formula):
    estimator_path = "dagbai.estimators.partially_linear:PARTIALLY_LINEAR"
    kind = "randomized"

    def __str__(self):
        return "a randomized comparison"


class RandomizedStrategy(IdentificationStrategy):
    kind = noun = "randomized"

    def enumerate_formulas(self, dag, mode):
        return iter([RandomizedFormula()])

    def find_violation(self, dag, formula):
        return "the treatment has causes" if dag.get_parents([dag.treatment]) else None


def test_registered_formula_kind_is_estimated(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "randomized", RandomizedStrategy())
    frame = make_trial()

    result = dagbai.estimate(make_graph("XY"), frame, kinds="randomized")

    assert result.formula == "a randomized comparison"
    assert result.effect == pytest.approx(np.polyfit(frame.X, frame.Y, 1)[0], abs=0.005)
