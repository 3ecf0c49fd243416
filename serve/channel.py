"""The client's connection: credentials, deadlines and retries."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from evolve import InputError
from serve import limits
from serve.address import Address
from serve.errors import error_of
from serve.v1 import quickstudy_pb2 as pb
from serve.v1.quickstudy_pb2_grpc import QuickstudyStub

File = str | os.PathLike[str]

OPTIONS = {
    "grpc.max_send_message_length": limits.MESSAGE_BYTES,
    "grpc.max_receive_message_length": -1,
    "grpc.enable_retries": 0,  # `Channel.call` does that
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    # A stream has no deadline, so pings find out that the server has gone silent.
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
        self._stub = QuickstudyStub(self._grpc)

    def call(self, method: str, request: object) -> Any:
        """Repeat the same request, and so the same request id, while the server is unavailable."""
        send, give_up = getattr(self._stub, method), None
        while True:
            try:
                return send(request, self._timeout, self._headers)
            except grpc.RpcError as error:
                give_up = give_up or time.monotonic() + self._retry_for
                if error.code() is not grpc.StatusCode.UNAVAILABLE or time.monotonic() >= give_up:
                    raise error_of(error) from None
            time.sleep(0.05)

    def control(self, requests: Iterator[pb.ControlRequest]) -> Any:
        return self._stub.Control(requests, metadata=self._headers)

    def close(self) -> None:
        self._grpc.close()
