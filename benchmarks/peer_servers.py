"""MLServer, Triton and a bare grpcio handler, each serving one model file on 127.0.0.1.

The first two pin old libraries, so each is installed on first use into a virtual environment of
its own under .venv-peers/. All are called through bare stubs, which is faster than their clients.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2 as oip
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from benchmarks.harness import PeerMissing
from evolve import Model
from serve.channel import OPTIONS
from serve.wire import Array

Predict = Callable[[Array], Array]

HOSTED = Path(__file__).with_name("hosted")  # the code that runs inside the peers
VENVS = Path(__file__).resolve().parents[1] / ".venv-peers"
PACKAGES = {"mlserver": "mlserver==1.7.1", "triton": "nvidia-pytriton==0.7.0"}
PYTHON = sysconfig.get_python_version()


@contextmanager
def bare(file: Path) -> Iterator[Predict]:
    port = _free_port()
    with _running([sys.executable, HOSTED / "bare.py", f"127.0.0.1:{port}"], port, file) as channel:
        call = channel.unary_unary("/Bare/Predict", _registered_method=True)
        yield lambda x: np.frombuffer(call(x.tobytes()), np.float32)


@contextmanager
def mlserver(file: Path) -> Iterator[grpc.Channel]:
    """With inference in the server's own process, and no metrics or access log: its fastest."""
    venv, port = _installed("mlserver"), _free_port()
    settings = {"host": "127.0.0.1", "grpc_port": port, "http_port": _free_port()}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    with TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings))
        model = {"name": "net", "implementation": "on_mlserver.Runtime"}
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        with _running([venv / "bin/mlserver", "start", folder], port, file) as channel:
            _wait_for_model(channel)
            yield channel


@contextmanager
def triton(file: Path, batching: bool = False, instances: int = 1) -> Iterator[grpc.Channel]:
    """With the Python backend, the only one in its wheel, and no HTTP or metrics."""
    venv = _installed("triton")
    packages = venv / f"lib/python{PYTHON}/site-packages"
    home, model, port = packages / "pytriton/tritonserver", Model.load(file), _free_port()
    config = f"""
        backend: "python"
        max_batch_size: 256
        input {{ name: "input" data_type: TYPE_FP32 dims: {len(model.inputs)} }}
        output {{ name: "output" data_type: TYPE_FP32 dims: {len(model.outputs)} }}
        instance_group {{ kind: KIND_CPU count: {instances} }}
        {"dynamic_batching {}" if batching else ""}
    """
    stub = home / "backends/python/triton_python_backend_stub"
    if not stub.exists():  # the wheel has one for each version of Python
        shutil.copy(home / "python_backend_stubs" / PYTHON / stub.name, stub)
    with TemporaryDirectory() as folder:
        net = Path(folder, "net")
        (net / "1").mkdir(parents=True)
        (net / "config.pbtxt").write_text(config)
        shutil.copy(HOSTED / "on_triton.py", net / "1/model.py")
        shutil.copy(HOSTED / "session.py", net / "1")
        command = [
            home / "bin/tritonserver",
            f"--model-repository={folder}",
            f"--backend-directory={home / 'backends'}",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={port}",
            "--allow-http=false",
            "--allow-metrics=false",
        ]
        libraries = [str(packages / "nvidia_pytriton.libs"), sysconfig.get_config_var("LIBDIR")]
        env = {
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
            "PATH": os.pathsep.join([str(venv / "bin"), os.environ["PATH"]]),
        }
        with _running(command, port, file, env) as channel:
            _wait_for_model(channel)
            yield channel


def request_for(x: Array) -> Any:
    """One row as an Open Inference Protocol request."""
    tensor = oip.ModelInferRequest.InferInputTensor(
        name="input", datatype="FP32", shape=(1, x.size)
    )
    return oip.ModelInferRequest(
        model_name="net", inputs=[tensor], raw_input_contents=[x.tobytes()]
    )


def output_of(response: Any) -> Array:
    return np.frombuffer(response.raw_output_contents[0], np.float32)


def unary(channel: grpc.Channel) -> Predict:
    infer = GRPCInferenceServiceStub(channel).ModelInfer
    return lambda x: output_of(infer(request_for(x)))


@contextmanager
def streaming(channel: grpc.Channel) -> Iterator[Predict]:
    requests: SimpleQueue[Any] = SimpleQueue()
    responses = GRPCInferenceServiceStub(channel).ModelStreamInfer(iter(requests.get, None))

    def predict(x: Array) -> Array:
        requests.put(request_for(x))
        return output_of(next(responses).infer_response)

    try:
        yield predict
    finally:
        requests.put(None)
        responses.cancel()


def _installed(peer: str) -> Path:
    venv = VENVS / peer
    if not (venv / "installed").exists():
        print(f"Installing {PACKAGES[peer]} into {venv}", file=sys.stderr)
        pip = [venv / "bin/python", "-m", "pip", "install", "-q", PACKAGES[peer], "onnxruntime"]
        for command in ([sys.executable, "-m", "venv", venv], pip):
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            if done.returncode:
                raise PeerMissing(f"{PACKAGES[peer]} cannot be installed: {done.stderr[-300:]}")
        (venv / "installed").touch()
    return venv


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _running(
    command: list[Any], port: int, file: Path, env: dict[str, str] | None = None
) -> Iterator[grpc.Channel]:
    env = {**os.environ, "MODEL_FILE": str(file), "PYTHONPATH": str(HOSTED), **(env or {})}
    options = {**OPTIONS, "grpc.enable_http_proxy": 0}  # as our client has them
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        try:
            if not _eventually(lambda: process.poll() is not None or _listens(port)) or (
                process.returncode is not None
            ):
                log.seek(0)
                raise PeerMissing(f"it did not start: {log.read()[-600:]}")
            with grpc.insecure_channel(f"127.0.0.1:{port}", list(options.items())) as channel:
                yield channel
        finally:
            process.terminate()
            _eventually(lambda: process.poll() is not None)
            process.kill()
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _wait_for_model(channel: grpc.Channel) -> None:
    def ready() -> bool:
        try:
            ask = GRPCInferenceServiceStub(channel).ModelReady
            return bool(ask(oip.ModelReadyRequest(name="net"), timeout=5).ready)
        except grpc.RpcError:
            return False

    if not _eventually(ready):
        raise PeerMissing("it did not load the model")


def _eventually(holds: Callable[[], bool], seconds: float = 60.0) -> bool:
    give_up = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.1)
    return True
