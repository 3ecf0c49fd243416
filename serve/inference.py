"""The Open Inference Protocol, as protos/inference.proto describes it."""

from collections.abc import Iterator
from importlib import metadata, resources
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc import ServicerContext, StatusCode

from evolve import InputError
from serve.errors import ServiceError, status_of
from serve.repository import Served
from serve.units import Units
from serve.wire import Array, shaped

# A private pool: in the default one these names would clash with tritonclient's.
POOL = descriptor_pool.DescriptorPool()
_descriptors = resources.files("serve.v1").joinpath("inference.binpb").read_bytes()
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file[0])
SERVICE = POOL.FindServiceByName("inference.GRPCInferenceService")

VERSION = "1"  # a name has one version at a time
FLOATS = {"FP32": ("<f4", "fp32_contents"), "FP64": ("<f8", "fp64_contents")}
_RESPONSES: dict[str, Any] = {
    method.name: message_factory.GetMessageClass(method.output_type) for method in SERVICE.methods
}


class InferenceApi:
    def __init__(self, units: Units) -> None:
        self._units = units

    def ServerLive(self, request: Any, _: object) -> Any:
        return _RESPONSES["ServerLive"](live=True)

    def ServerReady(self, request: Any, _: object) -> Any:
        return _RESPONSES["ServerReady"](ready=True)  # calls are taken only once models are warm

    def ModelReady(self, request: Any, _: object) -> Any:
        ready = request.name in self._units.models.served and request.version in ("", VERSION)
        return _RESPONSES["ModelReady"](ready=ready)

    def ServerMetadata(self, request: Any, _: object) -> Any:
        version = metadata.version("quickstudy")
        return _RESPONSES["ServerMetadata"](
            name="quickstudy", version=version, extensions=["model_configuration", "parameters"]
        )

    def ModelMetadata(self, request: Any, _: object) -> Any:
        name, model = self._served(request.name, request.version)
        return _RESPONSES["ModelMetadata"](
            name=name,
            versions=[VERSION],
            platform="onnx_onnxv1",
            inputs=[_tensor("input", model.dtype, (-1, len(model.inputs)))],
            outputs=[_tensor("output", model.dtype, (-1, len(model.outputs)))],
        )

    def ModelConfig(self, request: Any, _: object) -> Any:
        served = self._served(request.name, request.version)
        model, config = served.model, {"name": served.name, "platform": "onnxruntime_onnx"}
        kind = f"TYPE_FP{8 * model.dtype.itemsize}"
        tensors = {
            name: [{"name": name, "data_type": kind, "dims": (-1, len(columns))}]
            for name, columns in {"input": model.inputs, "output": model.outputs}.items()
        }
        return _RESPONSES["ModelConfig"](config={**config, **tensors})

    def ModelInfer(self, request: Any, context: ServicerContext) -> Any:
        served = self._served(request.model_name, request.model_version)
        for output in request.outputs:
            if output.name != "output":
                raise InputError(f"unknown output {output.name!r}; the model has 'output'")
            if output.parameters.keys() & {"classification", "shared_memory_region"}:
                raise InputError("classification and shared memory are not supported")
        y, _ = self._units.predict(served, _unit(request), _input(request), context)
        return _RESPONSES["ModelInfer"](
            model_name=served.name,
            model_version=VERSION,
            id=request.id,
            outputs=[_tensor("output", y.dtype, y.shape)],
            raw_output_contents=[y.astype(y.dtype.newbyteorder("<"), copy=False).tobytes()],
        )

    def ModelStreamInfer(self, requests: Iterator[Any], context: ServicerContext) -> Iterator[Any]:
        for request in requests:
            try:
                reply = {"infer_response": self.ModelInfer(request, context)}
            except (InputError, ServiceError) as error:  # this protocol keeps the stream open
                reply = {"error_message": status_of(error)[1], "infer_response": {"id": request.id}}
            yield _RESPONSES["ModelStreamInfer"](**reply)

    def _served(self, name: str, version: str) -> Served:
        served = self._units.models.get(name)
        if version not in ("", VERSION):
            message = f"model {name!r} has version {VERSION} only, not {version!r}"
            raise ServiceError(message, StatusCode.NOT_FOUND)
        return served


def _tensor(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> dict[str, object]:
    return {"name": name, "datatype": f"FP{8 * dtype.itemsize}", "shape": shape}


def _unit(request: Any) -> str:
    if "unit" not in request.parameters:
        return ""
    parameter = request.parameters["unit"]
    if not parameter.HasField("string_param"):
        raise InputError("the parameter 'unit' must be a string")
    return str(parameter.string_param)


def _input(request: Any) -> Array:
    names = [tensor.name for tensor in request.inputs]
    if names != ["input"]:
        raise InputError(f"expected one input, named 'input', not {names[:5]}")
    tensor, raw = request.inputs[0], request.raw_input_contents
    if tensor.datatype not in FLOATS:
        raise InputError(f"input has datatype {tensor.datatype!r}; expected FP32 or FP64")
    dtype, field = FLOATS[tensor.datatype]
    if not raw:
        values = np.asarray(getattr(tensor.contents, field))
    elif len(raw) > 1 or tensor.contents.ByteSize():
        raise InputError("the input's contents are given more than once")
    elif len(data := raw[0]) % np.dtype(dtype).itemsize:
        raise InputError(f"{len(data)} bytes are not a whole number of {tensor.datatype} values")
    else:
        values = np.frombuffer(data, dtype)
    return shaped("input", values, tensor.shape[:])
