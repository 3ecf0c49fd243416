"""The native API, as protos/serve/v1/quickstudy.proto describes it."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from hashlib import sha256
from itertools import chain
from math import hypot

import numpy as np
from google.protobuf.message import Message
from grpc import ServicerContext as Context

from evolve import LEVEL, STEPS, InputError, Model, check_steps
from serve import limits
from serve.ahead import Ahead
from serve.cache import Unit
from serve.cancellation import Cancellation
from serve.changes import Changes, naming
from serve.errors import code_of, error_of
from serve.in_flight import Entry, InFlight, Progress
from serve.repository import Served
from serve.store import Receipt
from serve.units import Units, unknown_unit
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import Array, pack, unpack

log = logging.getLogger(__name__)


class NativeApi:
    def __init__(self, units: Units, changes: Changes, under_way: limits.Quota) -> None:
        self._units, self._models = units, units.models
        self._changes, self._under_way = changes, under_way

    def ListModels(self, request: pb.ListModelsRequest, _: Context) -> pb.ListModelsResponse:
        models = [self._describe(served) for _, served in sorted(self._models.served.items())]
        return pb.ListModelsResponse(models=models, rejected=self._models.rejected)

    def GetModel(self, request: pb.GetModelRequest, _: Context) -> pb.ModelInfo:
        return self._describe(self._models.get(request.model))

    def Predict(self, request: pb.PredictRequest, context: Context) -> pb.PredictResponse:
        served, response = self._models.get(request.model), pb.PredictResponse()
        self._predict(served, request.unit, request.input, response, context)
        return response

    def Interval(self, request: pb.IntervalRequest, context: Context) -> pb.IntervalResponse:
        model, x, genes, revision = self._query(request, context)
        low, high = model.interval(x, genes, request.level if request.HasField("level") else LEVEL)
        return pb.IntervalResponse(
            low=pack(low),
            high=pack(high),
            data_type=_data_type(model.dtype),
            revision=revision,
            digest=model.digest,
        )

    def Suggest(self, request: pb.PredictRequest, context: Context) -> pb.SuggestResponse:
        model, x, genes, revision = self._query(request, context)
        return pb.SuggestResponse(
            row=model.suggest(x, genes), revision=revision, digest=model.digest
        )

    def PredictFleet(
        self, request: pb.PredictFleetRequest, context: Context
    ) -> pb.PredictFleetResponse:
        served = self._models.get(request.model)
        limits.at_most(limits.FLEET_UNITS, len(request.units), "units in one call")
        model, x = served.model, unpack("x", request.input)
        units = self._units.get(served, request.units[:], context)
        y = model.predict_each(x, b"".join([unit.record.plastic for unit in units]), len(units))
        return pb.PredictFleetResponse(
            output=pack(y), data_type=_data_type(y.dtype), digest=model.digest
        )

    def Control(
        self, requests: Iterator[pb.ControlRequest], context: Context
    ) -> Iterator[pb.ControlResponse]:
        if (first := next(requests, None)) is None:
            return
        model, name, steps, ended = first.model, first.unit, _steps(first), Cancellation(context)
        served = self._models.get(model)
        if name:
            self._units.get(served, [name], context)  # now, so that the first action is prompt
        receipt, ahead = _receipt("stream", model, [name], first.stream_id), Ahead()
        stored = Progress(*self._units.store.recall(receipt) or ()).confirmed

        def learn(entries: Sequence[Entry], progress: Progress) -> Progress:
            return self._changes.follow(
                served, name, entries, steps, receipt, progress, ahead, ended
            )

        learning = InFlight(learn, first.first_experience)
        try:
            for request in chain([first], requests):
                if request.model not in ("", model) or request.unit not in ("", name):
                    raise InputError("a stream stays with the model and unit of its first request")
                served = self._models.served.get(model, served)
                experience: list[Callable[[], Array]] = [
                    partial(_rows, served.model, data) for data in request.experience
                ]
                try:
                    served, done = self._models.get(model), learning.progress
                    if prompt := bool(name and served.model.adapter.recursive):
                        experience = [cache(rows) for rows in experience]
                        ahead.add(experience, learning.offered, max(stored, done.confirmed))
                    response = pb.ControlResponse(
                        confirmed=done.confirmed,
                        learning_code=done.code,
                        learning_error=done.message,
                    )
                    if request.HasField("input"):
                        self._predict(
                            served,
                            name,
                            request.input,
                            response,
                            context,
                            ahead if prompt else None,
                        )
                    yield response
                finally:  # also after a refused input, or once the client has gone
                    for rows in experience:
                        learning.offer(rows)
        except BaseException:
            ended.set()
            raise
        finally:
            learning.finish()
        if (done := learning.progress).message:
            raise error_of(code_of(done.code), done.message)

    def Adapt(self, request: pb.AdaptRequest, context: Context) -> pb.Adaptation:
        return self._adapt(request, [request.unit], [request.experience], context)[0]

    def AdaptFleet(self, request: pb.AdaptFleetRequest, context: Context) -> pb.AdaptFleetResponse:
        count = len(request.units)
        limits.at_most(limits.FLEET_UNITS, count, "units in one call")
        limits.at_most(limits.FLEET_STEPS, count * _steps(request), "steps in one call")
        if len(request.experience) != count:
            raise InputError(f"{count} units came with data for {len(request.experience)}")
        adaptations = self._adapt(request, request.units[:], request.experience, context)
        return pb.AdaptFleetResponse(adaptations=adaptations)

    def ResetUnit(self, request: pb.ChangeUnitRequest, context: Context) -> pb.ChangeUnitResponse:
        return self._change("reset", self._changes.reset, request, context)

    def DeleteUnit(self, request: pb.ChangeUnitRequest, context: Context) -> pb.ChangeUnitResponse:
        return self._change("delete", self._changes.delete, request, context)

    def GetUnit(self, request: pb.UnitRequest, context: Context) -> pb.UnitInfo:
        served = self._models.get(request.model)
        (unit,) = self._units.get(served, [request.unit], context)
        if not unit.record.outcome.revision:
            raise unknown_unit(served, request.unit)
        return _unit_info(request.unit, unit)

    def ListUnits(self, request: pb.ListUnitsRequest, context: Context) -> pb.ListUnitsResponse:
        served = self._models.get(request.model)
        size = min(request.page_size or 100, limits.PAGE_SIZE)
        names = self._units.store.names(served.name, request.page_token, size + 1)
        page = names[:size]
        units = zip(page, self._units.get(served, page, context), strict=True)
        return pb.ListUnitsResponse(
            units=[_unit_info(name, unit) for name, unit in units if unit.record.outcome.revision],
            next_page_token=page[-1] if len(names) > size else "",
        )

    def ExportUnit(self, request: pb.UnitRequest, context: Context) -> pb.ExportUnitResponse:
        served = self._models.get(request.model)
        model, (unit,) = served.model, self._units.get(served, [request.unit], context)
        return pb.ExportUnitResponse(onnx=model.to_bytes(model.unpack(unit.record.plastic)))

    def _query(
        self, request: pb.IntervalRequest | pb.PredictRequest, context: Context
    ) -> tuple[Model, Array, Array, int]:
        """The model, the input, and the unit's genes and revision."""
        served, x = self._models.get(request.model), unpack("x", request.input)
        model = served.model
        limits.at_most(limits.ROWS, x.size // len(model.inputs), "rows")
        if not request.unit:
            return model, x, model.genome.genes, 0
        (unit,) = self._units.get(served, [request.unit], context)
        return model, x, model.unpack(unit.record.plastic), unit.record.outcome.revision

    def _change(
        self,
        action: str,
        change: Callable[[Served, str, Receipt | None, Cancellation], None],
        request: pb.ChangeUnitRequest,
        context: Context,
    ) -> pb.ChangeUnitResponse:
        with self._under_way.take():
            receipt = _receipt(action, request.model, [request.unit], request.request_id, request)
            change(self._models.get(request.model), request.unit, receipt, Cancellation(context))
        log.info("%s: unit %r of model %r", action, request.unit, request.model)
        return pb.ChangeUnitResponse()

    def _describe(self, served: Served) -> pb.ModelInfo:
        model = served.model
        return pb.ModelInfo(
            name=served.name,
            digest=model.digest,
            problem=model.problem,
            inputs=model.inputs,
            outputs=model.outputs,
            data_type=_data_type(model.dtype),
            learns_from=model.learns_from or "",
            window=self._changes.window,
            metadata_json=json.dumps(model.metadata),
        )

    def _predict(
        self,
        served: Served,
        name: str,
        x: pb.Tensor,
        response: pb.PredictResponse | pb.ControlResponse,
        context: Context,
        ahead: Ahead | None = None,
    ) -> None:
        model, values = served.model, x.values
        # A control loop's one row finds the processor's caches cold, and then NumPy's general
        # checks cost more than the net. The norm is small only if every value fits a float32.
        plain = len(values) == len(model.inputs) and not (x.shape or model.codings)
        if plain and hypot(*(row := values[:])) < 1e38:
            rows = np.array([row], model.dtype)
            y, response.revision = self._units.predict_checked(served, name, rows, context, ahead)
            response.output.values.extend(y.tolist()[0])
        else:
            y, response.revision = self._units.predict(served, name, unpack("x", x), context, ahead)
            response.output.CopyFrom(pack(y))
        response.data_type, response.digest = _data_type(model.dtype), model.digest

    def _adapt(
        self,
        request: pb.AdaptRequest | pb.AdaptFleetRequest,
        names: Sequence[str],
        experience: Sequence[pb.Experience],
        context: Context,
    ) -> list[pb.Adaptation]:
        with self._under_way.take():
            served, steps, rows = self._models.get(request.model), _steps(request), {}
            for name, data in zip(names, experience, strict=True):
                with naming(name, len(names)):
                    if name in rows:
                        raise InputError("it is named twice")
                    rows[name] = _rows(served.model, data)
            receipt = _receipt("adapt", request.model, names, request.request_id, request)
            outcomes = self._changes.adapt(served, rows, steps, receipt, Cancellation(context))
        log.debug("adapted %d unit(s) of model %r: %.200r", len(names), served.name, names)
        return [pb.Adaptation(**outcome._asdict()) for outcome in outcomes]


def _data_type(dtype: np.dtype) -> "pb.DataType.ValueType":
    return pb.DATA_TYPE_FLOAT64 if dtype.itemsize == 8 else pb.DATA_TYPE_FLOAT32


def _steps(request: pb.AdaptRequest | pb.AdaptFleetRequest | pb.ControlRequest) -> int:
    return check_steps(request.steps) if request.HasField("steps") else STEPS


def _rows(model: Model, experience: pb.Experience) -> Array:
    """Experience as rows for a window."""
    if experience.HasField("samples"):
        samples = experience.samples
        rows = model.sample_rows(unpack("x", samples.x), unpack("y", samples.y))
    elif experience.HasField("transitions"):
        transitions = experience.transitions
        rows = model.transition_rows(
            unpack("observations", transitions.observations),
            unpack("actions", transitions.actions),
            unpack("next_observations", transitions.next_observations),
        )
    else:
        raise InputError("the request has neither samples nor transitions")
    limits.at_most(limits.ROWS, len(rows), "rows")
    return rows


def _receipt(
    action: str, model: str, names: Sequence[str], request_id: str, request: Message | None = None
) -> Receipt | None:
    if not request_id:
        return None
    key = json.dumps([model, names, request_id]).encode()
    content = action.encode() + (request.SerializeToString(deterministic=True) if request else b"")
    return Receipt(sha256(key).digest()[:16], sha256(content).digest()[:16])


def _unit_info(name: str, unit: Unit) -> pb.UnitInfo:
    adaptation = pb.Adaptation(**unit.record.outcome._asdict())
    return pb.UnitInfo(name=name, adaptation=adaptation, updated=unit.record.updated)
