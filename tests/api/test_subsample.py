"""Waves of a subsample from an existing cohort."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support.cli import run_command
from support.studies import TWO_PHASE_GRAPH, TWO_PHASE_PRICES, make_cohort, make_graph

import dagbai
from dagbai.planning.strata import Leaf
from dagbai.planning.waves import Wave, draw_wave

FULL = make_cohort(2000)
COHORT = FULL.drop(columns="B")


def select_subjects(frame, count, **keywords):
    return dagbai.select_subsample(
        TWO_PHASE_GRAPH, frame, TWO_PHASE_PRICES, budget=200 * count + 199, **keywords
    )


def test_two_waves_include_each_subject_with_the_stated_probability():
    groups, rng = np.arange(60) % 3, np.random.default_rng(0)
    first_leaves, second_leaves = (
        [Leaf((), groups == index, variance) for index, variance in enumerate(variances)]
        for variances in ([1, 4, 16], [9, 4, 1])
    )
    counts = np.zeros(60)
    for _ in range(1500):
        first = draw_wave(first_leaves, Wave(np.zeros(60), np.zeros(60, bool)), 21, rng)
        second = draw_wave(second_leaves, first, 11, rng)
        assert (first.is_drawn.sum(), (second.is_drawn & ~first.is_drawn).sum()) == (21, 11)
        counts += first.is_drawn | second.is_drawn
    assert first.probabilities[:3] == pytest.approx([0.15, 0.3, 0.6])
    assert second.probabilities[:3] == pytest.approx([0.6, 0.4, 0.6])
    assert counts / 1500 == pytest.approx(second.probabilities, abs=0.045)


def test_waves_are_seeded_disjoint_and_within_budget():
    first = select_subjects(COHORT.set_axis(range(5, 2005)), 200)
    assert (first.subjects, first.spent, first.frame.index[0]) == (200, 40_000, 5)
    for seed, is_equal in [(0, True), (1, False)]:
        drawn = select_subjects(COHORT, 200, seed=seed).frame.is_sampled
        assert np.array_equal(drawn, first.frame.is_sampled) == is_equal
    measured = first.frame.assign(B=np.where(first.frame.is_sampled, FULL.B, np.nan))
    frame = select_subjects(measured, 100).frame
    assert frame.sampling_wave.value_counts().to_dict() == {1: 200, 2: 100}
    assert (frame.sampling_probability >= measured.sampling_probability).all()
    assert frame.sampling_probability.sum() == pytest.approx(300, abs=3)
    assert (select_subjects(frame, 5000).frame.sampling_probability == 1).all()


def test_later_wave_favours_the_stratum_of_larger_variance():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 2000)
    full = pd.DataFrame({"X": x, "Y": rng.normal(size=2000) * (1 + 9 * x)})
    frame = full[["X"]].assign(id=range(2000))
    for _ in range(2):
        result = dagbai.select_subsample(make_graph("XY"), frame, {"base": 1, "Y": 1}, budget=200)
        frame = result.frame.assign(Y=full.Y.where(result.frame.is_sampled))
    assert frame.is_sampled[x == 1].sum() > 1.4 * frame.is_sampled[x == 0].sum()


def test_rows_of_unknown_origin_do_not_bias_the_estimate():
    full = make_cohort(6000)
    frame = select_subjects(full.assign(B=full.B.where(full.B * full.Y > 2)), 800).frame
    assert (frame.sampling_probability[full.B * full.Y > 2] == 1).all()
    result = dagbai.estimate(TWO_PHASE_GRAPH, frame.assign(B=full.B.where(frame.is_sampled)))
    assert result.effect == pytest.approx(1, abs=2.5 * result.se)


def test_stated_probabilities_of_earlier_rows_are_extended():
    frame = FULL.assign(B=FULL.B.where(FULL.index % 10 == 0), p=0.1)
    frame = select_subjects(frame, 200, sampling_probability="p").frame
    assert frame.sampling_probability.sum() == pytest.approx(400, rel=0.02)
    with pytest.raises(dagbai.SettingError, match="predates"):
        select_subjects(frame, 200, sampling_probability="p")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_command_keeps_every_column_as_it_was(tmp_path, suffix):
    graph, data, costs, output = (tmp_path / v for v in ("g.dot", "d.csv", "c.csv", f"o{suffix}"))
    dagbai.write_graph(TWO_PHASE_GRAPH, graph)
    cohort = COHORT.assign(tube=[f"{k:05}" for k in range(2000)], remark="=1+1")
    cohort.to_csv(data, index=False, sep=";", decimal=",")
    pd.Series(TWO_PHASE_PRICES, name="cost").to_csv(costs, index_label="item")
    command = "sample", graph, "--data-source", data, "--costs", costs, "--output"
    assert "measure B on 100 subjects" in run_command(*command, output, "--budget", 20_000).stdout
    read_table = pd.read_csv if suffix == ".csv" else partial(pd.read_excel, engine="calamine")
    frame = read_table(output, dtype={"tube": str})
    pd.testing.assert_frame_equal(frame[[*COHORT, "tube"]], cohort[[*COHORT, "tube"]])
    assert frame.remark[0] == ("'=1+1" if suffix == ".csv" else "=1+1")
    assert frame.is_sampled.tolist() == select_subjects(COHORT, 100).frame.is_sampled.tolist()
    assert "may hold data" in run_command(*command, data, "--budget", 20_000).output


@pytest.mark.parametrize(
    ("frame", "count", "message"),
    [
        (FULL, 100, "'estimate' can use it now"),
        (COHORT, 5, "needs at least 20"),
        (COHORT.assign(is_sampled=["maybe", "no"] * 1000), 100, "must be 1 or 0"),
        (COHORT.assign(is_sampled=0, sampling_probability=20), 100, "from 0 to 1"),
        (pd.concat([COHORT, COHORT]), 100, "repeat"),
    ],
)
def test_invalid_cohort_is_refused(frame, count, message):
    with pytest.raises(dagbai.DagbaiError, match=message):
        select_subjects(frame, count)


def test_budget_is_not_spent_on_subjects_without_an_outcome():
    frame = select_subjects(COHORT.assign(Y=COHORT.Y.where(COHORT.A < 1)), 300).frame
    assert frame.is_sampled[frame.Y.isna()].sum() <= 1
    assert (frame.sampling_probability > 0).all()
