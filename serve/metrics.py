"""Prometheus metrics. No label holds anything that a client chose."""

import socket
from collections.abc import Callable
from contextlib import suppress
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

import grpc
import prometheus_client as prometheus

from serve.address import Address
from serve.errors import StartError
from serve.security import Security

BUCKETS = (25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.05, 0.25, 1.0, 10.0)
PEER_SECONDS = 10  # of silence, after which a connection is dropped


class _Http(ThreadingTCPServer):
    """The library's server shakes hands as it accepts, where one silent peer holds up all."""

    daemon_threads, allow_reuse_address, request_queue_size = True, True, 1_024

    def __init__(self, address: Address, handler: Any, security: Security) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self._tls = security.tls_context()
        super().__init__(address, handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(PEER_SECONDS)
        with (
            suppress(OSError),
            (
                self._tls.wrap_socket(request, server_side=True) if self._tls else request
            ) as connection,
        ):
            super().finish_request(connection, client_address)


class Metrics:
    def __init__(self, address: Address, security: Security) -> None:
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._seconds = prometheus.Histogram(
            "quickstudy_call_seconds",
            "Time to answer a call, or one message of a stream",
            ["method", "code"],
            buckets=BUCKETS,
            registry=self._registry,
        )
        try:
            self._http = _Http(address, prometheus.MetricsHandler.factory(self._registry), security)
        except OSError as error:
            raise StartError(f"cannot serve metrics on {address}: {error.strerror}") from None
        self.address = address._replace(port=self._http.server_address[1])
        Thread(target=self._http.serve_forever, name="metrics", daemon=True).start()

    def observe(self, method: str, code: grpc.StatusCode, seconds: float) -> None:
        self._seconds.labels(method, code.name).observe(seconds)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"quickstudy_{name}", meaning, registry=self._registry).set_function(read)

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
