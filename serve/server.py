"""Puts the service together, and takes it apart in order."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from evolve import WINDOW
from serve import inference, limits
from serve.address import Address
from serve.calls import Observer, Router
from serve.changes import Changes
from serve.errors import ServiceError, StartError
from serve.metrics import Metrics
from serve.native import NativeApi
from serve.repository import Repository
from serve.security import Security
from serve.store import Store
from serve.threads import Threads
from serve.units import Units
from serve.wire import SERVICE as NATIVE

log = logging.getLogger(__name__)

STREAM_GRACE = 1.0  # seconds for which streams go on once the server is told to stop
CHANGE_GRACE = 20.0  # and for which adaptations do
HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]
REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
OPTIONS = {
    "grpc.enable_channelz": 0,
    "grpc.so_reuseport": 0,  # or a second server would silently share the port
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    # Pings free the streams of clients that vanish, and let clients notice a server that does.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_ping_strikes": 0,  # no limit: proxies and other clients ping as they see fit
    # Past these, gRPC would cancel calls before our limit can refuse them by name.
    "grpc.server.max_pending_requests": 2**20,
    "grpc.server.max_pending_requests_hard_limit": 2**20,
    "grpc.server_max_unrequested_time_in_server": 3_600,
}

for _service in (NATIVE, HEALTH, REFLECTION):  # reflection answers from one pool
    inference.POOL.AddSerializedFile(_service.file.serialized_pb)


@dataclass(frozen=True)
class Settings:
    models: Path
    listen: Address
    state: Path | None = None
    metrics: Address | None = None
    window: int = WINDOW
    cache: int = limits.CACHED_UNITS
    max_units: int = limits.UNITS
    max_streams: int = limits.STREAMS
    security: Security = field(default_factory=Security)


class Server:
    """Takes calls once constructed, its models warm. Its owner calls `scan` now and then."""

    def __init__(self, settings: Settings) -> None:
        security = settings.security
        security.check(settings.listen, settings.metrics)
        credentials = security.credentials()
        self._streams = limits.Quota(settings.max_streams, "open streams")
        self._under_way = limits.Quota(limits.CHANGES, "changes under way")
        self._health = health.HealthServicer()
        self._reported: set[str] = set()
        self._failed = False
        with ExitStack() as parts:
            store = Store(settings.state or settings.models / ".state", settings.max_units)
            parts.callback(store.database.close)
            metrics = Metrics(settings.metrics, security) if settings.metrics else None
            self.metrics = metrics
            if metrics:
                parts.callback(metrics.close)
            observe: Observer = metrics.observe if metrics else lambda *_: None

            # An open stream holds a thread, so there is one for every call that is let in.
            calls = settings.max_streams + limits.CHANGES + limits.OTHER_CALLS
            self._grpc = grpc.server(
                parts.enter_context(Threads()),  # type: ignore[arg-type]
                interceptors=security.interceptors(observe),
                options=list(OPTIONS.items()),
                maximum_concurrent_rpcs=calls,
            )
            self.address = _bind(self._grpc, settings.listen, credentials)
            self.models = Repository(settings.models, store)
            self.units = Units(self.models, store, settings.cache)
            self._router = Router(self._streams, observe)
            self._add_services(Changes(self.units, settings.window))
            if metrics:
                self._add_gauges(metrics)
            self._report_health()
            try:
                log.info("%d stored units", store.count())
            except ServiceError as error:
                raise StartError(f"{store.database.path}: {error}") from None
            self._grpc.start()
            self._parts = parts.pop_all()

    def scan(self) -> None:
        """Pick up new, replaced and removed model files, and look after the store and the calls."""
        self._router.shed()
        self.units.store.database.check()
        self.models.scan()
        self._report_health()

    def stop(self) -> None:
        """Take no new calls, let those under way finish, and store what streams have brought."""
        self._health.enter_graceful_shutdown()
        if not self._grpc.stop(STREAM_GRACE + CHANGE_GRACE).wait(STREAM_GRACE):
            self._under_way.wait_until_unused(CHANGE_GRACE)
            self._grpc.stop(0.25).wait()  # time for the last replies to leave
        self._parts.close()

    def _add_services(self, changes: Changes) -> None:
        names = [service.full_name for service in (NATIVE, inference.SERVICE, HEALTH, REFLECTION)]
        for service, api in (
            (NATIVE, NativeApi(self.units, changes, self._under_way)),
            (HEALTH, self._health),
            (inference.SERVICE, inference.InferenceApi(self.units)),
            (REFLECTION, reflection.ReflectionServicer(names, inference.POOL)),
        ):
            self._router.add(self._grpc, service, api)
            self._health.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)

    def _report_health(self) -> None:
        """Each model's name is also a service that can be checked."""
        served, status = set(self.models.served), health_pb2.HealthCheckResponse
        for name in served ^ self._reported:
            self._health.set(name, status.SERVING if name in served else status.NOT_SERVING)
        self._reported = served
        if (fault := self.units.store.database.fault) and not self._failed:
            log.error("%s", fault)
            self._health.enter_graceful_shutdown()  # which says NOT_SERVING from now on
            self._failed = True

    def _add_gauges(self, metrics: Metrics) -> None:
        metrics.gauge("models", "Models served", lambda: len(self.models.served))
        metrics.gauge("rejected_models", "Model files rejected", lambda: len(self.models.rejected))
        metrics.gauge("units", "Units stored", self.units.store.count)
        metrics.gauge("cached_units", "Units in memory", lambda: len(self.units.cache))
        metrics.gauge("streams", "Open streams", lambda: self._streams.used)
        metrics.gauge("changes", "Changes under way", lambda: self._under_way.used)
        log.info("metrics on %s", metrics.address)


def _bind(
    server: grpc.Server, address: Address, credentials: grpc.ServerCredentials | None
) -> Address:
    if address.host == "localhost":  # gRPC would settle for ::1 if another server had 127.0.0.1
        address = address._replace(host="127.0.0.1")
    try:
        if credentials:
            return address._replace(port=server.add_secure_port(str(address), credentials))
        return address._replace(port=server.add_insecure_port(str(address)))
    except RuntimeError:
        raise StartError(
            f"cannot listen on {address}: the port is already in use, or the address is not one "
            "that this process may take; see --listen"
        ) from None
