"""Numba compilation with a trustworthy disk cache. Importing this makes `physics` jittable."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from lander_env import physics

Function = TypeVar("Function", bound=Callable[..., Any])

for _formula in (
    physics.delivered_thrust,
    physics.advance,
    physics.contact_speed,
    physics.least_fuel,
):
    register_jitable(error_model="numpy", forceinline=True)(_formula)


class Compiler:
    """A decorator for serial kernels that release the GIL.

    Numba's cache misses edits to a callee in another file, so the cache folder is named after the
    contents of `physics` and of the other `sources` that the kernels call into.
    """

    def __init__(self, *sources: Path) -> None:
        text = b"".join(path.read_bytes() for path in (Path(physics.__file__), *sorted(sources)))
        root = numba.config.CACHE_DIR or Path(__file__).with_name("__pycache__")
        self._folder = str(Path(root, f"kernels-{hashlib.sha256(text).hexdigest()[:12]}"))

    def __call__(self, function: Function) -> Function:
        kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, self._folder
        with suppress(RuntimeError):  # no writable folder: compile in each process instead
            kernel.enable_caching()
        numba.config.CACHE_DIR = users_folder
        return cast(Function, kernel)


@contextmanager
def announce_compiling(tell: Callable[[str], None]) -> Iterator[None]:
    """Say once, if a kernel is not in the cache, why the start is slow."""
    messages = ["Compiling for this processor. That takes a few seconds, the first time only."]

    def on_start(self: Any, compilation: Any) -> None:
        if messages and compilation.data["dispatcher"].targetoptions.get("nogil"):
            with suppress(IndexError):  # another thread was first
                tell(messages.pop())

    methods = {"on_start": on_start, "on_end": lambda *_: None}
    with event.install_listener("numba:compile", type("Announcer", (event.Listener,), methods)()):
        yield
