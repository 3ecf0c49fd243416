"""A server in a child process, as the demo, the tests and the benchmarks start it."""

import subprocess
import sys
from pathlib import Path
from typing import IO, Self

from serve.errors import StartError


class ServerProcess:
    """Ready once constructed, on a free loopback port unless `options` has `--listen`."""

    def __init__(self, models: Path, *options: object, log: IO[bytes] | None = None) -> None:
        command = [sys.executable, "-m", "serve", models, "--listen", "127.0.0.1:0", *options]
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True
        )
        assert self.process.stdout
        try:
            with self.process.stdout as output:
                ready = output.readline()
            if not ready:
                raise StartError(f"the server ended with status {self.process.wait()}")
        except BaseException:
            self.kill()
            raise
        self.address: str = ready.split()[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> int:
        """Let it drain, and return its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
