"""The Python client."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve import LEVEL, STEPS, Adaptation, InputError, check_level, check_steps, write_atomically
from serve import limits
from serve.address import DEFAULT
from serve.channel import Channel, File
from serve.encoding import Encoder
from serve.stream import Stream
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import DTYPES, Array, output_of, unpack


@dataclass(frozen=True)
class ModelInfo:
    name: str
    digest: str
    problem: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtype: np.dtype
    learns_from: str | None
    window: int
    metadata: dict[str, Any]

    @property
    def codings(self) -> dict[str, Any]:
        """Of the inputs that are categories or dates."""
        return dict(self.metadata.get("codings", {}))


@dataclass(frozen=True)
class UnitInfo:
    name: str
    revision: int  # how many times it has been adapted or reset, or its model replaced
    updated: datetime
    adaptation: Adaptation  # its latest

    @property
    def health(self) -> str:
        return self.adaptation.health


class Client:
    """A connection to `python -m serve`, which threads may share.

    `tls=True` encrypts and trusts the usual authorities; `ca` names a PEM file to trust instead.
    `cert` and `key` are the client's own PEM files, and `token` its bearer token. `shard` is a
    routing key for a proxy. Each attempt at a call, and each step of a stream, may take `timeout`
    seconds. A call is repeated for `retry_for` seconds while the server is unavailable.

    Bad input raises `evolve.InputError`, and any other failure `ServiceError`.
    """

    def __init__(
        self,
        address: str = DEFAULT,
        *,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
        token: str | None = None,
        shard: str | None = None,
        timeout: float = 120.0,
        retry_for: float = 10.0,
    ) -> None:
        self._channel = Channel(
            address,
            tls=tls,
            ca=ca,
            cert=cert,
            key=key,
            token=token,
            shard=shard,
            timeout=timeout,
            retry_for=retry_for,
        )

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def models(self) -> list[ModelInfo]:
        response = self._channel.call("ListModels", pb.ListModelsRequest())
        return [_model_info(info) for info in response.models]

    def rejected_models(self) -> dict[str, str]:
        """By model name, why its present file is not served."""
        return dict(self._channel.call("ListModels", pb.ListModelsRequest()).rejected)

    def model(self, name: str) -> ModelInfo:
        return _model_info(self._channel.call("GetModel", pb.GetModelRequest(model=name)))

    def unit(self, model: str, name: str) -> "RemoteUnit":
        """A handle. The unit is stored from its first adaptation."""
        limits.check_name(name)
        return RemoteUnit(self._channel, model, name)

    def units(self, model: str, page_size: int = limits.PAGE_SIZE) -> Iterator[UnitInfo]:
        """The stored units in order of name, fetched a page at a time."""
        request = pb.ListUnitsRequest(model=model, page_size=page_size)
        while True:
            page = self._channel.call("ListUnits", request)
            yield from map(_unit_info, page.units)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def predict_fleet(self, model: str, units: Iterable[str], x: ArrayLike) -> Array:
        """(n, inputs) → (n, outputs), row i with the weights of the i-th unit."""
        request = pb.PredictFleetRequest(
            model=model, input=Encoder(self._channel, model).tensor("x", x)
        )
        _add_units(request, units)
        return output_of(self._channel.call("PredictFleet", request))

    def adapt_fleet(
        self,
        model: str,
        units: Iterable[str],
        x: Sequence[ArrayLike] | Array,
        y: Sequence[ArrayLike] | Array,
        steps: int = STEPS,
        *,
        request_id: str | None = None,
    ) -> list[Adaptation]:
        """Adapt the i-th unit to the samples `x[i]` and `y[i]`: all of the units, or none."""
        encode = Encoder(self._channel, model)
        experience = [encode.samples(*data) for data in _by_unit(x=x, y=y)]
        return self._adapt_fleet(model, units, experience, steps, request_id)

    def adapt_fleet_to_transitions(
        self,
        model: str,
        units: Iterable[str],
        observations: Sequence[ArrayLike] | Array,
        actions: Sequence[ArrayLike] | Array,
        next_observations: Sequence[ArrayLike] | Array,
        steps: int = STEPS,
        *,
        request_id: str | None = None,
    ) -> list[Adaptation]:
        """As `adapt_fleet`, for a controller."""
        encode = Encoder(self._channel, model)
        flown = _by_unit(
            observations=observations, actions=actions, next_observations=next_observations
        )
        experience = [encode.transitions(*data) for data in flown]
        return self._adapt_fleet(model, units, experience, steps, request_id)

    def _adapt_fleet(
        self,
        model: str,
        units: Iterable[str],
        experience: list[pb.Experience],
        steps: int,
        request_id: str | None,
    ) -> list[Adaptation]:
        request = pb.AdaptFleetRequest(
            model=model,
            experience=experience,
            steps=check_steps(steps),
            request_id=_id(request_id),
        )
        _add_units(request, units)
        return list(map(_adaptation, self._channel.call("AdaptFleet", request).adaptations))


class RemoteUnit:
    """A unit on a server, with the methods of `evolve.Controller` and a few more.

    A change with a `request_id` that the server has seen is answered as before and not made again.
    Without one, each call draws its own for its retries.
    """

    def __init__(self, channel: Channel, model: str, name: str) -> None:
        self.model, self.name = model, name
        self._channel, self._encode = channel, Encoder(channel, model)

    def predict(self, x: ArrayLike) -> Array:
        """(inputs,) → (outputs,), or (n, inputs) → (n, outputs)."""
        request = pb.PredictRequest(
            model=self.model, unit=self.name, input=self._encode.tensor("x", x)
        )
        return output_of(self._channel.call("Predict", request))

    def interval(self, x: ArrayLike, level: float = LEVEL) -> tuple[Array, Array]:
        """The low and high ends for a new measurement at `x`, each shaped like `predict(x)`."""
        request = pb.IntervalRequest(
            model=self.model,
            unit=self.name,
            level=check_level(level),
            input=self._encode.tensor("x", x),
        )
        response = self._channel.call("Interval", request)
        dtype = DTYPES[response.data_type]
        return unpack("low", response.low).astype(dtype), unpack("high", response.high).astype(
            dtype
        )

    def suggest(self, candidates: ArrayLike) -> int:
        """The index of the row of inputs that is most worth measuring next."""
        x = self._encode.tensor("x", candidates)
        return int(
            self._channel.call(
                "Suggest", pb.PredictRequest(model=self.model, unit=self.name, input=x)
            ).row
        )

    def adapt(
        self,
        x: ArrayLike,
        y: ArrayLike,
        steps: int = STEPS,
        *,
        request_id: str | None = None,
    ) -> Adaptation:
        """Add labelled samples to the window and learn from it. Returns once that is on disk."""
        return self._adapt(self._encode.samples(x, y), steps, request_id)

    def adapt_to_transitions(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        steps: int = STEPS,
        *,
        request_id: str | None = None,
    ) -> Adaptation:
        """As `adapt`, for a controller."""
        experience = self._encode.transitions(observations, actions, next_observations)
        return self._adapt(experience, steps, request_id)

    def reset(self, *, request_id: str | None = None) -> None:
        """Empty the window, and go back to the inherited weights."""
        self._change("ResetUnit", request_id)

    def save(self, path: File) -> None:
        """Write the adapted net as a model file, on the client's machine."""
        write_atomically(path, self._fetch("ExportUnit").onnx)

    def stream(self, steps: int = STEPS) -> Stream:
        """Open a control stream. `steps` is for the adaptations made on it."""
        return Stream(self._channel, self._encode, self.name, check_steps(steps), self.reset)

    def info(self) -> UnitInfo:
        return _unit_info(self._fetch("GetUnit"))

    def delete(self, *, request_id: str | None = None) -> None:
        self._change("DeleteUnit", request_id)

    def _adapt(self, experience: pb.Experience, steps: int, request_id: str | None) -> Adaptation:
        request = pb.AdaptRequest(
            model=self.model,
            unit=self.name,
            experience=experience,
            steps=check_steps(steps),
            request_id=_id(request_id),
        )
        return _adaptation(self._channel.call("Adapt", request))

    def _change(self, method: str, request_id: str | None) -> None:
        request = pb.ChangeUnitRequest(model=self.model, unit=self.name, request_id=_id(request_id))
        self._channel.call(method, request)

    def _fetch(self, method: str) -> Any:
        return self._channel.call(method, pb.UnitRequest(model=self.model, unit=self.name))


def _id(request_id: str | None) -> str:
    return request_id or token_hex(16)


def _add_units(
    request: pb.PredictFleetRequest | pb.AdaptFleetRequest, units: Iterable[str]
) -> None:
    if isinstance(units, str):
        raise InputError(f"units must be a list of names, not the one string {units!r}")
    try:
        request.units.extend(units)
    except TypeError:
        raise InputError("units must be a list of names, each of them a string") from None


def _by_unit(**arrays: Sequence[ArrayLike] | Array) -> Iterator[tuple[ArrayLike, ...]]:
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"expected one entry for each unit in each argument, not {lengths}")
    return zip(*arrays.values(), strict=True)


def _adaptation(message: pb.Adaptation) -> Adaptation:
    return Adaptation(*(getattr(message, name) for name in Adaptation.__dataclass_fields__))


def _unit_info(message: pb.UnitInfo) -> UnitInfo:
    latest, updated = message.adaptation, datetime.fromtimestamp(message.updated, UTC)
    return UnitInfo(message.name, latest.revision, updated, _adaptation(latest))


def _model_info(message: pb.ModelInfo) -> ModelInfo:
    return ModelInfo(
        name=message.name,
        digest=message.digest,
        problem=message.problem,
        inputs=tuple(message.inputs),
        outputs=tuple(message.outputs),
        dtype=np.dtype(DTYPES[message.data_type]),
        learns_from=message.learns_from or None,
        window=message.window,
        metadata=json.loads(message.metadata_json),
    )
