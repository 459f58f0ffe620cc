import json
import re
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support.cli import run_command
from support.paths import ROOT
from support.studies import (
    CONFOUNDED_GRAPH,
    RecordingSource,
    format_nodes,
    make_confounded_frame,
    make_graph,
)

import dagbai
from dagbai import Pilot

PRICES = {"base": 10, "V": 0, "P": 30, "Q": 60}
GRAPH = make_graph("VX", "VY", "PY", "QY", "XY")


def make_frame(n, rng=0):
    rng = np.random.default_rng(rng)
    return make_confounded_frame(n, rng).assign(Q=rng.normal(size=n))


def make_frame_with_ids(start, stop):
    return make_frame(1000).assign(id=[f"{i:04}" for i in range(1000)])[start:stop]


@pytest.fixture
def pilot(tmp_path):
    pilot = Pilot.new(tmp_path / "p.pilot", GRAPH, PRICES)
    pilot.ask()
    return pilot


@pytest.mark.parametrize("options", [{}, {"algorithm": "cs-lucb", "epsilon": 2}, {"budget": 3e4}])
def test_pilot_through_files_matches_select(options, tmp_path):
    expected = dagbai.select(GRAPH, RecordingSource(make_frame), PRICES, **options)
    pilot, source = Pilot.new(tmp_path / "p", GRAPH, PRICES, **options), RecordingSource(make_frame)
    while not (request := pilot.ask()).done:
        assert pilot.ask() == request
        source(request.rows, list(request.columns)).to_csv(tmp_path / "back.csv")
        pilot.tell(tmp_path / "back.csv")
    assert request.number is None
    assert pilot.status().selection.to_dict() == expected.to_dict()


def test_tell_accepts_any_size_missing_values_and_extra_columns(pilot):
    incomplete = make_frame(400, 1).assign(note="fine").mask(np.eye(400, 6, dtype=bool))
    assert [pilot.tell(frame).rows for frame in (make_frame(3), incomplete)] == [3, 400]
    status = pilot.status()
    assert (status.rows, status.spent) == (403, 403 * 100)
    assert list(pilot.export()) == ["pilot_batch", *"VPXYQ"]


def test_existing_rows_are_free_and_may_omit_columns(tmp_path):
    pilot = Pilot.new(tmp_path / "p", GRAPH, PRICES)
    assert (pilot.status().best, pilot.status().certified) == (None, False)
    assert pilot.tell(make_frame(2000).drop(columns="Q")).spent == 0
    assert format_nodes(pilot.status().best) == "PV"
    assert "Q" in pilot.ask().columns
    assert pilot.tell(make_frame(50, 1), existing=True).spent == 0


def test_duplicate_batch_is_detected_in_any_order_and_format(pilot, tmp_path):
    frame = make_frame(100)
    pilot.tell(frame)
    frame.sample(frac=1, random_state=0).rename(columns=str.lower).to_excel(tmp_path / "b.xlsx")
    receipt = pilot.tell(tmp_path / "b.xlsx")
    assert (receipt.new, receipt.batch, pilot.status().rows) == (False, 1, 100)
    assert pilot.tell(frame, again=True).new


@pytest.mark.parametrize("is_binary", [False, True])
def test_partial_duplicate_is_rejected_without_ids(pilot, is_binary):
    frame = 1 * (make_frame(300) > 0.5) if is_binary else make_frame(300)
    pilot.tell(frame[:100])
    with pytest.raises(dagbai.PilotError, match=r"100 subjects .* 1 to 100.* batch 1"):
        pilot.tell(frame)
    assert pilot.tell(frame[100:]).rows == 200


def test_small_binary_batches_are_not_flagged_as_duplicates(tmp_path):
    pilot, rng = Pilot.new(tmp_path / "p", make_graph("XY")), np.random.default_rng(0)
    batches = [pd.DataFrame(rng.integers(0, 2, (12, 2)), columns=[*"XY"]) for _ in range(40)]
    assert all(pilot.tell(batch).new for batch in batches)


def test_repeated_id_counts_once_and_undo_activates_later_row(tmp_path):
    pilot = Pilot.new(tmp_path / "p", GRAPH, PRICES, id_column="ID")
    pilot.ask()
    pilot.tell(make_frame_with_ids(0, 100))
    receipt = pilot.tell(make_frame_with_ids(50, 200).astype({"id": int}))
    assert (receipt.rows, receipt.repeated, pilot.status().spent) == (100, 50, 200 * 100)
    pilot.undo(1, "wrong site")
    assert (len(pilot.export()), len(pilot.export(all_rows=True))) == (150, 250)
    assert pilot.status().batches[0].withdrawn.endswith("wrong site")
    with pytest.raises(dagbai.DataError, match=r"row 2 .*'ID'"):
        pilot.tell(make_frame_with_ids(300, 303).assign(id=["a", None, "b"]))


def test_undo_restores_previous_selection(pilot):
    pilot.tell(make_frame(150))
    before = pilot.status().selection.to_dict()
    wrong_batch = make_frame(60, 1)
    pilot.tell(wrong_batch)
    pilot.undo()
    assert pilot.status().selection.to_dict() == before
    assert pilot.tell(wrong_batch).new


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame.rename(columns={"Q": "QQ"}), "'Q'.*'QQ'"),
        (lambda frame: frame.assign(P=[*frame.P[:-1], "lost"]), "'lost' in data row 40"),
        (lambda frame: frame.assign(P="lost"), "'P'.* num"),
        (lambda frame: frame.assign(X=frame.X + 1), "3 levels"),
        (lambda frame: frame[:0], "no rows"),
    ],
)
def test_invalid_batch_leaves_file_unchanged(pilot, corrupt, message):
    pilot.tell(make_frame(50))
    before = pilot.path.read_bytes()
    with pytest.raises(dagbai.DataError, match=message):
        pilot.tell(corrupt(make_frame(40, 1)))
    assert pilot.path.read_bytes() == before


def test_amend_replaces_prices(pilot):
    pilot.tell(make_frame(1000))
    assert format_nodes(pilot.status().best) == "PV"
    pilot.amend(PRICES | {"P": 90})
    assert (format_nodes(pilot.status().best), pilot.status().spent) == ("V", 1000 * 100)
    pilot.amend(PRICES | {"P": 90}, past=True)
    assert pilot.status().spent == 1000 * 160


def test_batch_sizes_respect_limits():
    tied_prices = {"base": 10, "V": 0, "P": 39}
    source = RecordingSource()
    dagbai.select(
        CONFOUNDED_GRAPH, source, tied_prices, min_batch=200, max_batch=300, budget=49 * 3000
    )
    assert all(200 <= row_count <= 300 for row_count, _ in source.requests[:-1])


def test_certification_rate_with_three_visits():
    sources = [RecordingSource(seed=seed) for seed in range(10)]
    runs = [
        dagbai.select(CONFOUNDED_GRAPH, t, {"base": 10, "V": 0, "P": 35}, visits=3) for t in sources
    ]
    assert max(len(source.requests) for source in sources) <= 3
    assert sum(run.certified for run in runs) >= 6
    assert {run.stop for run in runs} <= {"certified", "visits"}


def test_outlook_pays_only_for_large_study_budget(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, {"base": 10, "V": 0, "P": 40})
    pilot.tell(make_confounded_frame(300))
    small, large = (pilot.status(budget).outlook for budget in (1e3, 1e9))
    assert (small.pays, large.pays) == (False, True)
    assert small.cost == 50 * small.rows < small.cost_high


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_sheets_escape_formulas_and_round_trip(extension, tmp_path):
    dag = make_graph("XY", ["=1+1", "X"], ["=1+1", "Y"])
    pilot, sheet = Pilot.new(tmp_path / "p", dag), tmp_path / f"sheet.{extension}"
    assert pilot.ask(sheet) == pilot.ask(sheet)
    frame = make_confounded_frame(200).assign(**{"=1+1": lambda t: np.where(t.V, "@a", "-b")})
    pilot.tell(frame)
    export_path = tmp_path / f"out.{extension}"
    pilot.export(export_path)
    if extension == "csv":
        assert sheet.read_text() == "X,Y,'=1+1\n"
        assert {"'@a", "'-b"} == set(pd.read_csv(export_path)["'=1+1"])
    else:
        workbooks = map(openpyxl.load_workbook, (sheet, export_path))
        assert "f" not in {
            c.data_type for workbook in workbooks for row in workbook.active for c in row
        }
    assert not pilot.tell(export_path).new
    with pytest.raises(dagbai.SettingError, match=r"data|exists"):
        pilot.export(sheet)


def make_interrupted_source(source, request_count):
    def sample_batch(n, columns):
        if len(source.requests) == request_count:
            raise KeyboardInterrupt
        return source(n, columns)

    return sample_batch


def test_recorded_select_resumes_without_resampling(tmp_path):
    prices, path = PRICES | {"P": 37}, tmp_path / "p"
    expected = dagbai.select(GRAPH, RecordingSource(make_frame), prices)
    source = RecordingSource(make_frame)
    with pytest.raises(KeyboardInterrupt):
        dagbai.select(GRAPH, make_interrupted_source(source, 2), prices, record=path)
    assert Pilot(path).status().rows == sum(n for n, _ in source.requests)
    with pytest.raises(dagbai.PilotError, match="delta"):
        dagbai.select(GRAPH, source, prices, record=path, delta=0.2)
    assert dagbai.select(GRAPH, source, prices, record=path).to_dict() == expected.to_dict()
    assert sum(n for n, _ in source.requests) == expected.rows


def test_recorded_table_resumes_after_used_rows(tmp_path):
    frame, prices, path = make_frame(900), PRICES | {"P": 40}, tmp_path / "p"
    dagbai.select(GRAPH, frame, prices, record=path, budget=3e4, epsilon=0)
    with pytest.raises(dagbai.PilotError, match=r"\b(table|source)\b"):
        dagbai.select(GRAPH, make_frame(900, 1), prices, record=path, epsilon=0)
    dagbai.select(GRAPH, frame, prices, record=path, epsilon=0)
    assert sorted(Pilot(path).export().Y) == sorted(frame.Y)


@pytest.mark.parametrize("has_invalid_cell", [True, False])
def test_invalid_recorded_batch_is_stored(has_invalid_cell, tmp_path):
    def sample_batch(n, columns):
        frame = make_frame(n)
        return (
            frame.assign(P=["lost", *frame.P[1:]]) if has_invalid_cell else frame.drop(columns="P")
        )

    with pytest.raises(dagbai.DagbaiError, match="'P'"):
        dagbai.select(GRAPH, sample_batch, PRICES, record=tmp_path / "p", batch=50)
    assert len(Pilot(tmp_path / "p").export(all_rows=True)) == 50


def test_version_1_file_opens_with_all_data(tmp_path):
    pilot = Pilot(shutil.copy(ROOT / "tests" / "version-1.pilot", tmp_path))
    status, frame = pilot.status(), pilot.export(all_rows=True)
    assert [(b.rows, b.repeated, b.spent) for b in status.batches] == [
        (40, 0, 0),
        (150, 10, 15_000),
        (0, 0, 0),
    ]
    assert (format_nodes(status.best), status.best.cost, len(frame)) == ("PV", 15, 230)
    assert pilot.export().Y.to_numpy() == pytest.approx(
        make_frame_with_ids(0, 190).Y.to_numpy(), abs=1e-4
    )
    assert pilot.tell(make_frame_with_ids(500, 520)).rows == 20


def test_pilot_commands_end_to_end(tmp_path, nhefs):
    def run_pilot_command(*arguments):
        return json.loads(run_command("pilot", *arguments, "--json").stdout)

    path = tmp_path / "p"
    run_pilot_command("new", path, nhefs / "graph.dot", "--costs", nhefs / "costs.csv")
    assert run_command("pilot", "new", path, nhefs / "graph.dot").exit_code == 2
    request = run_pilot_command("ask", path, "--min-batch", 400)
    assert (request["done"], request["rows"], request["columns"][0]) == (False, 400, "qsmk")
    assert "lifestyle_module" in run_command("pilot", "ask", path).stdout
    assert run_pilot_command("status", path)["regret_bound"] is None
    run_pilot_command("tell", path, nhefs / "data.csv")
    assert run_pilot_command("status", path)["spent"] == 1629 * request["price"]
    assert "unlikely" in run_command("pilot", "status", path, "--study-budget", 1e5).stdout
    assert run_pilot_command("undo", path)["rows"] == run_pilot_command("status", path)["rows"] == 0


def test_uncollected_export_columns_are_not_missing_values(tmp_path):
    old, new = (Pilot.new(tmp_path / name, GRAPH, PRICES) for name in ("old", "new"))
    old.tell(make_frame(200))
    old.tell(make_frame(600, 1).drop(columns="P"))
    path = tmp_path / "export.csv"
    old.export(path)
    new.tell(path)
    assert new.status().to_frame().equals(old.status().to_frame())
    assert [*new.export().pilot_batch.unique()] == ["1 (1)", "1 (2)"]
    with pytest.raises(dagbai.DataError, match="batch 2 did not collect 'P'"):
        dagbai.select(GRAPH, path, PRICES)
    assert dagbai.estimate(GRAPH, path, covariates=["V"]).used == 800
    with pytest.raises(dagbai.DataError, match=r"\bwithdrawn\b"):
        new.tell(old.export(all_rows=True))


@pytest.mark.parametrize("id_column", [None, "id"])
def test_corrected_batch_inherits_index_and_price_of_withdrawn_batch(tmp_path, id_column):
    def run_pilot(first, name):
        pilot = Pilot.new(tmp_path / name, GRAPH, PRICES, id_column=id_column)
        for frame in (first, make_frame_with_ids(400, 500)):
            pilot.ask()
            pilot.tell(frame)
        return pilot

    correct = make_frame_with_ids(0, 400)
    corrected = run_pilot(correct.assign(Y=correct.Y.mask(correct.index == 7, 0)), "corrected")
    corrected.undo(1)
    assert corrected.tell(correct).request == 1
    assert (
        corrected.status().selection.to_dict()
        == run_pilot(correct, "clean").status().selection.to_dict()
    )


def test_additional_columns_for_stored_subjects_are_rejected(tmp_path):
    pilot = Pilot.new(tmp_path / "p", GRAPH, PRICES)
    pilot.tell(make_frame(100).drop(columns="Q"))
    with pytest.raises(dagbai.PilotError, match="without 'Q'"):
        pilot.tell(make_frame(100))


def test_late_rows_go_to_requested_arm_under_separate_sampling(tmp_path):
    dag, prices = make_graph("VX", "VP", "PY", "XY"), {"base": 1, "V": 1, "P": 2}
    pilot = Pilot.new(tmp_path / "p", dag, prices, algorithm="cs-se")
    pilot.ask()
    for seed in range(2):
        pilot.tell(make_confounded_frame(100, seed))
    assert sorted(arm.rows for arm in pilot.status().arms) == [0, 200]


def test_amended_epsilon_can_certify(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, {"base": 10, "V": 0, "P": 40})
    pilot.tell(make_confounded_frame(500))
    assert not pilot.ask().done
    pilot.amend(epsilon=0.8)
    assert pilot.ask().stop == "certified"


def test_pilot_without_usable_formula_stops_as_unusable(pilot):
    frame = make_frame(1000)
    pilot.tell(frame.assign(V=frame.X))
    assert pilot.ask().stop == "unusable"


@pytest.mark.parametrize("record", [None, "p"])
def test_reseeded_source_is_rejected(record, tmp_path):
    with pytest.raises(dagbai.DagbaiError, match=r"\bseed\b"):
        dagbai.select(
            CONFOUNDED_GRAPH,
            lambda n, columns: make_confounded_frame(5000)[:n],
            {"base": 10, "V": 0, "P": 40},
            record=tmp_path / record if record else None,
        )


def test_pilot_file_passed_as_graph_is_identified(pilot):
    assert "pilot file" in run_command("select", pilot.path).stderr


def test_version_1_file_keeps_parser_and_columns(tmp_path):
    pilot = Pilot(shutil.copy(ROOT / "tests" / "version-1-labels.pilot", tmp_path))
    stored = pilot.export()
    assert (stored.note.count(), stored.age[0]) == (120, 777)
    for _ in range(2):
        selection = pilot.status().selection
        assert re.search(r"X = untreated \S+ treated$", selection.contrast)
        assert any("share (3), site (2)." in note for note in selection.notes)
        pilot.tell(stored[1:60], again=True)
