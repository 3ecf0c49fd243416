"""The one check that users' arrays pass on their way in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from evolve.errors import InputError

Array = NDArray[Any]


def as_rows(name: str, values: ArrayLike, width: int, dtype: DTypeLike) -> Array:
    """Return finite `values` as a C-contiguous (n, width) array, which may share their memory.

    A flat array is one row, or one column if `width` is 1.
    """
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; expected {width} each") from None
    if given.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not complex ones")
    try:
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(given, dtype=dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if rows.ndim == 1 and width in (1, rows.size):
        rows = rows.reshape(-1, width)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise InputError(f"{name} has shape {given.shape}; expected ({width},) or (n, {width})")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        found = (
            "NaN" if np.isnan(rows[row, column]) else f"inf, or a value too large for {rows.dtype},"
        )
        raise InputError(f"{name} has {found} in row {row}, column {column}")
    return rows
