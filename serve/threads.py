"""The threads that calls run on."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

Inbox = SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]] | None]

SPARE = 32  # idle threads that are kept


class Threads(Executor):
    """Gives each call the thread that finished last, or a new one; gRPC limits their number.

    ThreadPoolExecutor keeps every thread and uses them in turn. After a burst of streams, that
    doubles a call's latency for good and leaves freed memory in each thread's heap.
    """

    def __init__(self) -> None:
        self._all: dict[Inbox, Thread] = {}
        self._idle: list[Inbox] = []

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        """For one thread to call, as gRPC's server does."""
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            self._all[inbox] = Thread(target=self._work, args=[inbox], name="call", daemon=True)
            self._all[inbox].start()
        future: Future[Any] = Future()
        inbox.put((future, call, arguments))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for inbox, thread in self._all.copy().items():
            inbox.put(None)
            thread.join()

    def _work(self, inbox: Inbox) -> None:
        while job := inbox.get():
            future, call, arguments = job
            try:
                future.set_result(call(*arguments))
            except Exception as error:
                future.set_exception(error)
            del job, future, call, arguments  # or an idle thread would keep its last request
            if len(self._idle) >= SPARE:
                break
            self._idle.append(inbox)
        del self._all[inbox]
