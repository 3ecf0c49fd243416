"""Learning beside a control stream, so that no action waits for it."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from threading import Condition, Thread
from typing import NamedTuple

from evolve import MAX_WINDOW, InputError
from serve.errors import status_of
from serve.wire import Array

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One piece of a stream's experience. They are numbered from 0, over all of its calls."""

    number: int
    rows: Array


class Progress(NamedTuple):
    """How many entries are stored or have failed, and the status of the first failure."""

    confirmed: int = 0
    code: int = 0
    message: str = ""


class InFlight:
    """Hands entries to `learn` on a thread of its own. Those that arrive meanwhile go in one batch.

    A unit depends on its window alone, so the batching does not change what it ends up as.
    """

    def __init__(self, learn: Callable[[Sequence[Entry], Progress], Progress], first: int) -> None:
        self.progress = Progress(first)
        self._learn, self.offered = learn, first
        self._waiting: deque[Entry] = deque()
        self._rows, self._open, self._busy = 0, True, False
        self._changed = Condition()
        self._thread: Thread | None = None

    def offer(self, rows: Callable[[], Array]) -> None:
        """Bad experience must not end a descent, so it is only noted."""
        number, self.offered = self.offered, self.offered + 1
        try:
            entry = Entry(number, rows())
        except Exception as error:
            self._fail(error)
            with self._changed:
                if not (self._busy or self._waiting):
                    self.progress = self.progress._replace(confirmed=self.offered)
            return
        with self._changed:
            self._waiting.append(entry)
            self._rows += len(entry.rows)
            while self._rows - len(self._waiting[0].rows) >= MAX_WINDOW:  # beyond every window
                self._rows -= len(self._waiting.popleft().rows)
            self._changed.notify()
        if self._thread is None:
            self._thread = Thread(target=self._work, name="learner")
            self._thread.start()

    def finish(self) -> None:
        """Return once every entry has been dealt with."""
        with self._changed:
            self._open = False
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.wait_for(lambda: self._waiting or not self._open)
                entries, self._rows, self._busy = list(self._waiting), 0, True
                self._waiting.clear()
            if not entries:
                return
            self._attempt(entries)

    def _attempt(self, entries: Sequence[Entry]) -> None:
        try:
            done = self._learn(entries, self.progress)
        except Exception as error:
            if isinstance(error, InputError) and len(entries) > 1:  # spare the sound ones
                self._attempt(entries[: len(entries) // 2])
                self._attempt(entries[len(entries) // 2 :])
                return
            self._fail(error)
            done = Progress(entries[-1].number + 1)
        with self._changed:
            self.progress = (done if done.message else self.progress)._replace(
                confirmed=max(done.confirmed, self.progress.confirmed)
            )

    def _fail(self, error: Exception) -> None:
        code, message = status_of(error)
        with self._changed:
            if not self.progress.message:
                self.progress = self.progress._replace(code=code.value[0], message=message)
                log.warning("learning in flight failed: %.600r", error)
