"""A model file in ONNX Runtime. No other module imports that library."""

import os
from math import isfinite

import numpy as np
import onnx

from evolve.errors import InputError, ModelError
from evolve.export.onnx_graph import slots
from evolve.net.genome import Genome
from evolve.shapes import Array

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
import onnxruntime

OVERFLOW = "the prediction overflows: the inputs are far outside the model's range"


class Runtime:
    """Runs the file's own graph on one thread, with its own weights or with a unit's."""

    def __init__(self, data: bytes, genome: Genome) -> None:
        self._slots = {
            name: held
            for name, held in slots(genome).items()
            if np.isin(held.numbers, genome.adaptive).any()
        }
        # Only graph inputs can be overridden in a call; the file itself keeps its single input.
        proto = onnx.load_model_from_string(data)
        kind = onnx.helper.np_dtype_to_tensor_dtype(genome.dtype)
        for name, held in self._slots.items():
            proto.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, held.shape))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False  # an arena keeps its largest batch for ever
        try:
            self._session = onnxruntime.InferenceSession(
                proto.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,
            )
        except Exception as error:  # its exceptions share no narrower base
            raise ModelError(f"ONNX Runtime refuses the file: {error}") from None

    def bind(self, genes: Array) -> dict[str, Array]:
        """The tensors that give `predict` a unit's genes."""
        return {name: held.filled(genes) for name, held in self._slots.items()}

    def predict(self, x: Array, bound: dict[str, Array] | None = None) -> Array:
        """Predict for rows that have passed `Model.check_inputs`."""
        y: Array = self._session.run(["output"], {"input": x, **(bound or {})})[0]
        if not (isfinite(y.item()) if y.size == 1 else np.isfinite(y).all()):
            raise InputError(OVERFLOW)
        return y
