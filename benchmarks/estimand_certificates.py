"""Error rate of `select` for each estimand, at its defaults, where the best arm leads by only 6%.

Usage: estimand_certificates.py [RUNS [FIRST_SEED [JOBS]]]

Each of a row's two arms is the best in RUNS runs. A claim is wrong if the exact regret exceeds
`regret_bound`, or exceeds ε in a certified run.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from timing import parse_int_arguments, print_row

import dagbai

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.discrete_models import (
    DiscreteModel,
    build_graph,
    build_model,
    compute_monotone_treatment,
)

COST_RATIO = 1.06
EPSILON = 0.05  # the default of `select`
ROW_COUNT, CLUSTERED_ROW_COUNT = 3000, 10_000


@dataclass(frozen=True)
class Scenario:
    """A population in which the arms that measure one of `rival_nodes` compete.

    Other nodes are free. `question` defines the effect, and `arm_keywords` only list the arms.
    """

    model: DiscreteModel
    question: dict = field(default_factory=dict)
    rival_nodes: str = "VW"
    arm_keywords: dict = field(default_factory=dict)

    def compute_variances(self):
        """Return the exact variance of every valid arm, pruned or not, by `get_arm_key`."""
        arms = dagbai.enumerate_arms(
            self.model.graph,
            sets="all",
            estimand=self.question.get("estimand", "ate"),
            **self.arm_keywords,
        )
        variances = {}
        for arm in arms:
            has_two_estimators = "effect_model" in self.arm_keywords and arm.kind == "adjustment"
            for estimator in (None, "partially linear") if has_two_estimators else (None,):
                roles = arm.covariates, arm.mediators, arm.instruments
                variances[*roles, estimator] = self.model.compute_exact_values(
                    *roles, estimator=estimator, **self.question
                ).variance
        return variances

    def compute_prices_and_regrets(self, best_node):
        """Return prices at which the arm of `best_node` leads, and every arm's regret at them."""
        variances = self.compute_variances()
        arm_nodes = {key: frozenset().union(*key[:3]) for key in variances}
        prices = dict.fromkeys(frozenset().union(*arm_nodes.values()), 0.0)
        for node in self.rival_nodes:
            keys = [key for key in variances if arm_nodes[key] & set(self.rival_nodes) == {node}]
            prices[node] = (1 if node == best_node else COST_RATIO) / min(map(variances.get, keys))
        regrets = {
            key: sum(prices[node] for node in arm_nodes[key]) * variance - 1
            for key, variance in variances.items()
        }
        if min(regrets.values()) < -1e-9:
            raise ValueError(f"An arm beats that of best_node={best_node!r}: {regrets}.")
        return prices, regrets


def get_arm_key(arm):
    estimator = arm.estimator if arm.kind == "adjustment" else None
    return arm.covariates, arm.mediators, arm.instruments, estimator


def build_scenarios():
    def build_on_edges(edges, conditionals, **design):
        graph = build_graph(edges.split(), latent_nodes="U")
        return build_model(graph, np.random.default_rng(0), conditionals, **design)

    def compute_time_probabilities(W, X):
        hazard = 0.1 + 0.3 * W + 0.1 * X
        return [hazard * (1 - hazard) ** k for k in range(3)] + [(1 - hazard) ** 3]

    confounders = {"V": lambda: 0.5, "W": lambda V: 0.2 + 0.6 * V}
    backdoor = confounders | {
        "X": lambda V: 0.25 + 0.45 * V,
        "Y": lambda W, X: 0.1 + 0.35 * W + 0.1 * X + 0.2 * W * X,
    }
    edges = "VX VW WY XY"
    binary = build_on_edges(edges, backdoor)
    survival = build_on_edges(
        edges, backdoor | {"Y": compute_time_probabilities}, censoring_parents="X"
    )
    clustered = build_on_edges(
        f"{edges} UY",
        backdoor | {"U": lambda: 0.5, "Y": lambda U, W, X: backdoor["Y"](W, X) + 0.2 * U * X},
        cluster_nodes="UV",
    )
    weighted = build_on_edges(
        edges, backdoor | {"weight": lambda X, Y: 0.7 - 0.4 * Y - 0.2 * X}, weight_parents="XY"
    )
    mediated = build_on_edges(
        "VX VY XM MY",
        {
            "V": confounders["V"],
            "X": backdoor["X"],
            "M": lambda X: 0.2 + 0.55 * X,
            "Y": lambda M, V: backdoor["Y"](V, M),
        },
    )
    encouraged = build_on_edges(
        "VZ VW WY ZX UX UY XY",
        confounders
        | {
            "Z": backdoor["X"],
            "U": lambda: [0.2, 0.65, 0.15],
            "X": compute_monotone_treatment,
            "Y": lambda U, W, X: backdoor["Y"](W, X) + 0.1 * U,
        },
    )
    constant = build_on_edges(
        "ZX VX VY XY",
        {
            "V": confounders["V"],
            "Z": lambda: 0.5,
            "X": lambda V, Z: 0.05 + 0.25 * V + 0.6 * Z,
            "Y": lambda V, X: 0.15 + 0.35 * V + 0.2 * X,
        },
    )
    att = {"estimand": "att"}
    return {
        "Ratio": Scenario(binary, {"scale": "ratio"}),
        "Odds ratio": Scenario(binary, {"scale": "odds-ratio"}),
        "ATT, two adjustments": Scenario(binary, att),
        "ATT, adjustment or front door": Scenario(
            mediated, att, "VM", {"kinds": ["adjustment", "frontdoor"]}
        ),
        "Clusters": Scenario(clustered),
        "Weights": Scenario(weighted),
        "Risk": Scenario(survival, {"horizon": 4, "summary": "risk"}),
        "RMST": Scenario(survival, {"horizon": 5, "summary": "rmst"}),
        "LATE": Scenario(encouraged, {"estimand": "late"}),
        "Constant effect, adjustment or instrument": Scenario(
            constant, {}, "VZ", {"effect_model": "constant", "kinds": ["adjustment", "instrument"]}
        ),
    }


def run_select(scenario, prices, regrets, seed):
    model = scenario.model
    row_count = CLUSTERED_ROW_COUNT if model.cluster_nodes else ROW_COUNT
    result = dagbai.select(
        model.graph,
        model.make_sampler(seed),
        prices,
        budget=row_count * sum(prices.values()),
        **scenario.question,
        **scenario.arm_keywords,
        **model.design_keywords,
    )
    bound = min(result.regret_bound, EPSILON) if result.certified else result.regret_bound
    return regrets[get_arm_key(result.best)] > bound + 1e-9, result.certified, result.rows


if __name__ == "__main__":
    run_count, first_seed, job_count = parse_int_arguments(100, 80_000, -1)
    print_row("Estimand", "Best arm", "Wrong claims", "Certified", "Mean rows")
    print_row(*["---"] * 5)
    for name, scenario in build_scenarios().items():
        means = []
        for best_node in scenario.rival_nodes:
            prices, regrets = scenario.compute_prices_and_regrets(best_node)
            jobs = (
                delayed(run_select)(scenario, prices, regrets, first_seed + i)
                for i in range(run_count)
            )
            means.append(np.mean(Parallel(job_count)(jobs), axis=0))
        cells = (
            " / ".join(format(mean, specifier) for mean in column)
            for column, specifier in zip(np.transpose(means), (".1%", ".1%", ",.0f"), strict=True)
        )
        print_row(name, " / ".join(scenario.rival_nodes), *cells)
