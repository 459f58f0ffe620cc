"""A simulated study in which a front-door formula is the most cost-efficient.

Does a new lubricant lower a machine's wear? Its load drives both the choice of lubricant and the
wear, and takes an expensive audit to measure. But the lubricant acts only through the bearing's
temperature, which a cheap sensor logs.
"""

import networkx as nx
import numpy as np
import pandas as pd

import dagbai

graph = nx.DiGraph(
    [("load", "lubricant"), ("load", "wear"), ("lubricant", "temperature"), ("temperature", "wear")]
)
roles = {"treatment": "lubricant", "outcome": "wear"}
costs = {"base": 50, "load": 120, "temperature": 15}
rng = np.random.default_rng(1)


def sample_machines(n, columns):
    """Return `n` new machines. The true effect is -0.4 × 0.5."""
    load = rng.normal(size=n)
    lubricant = rng.logistic(size=n) < load
    temperature = 60 - 0.4 * lubricant + rng.normal(size=n)
    wear = 0.5 * temperature + load + rng.normal(size=n)
    table = {"load": load, "lubricant": lubricant, "temperature": temperature, "wear": wear}
    return pd.DataFrame(table)[columns]


plan = dagbai.plan(graph, sample_machines, costs, effect=0.1, power=0.8, **roles)
print(plan)
print(plan.to_frame()[["role", "kind", "cost", "subjects", "budget"]])

# The main study, as planned.
formula = {"covariates": plan.best.covariates, "mediators": plan.best.mediators}
print(dagbai.estimate(graph, sample_machines, rows=plan.subjects, **formula, **roles))
