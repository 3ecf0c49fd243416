"""The model for Triton's Python backend. It answers a batch of requests with one run."""

import numpy as np
import session
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args):
        self.session = session.load()

    def execute(self, requests):
        rows = [request.inputs()[0].as_numpy() for request in requests]
        x = rows[0] if len(rows) == 1 else np.concatenate(rows)
        (y,) = self.session.run(None, {"input": x})
        return [
            triton.InferenceResponse([triton.Tensor("output", y[i : i + 1])])
            for i in range(len(rows))
        ]
