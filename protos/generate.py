"""Regenerate the committed files under serve/v1: `python protos/generate.py`."""

import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = Path(sysconfig.get_path("scripts"))


def protoc(*arguments: str) -> None:
    command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=protos", *arguments]
    subprocess.run(command, cwd=ROOT, check=True)


protoc(
    f"--plugin={SCRIPTS / 'protoc-gen-mypy'}",
    f"--plugin={SCRIPTS / 'protoc-gen-mypy_grpc'}",
    *(f"--{kind}_out=." for kind in ("python", "grpc_python", "mypy", "mypy_grpc")),
    "serve/v1/quickstudy.proto",
)
# A descriptor only: stubs for the package `inference` would clash with tritonclient's.
protoc("--descriptor_set_out=serve/v1/inference.binpb", "inference.proto")
