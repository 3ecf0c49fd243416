"""The durable state: units, the model that each name last served, and receipts for request ids."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import filelock
from grpc import StatusCode

from evolve import InputError
from serve import limits
from serve.errors import ServiceError, StartError

SCHEMA_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE models (name TEXT PRIMARY KEY, units INTEGER NOT NULL, file BLOB NOT NULL);
CREATE TABLE units (
    model TEXT NOT NULL,
    name TEXT NOT NULL,
    outcome TEXT NOT NULL,
    updated REAL NOT NULL,
    digest TEXT NOT NULL,
    plastic BLOB NOT NULL,
    window BLOB NOT NULL,  -- last, so that a prediction need not read it
    PRIMARY KEY (model, name)
);
CREATE TABLE receipts (
    serial INTEGER PRIMARY KEY,  -- advances by the number of units that the call changed
    key BLOB NOT NULL UNIQUE,
    fingerprint BLOB NOT NULL,
    outcomes TEXT NOT NULL
);
-- A running count, since COUNT(*) takes time in proportion to the fleet.
CREATE TRIGGER unit_added AFTER INSERT ON units
    BEGIN UPDATE models SET units = units + 1 WHERE name = new.model; END;
CREATE TRIGGER unit_deleted AFTER DELETE ON units
    BEGIN UPDATE models SET units = units - 1 WHERE name = old.model; END;
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
COUNT_UNITS = "SELECT coalesce(sum(units), 0) FROM models"


class Outcome(NamedTuple):
    """What a client is told about an adaptation."""

    loss_before: float = 0.0
    loss_after: float = 0.0
    samples: int = 0
    steps: int = 0
    revision: int = 0


class Record(NamedTuple):
    """A unit, without its window."""

    outcome: Outcome
    updated: float
    digest: str  # of the model under which `plastic` was learnt
    plastic: bytes


class Receipt(NamedTuple):
    """Identifies a call: `key` by its request id and units, `fingerprint` by all that it says."""

    key: bytes
    fingerprint: bytes


Changes = Mapping[str, tuple[Record, bytes] | None]  # by unit: record and window, or a deletion


class Store:
    """One connection writes. Another reads, so that a prediction never waits for a commit."""

    def __init__(self, folder: Path, max_units: int = limits.UNITS) -> None:
        self._max_units = max_units
        self._writing, self._reading = Lock(), Lock()
        path = folder / "units.db"
        try:
            with ExitStack() as opened:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                opened.enter_context(
                    filelock.FileLock(folder / "lock", timeout=0, thread_local=False)
                )
                self._writer = opened.enter_context(_connect(path))
                _prepare(self._writer, path)
                self._reader = opened.enter_context(_connect(path))
                self._opened = opened.pop_all()
        except filelock.Timeout:
            raise StartError(
                f"the store in {folder} is in use by another server; stop it or give --state DIR"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise StartError(f"cannot open the store {path}: {error}; see --state") from None

    def close(self) -> None:
        with self._writing, self._reading:
            self._opened.close()

    def model_file(self, model: str) -> tuple[bytes, int]:
        """The file last served under this name, empty if none, and how many units it has."""
        return self._one("SELECT file, units FROM models WHERE name = ?", model) or (b"", 0)

    def keep_model_file(self, model: str, file: bytes) -> None:
        with self._transaction() as db:
            db.execute(
                "INSERT INTO models VALUES (?1, 0, ?2) ON CONFLICT DO UPDATE SET file = ?2",
                (model, file),
            )

    def count(self) -> int:
        return int(self._read(COUNT_UNITS)[0][0])

    def names(self, model: str, after: str, limit: int) -> list[str]:
        query = "SELECT name FROM units WHERE model = ? AND name > ? ORDER BY name LIMIT ?"
        return [name for (name,) in self._read(query, model, after, limit)]

    def record(self, model: str, name: str) -> Record | None:
        query = "SELECT outcome, updated, digest, plastic FROM units WHERE model = ? AND name = ?"
        row = self._one(query, model, name)
        return Record(Outcome(*json.loads(row[0])), *row[1:]) if row else None

    def window(self, model: str, name: str) -> bytes:
        row = self._one("SELECT window FROM units WHERE model = ? AND name = ?", model, name)
        return row[0] if row else b""

    def recall(self, receipt: Receipt | None) -> list[Outcome] | None:
        """The outcomes of this call, if it has been committed before."""
        query = "SELECT fingerprint, outcomes FROM receipts WHERE key = ?"
        if receipt is None or (row := self._one(query, receipt.key)) is None:
            return None
        if row[0] != receipt.fingerprint:
            raise InputError("this request id has already been used for a different request")
        return [Outcome(*fields) for fields in json.loads(row[1])]

    def commit(self, model: str, changes: Changes, receipt: Receipt | None = None) -> None:
        """Put all of the changes and their receipt on the disk, or nothing."""
        kept = {name: change for name, change in changes.items() if change}
        with self._transaction() as db:
            (before,) = db.execute(COUNT_UNITS).fetchone()
            db.executemany(
                "DELETE FROM units WHERE model = ? AND name = ?",
                ((model, name) for name in changes.keys() - kept.keys()),
            )
            db.executemany(
                "INSERT INTO units VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET "
                "outcome = ?3, updated = ?4, digest = ?5, plastic = ?6, window = ?7",
                (
                    (model, name, json.dumps(record.outcome), *record[1:], window)
                    for name, (record, window) in kept.items()
                ),
            )
            (after,) = db.execute(COUNT_UNITS).fetchone()
            if after > before:
                limits.at_most(self._max_units, after, "stored units")
            if receipt:
                _keep_receipt(db, receipt, [record.outcome for record, _ in kept.values()])

    def _one(self, query: str, *parameters: object) -> Any:
        return next(iter(self._read(query, *parameters)), None)

    def _read(self, query: str, *parameters: object) -> list[Any]:
        with self._reading:
            return self._reader.execute(query, parameters).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._writing, self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        except sqlite3.OperationalError as error:
            raise ServiceError(
                f"the store cannot be written ({error}); nothing was changed",
                StatusCode.RESOURCE_EXHAUSTED,
            ) from None


def _connect(path: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise StartError(
            f"{path} has schema version {version}, newer than this quickstudy's {SCHEMA_VERSION}"
        )
    if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StartError(f"{path} is another program's database")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")  # an acknowledged call outlives a power cut too
    db.execute(f"PRAGMA journal_size_limit = {16 * 2**20}")
    if version == 0:
        db.executescript(SCHEMA)


def _keep_receipt(db: sqlite3.Connection, receipt: Receipt, outcomes: Sequence[Outcome]) -> None:
    (latest,) = db.execute("SELECT coalesce(max(serial), 0) FROM receipts").fetchone()
    serial = latest + max(len(outcomes), 1)
    db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?)", (serial, *receipt, json.dumps(outcomes)))
    db.execute("DELETE FROM receipts WHERE serial <= ?", (serial - limits.REMEMBERED_CHANGES,))
