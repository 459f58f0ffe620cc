"""Detection of repeated rows and IDs."""

import numpy as np
import pandas as pd
import pytest
from support.tables import (
    DAG,
    FRAME,
    estimate_summary,
    make_frame,
    read_through_pilot,
)

import dagbai

ROUNDED_FRAME = make_frame(2000).drop(columns="id").assign(Y=lambda t: t.Y.round())


@pytest.mark.parametrize(
    "frame",
    [
        pd.concat([FRAME] * 3),
        pd.concat([FRAME] * 3).drop(columns="id"),
        pd.concat([FRAME, FRAME[:1]]),
        pd.concat([FRAME, FRAME[:60]]).assign(Y=lambda t: 1 * (t.Y > 1000), A=lambda t: t.A // 50),
        pd.concat([FRAME.assign(drug=drug) for drug in "ab"]),
        pd.concat([FRAME] * 2).assign(visit_id=range(600)),
        pd.concat([FRAME] * 2).assign(time=pd.date_range("2020", periods=600, freq="h")),
        pd.concat([ROUNDED_FRAME] * 3),
        pd.concat([ROUNDED_FRAME, ROUNDED_FRAME[:1000]]),
    ],
)
def test_repeated_rows_are_rejected(frame, tmp_path):
    frame.reset_index(drop=True).to_csv(tmp_path / "data.csv")
    for read in (estimate_summary, lambda source: read_through_pilot(source, tmp_path)):
        with pytest.raises(dagbai.DataError, match="repeat an earlier row"):
            read(tmp_path / "data.csv")


@pytest.mark.parametrize("row_count", [60, 400, 5000])
@pytest.mark.parametrize("decimals", [0, 1, 2, 3])
def test_rows_that_tie_by_rounding_are_kept(row_count, decimals):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, a = rng.integers(0, 2, (2, row_count))
        noise = rng.normal(size=row_count)
        for outcome in (20 * x + noise, np.exp(3 + noise) * (rng.random(row_count) < 0.6)):
            frame = pd.DataFrame({"X": x, "A": a, "Y": outcome.round(decimals)})
            assert estimate_summary(frame, repeats=1)[2] == row_count


def test_id_column_rejects_repeated_subject_by_name(tmp_path):
    frame = FRAME.assign(id=[*map(str, range(1001, 1300)), "1001.0"])
    for call in (dagbai.estimate, dagbai.select, lambda *a, **k: dagbai.plan(*a, se=5, **k)):
        with pytest.raises(dagbai.DataError, match=r"id = 1001\.0 is repeated"):
            call(DAG, frame, id_column="id")
    for record in (None, tmp_path / "recorded.pilot"):
        with pytest.raises(dagbai.DagbaiError, match="id = 7 is repeated"):
            dagbai.select(
                DAG, lambda n, _: make_frame(n).assign(id=7), id_column="id", record=record
            )
    receipt = dagbai.Pilot.new(tmp_path / "study.pilot", DAG, id_column="id").tell(frame)
    assert (receipt.rows, receipt.repeated) == (299, 1)


def test_repeated_ids_are_rejected_across_cell_types(tmp_path):
    frame = FRAME.assign(id=range(300), A=FRAME.A // 20, Y=FRAME.Y // 200)
    frame.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(dagbai.DataError, match="nearly unique column 'id'"):
        estimate_summary([tmp_path / "data.csv", frame])


@pytest.mark.parametrize("has_ids", [False, True])
def test_clusters_with_binary_outcome_are_kept(has_ids):
    frame = make_frame(500).rename(columns={"id": "school"}).loc[np.arange(500).repeat(5)]
    frame["Y"] = np.random.default_rng(0).integers(0, 2, 2500)
    assert estimate_summary(frame.assign(id=range(2500)) if has_ids else frame)[2] == 2500


def test_unused_column_may_hold_sets():
    frame = FRAME.assign(id=[{1}] * 300, A=FRAME.A // 20, Y=FRAME.Y // 200)
    assert estimate_summary(frame)[2] == 300


def test_id_column_must_be_a_name():
    with pytest.raises(dagbai.SettingError, match=r"id_column .* 3"):
        estimate_summary(FRAME, id_column=3)
