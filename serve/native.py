"""The native API, as protos/serve/v1/quickstudy.proto describes it."""

import json
import logging
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain
from math import hypot

import numpy as np
from grpc import ServicerContext as Context

from evolve import InputError, Model, check_steps
from serve import limits
from serve.cache import Unit
from serve.errors import status_of
from serve.in_flight import Learner
from serve.repository import Served
from serve.store import Receipt
from serve.units import Units, naming, unknown_unit
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import DEFAULT_STEPS, Array, pack, unpack

log = logging.getLogger(__name__)


class NativeApi:
    def __init__(self, units: Units, changes: limits.Quota) -> None:
        self._units, self._models, self._changes = units, units.models, changes

    def ListModels(self, request: pb.ListModelsRequest, _: Context) -> pb.ListModelsResponse:
        models = [self._describe(served) for _, served in sorted(self._models.served.items())]
        return pb.ListModelsResponse(models=models, rejected=self._models.rejected)

    def GetModel(self, request: pb.GetModelRequest, _: Context) -> pb.ModelInfo:
        return self._describe(self._models.get(request.model))

    def Predict(self, request: pb.PredictRequest, _: Context) -> pb.PredictResponse:
        response = pb.PredictResponse()
        self._predict(self._models.get(request.model), request.unit, request.input, response)
        return response

    def PredictFleet(self, request: pb.PredictFleetRequest, _: Context) -> pb.PredictFleetResponse:
        served = self._models.get(request.model)
        limits.at_most(limits.FLEET_UNITS, len(request.units), "units in one call")
        y = self._units.predict_fleet(served, request.units[:], unpack("x", request.input))
        return pb.PredictFleetResponse(output=pack(y), data_type=_data_type(y.dtype))

    def Control(
        self, requests: Iterator[pb.ControlRequest], _: Context
    ) -> Iterator[pb.ControlResponse]:
        if (first := next(requests, None)) is None:
            return
        model, name, steps = first.model, first.unit, _steps(first)
        served = self._models.get(model)
        if name:
            self._units.get(served, [name])  # fetched now, so that the first action is prompt
        learner = Learner(
            lambda rows: self._units.adapt(served, {name: rows}, steps), self._units.window
        )
        try:
            for request in chain([first], requests):
                if request.model not in ("", model) or request.unit not in ("", name):
                    raise InputError("a stream stays with the model and unit of its first request")
                served = self._models.get(model)
                try:
                    yield self._control_step(served, name, request, learner.failure)
                finally:  # also after a refused input, or once the client has gone
                    _offer(learner, served.model, name, request.experience)
        finally:
            learner.finish()
        if learner.failure:
            raise learner.failure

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

    def ResetUnit(self, request: pb.ChangeUnitRequest, _: Context) -> pb.ChangeUnitResponse:
        with self._changes.take():
            receipt = _receipt("reset", request, [request.unit])
            self._units.reset(self._models.get(request.model), request.unit, receipt)
        log.info("reset unit %r of model %r", request.unit, request.model)
        return pb.ChangeUnitResponse()

    def DeleteUnit(self, request: pb.ChangeUnitRequest, _: Context) -> pb.ChangeUnitResponse:
        with self._changes.take():
            receipt = _receipt("delete", request, [request.unit])
            self._units.delete(self._models.get(request.model), request.unit, receipt)
        log.info("deleted unit %r of model %r", request.unit, request.model)
        return pb.ChangeUnitResponse()

    def GetUnit(self, request: pb.UnitRequest, _: Context) -> pb.UnitInfo:
        served = self._models.get(request.model)
        (unit,) = self._units.get(served, [request.unit])
        if not unit.record.outcome.revision:
            raise unknown_unit(served, request.unit)
        return _unit_info(request.unit, unit)

    def ListUnits(self, request: pb.ListUnitsRequest, _: Context) -> pb.ListUnitsResponse:
        served = self._models.get(request.model)
        size = min(request.page_size or 100, limits.PAGE_SIZE)
        names = self._units.store.names(served.name, request.page_token, size + 1)
        page = names[:size]
        units = zip(page, self._units.get(served, page), strict=True)
        return pb.ListUnitsResponse(
            units=[_unit_info(name, unit) for name, unit in units if unit.record.outcome.revision],
            next_page_token=page[-1] if len(names) > size else "",
        )

    def ExportUnit(self, request: pb.UnitRequest, _: Context) -> pb.ExportUnitResponse:
        served = self._models.get(request.model)
        return pb.ExportUnitResponse(onnx=self._units.export(served, request.unit))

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
            window=self._units.window,
            metadata_json=json.dumps(model.metadata),
        )

    def _control_step(
        self, served: Served, name: str, request: pb.ControlRequest, failure: Exception | None
    ) -> pb.ControlResponse:
        response = pb.ControlResponse()
        if failure:
            response.learning_error = status_of(failure)[1]
        if request.HasField("input"):
            self._predict(served, name, request.input, response)
        return response

    def _predict(
        self,
        served: Served,
        name: str,
        x: pb.Tensor,
        response: pb.PredictResponse | pb.ControlResponse,
    ) -> None:
        model, values = served.model, x.values
        # A control loop's one row finds the processor's caches cold, and then NumPy's general
        # checks cost more than the net. The norm is small only if every value fits a float32.
        if len(values) == len(model.inputs) and not x.shape and hypot(*(row := values[:])) < 1e38:
            rows = np.array([row], model.dtype)
            y, response.revision = self._units.predict_checked(served, name, rows)
            response.output.values.extend(y.tolist()[0])
        else:
            y, response.revision = self._units.predict(served, name, unpack("x", x))
            response.output.CopyFrom(pack(y))
        response.data_type = _data_type(model.dtype)

    def _adapt(
        self,
        request: pb.AdaptRequest | pb.AdaptFleetRequest,
        names: Sequence[str],
        experience: Sequence[pb.Experience],
        context: Context,
    ) -> list[pb.Adaptation]:
        with self._changes.take():
            served, steps, rows = self._models.get(request.model), _steps(request), {}
            for name, data in zip(names, experience, strict=True):
                with naming(name, len(names)):
                    if name in rows:
                        raise InputError("it is named twice")
                    rows[name] = _rows(served.model, data)
            receipt = _receipt("adapt", request, names)
            outcomes = self._units.adapt(served, rows, steps, receipt, context.is_active)
        log.debug("adapted %d unit(s) of model %r: %.200r", len(names), served.name, names)
        return [pb.Adaptation(**outcome._asdict()) for outcome in outcomes]


def _data_type(dtype: np.dtype) -> "pb.DataType.ValueType":
    return pb.DATA_TYPE_FLOAT64 if dtype.itemsize == 8 else pb.DATA_TYPE_FLOAT32


def _steps(request: pb.AdaptRequest | pb.AdaptFleetRequest | pb.ControlRequest) -> int:
    return check_steps(request.steps) if request.HasField("steps") else DEFAULT_STEPS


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


def _offer(learner: Learner, model: Model, name: str, experience: Sequence[pb.Experience]) -> None:
    """Bad experience must not end a descent, so it is only noted."""
    for data in experience:
        try:
            limits.check_name(name)
            learner.offer(_rows(model, data))
        except Exception as error:
            learner.fail(error)


def _receipt(
    action: str,
    request: pb.AdaptRequest | pb.AdaptFleetRequest | pb.ChangeUnitRequest,
    names: Sequence[str],
) -> Receipt | None:
    if not request.request_id:
        return None
    key = json.dumps([request.model, names, request.request_id]).encode()
    content = action.encode() + request.SerializeToString(deterministic=True)
    return Receipt(sha256(key).digest()[:16], sha256(content).digest()[:16])


def _unit_info(name: str, unit: Unit) -> pb.UnitInfo:
    adaptation = pb.Adaptation(**unit.record.outcome._asdict())
    return pb.UnitInfo(name=name, adaptation=adaptation, updated=unit.record.updated)
