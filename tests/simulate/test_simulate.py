import json

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from support.cli import run_command
from support.studies import estimate_arm_variance

from dagbai.simulate import Experiment, population

SMALL_EXPERIMENT = Experiment(paths=(1, 2), populations=2, runs=1, budget=20_000)


@pytest.mark.parametrize("paths", [1, 2, 3])
def test_back_door_paths_give_a_power_of_two_and_one_formulas(paths):
    assert len(population("linear", paths).losses) == 2**paths + 1


@pytest.mark.parametrize(
    ("family", "learner", "tolerance"),
    [("linear", "linear", 0.05), ("bounded", "linear", 0.03), ("nonlinear", "trees", 0.12)],
)
def test_true_variances_agree_with_estimates_from_many_rows(family, learner, tolerance):
    model = population(family, paths=1, number=1)
    frame = pd.DataFrame(model.draw(40_000, np.random.default_rng(0)))
    for arm in model.losses:
        estimate = estimate_arm_variance(model.graph, frame, arm.covariates, arm.mediators, learner)
        assert estimate == pytest.approx(model.variance(arm), rel=tolerance)


def collect_rows(results):
    return [result.run | {"seconds": None} for result in results]


def test_results_are_identical_on_one_core_two_cores_and_a_dask_cluster():
    expected = collect_rows(SMALL_EXPERIMENT.run())
    assert len(expected) == len(SMALL_EXPERIMENT)
    assert collect_rows(SMALL_EXPERIMENT.run(jobs=2)) == expected
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster:
        assert collect_rows(SMALL_EXPERIMENT.run(scheduler=cluster.scheduler_address)) == expected
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize("figure", ["1a", "1b"])
def test_the_command_writes_a_table_and_a_plot_and_keeps_earlier_ones(tmp_path, figure):
    command = ["simulate", "--figure", figure, "--output", tmp_path, "--jobs", 1]
    command += ["--populations", 1, "--runs", 1, "--budget", 30_000]
    assert run_command(*command).exit_code == 0
    assert list(pd.read_csv(tmp_path / "runs.csv").algorithm) == list(SMALL_EXPERIMENT.algorithms)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "already contains runs.csv" in run_command(*command).stderr


def test_a_population_serves_as_graph_and_source():
    document = json.loads(
        run_command("select", "linear:2:5", "--data-source", "linear:2:5", "--json").stdout
    )
    losses = population("linear", 2, 5).losses
    assert (
        set(document["best"]["mediators"] + document["best"]["covariates"])
        == min(losses, key=losses.get).nodes
    )


def test_absolute_epsilon_applies_to_every_algorithm_except_the_race():
    options = {"paths": (3,), "populations": 1, "runs": 1, "budget": 500_000, "epsilon": 20}
    (relative_race, relative_se), (absolute_race, absolute_se) = (
        collect_rows(Experiment(algorithms=("race", "cs-se"), absolute=absolute, **options).run())
        for absolute in (False, True)
    )
    assert absolute_race == relative_race
    assert absolute_se["rows"] > relative_se["rows"]
    experiment = Experiment(absolute=True)
    assert [experiment.build_settings(name).absolute for name in ("race", "cs-se")] == [False, True]
