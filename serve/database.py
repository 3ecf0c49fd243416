"""The store's SQLite file: opened safely, kept private, and watched for being taken away."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

import filelock
from grpc import StatusCode

from evolve import make_folder, sync_folder
from serve.errors import ServiceError, StartError

PRIVATE = 0o600
WAL_BYTES = 16 * 2**20  # to which the write-ahead log shrinks again


class Database:
    """One connection writes. Another reads, so that a prediction never waits for a commit.

    `fault` says why nothing can be stored any more, once that is so.
    """

    def __init__(self, folder: Path, schema: str, version: int) -> None:
        self.path, self.fault = folder / "units.db", ""
        self._files = [self.path, folder / "units.db-wal"]
        self._writing, self._reading = Lock(), Lock()
        try:
            with ExitStack() as opened:
                make_folder(folder, 0o700)
                lock = filelock.FileLock(folder / "lock", 0, PRIVATE, thread_local=False)
                opened.enter_context(lock)
                self._find_or_create(schema)
                self._writer = opened.enter_context(_connect(self.path))
                self._prepare(version)
                self._reader = opened.enter_context(_connect(self.path))
                self._stamps = self._look()
                self._opened = opened.pop_all()
        except filelock.Timeout:
            raise StartError(
                f"the store in {folder} is in use by another server; stop it or give --state DIR"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise StartError(f"cannot open the store {self.path}: {error}; see --state") from None

    def close(self) -> None:
        with self._writing, self._reading:
            # SQLite leaves the log of a file that has moved, and would apply it to its successor.
            with suppress(sqlite3.Error):
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._opened.close()

    def read(self, query: str, *parameters: object) -> list[Any]:
        if self.fault:
            raise ServiceError(self.fault, StatusCode.DATA_LOSS)
        try:
            with self._reading:
                return self._reader.execute(query, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise damaged(error) from None

    @contextmanager
    def transaction(self, wait: bool = True) -> Iterator[sqlite3.Connection]:
        """All on the disk once this ends without an error, or else nothing."""
        if not self._writing.acquire(wait):
            raise ServiceError("the store is busy", StatusCode.RESOURCE_EXHAUSTED)
        try:
            self._verify(self._look() == self._stamps)
            with self._own_writes(), self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        except sqlite3.OperationalError as error:
            raise unwritable(error) from None
        except sqlite3.DatabaseError as error:
            raise damaged(error) from None
        finally:
            self._writing.release()

    def check(self) -> None:
        """Set `fault` now, rather than at the next change."""
        if self._writing.acquire(blocking=False):
            with suppress(ServiceError):
                self._verify(self._look() == self._stamps)
            self._writing.release()

    @contextmanager
    def _own_writes(self) -> Iterator[None]:
        try:
            yield
        finally:
            before, self._stamps = self._stamps, self._look()
        self._verify([s[:1] for s in before] == [s[:1] for s in self._stamps])

    def _look(self) -> list[tuple[int, ...]]:
        """Each file's inode, and what changes when it is written. SQLite would go on committing
        into files that are no longer there."""
        try:
            return [(at.st_ino, at.st_size, at.st_mtime_ns) for at in map(os.stat, self._files)]
        except OSError:
            return []

    def _verify(self, untouched: bool) -> None:
        if self.fault or not untouched:
            self.fault = (
                "the store's files were removed, replaced or written by another program; restart "
                "the server, from a backup if need be"
            )
            raise ServiceError(self.fault, StatusCode.DATA_LOSS)

    def _find_or_create(self, schema: str) -> None:
        """A new file appears whole and leaves a mark, so that a loss cannot pass for a start."""
        folder, mark = self.path.parent, self.path.with_suffix(".made")
        found = self.path.exists()
        if not self.path.stat().st_size if found else mark.exists() or self._files[1].exists():
            raise StartError(
                f"the store {self.path} is {'empty' if found else 'gone'}, and its units with it; "
                f"restore a backup, or remove {folder / 'units.*'} to start without units"
            )
        if not found:
            draft = self.path.with_suffix(".new")
            draft.unlink(missing_ok=True)
            draft.touch(PRIVATE)
            with _connect(draft) as db:
                db.executescript(schema)
            draft.replace(self.path)
            sync_folder(folder)
        mark.touch(PRIVATE)

    def _prepare(self, version: int) -> None:
        db = self._writer
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise StartError(
                f"{self.path} has schema version {found}, newer than this quickstudy's {version}"
            )
        if found < 1:
            raise StartError(f"{self.path} is another program's database, or an emptied store")
        for file in self.path.parent.glob(f"{self.path.name}*"):
            if file.stat().st_mode & 0o007:
                file.chmod(PRIVATE)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")  # an acknowledged call outlives a power cut too
        db.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
        db.execute("PRAGMA recursive_triggers = ON")  # or a replaced row would count twice
        if found < version:  # every earlier version's rows are read as they are
            db.execute(f"PRAGMA user_version = {version}")
        db.execute("SELECT 1 FROM sqlite_master").fetchall()  # which opens the log


def damaged(cause: object) -> ServiceError:
    return ServiceError(f"the store is damaged ({cause}); restore a backup", StatusCode.DATA_LOSS)


def unwritable(cause: object) -> ServiceError:
    message = f"the store cannot be written ({cause}); nothing was changed"
    return ServiceError(message, StatusCode.RESOURCE_EXHAUSTED)


def _connect(path: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False))
