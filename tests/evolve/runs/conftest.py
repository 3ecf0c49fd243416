import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import evolve
from evolve.methods import METHODS

SINUSOID = {"problem": "sinusoid", "members": 20}
MOTOR = {"problem": "gym:examples.dc_motor:DcMotor-v0", "max_episode_steps": 10}
SMALL = {
    "plastic": {**SINUSOID, "lifetime": 0.05, "generations": 40},
    "dynamics": {**MOTOR, "lifetime": 0.02, "env_steps": 10_000, "generations": 4},
    "cma": {**SINUSOID, "generations": 120},
    "genetic": {**SINUSOID, "generations": 80, "weight_limit": 0.5},
    "ensemble": {**SINUSOID, "generations": 60},
    "generation": {**SINUSOID, "generations": 100},
}


class Small:
    """A run of about a second by one method, in this process or from the command line."""

    def __init__(self, method):
        self.settings = {"method": method, "hidden": [4], **SMALL[method]}
        self.generations = self.settings["generations"]

    def run(self, out, **changes):
        evolve.run(out=out, progress=False, **self.settings | changes)
        return self.results(out)

    @staticmethod
    def results(out):
        return (out / "model.onnx").read_bytes(), (out / "history.csv").read_text()

    @contextmanager
    def started(self, out, *options, **changes):
        """A process that has just written its first checkpoint."""
        given = [f"--set={key}={json.dumps(v)}" for key, v in (self.settings | changes).items()]
        command = [sys.executable, "-m", "evolve", "run", f"--out={out}", *given, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                deadline = time.monotonic() + 120
                while not any(out.glob("checkpoints/*.npz")):
                    assert process.poll() is None, process.stderr.read()
                    assert time.monotonic() < deadline
                    time.sleep(0.005)
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="session", params=METHODS)
def each(request, tmp_path_factory):
    """Every method in turn, with the `expected` results of an undisturbed run on one thread."""
    small = Small(request.param)
    small.folder = tmp_path_factory.mktemp(request.param)
    small.expected = small.run(small.folder, workers=1)
    return small


@pytest.fixture
def small():
    return Small("plastic")
