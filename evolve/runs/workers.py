"""Where work runs: on local threads or on a Dask cluster, behind one `Executor`."""

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from warnings import catch_warnings, filterwarnings

from evolve.errors import RunError

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """`share` gives the argument by which tasks get a large object without its being sent again."""

    executor: Executor
    count: int
    share: Callable[[Any], Any]
    remote: bool


@contextmanager
def open_workers(threads: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """The cluster at `scheduler`, or else `threads` threads: by default, one per usable core."""
    if scheduler:
        with _cluster(scheduler) as workers:
            yield workers
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = threads or cores or 1
    executor = ThreadPoolExecutor(count)
    try:
        yield Workers(executor, count, lambda value: value, remote=False)
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise RunError(
            "a scheduler needs Dask: install quickstudy with its cluster extra"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    @cache
    def share(value: Any) -> Any:
        # Scattered data would die with its worker; the scheduler can run a task again.
        return client.submit(pickle.loads, pickle.dumps(value), pure=False)

    with client, catch_warnings():
        filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise RunError(f"the Dask scheduler at {address} has no workers") from None
        count = sum(client.nthreads().values())
        yield Workers(client.get_executor(pure=False), count, share, remote=True)
