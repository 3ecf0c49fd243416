"""The client's connection: credentials, deadlines and retries."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from evolve import InputError
from serve import limits
from serve.address import Address
from serve.duplex import Duplex
from serve.errors import ServiceError, error_of
from serve.wire import SERVICE

File = str | os.PathLike[str]

OPTIONS = {
    "grpc.enable_channelz": 0,
    "grpc.max_send_message_length": limits.MESSAGE_BYTES,
    "grpc.max_receive_message_length": -1,
    "grpc.enable_retries": 0,  # `Channel.call` does that
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    # Pings find out that the server has gone silent, and keep proxies from dropping an idle line.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}


class Channel:
    def __init__(
        self,
        address: str,
        *,
        tls: bool,
        ca: File | None,
        cert: File | None,
        key: File | None,
        token: str | None,
        shard: str | None,
        timeout: float,
        retry_for: float,
    ) -> None:
        target = Address.parse(address)
        encrypted = bool(tls or ca or cert)
        if bool(cert) != bool(key):
            raise InputError("cert and key go together")
        if token and not (encrypted or target.is_loopback):
            raise InputError(f"refusing to send a token to {target} in the clear; give tls or ca")
        headers = [("authorization", f"Bearer {token.strip()}")] if token else []
        headers += [("quickstudy-shard", quote(shard))] if shard else []
        self._headers = tuple(headers) or None
        self._timeout, self._retry_for = timeout, retry_for
        # A proxy named in the environment must not take a call to this machine elsewhere.
        options = [*OPTIONS.items(), ("grpc.enable_http_proxy", int(not target.is_loopback))]
        if encrypted:
            pems = (Path(file).read_bytes() if file else None for file in (ca, key, cert))
            self._grpc = grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)
        else:
            self._grpc = grpc.insecure_channel(address, options)
        self._streams: WeakSet[Duplex] = WeakSet()
        self._control: Any = self._grpc.stream_stream(f"/{SERVICE.full_name}/Control")
        self._calls: dict[str, Any] = {
            method.name: self._grpc.unary_unary(
                f"/{SERVICE.full_name}/{method.name}",
                response_deserializer=GetMessageClass(method.output_type).FromString,
            )
            for method in SERVICE.methods
        }
        self._closed = False

    def call(self, method: str, request: Message) -> Any:
        """Repeat the same request, and so the same request id, while the server is unavailable."""
        return self.retry(partial(self._attempt, method, request.SerializeToString()))

    def retry(self, attempt: Callable[[], Any]) -> Any:
        give_up = None
        while True:
            try:
                return attempt()
            except ServiceError as error:
                give_up = give_up or time.monotonic() + self._retry_for
                if error.code is not grpc.StatusCode.UNAVAILABLE or time.monotonic() >= give_up:
                    raise
            time.sleep(0.05)

    def control(self) -> Duplex:
        self._check_open()
        call = Duplex(partial(self._control, metadata=self._headers), self._timeout)
        self._streams.add(call)
        return call

    def close(self) -> None:
        self._closed = True
        for call in list(self._streams):
            call.cancel()
        self._grpc.close()

    def _attempt(self, method: str, message: bytes) -> Any:
        self._check_open()
        try:
            return self._calls[method](message, self._timeout, self._headers)
        except grpc.RpcError as error:
            raise error_of(error.code(), error.details() or "") from None

    def _check_open(self) -> None:
        if self._closed:
            raise ServiceError("the client was closed", grpc.StatusCode.CANCELLED)
