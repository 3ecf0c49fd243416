"""How inputs that are categories or dates become the numbers that a net reads."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat

from evolve.errors import InputError
from evolve.names import folded
from evolve.shapes import Array, by_name

SHOWN_LEVELS = 20  # in a message


class Coding(BaseModel):
    """A category is its number in `levels`. A date is the seconds since 1970 in UTC, and one with
    no time zone counts as UTC; `day_first` says how the model's table wrote 1/2/2024, if it did."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["category", "date"]
    levels: dict[str, FiniteFloat] = {}
    day_first: bool | None = None

    def encode(self, name: str, values: Any, coded: bool = False) -> Array:
        """If `coded`, numbers are codes already. In a column with a name they are not: there, 3 is
        the level 3, and 20240201 no number of seconds."""
        try:
            given = np.asarray(values)
            cells = (
                given.ravel().tolist() if self.kind == "category" or given.dtype == object else []
            )
            distinct = dict.fromkeys(cells)
        except (TypeError, ValueError):
            raise InputError(f"{name} has rows of unequal length") from None
        if self.kind == "category":
            known = {folded(level): code for level, code in self.levels.items()}
            codes = {cell: self._code(name, cell, known, coded) for cell in distinct}
            return np.array([codes[cell] for cell in cells], float).reshape(given.shape)
        if (
            coded
            and given.dtype.kind in "iufO"
            and all(isinstance(cell, Real) for cell in distinct)
        ):
            return given
        from evolve.dates import as_seconds  # pandas is slow to import

        return as_seconds(name, given.ravel(), self.day_first)[0].reshape(given.shape)

    def _code(self, name: str, cell: Any, known: dict[str, float], coded: bool) -> float:
        if coded and isinstance(cell, Real) and not isinstance(cell, bool):
            # A float32 model has rounded its codes, and they differ even so.
            matches = [code for code in known.values() if code == cell]
            matches = matches or [
                code for code in known.values() if float(np.float32(code)) == cell
            ]
        else:
            label = folded(str(cell))
            matches = [
                known[key] for key in (label, re.sub(r"(?<=\d)\.0+$", "", label)) if key in known
            ]
        if matches:
            return matches[0]
        levels = [f"{level!r} ({code:g})" for level, code in self.levels.items()]
        raise InputError(
            f"{name} has the unknown level {str(cell)[:60]!r}; the model knows "
            + ", ".join(levels[:SHOWN_LEVELS])
            + ", …" * (len(levels) > SHOWN_LEVELS)
        )


def coded(name: str, values: Any, columns: Sequence[str], codings: Mapping[str, Coding]) -> Any:
    """`values` in the order of `columns`, with numbers in place of categories and dates."""
    encoders: dict[str, Callable[..., Array]] = {
        column: codings[column].encode for column in columns if column in codings
    }
    ordered = by_name(name, values, columns, encoders)
    if not encoders or ordered is not values or np.ma.is_masked(values):
        return ordered
    cells = values if isinstance(values, np.ndarray) else _as_cells(values)
    if cells.shape[-1:] != (len(columns),) and len(columns) > 1:
        return values  # and its shape will be refused
    rows = cells.reshape(-1, len(columns))
    encoders = {column: partial(encode, coded=True) for column, encode in encoders.items()}
    named = by_name(name, dict(zip(columns, rows.T, strict=True)), columns, encoders)
    return named.reshape(cells.shape)


def _as_cells(values: Any) -> Array:
    """As objects, or text would turn numbers into text; but objects make ticks of NumPy's dates."""
    first = values[0] if isinstance(values, list | tuple) and len(values) else None
    try:
        return np.array(values, None if isinstance(first, np.ndarray) else object)
    except ValueError:
        raise InputError("x has rows of unequal length") from None
