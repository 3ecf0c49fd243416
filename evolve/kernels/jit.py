"""The decorators that compile kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

from evolve.kernels.lanes import LANES
from evolve.shapes import Array
from lander_env.jit import Compiler, Function

# Called from Python, and cached on disk until any code that a kernel may call changes.
_CALLED = ("kernels", "net", "plants", "adapt")
kernel = Compiler(*(f for name in _CALLED for f in (Path(__file__).parents[1] / name).glob("*.py")))
CACHE_LINE = 64  # bytes

# Counting references to shared arrays would cost more than the arithmetic, so code that neither
# makes nor returns arrays runs without Numba's runtime.
_BARE = {"error_model": "numpy", "_nrt": False}
_COUNTED = {"error_model": "numpy", "_nrt": True}


def inline(function: Function) -> Function:
    """Compile a function that returns no arrays into each of its callers."""
    register_jitable(forceinline=True, **_BARE)(function)
    return function


def routine(function: Function) -> Function:
    """Compile a function that returns no arrays."""
    register_jitable(**_BARE)(function)
    return function


def allocating(function: Function) -> Function:
    """Compile a function that makes or returns arrays."""
    register_jitable(**_COUNTED)(function)
    return function


def implements(
    generic: Callable[..., Any], kind: type, returns_arrays: bool = False
) -> Callable[[Function], Function]:
    """Run the decorated function when compiled code calls `generic` on a named tuple of `kind`.

    Passing kernels as arguments instead would defeat Numba's cache.
    """

    def register(function: Function) -> Function:
        def choose(first: Any, *_: Any) -> Function | None:
            return function if getattr(first, "instance_class", None) is kind else None

        options = _COUNTED if returns_arrays else _BARE
        overload(generic, jit_options=options, strict=False)(choose)
        return function

    return register


def entry_point(compiled: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel for arguments typed like `examples`, without the microseconds of type dispatch."""
    return compiled.compile(tuple(map(numba.typeof, examples)))  # type: ignore[no-any-return]


@allocating
def lane_rows(count: int, like: Array) -> Array:
    """`count` rows of zeros that start on a cache line: split loads run at half speed."""
    buffer = np.zeros((count + 1) * LANES, like.dtype)
    skip = (CACHE_LINE - np.int64(buffer.ctypes.data) % CACHE_LINE) // buffer.itemsize
    return buffer[skip : skip + count * LANES].reshape(count, LANES)


@allocating
def lane_blocks(blocks: int, count: int, like: Array) -> Array:
    """`blocks` sets of `count` such rows."""
    return lane_rows(blocks * count, like).reshape(blocks, count, LANES)


@inline
def copy(source: Array, target: Array) -> None:
    """`target[:] = source`, which takes Numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@contextmanager
def announce_compiling(tell: Callable[[str], None]) -> Iterator[None]:
    """Say once, if a kernel is not in the cache, why the start is slow."""
    messages = ["Compiling for this processor. That takes a minute or two, once."]

    def on_start(self: Any, compilation: Any) -> None:
        if messages and compilation.data["dispatcher"].targetoptions.get("nogil"):
            with suppress(IndexError):  # another thread was first
                tell(messages.pop())

    methods = {"on_start": on_start, "on_end": lambda *_: None}
    with event.install_listener("numba:compile", type("Announcer", (event.Listener,), methods)()):
        yield
