"""A bidirectional call in lock step, with a deadline for each step."""

from collections.abc import Callable, Iterator
from math import inf
from queue import SimpleQueue
from threading import Event, Thread
from time import monotonic
from typing import Any
from weakref import finalize

import grpc

from serve.errors import ServiceError, error_of


class Duplex:
    def __init__(self, start: Callable[[Iterator[bytes]], Any], timeout: float) -> None:
        self._call = _Watched(start, timeout)
        finalize(self, self._call.end, grpc.StatusCode.CANCELLED, "the stream was dropped")

    def exchange(self, message: bytes | None) -> bytes | None:
        """Send a message, or with None the end of them, and wait for the answer.

        Returns None if the call has ended well instead, and raises if it has ended badly.
        """
        call, answer = self._call, None
        call.deadline = monotonic() + call.timeout
        try:
            call.outbox.put(message)
            answer = next(call.answers, None)
        except grpc.RpcError as error:
            raise call.cause or error_of(error.code(), error.details() or "") from None
        finally:  # also after Ctrl-C, so that no step can get an earlier one's answer
            call.deadline = inf
            if answer is None:
                self.cancel()
        return answer

    def cancel(self) -> None:
        """End the call, from any thread."""
        self._call.end(grpc.StatusCode.CANCELLED, "the client was closed")


class _Watched:
    """gRPC has a deadline only for a whole call, so a thread watches over each step's."""

    def __init__(self, start: Callable[[Iterator[bytes]], Any], timeout: float) -> None:
        self.outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self.answers = start(iter(self.outbox.get, None))
        self.timeout, self.deadline = timeout, inf
        self.cause: ServiceError | None = None
        self._ended = Event()
        Thread(target=self._watch, name="deadline", daemon=True).start()

    def end(self, code: grpc.StatusCode, why: str) -> None:
        if not self.answers.done():
            self.cause = self.cause or ServiceError(why, code)
            self.answers.cancel()
        self.outbox.put(None)
        self._ended.set()

    def _watch(self) -> None:
        # A step that begins while this sleeps is due no sooner than it wakes.
        while not self._ended.wait(min(self.deadline - monotonic(), self.timeout, 3_600)):
            if monotonic() >= self.deadline:
                self.end(grpc.StatusCode.DEADLINE_EXCEEDED, f"no answer within {self.timeout:g} s")
