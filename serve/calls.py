"""What every call goes through: parsing, the stream limit, statuses, the log and the metrics."""

import logging
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from evolve import InputError
from serve import limits
from serve.errors import status_of
from serve.limits import Quota

log = logging.getLogger(__name__)

LEVELS = {
    grpc.StatusCode.RESOURCE_EXHAUSTED: logging.WARNING,
    grpc.StatusCode.DATA_LOSS: logging.ERROR,
}

Observer = Callable[[str, grpc.StatusCode, float], None]  # method, status, seconds


class Router:
    """Routes calls to an API's methods, and knows which still wait for their request."""

    def __init__(self, streams: Quota, observe: Observer) -> None:
        self.streams, self.observe = streams, observe
        self.arriving: dict[grpc.ServicerContext, float] = {}

    def add(self, server: grpc.Server, service: Any, api: object) -> None:
        """Each call in the service's descriptor goes to the method of `api` that has its name."""
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        for method in service.methods:
            call = _Call(method, getattr(api, method.name), self)
            # As a unary handler, a call would wait for its request where we cannot see it.
            handlers[method.name] = (
                grpc.stream_stream_rpc_method_handler(call.stream)
                if method.server_streaming
                else grpc.stream_unary_rpc_method_handler(call.unary)
            )
        server.add_registered_method_handlers(service.full_name, handlers)

    def shed(self) -> None:
        """A call that never sends its request holds a thread, so only so many may."""
        for context, since in list(self.arriving.copy().items())[: -limits.SLOW_CALLS]:
            if perf_counter() > since + limits.SLOW_SECONDS:
                context.cancel()


class _Call:
    def __init__(
        self,
        method: MethodDescriptor,
        answer: Callable[[Any, grpc.ServicerContext], Any],
        router: Router,
    ) -> None:
        self._name, self._answer, self._takes_stream = method.name, answer, method.client_streaming
        self._streams, self._observe = router.streams, router.observe
        self._arriving = router.arriving
        self._request_type = message_factory.GetMessageClass(method.input_type)

    def unary(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        self._arriving[context] = perf_counter()
        try:
            data = next(messages, None)
        except grpc.RpcError:  # the client has gone
            return b""
        finally:
            del self._arriving[context]
        started = perf_counter()
        try:
            reply: bytes = self._answer(self._parse(data), context).SerializeToString()
        except Exception as error:
            self._refuse(error, context, started)
        self._observe(self._name, grpc.StatusCode.OK, perf_counter() - started)
        return reply

    def stream(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Each message counts as one call, timed from its arrival."""
        started = perf_counter()

        def requests() -> Iterator[Any]:
            nonlocal started
            for data in messages:
                started = perf_counter()
                yield self._parse(data)

        try:
            with self._streams.take():
                given = requests() if self._takes_stream else self._parse(next(messages, None))
                for response in self._answer(given, context):
                    self._observe(self._name, grpc.StatusCode.OK, perf_counter() - started)
                    yield response.SerializeToString()
        except grpc.RpcError:
            log.debug("%s: the client left in mid-stream", self._name)
        except Exception as error:
            self._refuse(error, context, started)

    def _parse(self, data: bytes | None) -> Any:
        if data is None:
            raise InputError("the call has no request")
        try:
            return self._request_type.FromString(data)
        except DecodeError:
            raise InputError(f"the message is not a {self._request_type.__name__}") from None

    def _refuse(self, error: Exception, context: grpc.ServicerContext, started: float) -> NoReturn:
        code, message = status_of(error)
        if code is grpc.StatusCode.INTERNAL:
            log.error("%s failed", self._name, exc_info=error)
        else:
            level = LEVELS.get(code, logging.INFO)
            log.log(level, "%s from %s: %s %r", self._name, context.peer(), code.name, message)
        self._observe(self._name, code, perf_counter() - started)
        context.abort(code, message)
