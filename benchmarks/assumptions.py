"""Plans from assumptions: the power of studies of the planned size, and the time of a plan.

Each case is planned for 80% power at the model's own effect. Its studies are then simulated, and
analysed by `estimate` at its defaults. A case passes if its failures to reject are within the 99%
binomial quantile at a rate of 20%.

Usage: assumptions.py [RUNS [FIRST_SEED [JOBS]]]
"""

import math
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from timing import DAGBAI, NHEFS, parse_int_arguments, print_row, run_process, time_interleaved

import dagbai
from dagbai.graph.io.dagitty import parse_dagitty

ROLES = "X [exposure] Y [outcome] "
TREATMENT = "X [prevalence=0.35] B [prevalence=0.3] A -> X [odds_ratio=1.8] B -> X [odds_ratio=2] "
CONTINUOUS = TREATMENT + "A -> Y [beta=0.3] B -> Y [beta=0.3] P -> Y [beta=0.5] X -> Y [beta=0.2] "
BINARY = TREATMENT + (
    "Y [prevalence=0.15] A -> Y [odds_ratio=1.6] B -> Y [odds_ratio=2] P -> Y [odds_ratio=2.2] "
    "X -> Y [odds_ratio=0.55] "
)
SURVIVAL = TREATMENT + (
    'Y [type=survival, columns="time,status", event_rate=0.1, censoring_rate=0.1] '
    "A -> Y [hazard_ratio=1.5] B -> Y [hazard_ratio=1.6] P -> Y [hazard_ratio=1.8] "
    "X -> Y [hazard_ratio=0.65] "
)
HIDDEN = "X [prevalence=0.4] U [latent] U -> X [odds_ratio=2] U -> Y [beta=0.4] P -> Y [beta=0.4] "
INSTRUMENT = HIDDEN + "Z [prevalence=0.5] Z -> X [odds_ratio=8] X -> Y [beta=0.45] "
PRICES = {"base": 20, "A": 2, "B": 1, "P": 3, "M": 5, "Z": 1}
CASES = {
    "mean difference": (CONTINUOUS, {}),
    "risk difference": (BINARY, {}),
    "risk ratio": (BINARY, {"scale": "ratio"}),
    "odds ratio": (BINARY, {"scale": "odds-ratio"}),
    "ratio of means": (CONTINUOUS + "Y [mean=3]", {"scale": "ratio"}),
    "the treated": (BINARY, {"estimand": "att"}),
    "the untreated": (CONTINUOUS, {"estimand": "atc"}),
    "front door": (HIDDEN + "X -> M [beta=0.6] M -> Y [beta=0.12]", {}),
    "compliers": (INSTRUMENT, {"estimand": "late"}),
    "instrument, constant effect": (INSTRUMENT, {"effect_model": "constant"}),
    "slope": ("X [type=continuous] A -> X [beta=0.5] A -> Y [beta=0.4] X -> Y [beta=0.12]", {}),
    "clusters": (
        CONTINUOUS + "cluster_size=15 X [icc=0.2] Y [icc=0.1] A [icc=0.3]",
        {"cluster": "site"},
    ),
    "randomised clusters, risks": (
        "cluster_size=25 X [prevalence=0.5, icc=1] Y [prevalence=0.3, icc=0.04] "
        "X -> Y [odds_ratio=0.6] P -> Y [odds_ratio=2]",
        {"cluster": "site"},
    ),
    "risk by a horizon": (SURVIVAL, {"horizon": 5}),
    "restricted mean time": (SURVIVAL, {"horizon": 5, "summary": "rmst"}),
    "two phases": (CONTINUOUS + "Q -> A [beta=0.8]", {"phases": 2}),
    "PSpower's case": (
        f"X [prevalence=0.5] A -> X [odds_ratio={math.exp(math.sqrt(1.0538))}] A -> Y [beta=0] "
        "X -> Y [beta=0.2]",
        {},
    ),
}


def run_study(graph, plan, options, seed):
    """Return the estimate on its link scale, and whether its interval excludes no effect."""
    nodes = plan.best.nodes | plan.phase1_variables
    columns = [name for node in sorted(nodes) for name in graph.nodes[node].get("columns", [node])]
    columns += [options["cluster"]] if "cluster" in options else []
    frame = dagbai.make_simulator(graph, seed)(plan.subjects, columns)
    options = {name: value for name, value in options.items() if name != "phases"}
    if plan.second_phase:
        frame["probability"] = plan.get_sampling_probabilities(frame)
        is_skipped = np.random.default_rng([seed, 1]).random(len(frame)) > frame.probability
        frame.loc[is_skipped, sorted(plan.second_phase.variables)] = np.nan
        options["sampling_probability"] = "probability"
    roles = {"mediators": plan.best.mediators, "instruments": plan.best.instruments or None}
    result = dagbai.estimate(graph, frame, covariates=plan.best.covariates, **roles, **options)
    null = float("scale" in options)
    return math.log(result.effect) if null else result.effect, not result.low <= null <= result.high


def measure_power(run_count, first_seed, job_count):
    print_row("case", "subjects", "power", "RMSE over planned error", "passes")
    print_row(*["---"] * 5)
    for name, (text, options) in CASES.items():
        graph = dagbai.read_graph(parse_dagitty(ROLES + text, name))
        prices = PRICES | ({"A": 150, "Q": 1} if "phases" in options else {})
        prices = {node: price for node, price in prices.items() if node in graph or node == "base"}
        plan = dagbai.plan(graph, None, prices, power=0.8, **options)
        seeds = range(first_seed, first_seed + run_count)
        runs = Parallel(job_count)(delayed(run_study)(graph, plan, options, s) for s in seeds)
        estimates, rejections = np.transpose(runs)
        effect = math.log(plan.goal.effect) if "scale" in options else plan.goal.effect
        ratio = math.sqrt(np.mean(np.square(estimates - effect))) / plan.se
        has_passed = run_count - rejections.sum() <= stats.binom.ppf(0.99, run_count, 0.2)
        power = f"{rejections.mean():.1%}"
        print_row(name, f"{plan.subjects:,}", power, f"{ratio:.2f}", "yes" if has_passed else "no")


def build_random_graph(seed, node_count=15):
    """Return a graph with confounders, predictors, their proxies and a mediator, and its prices."""
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    names = [f"V{index}" for index in range(node_count - 3)]
    graph.add_nodes_from(names[::3], prevalence=0.3)
    graph.add_node("X", exposure=True, prevalence=0.4)
    graph.add_node("Y", outcome=True)
    edges = [(a, b) for i, a in enumerate(names) for b in names[i + 1 :] if rng.random() < 0.15]
    edges += [(v, "X") for v in rng.choice(names, 4, replace=False)]
    edges += [(v, "Y") for v in rng.choice(names, 7, replace=False)] + [("X", "M"), ("M", "Y")]
    for parent, child in edges:
        slope = rng.uniform(0.1, 0.25)
        is_binary = "prevalence" in graph.nodes.get(child, ())
        coefficient = {"odds_ratio": math.exp(2 * slope)} if is_binary else {"beta": slope}
        graph.add_edge(str(parent), str(child), **coefficient)
    prices = {node: float(np.exp(rng.uniform(0, 3))) for node in [*names, "M"] if node in graph}
    return graph, prices | {"base": 40}


def measure_time(first_seed, directory):
    print_row("graph of 15 nodes", "Python", "over NHEFS", "command", "over NHEFS")
    print_row(*["---"] * 5)
    nhefs = [NHEFS / name for name in ("graph.dot", "data.csv", "costs.csv")]
    for seed in range(first_seed, first_seed + 4):
        graph, prices = build_random_graph(seed)
        graph_path, costs_path = directory / "graph.dot", directory / "costs.csv"
        dagbai.write_graph(graph, graph_path)
        costs_path.write_text("item,cost\n" + "".join(f"{k},{v}\n" for k, v in prices.items()))
        assumed = ["plan", graph_path, "--costs", costs_path, "--se", 0.05]
        reference = ["plan", nhefs[0], "--data-source", nhefs[1], "--costs", nhefs[2], "--se", 0.5]
        jobs = {
            "python": lambda g=graph, p=prices: dagbai.plan(g, None, p, se=0.05),
            "nhefs python": lambda: dagbai.plan(*nhefs, se=0.5),
            "command": lambda a=assumed: run_process(DAGBAI, *a),
            "nhefs command": lambda a=reference: run_process(DAGBAI, *a),
        }
        seconds = time_interleaved(jobs, 3, time.perf_counter)[0]
        pairs = ((seconds[k], seconds[k] / seconds[f"nhefs {k}"]) for k in ("python", "command"))
        print_row(f"seed {seed}", *(value for pair in pairs for value in pair))


def main(run_count, first_seed, job_count):
    with tempfile.TemporaryDirectory() as directory:
        measure_time(first_seed, Path(directory))
    print()
    if run_count:
        measure_power(run_count, first_seed, job_count)


if __name__ == "__main__":
    main(*parse_int_arguments(500, 40_000, -1))
