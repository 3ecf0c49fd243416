"""Whose turn it is: at a unit, and on the cores. A wait ends when its caller has gone."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Condition, Semaphore

from evolve import WINDOW, Model
from serve.cancellation import Cancellation

POLL_SECONDS = 0.1
BRIEF = 2e7  # weights × rows × steps: some milliseconds


class Cores:
    """More long adaptations than cores would gain nothing, and keep predictions from their turn.
    Brief ones do not queue behind them."""

    def __init__(self) -> None:
        count = max(2, os.cpu_count() or 2)
        self._brief, self._long = Semaphore(count), Semaphore(count)

    @contextmanager
    def turn(
        self, model: Model, rows: int, steps: int, cancellation: Cancellation
    ) -> Iterator[None]:
        """Raises if the work inside was cut short."""
        brief = model.weights * max(rows, WINDOW) * steps <= BRIEF
        slots = self._brief if brief else self._long
        cancellation.check()
        while not slots.acquire(timeout=POLL_SECONDS):
            cancellation.check()
        try:
            yield
        finally:
            slots.release()
        cancellation.check()


class Claims:
    """One change at a time to each unit."""

    def __init__(self) -> None:
        self._claimed: set[tuple[str, str]] = set()
        self._released = Condition()

    @contextmanager
    def hold(self, model: str, names: Iterable[str], cancellation: Cancellation) -> Iterator[None]:
        """Wait until all of these units are free and take them at once, which cannot deadlock."""
        keys = {(model, name) for name in names}
        with self._released:
            while not self._claimed.isdisjoint(keys):
                cancellation.check()
                self._released.wait(POLL_SECONDS)
            self._claimed |= keys
        try:
            yield
        finally:
            with self._released:
                self._claimed -= keys
                self._released.notify_all()
