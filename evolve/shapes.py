"""The checks that users' arrays pass on their way in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from evolve.errors import InputError

Array = NDArray[Any]

LEVELS, SMALLEST_SPREAD = 100, 1e-30  # of float32 within one σ; it must also hold reciprocals


def by_name(name: str, values: Any, columns: Sequence[str]) -> Any:
    """Put a DataFrame, Series or dict that uses the names of `columns` into their order."""
    if not (hasattr(values, "keys") and any(column in values for column in columns)):
        return values
    if missing := [column for column in columns if column not in values]:
        raise InputError(f"{name} lacks the column {missing[0]!r}; expected {list(columns)}")
    try:
        return np.stack([values[column] for column in columns], axis=-1)
    except ValueError:
        raise InputError(f"the columns of {name} differ in length") from None


def as_rows(name: str, values: ArrayLike, columns: Sequence[str], dtype: DTypeLike) -> Array:
    """Return finite `values` as a C-contiguous (n, columns) array, which may share their memory.

    A flat array is one row, or one column if there is only one.
    """
    values, width = by_name(name, values, columns), len(columns)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise InputError(f"{name} has masked values; leave those rows out")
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


def check_resolution(name: str, values: Array) -> None:
    """Refuse a column whose variation would be lost in a model's float32 inputs and outputs."""
    centre, spread = values.mean(), values.std()
    if values.min() == values.max():
        return
    if spread < SMALLEST_SPREAD:
        raise InputError(f"column {name!r} is too small for float32; give it in a smaller unit")
    if spread < LEVELS * np.spacing(np.float32(abs(centre))):
        raise InputError(
            f"column {name!r} varies by {spread:.2g} around {centre:.10g}, which a model's float32 "
            "cannot resolve; subtract a constant from it, or leave it out"
        )
