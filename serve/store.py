"""The durable state: units, the model that each name last served, and receipts for request ids."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple
from zlib import crc32

from evolve import WINDOW, InputError
from serve import limits
from serve.database import Database, damaged, unwritable

SCHEMA_VERSION = 2  # in version 1, the JSON lists end after the revision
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
RECORD, OF_UNIT = "outcome, updated, digest, plastic", "WHERE model = ? AND name = ?"
BATCH_BYTES = 16 * 2**20


class Outcome(NamedTuple):
    """What a client is told about an adaptation."""

    loss_before: float = 0.0
    loss_after: float = 0.0
    samples: int = 0
    steps: int = 0
    revision: int = 0
    health: str = "ok"
    reason: str = ""
    ignored: int = 0


class Record(NamedTuple):
    """A unit, without its window."""

    outcome: Outcome
    updated: float
    digest: str  # of the model under which `plastic` was learnt; empty if it is yet to be
    plastic: bytes
    capacity: int = WINDOW  # rows that it keeps
    window_crc: int | None = None


class Receipt(NamedTuple):
    """Identifies a call: `key` by its request id and units, `fingerprint` by all that it says."""

    key: bytes
    fingerprint: bytes


class Batch:
    """Changes to commit together. Past a size, their windows wait in a file and not in memory."""

    def __init__(self, folder: Path) -> None:
        self.records: dict[str, Record] = {}
        self.deleted: list[str] = []
        self._windows = SpooledTemporaryFile(BATCH_BYTES, dir=str(folder))  # noqa: SIM115
        self._sizes: list[int] = []

    def put(self, name: str, record: Record, window: bytes) -> None:
        self.records[name] = record._replace(window_crc=crc32(window))
        self._sizes.append(self._windows.write(window))

    def units(self) -> Iterator[tuple[str, Record, bytes]]:
        self._windows.seek(0)
        for (name, record), size in zip(self.records.items(), self._sizes, strict=True):
            yield name, record, self._windows.read(size)

    def close(self) -> None:
        with suppress(OSError):  # what it could not flush is not needed any more
            self._windows.close()


class Store:
    def __init__(self, folder: Path, max_units: int = limits.UNITS) -> None:
        self.database, self._max_units = Database(folder, SCHEMA, SCHEMA_VERSION), max_units

    def model_file(self, model: str) -> tuple[bytes, int]:
        """The file last served under this name, empty if none, and how many units it has."""
        return self._one("SELECT file, units FROM models WHERE name = ?", model) or (b"", 0)

    def keep_model_file(self, model: str, file: bytes) -> None:
        with self.database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO models VALUES (?, 0, '')", (model,))
            db.execute("UPDATE models SET file = ? WHERE name = ?", (file, model))

    def count(self) -> int:
        return int(self._one(COUNT_UNITS)[0])

    def names(self, model: str, after: str, limit: int) -> list[str]:
        query = "SELECT name FROM units WHERE model = ? AND name > ? ORDER BY name LIMIT ?"
        return [name for (name,) in self.database.read(query, model, after, limit)]

    def has(self, model: str, name: str) -> bool:
        return bool(self._one(f"SELECT 1 FROM units {OF_UNIT}", model, name))

    def record(self, model: str, name: str) -> Record | None:
        row = self._one(f"SELECT {RECORD} FROM units {OF_UNIT}", model, name)
        return _record(name, *row) if row else None

    def unit(self, model: str, name: str) -> tuple[Record | None, bytes | None]:
        """A record and its window, from one moment. The window is None if it is damaged."""
        row = self._one(f"SELECT {RECORD}, window FROM units {OF_UNIT}", model, name)
        if not row:
            return None, b""
        record, window = _record(name, *row[:-1]), row[-1]
        sound = isinstance(window, bytes) and record.window_crc in (None, crc32(window))
        return record, window if sound else None

    def recall(self, receipt: Receipt | None) -> Any:
        """The answer that was committed with this receipt, or None."""
        query = "SELECT fingerprint, outcomes FROM receipts WHERE key = ?"
        if receipt is None or (row := self._one(query, receipt.key)) is None:
            return None
        if row[0] != receipt.fingerprint:
            raise InputError("this request id has already been used for a different request")
        return json.loads(row[1])

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        try:
            with closing(Batch(self.database.path.parent)) as batch:
                yield batch
        except OSError as error:
            raise unwritable(error.strerror) from None

    def commit(
        self,
        model: str,
        batch: Batch,
        receipt: Receipt | None,
        answer: object,
        go_on: Callable[[], None] = lambda: None,
    ) -> None:
        """Put the whole batch and its receipt on the disk, or nothing: `go_on` may raise."""
        with self.database.transaction() as db:
            (before,) = db.execute(COUNT_UNITS).fetchone()
            for name in batch.deleted:
                db.execute(f"DELETE FROM units {OF_UNIT}", (model, name))
            for name, record, window in batch.units():
                go_on()
                row = (model, name, *_row(record), window)
                db.execute("INSERT OR REPLACE INTO units VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            (after,) = db.execute(COUNT_UNITS).fetchone()
            if after > before:
                limits.at_most(self._max_units, after, "stored units")
            if receipt:
                _keep_receipt(db, receipt, answer, max(len(batch.records), 1))

    def refresh(self, model: str, changes: Iterable[tuple[str, Record, Record]]) -> None:
        """Replace each old record with the new one, if it is still there and the store is free."""
        with self.database.transaction(wait=False) as db:
            db.executemany(
                f"UPDATE units SET outcome = ?, updated = ?, digest = ?, plastic = ? {OF_UNIT} "
                "AND updated = ?",
                ((*_row(new), model, name, old.updated) for name, old, new in changes),
            )

    def _one(self, query: str, *parameters: object) -> Any:
        return next(iter(self.database.read(query, *parameters)), None)


def _row(record: Record) -> tuple[str, float, str, bytes]:
    """SQLite checks how its pages link up, but not what is in them."""
    fields = [*record.outcome, record.capacity, record.window_crc, crc32(record.plastic)]
    return json.dumps(fields), record.updated, record.digest, record.plastic


def _record(name: str, text: str, updated: float, digest: str, plastic: bytes) -> Record:
    try:
        fields, count = json.loads(text), len(Outcome._fields)
        capacity, window_crc, crc = fields[count:] or (WINDOW, None, None)
        sound = crc in (None, crc32(plastic))  # or else the window gives the weights again
        outcome = Outcome(*fields[:count])
        return Record(outcome, updated, digest if sound else "", plastic, capacity, window_crc)
    except (ValueError, TypeError):
        raise damaged(f"unit {name!r} is unreadable") from None


def _keep_receipt(db: sqlite3.Connection, receipt: Receipt, answer: object, changes: int) -> None:
    (latest,) = db.execute("SELECT coalesce(max(serial), 0) FROM receipts").fetchone()
    row = (latest + changes, *receipt, json.dumps(answer))
    db.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", row)
    db.execute("DELETE FROM receipts WHERE serial <= ?", (row[0] - limits.REMEMBERED_CHANGES,))
