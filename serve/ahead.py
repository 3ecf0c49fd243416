"""A stream's unit as it will be, once all that the stream has brought is stored.

Where a row takes microseconds to learn, an action need not wait for the disk to profit from it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from evolve import InputError, Model, UnitState, advance
from serve.cache import Unit
from serve.errors import ServiceError
from serve.in_flight import Entry
from serve.wire import Array


class Ahead:
    def __init__(self) -> None:
        self._unstored: deque[Entry] = deque()
        self._on: Unit | None = None  # the stored unit on which `_state` is built
        self._state: UnitState
        self._applied = 0  # the number of the first entry that it lacks

    def add(self, experience: Sequence[Callable[[], Array]], first: int, confirmed: int) -> None:
        """Entries from number `first` on. Those before `confirmed` are stored, or have failed."""
        for number, rows in enumerate(experience, first):
            with suppress(InputError, ServiceError):  # `InFlight` reports it
                self._unstored.append(Entry(number, rows()))
        self._drop(confirmed)

    def genes(self, model: Model, unit: Unit) -> Array:
        """`unit` is the stored one, so any other caller's change counts at once."""
        if unit is not self._on:
            self._drop(unit.confirmed if unit.stream is self else 0)
            genes, self._on, self._applied = model.unpack(unit.record.plastic), unit, 0
            self._state = UnitState.inherited(model.adapter)._replace(genes=genes)
        if new := [entry.rows for entry in self._unstored if entry.number >= self._applied]:
            self._state = advance(model.adapter, self._state, np.concatenate(new), 0, window=1)
            self._applied = self._unstored[-1].number + 1
        return self._state.genes

    def _drop(self, confirmed: int) -> None:
        while self._unstored and self._unstored[0].number < confirmed:
            self._unstored.popleft()
