"""The pilot file: an append-only SQLite database. docs/pilot.md describes its format."""

from __future__ import annotations

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from pandas.api.types import infer_dtype

from dagbai.data.column import DeclaredLevels
from dagbai.data.writers import Cell
from dagbai.exceptions import PilotError
from dagbai.graph.dag import EMPTY_NODES, Nodes
from dagbai.parsing.files import translate_write_errors
from dagbai.sequential.algorithms import ALGORITHM_VERSION
from dagbai.sequential.ledger import Batch
from dagbai.storage.schema import StoredSetup

APPLICATION_ID = 0x44414742  # "DAGB"
LOCK_TIMEOUT_SECONDS = 600
_MIGRATIONS = (
    # The statements at index k turn format k into format k + 1. A new file runs all of them.
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        "CREATE TABLE setups (number INTEGER PRIMARY KEY, made TEXT, setup TEXT, checksum TEXT)",
        "CREATE TABLE requests (number INTEGER PRIMARY KEY, made TEXT, revision INTEGER, "
        "size INTEGER, nodes TEXT, price REAL)",
        "CREATE TABLE batches (number INTEGER PRIMARY KEY, made TEXT, request INTEGER, "
        "origin TEXT, nodes TEXT, price REAL, columns TEXT, checksum TEXT, withdrawn TEXT)",
        "CREATE TABLE rows (batch INTEGER, position INTEGER, cells TEXT, "
        "PRIMARY KEY (batch, position))",
    ),
    (
        "ALTER TABLE requests ADD COLUMN algorithm_version INTEGER DEFAULT 1",
        "ALTER TABLE batches ADD COLUMN levels TEXT",
    ),
)
FORMAT_VERSION = len(_MIGRATIONS)


@dataclass(frozen=True, slots=True)
class StoredRequest:
    number: int
    revision: int
    """The file's revision when the request was made."""
    row_count: int
    nodes: Nodes
    price: float
    algorithm_version: int


@dataclass(frozen=True, kw_only=True)
class StoredBatch:
    """Rows as they were told. `request` is None for rows that existed before the pilot."""

    number: int = 0
    made: str = ""
    request: int | None
    origin: str = ""
    nodes: Nodes = EMPTY_NODES
    price: float = 0.0
    columns: list[str]
    rows: list[list[Cell]]
    levels: dict[str, DeclaredLevels] = field(default_factory=dict)
    withdrawn: str | None = None

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as objects, but a column of floats as floats, which parse faster."""
        frame = pd.DataFrame(self.rows, columns=self.columns, dtype=object)
        is_float = {name: infer_dtype(cells) == "floating" for name, cells in frame.items()}
        return frame.astype({name: float for name in frame if is_float[name]}).copy()


@contextmanager
def open_pilot_file(path: Path, is_writable: bool = False) -> Iterator[PilotFile]:
    """Yield the file inside one transaction. An older format is migrated only for writing."""
    if not path.is_file():
        raise PilotError(f"There is no pilot file at {path}. Start one with 'dagbai pilot new'.")
    with _open_transaction(path, is_writable) as connection:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise PilotError(f"{path} is not a dagbai pilot file. Check the path.")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise PilotError(
                f"{path} has format version {version}, from a newer dagbai. Upgrade to open it."
            )
        if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("its pages are inconsistent")
        if is_writable:
            _migrate_file(connection, version)
        yield PilotFile(connection)


def create_pilot_file(path: Path, setup: StoredSetup) -> None:
    """Create a pilot file that only its owner can read.

    A zero-byte file, as a crash here leaves, is reused. Raises PilotError if `path` is not empty.
    """
    exists_error = PilotError(f"{path} exists, and may hold paid-for rows. Name a new file.")
    with translate_write_errors(path):
        path.touch(0o600)
        if not path.is_file() or path.stat().st_size:
            raise exists_error
        path.chmod(0o600)
    with _open_transaction(path, is_writable=True) as connection:
        if connection.execute("SELECT * FROM sqlite_master").fetchone():
            raise exists_error
        _migrate_file(connection, 0)
        PilotFile(connection).append_setup(setup)


def _migrate_file(connection: sqlite3.Connection, version: int) -> None:
    for new_version, statements in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in (*statements, f"PRAGMA user_version = {new_version}"):
            connection.execute(statement)


@contextmanager
def _open_transaction(path: Path, is_writable: bool) -> Iterator[sqlite3.Connection]:
    try:
        connection = sqlite3.connect(path.resolve(), LOCK_TIMEOUT_SECONDS, isolation_level=None)
        with closing(connection):
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE" if is_writable else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, json.JSONDecodeError, UnicodeDecodeError, msgspec.DecodeError) as cause:
        code = getattr(cause, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            problem = f"Cannot write {path}: {cause}. Check the disk and the file's permissions"
        elif code.startswith("SQLITE_BUSY"):
            problem = f"{path} is in use by another program. Close that, and try again"
        else:
            problem = f"{path} is damaged, or is not a pilot file ({cause}). Restore it from a copy"
        raise PilotError(f"{problem}. Nothing was changed.") from None


class PilotFile:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get_revision(self) -> int:
        """Return a count that every new setup, batch or withdrawal increases."""
        query = "SELECT count(*) + count(withdrawn) + (SELECT count(*) FROM setups) FROM batches"
        return self._connection.execute(query).fetchone()[0]

    def read_setup(self) -> StoredSetup:
        query = "SELECT setup, checksum FROM setups ORDER BY number DESC"
        text, checksum = self._connection.execute(query).fetchone() or ("", "")
        _verify_checksum(checksum, [text], "its settings")
        return msgspec.convert(json.loads(text), StoredSetup, strict=False)

    def append_setup(self, setup: StoredSetup) -> None:
        text = json.dumps(msgspec.to_builtins(setup))  # unlike msgspec, it keeps an infinite budget
        self._insert_row("setups", setup=text, checksum=_compute_checksum([text]))

    def read_requests(self) -> list[StoredRequest]:
        return [
            StoredRequest(
                number=record["number"],
                revision=record["revision"],
                row_count=record["size"],
                nodes=frozenset(json.loads(record["nodes"])),
                price=record["price"],
                algorithm_version=record.get("algorithm_version", 1),
            )
            for record in self._read_table("requests")
        ]

    def append_request(self, batch: Batch) -> StoredRequest:
        self._insert_row(
            "requests",
            revision=self.get_revision(),
            size=batch.row_count,
            nodes=json.dumps(sorted(batch.nodes)),
            price=batch.unit_cost,
            algorithm_version=ALGORITHM_VERSION,
        )
        return self.read_requests()[-1]

    def read_batches(self) -> list[StoredBatch]:
        batches = []
        for record in self._read_table("batches"):
            query = "SELECT cells FROM rows WHERE batch = ? ORDER BY position"
            rows = [row[0] for row in self._connection.execute(query, [record["number"]])]
            nodes, columns, levels = record["nodes"], record["columns"], record.get("levels")
            texts = [nodes, columns, *rows] if levels is None else [nodes, columns, *rows, levels]
            _verify_checksum(record["checksum"], texts, f"batch {record['number']}")
            copied = ("number", "made", "request", "origin", "price", "withdrawn")
            batch = StoredBatch(
                nodes=frozenset(json.loads(nodes)),
                columns=json.loads(columns),
                rows=json.loads(f"[{','.join(rows)}]"),
                levels=msgspec.json.decode(levels or "{}", type=dict[str, DeclaredLevels]),
                **{name: record[name] for name in copied},
            )
            batches.append(batch)
        return batches

    def append_batch(self, batch: StoredBatch) -> StoredBatch:
        nodes, columns = map(json.dumps, [sorted(batch.nodes), batch.columns])
        rows = [*map(bytes.decode, map(msgspec.json.encode, batch.rows))]
        levels = msgspec.json.encode(batch.levels).decode()
        number, made = self._insert_row(
            "batches",
            request=batch.request,
            origin=batch.origin,
            nodes=nodes,
            price=batch.price,
            columns=columns,
            levels=levels,
            checksum=_compute_checksum([nodes, columns, *rows, levels]),
        )
        records = ((number, position, cells) for position, cells in enumerate(rows, 1))
        self._connection.executemany("INSERT INTO rows VALUES (?, ?, ?)", records)
        return replace(batch, number=number, made=made)

    def withdraw_batch(self, number: int, reason: str) -> str:
        """Mark a batch as withdrawn, and return the stored time and reason."""
        note = f"{_format_current_time()} {reason}".strip()
        self._connection.execute(
            "UPDATE batches SET withdrawn = ? WHERE number = ?", (note, number)
        )
        return note

    def update_price(self, request_number: int, price: float) -> None:
        """Correct the price of a request, and of the batches that answered it."""
        values = price, request_number
        self._connection.execute("UPDATE requests SET price = ? WHERE number = ?", values)
        self._connection.execute("UPDATE batches SET price = ? WHERE request = ?", values)

    def _read_table(self, table: str) -> list[dict[str, Any]]:
        return list(map(dict, self._connection.execute(f"SELECT * FROM {table} ORDER BY number")))

    def _insert_row(self, table: str, **values: object) -> tuple[int, str]:
        """Insert a row with the current time, and return its number and that time."""
        made = values["made"] = _format_current_time()
        parameters = ", ".join(f":{name}" for name in values)
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({parameters})"
        return self._connection.execute(statement, values).lastrowid or 0, made


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _compute_checksum(texts: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(map(str, texts)).encode()).hexdigest()


def _verify_checksum(checksum: str, texts: Sequence[str], subject: str) -> None:
    if checksum != _compute_checksum(texts):
        raise sqlite3.DatabaseError(f"the checksum of {subject} fails")
