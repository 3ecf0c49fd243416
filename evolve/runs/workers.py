"""Where work runs: on local threads or on a Dask cluster, whose workers may come and go."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from evolve.errors import RunError, describe

PATIENCE = 2.0  # seconds of silence before we look whether any worker is left
ATTEMPTS = 8  # times that a task is sent; one that keeps losing its workers is what kills them


class Workers(Protocol):
    remote: bool

    def submit(self, call: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
        """Start `call(*arguments)`. The first argument is large, and the same in many calls."""

    def count(self) -> int:
        """How many tasks can run at once, just now; at least 1."""

    def is_empty(self) -> bool: ...

    def lost(self, error: BaseException) -> bool:
        """Whether a task failed only because its workers went away."""


class _Threads(ThreadPoolExecutor):
    remote = False

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._count = threads

    def count(self) -> int:
        return self._count

    def is_empty(self) -> bool:
        return False

    def lost(self, error: BaseException) -> bool:
        return False


@contextmanager
def open_workers(threads: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """The cluster at `scheduler`, or else `threads` threads: by default, one per usable core."""
    if scheduler:
        try:
            from evolve.runs.cluster import connect
        except ImportError:
            message = "a scheduler needs Dask: install quickstudy with its cluster extra"
            raise RunError(message) from None
        with connect(scheduler) as workers:
            yield workers
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = _Threads(threads or cores or 1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class _Task(NamedTuple):
    key: int
    call: tuple[Any, ...]
    attempts: int


class Tasks:
    """The work under way. Work that is lost with its workers is sent again."""

    def __init__(
        self, workers: Workers, tell: Callable[[str], None], stopped: Callable[[], bool]
    ) -> None:
        self.workers, self._tell, self._stopped = workers, tell, stopped
        self._running: dict[Future[Any], _Task] = {}

    def __len__(self) -> int:
        return len(self._running)

    def submit(self, key: int, *call: Any, attempts: int = 1) -> None:
        self._running[self.workers.submit(*call)] = _Task(key, call, attempts)

    def next(self) -> tuple[int, Any]:
        """The key and result of a task that has ended."""
        told = False
        while True:
            for future in wait(self._running, PATIENCE, FIRST_COMPLETED).done:
                key, call, attempts = self._running.pop(future)
                try:
                    return key, future.result()
                except Exception as error:
                    if attempts == ATTEMPTS or not self.workers.lost(error):
                        raise RunError(f"a worker failed: {describe(error)}") from error
                self.submit(key, *call, attempts=attempts + 1)
            if self.workers.is_empty():
                if self._stopped():
                    raise RunError("the cluster has no workers")
                if not told:
                    self._tell("The cluster has no workers. Waiting for one.")
                told = True
