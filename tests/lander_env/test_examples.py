"""The env's examples, run as a user runs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from lander_env.rendering import GREEN

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fly_onnx_flies_the_files_policy(tmp_path, descend, dtype):
    weights, bias = np.array([[-0.0085], [-0.11], [0]], dtype), np.array([-0.75], dtype)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["input", "w", "b"], ["output"])],
        "linear",
        [helper.make_tensor_value_info("input", kind, ["n", 3])],
        [helper.make_tensor_value_info("output", kind, ["n", 1])],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")],
    )
    path = tmp_path / "model.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    info = descend(lambda observation: observation @ weights + bias)[2]
    soft, speed = 2 * info["is_success"], info["touchdown_speed"]
    output = run("fly_onnx.py", path, "--env", "LunarLander-1D-v0", "--episodes", "2")
    assert output == f"{soft} of 2 descents landed under 1 m/s (median {speed:.3g} m/s)\n"


def test_fly_onnx_makes_the_env_that_the_file_records(tmp_path, lander_model):
    model = onnx.load(lander_model)
    helper.set_model_props(model, {"quickstudy.settings": '{"env": {"altitude": 0.001}}'})
    onnx.save(model, tmp_path / "model.onnx")
    output = run("fly_onnx.py", tmp_path / "model.onnx", "--episodes", "2")
    assert output != run("fly_onnx.py", lander_model, "--episodes", "2")


def test_record_descent_ends_on_a_soft_landing(tmp_path):
    run("record_descent.py", tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as gif:
        assert gif.n_frames > 74  # longer than free fall
        gif.seek(gif.n_frames - 1)
        banner = np.array(gif.convert("RGB"), int)[350:, :290]
    assert (np.abs(banner - GREEN).max(axis=-1) < 30).sum() > 200


def test_train_sb3_learns_to_land():
    pytest.importorskip("stable_baselines3")
    sampled = run("train_sb3.py").split("With sampled actions, ")[1]
    assert float(sampled.split("%")[0]) >= 80
