"""The ONNX Runtime session that every peer runs: one thread, as suits a net this small."""

import os

import onnxruntime


def load():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(os.environ["MODEL_FILE"], options)
