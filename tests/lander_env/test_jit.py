"""The kernel cache, from processes of their own."""

import os
import resource
import subprocess
import sys

import pytest

KERNEL = """
from pathlib import Path
import callee
from lander_env.jit import Compiler

@Compiler(Path(callee.__file__))
def kernel(x):
    return callee.scaled(x)

print(kernel(2.0), sum(kernel.stats.cache_hits.values()))
"""
CALLEE = "import numba\nscaled = numba.extending.register_jitable(lambda x: {} * x)"


@pytest.fixture
def call(tmp_path):
    """The kernel's result, and whether it came from the cache."""

    def call(factor=3, cache=tmp_path / "cache", **options):
        (tmp_path / "kernel.py").write_text(KERNEL)
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        command = [sys.executable, "-B", tmp_path / "kernel.py"]
        return subprocess.check_output(command, env=env, text=True, **options).strip()

    return call


def test_a_damaged_file_is_compiled_again_and_replaced(call, tmp_path):
    assert call() == "6.0 0"
    (file,) = tmp_path.rglob("*.nbc")
    good = file.read_bytes()
    for damaged in (good[: len(good) // 2], good[:500] + bytes(500) + good[1000:]):
        file.write_bytes(damaged)
        assert call() == "6.0 0"
    assert call() == "6.0 1"


def test_an_edit_to_a_callee_counts_even_in_numbas_fallback_folder(call, tmp_path):
    unusable = tmp_path / "kernel.py/cache"
    assert [call(factor, unusable) for factor in (3, 4, 4)] == ["6.0 0", "8.0 0", "8.0 1"]


def test_a_full_disk_only_costs_time(call, tmp_path):
    assert call(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))) == "6.0 0"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
