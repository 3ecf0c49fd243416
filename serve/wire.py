"""Arrays to and from the native API's tensors."""

from math import prod
from typing import Any

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import ArrayLike, NDArray

from evolve import InputError
from serve.v1 import quickstudy_pb2 as pb

Array = NDArray[Any]

SERVICE = pb.DESCRIPTOR.services_by_name["Quickstudy"]
FEW = 32  # so many numbers pass faster through a list than through a buffer
DTYPES: dict[int, type] = {pb.DATA_TYPE_FLOAT32: np.float32, pb.DATA_TYPE_FLOAT64: np.float64}


def pack(values: ArrayLike) -> pb.Tensor:
    """Raises TypeError or ValueError unless `values` is a regular array of real numbers."""
    array = np.asarray(values)
    if array.ndim == 1 and array.size <= FEW and array.dtype.kind == "f":
        return pb.Tensor(values=array.tolist())
    array = array.astype("<f8", casting="same_kind", copy=False)
    # Packed doubles are encoded as their bytes are, so this is a copy and not a loop over numbers.
    tensor = pb.Tensor.FromString(BytesValue(value=array.tobytes()).SerializeToString())
    if array.ndim > 1:
        tensor.shape.extend(array.shape)
    return tensor


def unpack(name: str, tensor: pb.Tensor) -> Array:
    values = np.asarray(tensor.values)
    return shaped(name, values, tensor.shape[:]) if tensor.shape else values


def shaped(name: str, values: Array, shape: list[int]) -> Array:
    """Give flat `values` the shape that came with them."""
    if len(shape) > 32:
        raise InputError(f"{name} has {len(shape)} dimensions; expected 1 or 2")
    if prod(shape) != values.size or not all(0 <= size < 2**32 for size in shape):
        raise InputError(f"{name} has shape {tuple(shape)} but {values.size} values")
    try:
        return values.reshape(shape)
    except ValueError as error:  # empty, yet too large to address
        raise InputError(f"{name} has shape {tuple(shape)}: {error}") from None


def output_of(response: pb.PredictResponse | pb.PredictFleetResponse | pb.ControlResponse) -> Array:
    output, dtype = response.output, DTYPES[response.data_type]
    if not output.shape:
        return np.array(output.values[:], dtype)
    return unpack("output", output).astype(dtype)
