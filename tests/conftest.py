import os
import signal

import pytest
from hypothesis import settings

import evolve

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def quick_run(tmp_path_factory, problem, **settings):
    out = tmp_path_factory.mktemp("runs") / problem
    evolve.run(problem, out=out, progress=False, **settings)
    return out / "model.onnx"


@pytest.fixture(scope="session")
def lander_model(tmp_path_factory):
    """The path of a briefly evolved lander, beside the rest of its run."""
    return quick_run(tmp_path_factory, "lander", generations=5, population=2, plants=20)


@pytest.fixture(scope="session")
def regression_model(tmp_path_factory):
    return quick_run(tmp_path_factory, "regression", generations=3, population=1, members=1000)


@pytest.fixture(scope="session")
def motor_model(tmp_path_factory):
    """An adaptive policy for the DC motors of the examples."""
    out, problem = tmp_path_factory.mktemp("runs") / "motor", "gym:examples.dc_motor:DcMotor-v0"
    evolve.run(problem, out=out, progress=False, generations=3, lifetime=0.3)
    return out / "model.onnx"


@pytest.fixture(scope="session", autouse=True)
def _compile_apart(request):
    """Two workers start on different kernels, and then find each other's in the cache."""
    first = {"gw0": ["motor_model"], "gw1": ["lander_model", "regression_model"]}
    for name in first.get(os.environ.get("PYTEST_XDIST_WORKER"), []):
        request.getfixturevalue(name)
