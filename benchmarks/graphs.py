"""Listing and finding adjustment sets, compared with dagitty, networkx, DoWhy and pgmpy.

Graph files on the command line replace the built-in graphs. dagitty needs Rscript on the PATH.
"""

import logging
import random
import signal
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import networkx as nx
from dowhy.causal_identifier.auto_identifier import BackdoorAdjustment, identify_backdoor
from pgmpy.base import DAG
from pgmpy.identification import Adjustment
from timing import DAGBAI, measure_peak_memory, print_row, run_process, time_interleaved

import dagbai

MAX_SET_COUNT = 20_000
TIMEOUT_SECONDS = 5


def mark_roles(graph, x="X", y="Y"):
    graph.nodes[x]["exposure"] = graph.nodes[y]["outcome"] = True
    return graph


def build_ladder(paths, crossed=False):
    graph = nx.DiGraph([("X", "Y")])
    for i in range(paths):
        graph.add_edges_from([(f"a{i}", "X"), (f"a{i}", f"b{i}"), (f"b{i}", "Y")])
        if crossed and i:
            graph.add_edge(f"a{i}", f"b{i - 1}")
    return mark_roles(graph)


def build_random_graph(size, seed=7):
    """Each node has two earlier parents; treatment and outcome have twelve."""
    rng, names = random.Random(seed), [f"v{i}" for i in range(size - 2)]
    graph = nx.DiGraph([("X", "Y")])
    for i, node in enumerate(names[2:], 2):
        graph.add_edges_from((names[j], node) for j in rng.sample(range(i), 2))
    graph.add_edges_from((parent, node) for node in "XY" for parent in rng.sample(names, 12))
    return mark_roles(graph)


def find_nodes_with_attribute(graph, attribute):
    return [node for node, value in graph.nodes(data=attribute) if value]


def run_networkx(graph):
    """networkx has no adjustment criterion, so this builds the proper back-door graph for it."""
    (x,), (y,) = (
        find_nodes_with_attribute(graph, "exposure"),
        find_nodes_with_attribute(graph, "outcome"),
    )
    causal = nx.descendants(graph, x) & (nx.ancestors(graph, y) | {y})
    forbidden = causal.union(
        *(nx.descendants(graph, v) for v in causal), find_nodes_with_attribute(graph, "latent")
    )
    causal_edges = [(x, child) for child in graph[x] if child in causal]
    graph.remove_edges_from(causal_edges)
    result = nx.find_minimal_d_separator(graph, x, y, restricted=set(graph) - forbidden - {x})
    graph.add_edges_from(causal_edges)
    return result


def run_dowhy(graph):
    roles = (
        find_nodes_with_attribute(graph, "exposure"),
        find_nodes_with_attribute(graph, "outcome"),
    )
    observed = sorted(graph.nodes - find_nodes_with_attribute(graph, "latent"))
    result = identify_backdoor(graph, *roles, observed, BackdoorAdjustment.BACKDOOR_EXHAUSTIVE)
    sets = {frozenset(estimand.get_adjustment_variables()) for estimand in result}
    return sum(not any(other < nodes for other in sets) for nodes in sets)


def run_pgmpy(graph):
    roles = {
        f"{attribute}s": set(find_nodes_with_attribute(graph, attribute))
        for attribute in ("exposure", "outcome", "latent")
    }
    dag = DAG(**roles | {"ebunch": list(graph.edges), "latents": roles["latents"]})
    sets = {frozenset(g.get_role("adjustment")) for g in Adjustment("all").identify(dag)[0]}
    return sum(not any(other < nodes for other in sets) for nodes in sets)


def run_dagitty(path, limit):
    script = Path(__file__).with_name("dagitty.R")
    output = subprocess.check_output(
        ["Rscript", script, path, str(limit)], timeout=4 * TIMEOUT_SECONDS
    )
    return float(output.split()[0]), int(output.split()[1])


def time_job(job, repeats):
    seconds, results = time_interleaved({0: job}, repeats)
    return seconds[0], results[0]


def time_peer(attempt, count):
    """Return a peer's seconds, or why it failed: a timeout, an error or a wrong `count`."""

    def raise_timeout(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    timeout = 0 if attempt.func is run_dagitty else TIMEOUT_SECONDS
    signal.setitimer(signal.ITIMER_REAL, timeout, 0.1)  # repeats, as a peer may catch the error
    try:
        seconds, result = attempt()
    except (TimeoutError, subprocess.TimeoutExpired):
        return "too slow"
    except Exception:
        return "fails"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds if result == count else "wrong"


def compare_tools(name, graph, path):
    limit = MAX_SET_COUNT if len(graph) < 100 else 1000
    dagbai.write_graph(graph, path)
    dagbai_seconds, count = time_job(
        lambda: len([*islice(dagbai.adjustment_sets(graph), limit)]), 3
    )
    peers = [time_peer(partial(run_dagitty, path, limit), count)]
    for peer in (run_dowhy, run_pgmpy):
        is_small = len(graph) <= 40  # they try every subset
        peers += [
            time_peer(partial(time_job, partial(peer, graph), 1), count) if is_small else "too slow"
        ]
    fastest = min((seconds for seconds in peers if isinstance(seconds, float)), default=None)
    jobs = {0: lambda: next(dagbai.adjustment_sets(graph), None), 1: lambda: run_networkx(graph)}
    first_set_seconds, _ = time_interleaved(jobs, repeats=9)
    speedup = fastest / dagbai_seconds if fastest else "-"
    print_row(
        name,
        f"{count:,}",
        dagbai_seconds,
        *peers,
        speedup,
        first_set_seconds[0],
        first_set_seconds[1] / first_set_seconds[0],
    )


def time_frontier(graph):
    rng = random.Random(1)
    costs = {v: rng.randint(1, 40) for v in sorted(graph)} | {"base": 50}
    seconds, arms = time_job(lambda: dagbai.enumerate_arms(graph, costs), 1)
    return seconds, len(arms), "yes" if arms.complete else "no"


if __name__ == "__main__":
    logging.disable()
    graphs = {f"Ladder of {n}": build_ladder(n) for n in (10, 14)}
    graphs |= {f"Ladder of {n}, cross links": build_ladder(n, crossed=True) for n in (10, 16)}
    graphs |= {f"Random, {n:,} nodes": build_random_graph(n) for n in (100, 1000, 10_000)}
    graphs = {Path(file).stem: dagbai.read_graph(file) for file in sys.argv[1:]} or graphs
    peers = ["dagitty", "DoWhy", "pgmpy"]
    print_row(
        "Graph", "Sets", "dagbai", *peers, "Times faster", "One set", "Times faster than networkx"
    )
    print_row(*["---"] * 9)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "graph.dagitty"
        for name, graph in graphs.items():
            compare_tools(name, graph, path)
        print()
        print_row("Frontier at random prices", "Seconds", "Arms", "Complete")
        print_row(*["---"] * 4)
        for name, graph in graphs.items():
            print_row(name, *time_frontier(graph))
        dagbai.write_graph(build_random_graph(1000), path)
        command = [DAGBAI, "arms", path, "--sets", "minimal"]
        seconds, _ = time_job(partial(run_process, *command), 1)
        print(
            f"\nThe first 1,000 sets of 1,000 nodes: {seconds:.2f} s, "
            f"{measure_peak_memory(*command)} MB"
        )
