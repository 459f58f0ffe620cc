"""Small studies whose variances have closed forms."""

import networkx as nx
import numpy as np
import pandas as pd

from dagbai import Arm
from dagbai.api.inputs import open_inputs
from dagbai.identification.registry import build_formula
from dagbai.sequential.evaluation import CrossFitEvaluator


def make_graph(*edges, latent=(), **attributes):
    """Edges are pairs of one-letter names; X is the treatment and Y the outcome."""
    dag = nx.DiGraph(map(tuple, edges))
    roles = {"X": {"exposure": True}, "Y": {"outcome": True}} | {
        v: {"latent": True} for v in latent
    }
    nx.set_node_attributes(dag, roles)
    nx.set_node_attributes(dag, attributes)
    return dag


CONFOUNDED_GRAPH = make_graph("VX", "VY", "PY", "XY")
MEAN_INVERSE_PROPENSITY_SUM = 1 / 0.3 + 1 / 0.7  # E[1/e + 1/(1-e)] for the propensity e
TRUE_VARIANCES = {"V": 5 * MEAN_INVERSE_PROPENSITY_SUM, "PV": MEAN_INVERSE_PROPENSITY_SUM}


def make_confounded_frame(row_count, seed=0):
    """The effect is 1. Adjusting for P too reduces the residual variance from 5 to 1."""
    rng = np.random.default_rng(seed)
    v, p = rng.integers(0, 2, row_count), rng.normal(size=row_count)
    x = 1 * (rng.random(row_count) < 0.3 + 0.4 * v)
    return pd.DataFrame({"V": v, "P": p, "X": x, "Y": x + v + 2 * p + rng.normal(size=row_count)})


class RecordingSource:
    """A source that samples from `make_frame(row_count, rng)`, and records each request."""

    def __init__(self, make_frame=make_confounded_frame, seed=0):
        self.make_frame, self.rng, self.requests = make_frame, np.random.default_rng(seed), []

    def __call__(self, row_count, columns):
        self.requests.append((row_count, set(columns)))
        return self.make_frame(row_count, self.rng)[columns]


def format_nodes(arm):
    return "".join(sorted(arm.nodes))


def estimate_arm_variance(dag, frame, covariates="", mediators="", learner="linear", contrast=None):
    """Return one arm's cross-fitted variance from all rows of `frame`. Uses internal APIs."""
    arm = Arm(formula=build_formula(frozenset(covariates), frozenset(mediators)))
    inputs = open_inputs(dag, frame, None, {"learner": learner, "contrast": contrast})
    measurements, subjects = inputs.open_measurements(arm.nodes), np.arange(len(frame))
    (evaluation,) = CrossFitEvaluator(inputs.candidates).evaluate_arms(
        measurements, subjects, [arm]
    )
    return evaluation.evidence.variance


TWO_PHASE_EDGES = "BX", "BY", "BP", "AX", "AY", "XY"
TWO_PHASE_GRAPH = make_graph(*TWO_PHASE_EDGES)
TWO_PHASE_PRICES = {"base": 4, "A": 1, "P": 1, "B": 200}


def make_cohort(row_count, seed=0):
    """The effect on Y is 1. The confounder B is expensive, and P is its proxy."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, row_count))
    x = 1 * (rng.logistic(size=row_count) < 0.4 * a + 0.7 * b)
    proxy = b + 0.5 * rng.normal(size=row_count)
    return pd.DataFrame({"A": a, "B": b, "P": proxy, "X": x, "Y": x + a / 2 + 0.7 * b + noise})
