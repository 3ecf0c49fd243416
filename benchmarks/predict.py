"""`Controller.predict` beside ONNX Runtime on the same file, on one thread and on all."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness import Row, compare
from benchmarks.nets import lander_model, regression_model
from evolve import Controller
from evolve.export.runtime import onnxruntime


def session(data: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin while it works, but must not go on spinning into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(data, options)


def run() -> list[Row]:
    found = []
    for name, model in {"lander": lander_model(), "regression": regression_model([24, 24])}.items():
        unit = Controller(model)
        sessions = {"1 thread": session(model.to_bytes(), 1), "all": session(model.to_bytes(), 0)}
        for count in (1, 100_000):
            x = np.random.default_rng(0).random((count, len(model.inputs)), np.float32)
            peers = {
                key: partial(one.run, ["output"], {"input": x}) for key, one in sessions.items()
            }
            case = (
                f"{name}, {len(model.genome.weights):,} weights, {count:,} row{'s' * (count > 1)}"
            )
            rows = compare("predict", case, partial(unit.predict, x), peers)
            np.testing.assert_allclose(unit.predict(x), peers["all"]()[0], atol=1e-5)
            best = min(rows, key=lambda row: row.ratio)
            found.append(replace(best, peer="ONNX Runtime", note=f"Its best: {best.peer}"))
    return found
