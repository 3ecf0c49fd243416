"""Units: predicting with them, and changing them durably."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Condition, Lock, Semaphore
from typing import Any

import numpy as np
from grpc import StatusCode

from evolve import InputError, Model
from serve import limits
from serve.cache import Cache, Unit
from serve.errors import ServiceError
from serve.repository import Repository, Served, interface
from serve.store import Changes, Outcome, Receipt, Record, Store
from serve.wire import Array

log = logging.getLogger(__name__)

BLOCK = 4_096  # rows


class Units:
    """A change claims its units, learns, commits, and only then shows in the cache.

    Predictions claim nothing, except once for each unit after its model has been replaced.
    """

    def __init__(self, models: Repository, store: Store, window: int, cache_size: int) -> None:
        self.models, self.store, self.window = models, store, window
        self.cache = Cache(cache_size)
        self._claimed: set[tuple[str, str]] = set()
        self._released = Condition()
        # Held from reading a record to caching it, which could else undo a newer one's entry.
        self._filling = Lock()
        # More learners than cores would gain nothing and keep predictions from their turn.
        self._learners = Semaphore(max(2, os.cpu_count() or 2))

    def predict(self, served: Served, name: str, x: Array) -> tuple[Array, int]:
        """The outputs, and the revision of the unit that gave them. No name means no unit."""
        model = served.model
        limits.at_most(limits.ROWS, x.size // len(model.inputs), "rows")
        y, revision = self.predict_checked(served, name, model.check_inputs(x))
        return (y[0] if len(y) == 1 and x.ndim < 2 else y), revision

    def predict_checked(self, served: Served, name: str, rows: Array) -> tuple[Array, int]:
        model = served.model
        if not name:
            return _run(model, rows, None), 0
        unit = self.cache.get(served.name, name)
        if unit is None or unit.record.digest != model.digest:
            (unit,) = self.get(served, [name])
        if unit.bound is None:
            unit.bound = model.runtime.bind(_plastic(model, [unit])[0])
        return _run(model, rows, unit.bound), unit.record.outcome.revision

    def predict_fleet(self, served: Served, names: Sequence[str], x: Array) -> Array:
        return served.model.predict_each(x, _plastic(served.model, self.get(served, names)))

    def export(self, served: Served, name: str) -> bytes:
        (unit,) = self.get(served, (name,))
        return served.model.to_bytes(_plastic(served.model, [unit])[0])

    def get(self, served: Served, names: Sequence[str]) -> list[Unit]:
        """The units as they are under this version of the model."""
        units = [self.cache.get(served.name, name) or self._load(served, name) for name in names]
        digest = served.model.digest
        stale = {n for n, unit in zip(names, units, strict=True) if unit.record.digest != digest}
        if not stale:
            return units
        fresh = self._readapt(served, stale)
        return [fresh.get(name, unit) for name, unit in zip(names, units, strict=True)]

    def adapt(
        self,
        served: Served,
        rows: Mapping[str, Array],
        steps: int,
        receipt: Receipt | None = None,
        wanted: Callable[[], bool] = lambda: True,
    ) -> list[Outcome]:
        """Append each unit's rows to its window and learn from the window; all or none."""
        with self._claim(served, rows):
            if (outcomes := self.store.recall(receipt)) is not None:
                return outcomes
            changes = {}
            for name, new in rows.items():
                window = _appended(self.store.window(served.name, name), new, self.window)
                revision = self._revision(served, name) + 1
                with self._learners:
                    if not wanted():
                        raise ServiceError("the caller has gone", StatusCode.CANCELLED)
                    with naming(name, len(rows)):
                        record = _learnt(served.model, window, steps, revision, time.time())
                changes[name] = record, window.tobytes()
            self._commit(served, changes, receipt)
            return [record.outcome for record, _ in changes.values()]

    def reset(self, served: Served, name: str, receipt: Receipt | None) -> None:
        with self._claim(served, [name]):
            if self.store.recall(receipt) is None:
                revision = self._revision(served, name)
                record = _inherited(served.model, revision + 1, time.time())
                self._commit(served, {name: (record, b"")} if revision else {}, receipt)

    def delete(self, served: Served, name: str, receipt: Receipt | None) -> None:
        with self._claim(served, [name]):
            if self.store.recall(receipt) is None:
                if not self._revision(served, name):
                    raise unknown_unit(served, name)
                self._commit(served, {name: None}, receipt)

    def _revision(self, served: Served, name: str) -> int:
        record = self.store.record(served.name, name)
        return record.outcome.revision if record else 0

    def _load(self, served: Served, name: str) -> Unit:
        limits.check_name(name)
        with self._filling:
            unit = Unit(self.store.record(served.name, name) or _inherited(served.model))
            self.cache.put(served.name, name, unit)
        return unit

    def _readapt(self, served: Served, names: set[str]) -> dict[str, Unit]:
        """Learn again, from their windows, the units that another version of the model taught."""
        model, records, changes = served.model, {}, {}
        with self._claim(served, names):
            for name in names:
                record = self.store.record(served.name, name) or _inherited(model)
                if record.digest != model.digest:
                    *_, samples, steps, revision = record.outcome
                    window = self.store.window(served.name, name)
                    if samples:
                        # Writable, or Numba would compile the kernel again for a read-only array.
                        rows = np.frombuffer(bytearray(window), "<f8").reshape(samples, -1)
                        with naming(name, len(names)):
                            record = _learnt(model, rows, steps, revision, record.updated)
                    else:
                        record = _inherited(model, revision, record.updated)
                    changes[name] = record, window
                records[name] = record
            try:
                if changes:
                    self.store.commit(served.name, changes)
            except ServiceError as error:  # nothing is lost: the windows give the same again
                log.warning("re-adapted units were not stored: %s", error)
            return self._show(served, records)

    def _commit(self, served: Served, changes: Changes, receipt: Receipt | None) -> None:
        if interface(self.models.get(served.name).model) != interface(served.model):
            raise ServiceError("another model has taken this one's name", StatusCode.ABORTED)
        self.store.commit(served.name, changes, receipt)
        deleted = _inherited(served.model)
        self._show(served, {name: kept[0] if kept else deleted for name, kept in changes.items()})

    def _show(self, served: Served, records: Mapping[str, Record]) -> dict[str, Unit]:
        units = {name: Unit(record) for name, record in records.items()}
        with self._filling:
            for name, unit in units.items():
                self.cache.put(served.name, name, unit)
        return units

    @contextmanager
    def _claim(self, served: Served, names: Iterable[str]) -> Iterator[None]:
        """Wait until all of these units are free and take them at once, which cannot deadlock."""
        keys = {(served.name, name) for name in names}
        for _, name in keys:
            limits.check_name(name)
        with self._released:
            self._released.wait_for(lambda: self._claimed.isdisjoint(keys))
            self._claimed |= keys
        try:
            yield
        finally:
            with self._released:
                self._claimed -= keys
                self._released.notify_all()


@contextmanager
def naming(unit: str, units_in_call: int) -> Iterator[None]:
    """In a fleet call, say whose data is at fault."""
    try:
        yield
    except InputError as error:
        if units_in_call == 1:
            raise
        raise InputError(f"unit {unit[: limits.NAME_LENGTH]!r}: {error}") from None


def unknown_unit(served: Served, name: str) -> ServiceError:
    return ServiceError(f"model {served.name!r} has no unit {name!r}", StatusCode.NOT_FOUND)


def _run(model: Model, rows: Array, bound: Any) -> Array:
    """In blocks, or each layer's values for a million rows would be in memory at once."""
    if len(rows) <= BLOCK:
        return model.runtime.predict(rows, bound)
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK))
    return np.concatenate([model.runtime.predict(block, bound) for block in blocks])


def _appended(window: bytes, rows: Array, size: int) -> Array:
    earlier = np.frombuffer(window, "<f8").reshape(-1, rows.shape[1])
    return np.concatenate([earlier, rows[-size:]], dtype="<f8")[-size:]


def _learnt(model: Model, window: Array, steps: int, revision: int, updated: float) -> Record:
    plastic, done = model.learn(window, steps)
    outcome = Outcome(done.loss_before, done.loss_after, done.samples, done.steps, revision)
    return Record(outcome, updated, model.digest, plastic.tobytes())


def _inherited(model: Model, revision: int = 0, updated: float = 0.0) -> Record:
    return Record(Outcome(revision=revision), updated, model.digest, model.plastic.tobytes())


def _plastic(model: Model, units: Sequence[Unit]) -> Array:
    """A row of plastic weights for each unit."""
    joined = bytearray().join([unit.record.plastic for unit in units])
    return np.frombuffer(joined, model.plastic.dtype).reshape(len(units), model.plastic.size)
