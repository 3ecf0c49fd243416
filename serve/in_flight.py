"""Learning beside a control stream, so that no action waits for it."""

import logging
from collections.abc import Callable
from threading import Condition, Thread

import numpy as np

from serve.wire import Array

log = logging.getLogger(__name__)


class Learner:
    """Hands rows to `adapt` on a thread of its own. Rows that arrive meanwhile go in one batch.

    A unit depends on its window alone, so the batching does not change what it ends up as.
    """

    def __init__(self, adapt: Callable[[Array], object], window: int) -> None:
        self.failure: Exception | None = None  # the first
        self._adapt, self._window = adapt, window
        self._waiting: Array | None = None
        self._open = True
        self._changed = Condition()
        self._thread: Thread | None = None

    def offer(self, rows: Array) -> None:
        with self._changed:
            earlier = [] if self._waiting is None else [self._waiting]
            self._waiting = np.concatenate([*earlier, rows[-self._window :]])[-self._window :]
            self._changed.notify()
        if self._thread is None:
            self._thread = Thread(target=self._work, name="learner")
            self._thread.start()

    def fail(self, error: Exception) -> None:
        if self.failure is None:
            self.failure = error
            log.warning("learning in flight failed: %.600r", error)

    def finish(self) -> None:
        """Return once every row offered has been dealt with."""
        with self._changed:
            self._open = False
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting is not None or not self._open)
                rows, self._waiting = self._waiting, None
            if rows is None:
                return
            try:
                self._adapt(rows)
            except Exception as error:
                self.fail(error)
