"""What pilot files and exports leave on disk."""

import stat

import pytest
from support.tables import (
    DAG,
    FRAME,
    read_through_pilot,
)

import dagbai


def test_pilot_file_holds_only_named_columns_and_is_private(tmp_path):
    frame = FRAME.assign(phone="555-0199", name="Surname")
    pilot = dagbai.Pilot.new(tmp_path / "told.pilot", DAG, id_column="id")
    assert pilot.tell(frame).ignored_columns == ("phone", "name")
    dagbai.select(DAG, lambda n, _: frame[:n], record=tmp_path / "recorded.pilot")
    for path in tmp_path.glob("*.pilot"):
        assert b"555-0199" not in path.read_bytes()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_failed_export_leaves_no_file(tmp_path, monkeypatch):
    pilot = read_through_pilot(FRAME, tmp_path)

    def write_partially(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", write_partially)
    with pytest.raises(dagbai.SettingError, match="No space"):
        pilot.export(tmp_path / "export.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["study.pilot"]
