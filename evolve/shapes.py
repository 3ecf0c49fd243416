"""The checks that users' arrays pass on their way in."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, time, timedelta
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from evolve.errors import InputError
from evolve.names import folded

Array = NDArray[Any]
Encoders = Mapping[str, Callable[[str, Any], Array]]  # for columns that are not plain numbers


def by_name(
    name: str, values: Any, columns: Sequence[str], encoders: Encoders | None = None
) -> Any:
    """Put whatever names its columns into the order of `columns`, or refuse it.

    That is a data frame, a Series, a dict, a structured array, a named tuple, or a list of such
    rows. Labels that only count, as a DataFrame's do by default, name nothing.
    """
    if isinstance(values, list | tuple) and len(values) and labels(values[0]):
        return [by_name(name, row, columns, encoders) for row in values]
    given = labels(values)
    if not given:
        return values
    found = [_matches(column, given) for column in columns]
    is_series = hasattr(values, "keys") and getattr(values, "ndim", None) == 1
    if not any(found) and (
        (is_series and len(columns) == 1) or all(isinstance(label, Integral) for label in given)
    ):
        return values
    for column, matches in zip(columns, found, strict=True):
        if len(matches) > 1 or (matches and found.count(matches) > 1):
            raise InputError(f"it is unclear which column of {name} is {column!r}: {matches}")
        if not matches:
            raise InputError(
                f"{name} lacks the column {column!r}; it has {given[:30]}, and the model takes "
                f"{list(columns)}. Rename them, or give a plain array in that order"
            )
    parts = values._asdict() if isinstance(values, tuple) else values  # type: ignore[attr-defined]
    arrays = []
    for column, (label,) in zip(columns, found, strict=True):
        where, encode = f"column {label!r} of {name}", (encoders or {}).get(column)
        arrays.append(_numbers(where, encode(where, parts[label]) if encode else parts[label]))
    try:
        return np.stack(arrays, axis=-1)
    except ValueError:
        raise InputError(f"the columns of {name} differ in length") from None


def is_plain(values: Any) -> bool:
    """Whether `values` have neither names nor a mask, which `np.asarray` would drop."""
    if type(values) is np.ndarray:
        return not values.dtype.names
    first = values[0] if isinstance(values, list | tuple) and len(values) else None
    return not (labels(values) or labels(first) or isinstance(values, np.ma.MaskedArray))


def labels(values: Any) -> list[Any]:
    """The names that `values` has for its columns, if any."""
    if isinstance(values, np.ndarray | np.generic):
        return list(values.dtype.names or ())
    if hasattr(values, "keys"):
        return list(values.keys())
    attributes = ("column_names", "columns", "_fields")  # Arrow, Polars and named tuples
    return next((list(getattr(values, a)) for a in attributes if hasattr(values, a)), [])


def _matches(column: str, given: list[Any]) -> list[Any]:
    exact = [label for label in given if str(label) == column]
    return exact or [label for label in given if folded(str(label)) == folded(column)]


def _numbers(name: str, values: Any) -> Array:
    """An array of `values`, unless NumPy would make numbers of what are none."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; leave those rows out")
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length") from None
    kind = given.dtype.kind
    if kind == "c":
        raise InputError(f"{name} must hold real numbers, not complex ones")
    if kind in "mM" or (kind == "O" and any(map(_is_time, given.flat))):
        raise InputError(
            f"{name} holds dates or durations; convert them to the numbers that the model learnt "
            "from, such as seconds"
        )
    return given


def _is_time(value: object) -> bool:
    return isinstance(value, np.datetime64 | np.timedelta64 | date | time | timedelta)


@np.errstate(over="ignore")
def _cast(values: Array, dtype: DTypeLike) -> Array:
    return np.ascontiguousarray(values, dtype)


def as_rows(name: str, values: ArrayLike, columns: Sequence[str], dtype: DTypeLike) -> Array:
    """Return finite `values` as a C-contiguous (n, columns) array, which may share their memory.

    A flat array is one row, or one column if there is only one.
    """
    plain = type(values) is np.ndarray and values.dtype.kind == "f"
    given: Any = values if plain else _numbers(name, by_name(name, values, columns))
    width = len(columns)
    try:
        rows: Array = np.ascontiguousarray(given) if given.dtype == dtype else _cast(given, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if rows.ndim == 1 and width in (1, rows.size):
        rows = rows.reshape(-1, width)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise InputError(f"{name} has shape {given.shape}; expected ({width},) or (n, {width})")
    if np.count_nonzero(np.isfinite(rows)) < rows.size:  # a third of the time of all()
        row, column = np.argwhere(~np.isfinite(rows))[0]
        found = (
            "NaN" if np.isnan(rows[row, column]) else f"inf, or a value too large for {rows.dtype},"
        )
        raise InputError(f"{name} has {found} in row {row}, column {column}")
    return rows
