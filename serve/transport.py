"""Calls on a grpcio channel, driven by the calling thread alone.

grpcio's public streams pass each message through two helper threads, which is a quarter of a
control step, and its bookkeeping is a tenth of a unary call. This uses the layer under them, as
grpcio's own blocking calls do. No other module touches that layer.
"""

import time
from threading import RLock
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from serve.errors import error_of

Headers = tuple[tuple[str, str], ...] | None

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_FLAGS = cygrpc.PropagationConstants.GRPC_PROPAGATE_DEFAULTS
_STEP, _STATUS = "step", "status"


def unary(channel: Any, method: bytes, headers: Headers, message: bytes, timeout: float) -> bytes:
    receive, status = cygrpc.ReceiveMessageOperation(0), cygrpc.ReceiveStatusOnClientOperation(0)
    batch = (
        cygrpc.SendInitialMetadataOperation(headers, 0),
        cygrpc.SendMessageOperation(message, 0),
        cygrpc.SendCloseFromClientOperation(0),
        cygrpc.ReceiveInitialMetadataOperation(0),
        receive,
        status,
    )
    channel._channel.segregated_call(
        _FLAGS, method, None, time.time() + timeout, headers, None, ((batch, None),)
    ).next_event()
    if status.code() != cygrpc.StatusCode.ok:
        raise error_of(*_read(status))
    answer: bytes = receive.message()
    return answer


class Duplex:
    """A bidirectional call in lock step."""

    def __init__(self, channel: Any, method: bytes, headers: Headers) -> None:
        self._due = 0  # batches not yet collected; at 0, grpcio has freed the call
        self._lock = RLock()
        self._status = (grpc.StatusCode.CANCELLED, "the call was interrupted")
        opening = (cygrpc.SendInitialMetadataOperation(headers, 0),)
        ending = (
            cygrpc.ReceiveInitialMetadataOperation(0),
            cygrpc.ReceiveStatusOnClientOperation(0),
        )
        self._call = channel._channel.segregated_call(
            _FLAGS, method, None, None, headers, None, ((opening, None), (ending, _STATUS))
        )
        self._due = 2

    def exchange(self, message: bytes | None) -> bytes | None:
        """Send a message, or with None the end of them, and wait for the answer.

        Returns None if the call has ended well instead, and raises if it has ended badly.
        """
        with self._lock:
            try:
                answer = self._step(message) if self._due else None
                while answer is None and self._due:
                    self._collect()
            except BaseException:  # such as Ctrl-C, after which grpcio may have freed the call
                self._due = 0
                self._call.cancel(cygrpc.StatusCode.cancelled, "the call was interrupted")
                raise
            if answer is None and self._status[0] is not grpc.StatusCode.OK:
                raise error_of(*self._status)
            return answer

    def cancel(self) -> None:
        """End the call, from any thread. This must come before its channel is closed."""
        if self._due:
            self._call.cancel(cygrpc.StatusCode.cancelled, "the client was closed")
        with self._lock:
            due, self._due = self._due, 0
            for _ in range(due):
                self._call.next_event()

    __del__ = cancel

    def _step(self, message: bytes | None) -> bytes | None:
        send = (
            cygrpc.SendCloseFromClientOperation(0)
            if message is None
            else cygrpc.SendMessageOperation(message, 0)
        )
        receive = cygrpc.ReceiveMessageOperation(0)
        self._call.operate((send, receive), _STEP)
        self._due += 1
        while self._collect() != _STEP:
            pass
        answer: bytes | None = receive.message()
        return answer

    def _collect(self) -> object:
        event = self._call.next_event()
        self._due -= 1
        if event.tag == _STATUS:
            self._status = _read(event.batch_operations[1])
        return event.tag


def _read(status: Any) -> tuple[grpc.StatusCode, str]:
    return _CODES.get(status.code(), grpc.StatusCode.UNKNOWN), status.details()
