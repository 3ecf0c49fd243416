"""How inputs that are categories or dates become the numbers that a net reads."""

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
        given = np.asarray(values)
        if self.kind == "date":
            if coded and (
                given.dtype.kind in "iuf" or all(isinstance(c, Real) for c in given.flat)
            ):
                return given
            from evolve.dates import as_seconds  # pandas is slow to import

            return as_seconds(name, given.ravel(), self.day_first)[0].reshape(given.shape)
        known, cells = (
            {folded(level): code for level, code in self.levels.items()},
            given.ravel().tolist(),
        )
        try:
            codes = {cell: self._code(name, cell, known, coded) for cell in dict.fromkeys(cells)}
        except TypeError:
            raise InputError(f"{name} has rows of unequal length") from None
        return np.array([codes[cell] for cell in cells], float).reshape(given.shape)

    def _code(self, name: str, cell: Any, known: dict[str, float], coded: bool) -> float:
        is_number = isinstance(cell, Real) and not isinstance(cell, bool)
        for level, code in known.items():
            if not is_number:
                if level == folded(str(cell)):
                    return code
            elif np.float32(code) == np.float32(cell) and (coded or level == f"{code:.15g}"):
                return code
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
    cells = values if isinstance(values, np.ndarray) else np.array(values, object)
    if cells.shape[-1:] != (len(columns),) and len(columns) > 1:
        return values  # and its shape will be refused
    rows = cells.reshape(-1, len(columns))
    encoders = {column: partial(encode, coded=True) for column, encode in encoders.items()}
    named = by_name(name, dict(zip(columns, rows.T, strict=True)), columns, encoders)
    return named.reshape(cells.shape)
