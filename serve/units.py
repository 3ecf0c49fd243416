"""Units as predictions need them: in memory, and adapted under the model now served."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from threading import Lock

import numpy as np
from grpc import ServicerContext, StatusCode

from evolve import Model, advance
from serve import limits, records
from serve.ahead import Ahead
from serve.cache import Cache, Unit
from serve.cancellation import Cancellation
from serve.errors import ServiceError
from serve.repository import Repository, Served
from serve.scheduling import Cores
from serve.store import Outcome, Record, Store
from serve.wire import Array

log = logging.getLogger(__name__)

BLOCK = 4_096  # rows in one run of ONNX Runtime
REFRESHED = 200  # units in one commit, so that an interrupted call has not worked in vain


class Units:
    """No prediction waits for another unit's work, or for a commit."""

    def __init__(self, models: Repository, store: Store, cache_size: int) -> None:
        self.models, self.store, self.cache, self.cores = models, store, Cache(cache_size), Cores()
        # Held from reading a record to caching it, which could else undo a newer one's entry.
        self._filling = Lock()

    def predict(
        self,
        served: Served,
        name: str,
        x: Array,
        context: ServicerContext,
        ahead: Ahead | None = None,
    ) -> tuple[Array, int]:
        """The outputs, and the revision of the unit that gave them. No name means no unit."""
        model = served.model
        limits.at_most(limits.ROWS, x.size // len(model.inputs), "rows")
        y, revision = self.predict_checked(served, name, model.check_inputs(x), context, ahead)
        return (y[0] if len(y) == 1 and x.ndim < 2 else y), revision

    def predict_checked(
        self,
        served: Served,
        name: str,
        rows: Array,
        context: ServicerContext,
        ahead: Ahead | None = None,
    ) -> tuple[Array, int]:
        model = served.model
        if not name:
            return _run(model, rows, None), 0
        unit = self.cache.get(served.name, name)
        if unit is None or unit.record.digest != model.digest:
            (unit,) = self.get(served, [name], context)
        if ahead:
            return model.predict(rows, ahead.genes(model, unit)), unit.record.outcome.revision
        if unit.bound is None:
            unit.bound = model.runtime.bind(model.unpack(unit.record.plastic))
        return _run(model, rows, unit.bound), unit.record.outcome.revision

    def get(self, served: Served, names: Sequence[str], context: ServicerContext) -> list[Unit]:
        """The units as they are under this version of the model."""
        units = [self.cache.get(served.name, name) or self._load(served, name) for name in names]
        digest = served.model.digest
        stale = {n: u for n, u in zip(names, units, strict=True) if u.record.digest != digest}
        if not stale:
            return units
        fresh = self._readapt(served, stale, Cancellation(context))
        return [fresh.get(name, unit) for name, unit in zip(names, units, strict=True)]

    def show(
        self, served: Served, committed: Mapping[str, Record], stream: object, confirmed: int
    ) -> None:
        with self._filling:
            for name, record in committed.items():
                self.cache.put(served.name, name, Unit(record, None, stream, confirmed))

    def _load(self, served: Served, name: str) -> Unit:
        limits.check_name(name)
        with self._filling:
            unit = Unit(self.store.record(served.name, name) or records.inherited(served.model))
            self.cache.put(served.name, name, unit)
        return unit

    def _readapt(
        self, served: Served, stale: Mapping[str, Unit], cancellation: Cancellation
    ) -> dict[str, Unit]:
        """Learn again from the windows. Nothing is locked: a change that comes meanwhile wins."""
        fresh, unstored = {}, []
        try:
            for name, unit in stale.items():
                old, window = self.store.unit(served.name, name)
                new = old or records.inherited(served.model)
                if old and old.digest != served.model.digest:
                    new = self._relearn(
                        served.model, name, old, window, len(stale) > 1, cancellation
                    )
                fresh[name] = Unit(new)
                if self.models.served.get(served.name) is served:
                    self.cache.replace(served.name, name, unit, fresh[name])
                    unstored += [(name, old, new)] if old and new is not old else []
                if len(unstored) == REFRESHED:
                    self._refresh(served, unstored)
        finally:
            self._refresh(served, unstored)
        return fresh

    def _relearn(
        self,
        model: Model,
        name: str,
        old: Record,
        window: bytes | None,
        queue: bool,
        cancellation: Cancellation,
    ) -> Record:
        samples, steps = old.outcome.samples, old.outcome.steps
        revision = records.revision_under(model, old)
        new = records.inherited(model, revision, old.updated)
        try:
            state = records.to_state(model, name, old, window)
        except ServiceError as error:  # one unit's loss must not fail a fleet's call
            outcome = Outcome(
                0.0, 0.0, samples, steps, revision, "unexplained", str(error), samples
            )
            new = new._replace(outcome=outcome)
        else:
            if samples:
                # One unit alone may be a control loop's, which must not queue behind a fleet.
                with (
                    self.cores.turn(model, samples, steps, cancellation) if queue else nullcontext()
                ):
                    state = advance(
                        model.adapter, state, state.rows[:0], steps, samples, cancellation.flag
                    )
                cancellation.check()
                new = records.to_record(model, state, revision, old.updated)
        return new._replace(window_crc=old.window_crc, capacity=old.capacity)

    def _refresh(self, served: Served, changes: list[tuple[str, Record, Record]]) -> None:
        try:
            if changes:
                self.store.refresh(served.name, changes)
        except ServiceError as error:  # nothing is lost: the windows give the same again
            log.debug("re-adapted units were not stored: %s", error)
        changes.clear()


def unknown_unit(served: Served, name: str) -> ServiceError:
    return ServiceError(f"model {served.name!r} has no unit {name!r}", StatusCode.NOT_FOUND)


def _run(model: Model, rows: Array, bound: dict[str, Array] | None) -> Array:
    """In blocks, or each layer's values for a million rows would be in memory at once."""
    if len(rows) <= BLOCK:
        return model.runtime.predict(rows, bound)
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK))
    return np.concatenate([model.runtime.predict(block, bound) for block in blocks])
