"""The client's end of a control stream."""

import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from threading import RLock
from typing import Self

from grpc import StatusCode
from numpy.typing import ArrayLike

from evolve import InputError
from serve import limits
from serve.channel import Channel
from serve.duplex import Duplex
from serve.encoding import Encoder
from serve.errors import ServiceError, code_of, error_of
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import Array, output_of

STEP_BYTES = 2**20  # of experience in one step, so that a backlog delays none for long


class Stream:
    """A control loop's connection to one unit: `with unit.stream() as stream: ...`.

    A step that fails raises and is not repeated, since its input is stale by then. The next step
    connects again, and brings whatever experience the server has not confirmed.
    """

    def __init__(
        self, channel: Channel, encode: Encoder, unit: str, steps: int, reset: Callable[[], None]
    ) -> None:
        self.revision, self.digest = 0, ""  # of the unit and the model behind the latest prediction
        self._channel, self._encode, self._reset = channel, encode, reset
        self._opening = pb.ControlRequest(
            model=encode.model, unit=unit, steps=steps, stream_id=token_hex(16)
        )
        self._confirmed = 0
        self._sent: deque[pb.Experience] = deque()  # on this call, and not yet confirmed
        self._unsent: deque[pb.Experience] = deque()
        self._call: Duplex | None = None
        self._failure: Exception | None = None
        self._warned = False
        self._lock = RLock()
        channel.retry(lambda: self._exchange(pb.ControlRequest()))

    def predict(self, x: ArrayLike) -> Array:
        """As `RemoteUnit.predict`, at a fraction of the cost."""
        response = self._exchange(pb.ControlRequest(input=self._encode.tensor("x", x)))
        self.revision, self.digest = response.revision, response.digest
        if self._failure and not self._warned:
            self._warned = True
            warnings.warn(f"learning in flight failed: {self._failure}", stacklevel=2)
        return output_of(response)

    def adapt(self, x: ArrayLike, y: ArrayLike) -> None:
        """Send samples with the next prediction, to be learnt while the loop goes on."""
        self._queue(self._encode.samples(x, y))

    def adapt_to_transitions(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> None:
        """Send transitions with the next prediction. A Gymnasium policy uses them for that very
        action; the lander learns them while the loop goes on."""
        self._queue(self._encode.transitions(observations, actions, next_observations))

    def reset(self) -> None:
        """Reset the unit, once all that the stream brought is stored: none of it comes after."""
        with self._lock:
            self.close()
            self._reset()
            self._channel.retry(lambda: self._exchange(pb.ControlRequest()))

    def close(self) -> None:
        """Return once all that the stream brought is stored, or raise why it is not.

        After a failure to reach the server, it may be called again.
        """
        with self._lock:
            if self._sent or self._unsent:
                self._channel.retry(self._flush)
            call, self._call = self._call, None
            if call:
                with suppress(ServiceError, InputError):  # nothing depends on it any more
                    call.exchange(None)
            if self._failure:
                raise self._failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, _: object) -> None:
        if failure is None:
            self.close()
        elif isinstance(failure, Exception) and not isinstance(failure, ServiceError):
            try:
                self.close()
            except (ServiceError, InputError) as error:
                failure.add_note(f"The stream's experience was not all stored: {error}")
        else:  # Ctrl-C, or a server that does not answer: this must not wait
            self._call = None
            if self._sent or self._unsent:
                failure.add_note("Some experience is unconfirmed; close() the stream to store it.")

    def _queue(self, experience: pb.Experience) -> None:
        limits.at_most(
            limits.MESSAGE_BYTES - STEP_BYTES, experience.ByteSize(), "bytes of experience"
        )
        with self._lock:
            self._unsent.append(experience)

    def _flush(self) -> None:
        while self._unsent or not self._call:
            self._exchange(pb.ControlRequest())
        call, self._call = self._call, None
        call.exchange(None)
        self._confirm(self._confirmed + len(self._sent))

    def _confirm(self, count: int) -> None:
        while self._confirmed < count and self._sent:
            self._sent.popleft()
            self._confirmed += 1

    def _exchange(self, request: pb.ControlRequest) -> pb.ControlResponse:
        with self._lock:
            # A call is kept only after a whole step, so no step can get an earlier one's answer.
            call, self._call = self._call, None
            if call is None:
                self._unsent, self._sent = self._sent + self._unsent, deque()
                request.MergeFrom(self._opening)
                request.first_experience = self._confirmed
                call = self._channel.control()
            room = STEP_BYTES
            while self._unsent and room > 0:
                self._sent.append(self._unsent.popleft())
                request.experience.append(self._sent[-1])
                room -= self._sent[-1].ByteSize()
            answer = call.exchange(request.SerializeToString())
            if answer is None:
                raise ServiceError("the server ended the stream", StatusCode.UNAVAILABLE)
            response = pb.ControlResponse.FromString(answer)
            if response.learning_error and not self._failure:
                self._failure = error_of(code_of(response.learning_code), response.learning_error)
            self._confirm(response.confirmed)
            self._call = call
        return response
