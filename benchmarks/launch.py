"""Timing whole commands, as a user waits for them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple


class Finished(NamedTuple):
    seconds: float
    megabytes: float  # resident, at the peak
    output: str


def python(*arguments: object, **environment: str) -> Finished:
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=os.environ | environment
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        assert process.returncode == 0, errors.read()
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        return Finished(seconds, kilobytes / 1024, output.read())


def evolve_run(*arguments: object, **environment: str) -> tuple[Finished, dict[str, Any]]:
    """`python -m evolve run` into a scratch folder, and its summary."""
    with TemporaryDirectory() as out:
        finished = python("-m", "evolve", "run", *arguments, "--out", out, **environment)
        return finished, json.loads(Path(out, "summary.json").read_text())
