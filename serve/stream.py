"""The client's end of a control stream."""

import warnings
from threading import RLock
from typing import Self

from grpc import StatusCode
from numpy.typing import ArrayLike

from serve.channel import Channel
from serve.encoding import Encoder
from serve.errors import ServiceError
from serve.transport import Duplex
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
        self._call: Duplex | None = None
        self._warned = False
        self._lock = RLock()
        channel.call("GetModel", pb.GetModelRequest(model=encode.model))  # waits out a restart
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
            call, self._call = self._call, None
            if call:
                call.exchange(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.close()
        elif self._call:
            self._call.cancel()

    def _queue(self, experience: pb.Experience) -> None:
        with self._lock:
            self._experience.append(experience)

    def _exchange(self, request: pb.ControlRequest) -> pb.ControlResponse:
        with self._lock:
            # A call is kept only after a whole step, so no step can get an earlier one's answer.
            call, self._call = self._call, None
            if call is None:
                request.MergeFrom(self._opening)
                call = self._channel.control()
            if self._experience:
                request.experience.extend(self._experience)
                self._experience.clear()
            answer = call.exchange(request.SerializeToString())
            if answer is None:
                raise ServiceError("the server ended the stream", StatusCode.UNAVAILABLE)
            self._call = call
        return pb.ControlResponse.FromString(answer)
