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
from serve.errors import status_of
from serve.limits import Quota

log = logging.getLogger(__name__)

Observer = Callable[[str, grpc.StatusCode, float], None]  # method, status, seconds


def add_service(
    server: grpc.Server, service: Any, api: object, streams: Quota, observe: Observer
) -> None:
    """Route each call in the service's descriptor to the method of `api` that has its name."""
    handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
    for method in service.methods:
        call = _Call(method, getattr(api, method.name), streams, observe)
        handlers[method.name] = (
            grpc.stream_stream_rpc_method_handler(call.stream)
            if method.client_streaming
            else grpc.unary_unary_rpc_method_handler(call.unary)
        )
    server.add_registered_method_handlers(service.full_name, handlers)


class _Call:
    def __init__(
        self,
        method: MethodDescriptor,
        answer: Callable[[Any, grpc.ServicerContext], Any],
        streams: Quota,
        observe: Observer,
    ) -> None:
        self._name, self._answer = method.name, answer
        self._streams, self._observe = streams, observe
        self._request_type = message_factory.GetMessageClass(method.input_type)

    def unary(self, data: bytes, context: grpc.ServicerContext) -> bytes:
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
                for response in self._answer(requests(), context):
                    self._observe(self._name, grpc.StatusCode.OK, perf_counter() - started)
                    yield response.SerializeToString()
        except grpc.RpcError:
            log.debug("%s: the client left in mid-stream", self._name)
        except Exception as error:
            self._refuse(error, context, started)

    def _parse(self, data: bytes) -> Any:
        try:
            return self._request_type.FromString(data)
        except DecodeError:
            raise InputError(f"the message is not a {self._request_type.__name__}") from None

    def _refuse(self, error: Exception, context: grpc.ServicerContext, started: float) -> NoReturn:
        code, message = status_of(error)
        if code is grpc.StatusCode.INTERNAL:
            log.error("%s failed", self._name, exc_info=error)
        else:
            level = logging.WARNING if code is grpc.StatusCode.RESOURCE_EXHAUSTED else logging.INFO
            log.log(level, "%s from %s: %s %r", self._name, context.peer(), code.name, message)
        self._observe(self._name, code, perf_counter() - started)
        context.abort(code, message)
