"""Linear algebra that gives the same result on any number of cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  (loads the library that is to be limited)
from threadpoolctl import ThreadpoolController

_BLAS, _BLAS_LOCK = ThreadpoolController(), threading.RLock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS rounds differently on several threads, and its thread count belongs to the process."""
    with _BLAS_LOCK, _BLAS.limit(limits=1, user_api="blas"):
        yield
