"""Numba compilation with a trustworthy disk cache. Importing this makes `physics` jittable."""

import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.extending import register_jitable

from lander_env import physics

Function = TypeVar("Function", bound=Callable[..., Any])

for _formula in (
    physics.delivered_thrust,
    physics.advance,
    physics.contact_speed,
    physics.least_fuel,
    physics.landing_time,
):
    register_jitable(error_model="numpy", forceinline=True)(_formula)


class Compiler:
    """A decorator for serial kernels that release the GIL.

    Numba's cache misses edits to a callee in another file, so ours is also keyed by the contents
    of `physics` and of the other `sources` that the kernels call into.
    """

    def __init__(self, *sources: Path) -> None:
        versions = f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode()
        texts = (path.read_bytes() for path in (Path(physics.__file__), *sorted(sources)))
        self._stamp = sha256(b"".join([versions, *texts])).digest()

    def __call__(self, function: Function) -> Function:
        kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        with suppress(RuntimeError):  # no writable folder: compile in each process instead
            cache = _Cache(function)
            stamp = self._stamp + Path(inspect.getfile(function)).read_bytes()
            cache._cache_file = _CheckedFiles(Path(cache.cache_path, function.__name__), stamp)
            kernel._cache = cache
        return cast(Function, kernel)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def save_overload(self, signature: object, code: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, code)


class _CheckedFiles:
    """Where a kernel's machine code is kept. A damaged file only costs a compilation.

    Numba's own files have no checksum, and share an index that two processes can mix up.
    """

    def __init__(self, prefix: Path, stamp: bytes) -> None:
        self._prefix, self._stamp = prefix, stamp

    def load(self, key: object) -> Any:
        path = self._path(key)
        with suppress(OSError):
            data = path.read_bytes()
            if data[:32] == sha256(path.name.encode() + data[32:]).digest():
                return pickle.loads(data[32:])
        return None

    def save(self, key: object, code: object) -> None:
        path, data = self._path(key), serialize.dumps(code)
        draft = path.with_suffix(f".{uuid4().hex}")
        try:
            draft.write_bytes(sha256(path.name.encode() + data).digest() + data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        """The key holds the arguments' types and the processor."""
        return Path(f"{self._prefix}-{sha256(self._stamp + repr(key).encode()).hexdigest()}.nbc")
