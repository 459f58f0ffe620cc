"""A batch is stored atomically, under process kills, full disks and concurrent writers."""

import multiprocessing
import os
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from support.studies import CONFOUNDED_GRAPH, make_confounded_frame

import dagbai
from dagbai import Pilot

KILL_COUNT = int(os.environ.get("DAGBAI_TEST_KILLS", 30))
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def pilot(tmp_path):
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, learner="linear")
    pilot.tell(make_confounded_frame(100))
    return pilot


def test_tell_is_atomic_under_sigkill(pilot):
    """Two of every three kills wait for the journal file, so that they interrupt a write."""
    initial_content, batch, rng = (
        pilot.path.read_bytes(),
        make_confounded_frame(3000, 1),
        np.random.default_rng(0),
    )
    journal, row_counts, interrupted_write_count = pilot.path.with_name("p-journal"), set(), 0
    for attempt in range(KILL_COUNT):
        child = FORK.Process(target=pilot.tell, args=[batch])
        child.start()
        while attempt % 3 and child.is_alive() and not journal.exists():
            time.sleep(0.0002)
        child.join(rng.uniform(0, 0.04 if attempt % 3 else 0.3) if attempt else None)
        child.kill()
        child.join()
        interrupted_write_count += journal.exists()
        frame = pilot.export()
        assert frame.Y.tolist() == [
            *make_confounded_frame(100).Y,
            *batch.Y[: 3000 * (len(frame) > 100)],
        ]
        row_counts.add(len(frame))
        journal.unlink(missing_ok=True)
        pilot.path.write_bytes(initial_content)
    assert row_counts == {100, 3100}
    assert interrupted_write_count


def test_study_that_is_killed_during_every_tell_loses_and_doubles_no_row(tmp_path):
    """Each batch is told by a process that is killed, and then told again."""
    pilot = Pilot.new(tmp_path / "p", CONFOUNDED_GRAPH, se=0.05, max_batch=200, learner="linear")
    journal, rng, outcomes = pilot.path.with_name("p-journal"), np.random.default_rng(0), []
    while not (request := pilot.ask()).done:
        batch = make_confounded_frame(request.rows, rng)[list(request.columns)]
        child = FORK.Process(target=pilot.tell, args=[batch])
        child.start()
        while request.number % 3 and child.is_alive() and not journal.exists():
            time.sleep(0.0002)
        child.join(rng.uniform(0, 0.05) if request.number % 3 != 1 else 0)
        child.kill()
        child.join()
        pilot.tell(batch)
        outcomes += batch.Y.tolist()
    result = dagbai.estimate(pilot)
    assert pilot.export().Y.tolist() == outcomes
    assert (result.stop, result.rows, result.spent) == ("goal", len(outcomes), len(outcomes))


@pytest.mark.parametrize("spare_pages", [0, 1, 5])
def test_full_disk_leaves_file_unchanged(pilot, spare_pages, monkeypatch):
    before, connect = pilot.path.read_bytes(), sqlite3.connect

    def connect_with_page_limit(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        connection.execute(f"PRAGMA max_page_count = {len(before) // 4096 + spare_pages}")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_with_page_limit)
        with pytest.raises(dagbai.PilotError, match=r"\bfull\b"):
            pilot.tell(make_confounded_frame(2000, 1))
    assert pilot.path.read_bytes() == before
    assert pilot.tell(make_confounded_frame(2000, 1)).rows == 2000


def test_concurrent_tells_store_each_batch_once(pilot):
    children = [
        FORK.Process(target=pilot.tell, args=[make_confounded_frame(500, s)]) for s in (1, 1, 2, 2)
    ]
    for step in ("start", "join"):
        for child in children:
            getattr(child, step)()
    assert [child.exitcode for child in children] == [0] * 4
    assert [batch.rows for batch in pilot.status().batches] == [100, 500, 500]


def set_newer_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 3")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (set_newer_version, "version.*3"),
        (lambda path: path.read_bytes()[:-5000], r"\b(damaged|corrupt|corrupted)\b"),
        (
            lambda path: path.read_bytes()[:8192] + bytes(path.stat().st_size - 8192),
            r"\b(damaged|corrupt|corrupted)\b",
        ),
        (
            lambda path: path.read_bytes().replace(b"[1.0,0.", b"[1.0,9.", 1),
            "checksum.*batch 1|batch 1.*checksum",
        ),
        (
            lambda path: path.read_bytes().replace(b"0.05", b"0.45", 1),
            "checksum.*(settings|setup)|(settings|setup).*checksum",
        ),
        (lambda path: b"X,Y\n" * 100, "not a .*pilot file"),
        (lambda path: b"", "not a .*pilot file"),
    ],
)
def test_corrupt_file_is_rejected_and_unchanged(pilot, corrupt, message):
    content = corrupt(pilot.path)
    pilot.path.write_bytes(content)
    for action in (
        pilot.status,
        pilot.ask,
        pilot.undo,
        lambda: pilot.tell(make_confounded_frame(50, 1)),
    ):
        with pytest.raises(dagbai.PilotError, match=message):
            action()
    assert pilot.path.read_bytes() == content
