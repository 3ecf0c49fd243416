"""Changing units durably. A change claims its units, learns, commits, and only then shows."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from grpc import StatusCode

from evolve import InputError, advance
from serve import limits, records
from serve.cancellation import Cancellation, Cancelled
from serve.errors import ServiceError
from serve.in_flight import Entry, Progress
from serve.repository import Served, interface
from serve.scheduling import Claims
from serve.store import Batch, Outcome, Receipt
from serve.units import Units, unknown_unit
from serve.wire import Array


class Changes:
    def __init__(self, units: Units, window: int) -> None:
        self._units, self._store, self.window, self._claims = units, units.store, window, Claims()

    def adapt(
        self,
        served: Served,
        rows: Mapping[str, Array],
        steps: int,
        receipt: Receipt | None,
        cancellation: Cancellation,
    ) -> list[Outcome]:
        """Append each unit's rows to its window and learn from the window; all or none."""
        with self._changing(served, rows, cancellation) as batch:
            if (answer := self._store.recall(receipt)) is not None:
                return [Outcome(*fields) for fields in answer]
            for name, new in rows.items():
                with naming(name, len(rows)):
                    self._learn(served, name, new, steps, batch, cancellation)
            outcomes = [record.outcome for record in batch.records.values()]
            self._commit(served, batch, receipt, outcomes, cancellation.check)
            return outcomes

    def follow(
        self,
        served: Served,
        name: str,
        entries: Sequence[Entry],
        steps: int,
        receipt: Receipt | None,
        progress: Progress,
        stream: object,
        cancellation: Cancellation,
    ) -> Progress:
        """Learn those of a stream's entries that no earlier call of that stream has stored.

        Once the stream has ended, rows that are slow to learn are only stored, to be learnt at the
        unit's next use.
        """
        uncancelled = Cancellation()
        cancellation = uncancelled if served.model.adapter.recursive else cancellation
        with self._changing(served, [name], uncancelled) as batch:
            stored = Progress(*self._store.recall(receipt) or ())
            progress = (stored if stored.message else progress)._replace(
                confirmed=max(stored.confirmed, entries[-1].number + 1)
            )
            if parts := [entry.rows for entry in entries if entry.number >= stored.confirmed]:
                rows = np.concatenate(parts)
                try:
                    self._learn(served, name, rows, steps, batch, cancellation)
                except Cancelled:
                    self._learn(served, name, rows, 0, batch, uncancelled)
                    record = batch.records[name]
                    unlearnt = record.outcome._replace(
                        steps=steps, revision=record.outcome.revision - 1
                    )
                    batch.records[name] = record._replace(outcome=unlearnt, digest="")
                self._commit(
                    served, batch, receipt, progress, stream=stream, confirmed=progress.confirmed
                )
            return progress

    def reset(
        self, served: Served, name: str, receipt: Receipt | None, cancellation: Cancellation
    ) -> None:
        with self._changing(served, [name], cancellation) as batch:
            if self._store.recall(receipt) is None:
                if old := self._store.record(served.name, name):
                    revision = records.revision_under(served.model, old) + 1
                    batch.put(name, records.inherited(served.model, revision, time.time()), b"")
                self._commit(served, batch, receipt, [], cancellation.check)

    def delete(
        self, served: Served, name: str, receipt: Receipt | None, cancellation: Cancellation
    ) -> None:
        with self._changing(served, [name], cancellation) as batch:
            if self._store.recall(receipt) is None:
                if not self._store.has(served.name, name):
                    raise unknown_unit(served, name)
                batch.deleted.append(name)
                self._commit(served, batch, receipt, [])

    @contextmanager
    def _changing(
        self, served: Served, names: Collection[str], cancellation: Cancellation
    ) -> Iterator[Batch]:
        for name in names:
            limits.check_name(name)
        with self._claims.hold(served.name, names, cancellation), self._store.batch() as batch:
            yield batch

    def _learn(
        self,
        served: Served,
        name: str,
        rows: Array,
        steps: int,
        batch: Batch,
        cancellation: Cancellation,
    ) -> None:
        model, (old, window) = served.model, self._store.unit(served.name, name)
        state = records.to_state(model, name, old, window)
        samples = min(len(state.rows) + len(rows), self.window)
        with self._units.cores.turn(model, samples, steps, cancellation):
            state = advance(model.adapter, state, rows, steps, self.window, cancellation.flag)
        record = records.to_record(
            model, state, records.revision_under(model, old) + 1, time.time()
        )
        batch.put(name, record, records.window_of(state))

    def _commit(
        self,
        served: Served,
        batch: Batch,
        receipt: Receipt | None,
        answer: object,
        go_on: Callable[[], None] = lambda: None,
        stream: object = None,
        confirmed: int = 0,
    ) -> None:
        if interface(self._units.models.get(served.name).model) != interface(served.model):
            raise ServiceError("another model has taken this one's name", StatusCode.ABORTED)
        self._store.commit(served.name, batch, receipt, answer, go_on)
        deleted = dict.fromkeys(batch.deleted, records.inherited(served.model))
        self._units.show(served, batch.records | deleted, stream, confirmed)


@contextmanager
def naming(unit: str, units_in_call: int) -> Iterator[None]:
    """In a fleet call, say whose data is at fault."""
    try:
        yield
    except InputError as error:
        if units_in_call == 1:
            raise
        raise InputError(f"unit {unit[: limits.NAME_LENGTH]!r}: {error}") from None
