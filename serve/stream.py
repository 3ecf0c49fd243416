"""The client's end of a control stream."""

import warnings
from queue import SimpleQueue
from threading import RLock
from typing import Any, Self

import grpc
from numpy.typing import ArrayLike

from serve.channel import Channel
from serve.encoding import Encoder
from serve.errors import error_of
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import Array, output_of


class Stream:
    """A control loop's connection to one unit: `with unit.stream() as stream: ...`.

    A step that fails raises and is not repeated, since its input is stale by then. The next step
    connects again.
    """

    def __init__(self, channel: Channel, encode: Encoder, unit: str, steps: int) -> None:
        self.revision = 0  # of the unit that gave the latest prediction
        self._channel, self._encode = channel, encode
        self._opening = pb.ControlRequest(model=encode.model, unit=unit, steps=steps)
        self._experience: list[pb.Experience] = []
        self._requests: SimpleQueue[pb.ControlRequest | None] = SimpleQueue()
        self._call: Any = None
        self._warned = False
        self._lock = RLock()
        self._exchange(pb.ControlRequest())

    def predict(self, x: ArrayLike) -> Array:
        """As `RemoteUnit.predict`, at a fraction of the cost."""
        response = self._exchange(pb.ControlRequest(input=self._encode.tensor("x", x)))
        self.revision = response.revision
        if response.learning_error and not self._warned:
            self._warned = True
            warnings.warn(f"learning in flight failed: {response.learning_error}", stacklevel=2)
        return output_of(response)

    def adapt(self, x: ArrayLike, y: ArrayLike) -> None:
        """Send samples with the next prediction, to be learnt while the loop goes on."""
        self._queue(self._encode.samples(x, y))

    def adapt_to_transitions(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> None:
        """Send transitions with the next prediction, to be learnt while the loop goes on."""
        self._queue(self._encode.transitions(observations, actions, next_observations))

    def close(self) -> None:
        """Return once all that the stream brought is learnt and stored, or raise why it is not."""
        with self._lock:
            if self._experience:
                self._exchange(pb.ControlRequest())
            if self._call is not None:
                self._send(None)
                self._drop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.close()
        else:
            self._drop()

    def _queue(self, experience: pb.Experience) -> None:
        with self._lock:
            self._experience.append(experience)

    def _exchange(self, request: pb.ControlRequest) -> pb.ControlResponse:
        with self._lock:
            if self._call is None:
                request.MergeFrom(self._opening)
                self._call = self._channel.control(iter(self._requests.get, None))
            if self._experience:
                request.experience.extend(self._experience)
                self._experience.clear()
            response: pb.ControlResponse = self._send(request)
            return response

    def _send(self, request: pb.ControlRequest | None) -> Any:
        try:
            self._requests.put(request)
            return next(self._call, None)
        except BaseException as error:  # Ctrl-C too, or the next step would get this one's answer
            self._drop()
            if isinstance(error, grpc.RpcError):
                raise error_of(error) from None
            raise

    def _drop(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._requests.put(None)  # ends gRPC's thread that sends them
            self._call, self._requests = None, SimpleQueue()
