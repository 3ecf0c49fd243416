"""Prometheus metrics. No label holds anything that a client chose."""

from collections.abc import Callable

import grpc
import prometheus_client as prometheus

from serve.address import Address
from serve.errors import StartError
from serve.security import Security

BUCKETS = (25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.05, 0.25, 1.0, 10.0)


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
            self._http, _ = prometheus.start_http_server(
                address.port,
                address.host,
                self._registry,
                certfile=str(security.tls_cert or ""),
                keyfile=str(security.tls_key or ""),
                client_cafile=str(security.client_ca) if security.client_ca else None,
                client_auth_required=bool(security.client_ca),
            )
        except OSError as error:
            raise StartError(f"cannot serve metrics on {address}: {error.strerror}") from None
        self.address = address._replace(port=self._http.server_port)

    def observe(self, method: str, code: grpc.StatusCode, seconds: float) -> None:
        self._seconds.labels(method, code.name).observe(seconds)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"quickstudy_{name}", meaning, registry=self._registry).set_function(read)

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
