"""A column's cells as values, with NaN for whatever marks a failed reading."""

import numpy as np
import pandas as pd

from evolve.codings import Coding
from evolve.names import folded
from evolve.shapes import Array
from evolve.tables import failed_readings, screening
from evolve.tables.categories import as_codes
from evolve.tables.numbers import Notation, as_numbers, looks_numeric


class Reader:
    def __init__(
        self, notation: Notation, missing: tuple[str, ...] | None, notes: list[str]
    ) -> None:
        self._notation, self._notes = notation, notes
        self.missing = set(map(folded, missing or ()))
        self.all_is_data = missing is not None and self.missing <= {"none"}
        numbers = pd.Series([code for code in self.missing if looks_numeric(code)], dtype="str")
        self._codes = as_numbers(numbers, "missing", Notation(".", stated=True))

    def filled(self, cells: pd.Series) -> pd.Series:
        """With the user's words for a failed reading emptied."""
        if self.missing and not self.all_is_data and cells.dtype.kind in "OU":
            return cells.mask(cells.astype("str").str.strip().str.casefold().isin(self.missing))
        return cells

    def values(self, cells: pd.Series, name: str, coding: Coding | None) -> Array:
        """Of `filled` cells."""
        if coding:
            return as_codes(cells, name, coding)
        values = as_numbers(cells, name, self._notation).copy()
        for code in self._codes:  # as typed, or as a float32 column holds it
            values[np.isin(values, [code, np.float32(code)])] = np.nan
        if codes := not self.all_is_data and failed_readings.codes(values):
            values[np.isin(values, codes)] = np.nan
            self._notes.append(
                f"Took {', '.join(f'{code:.10g}' for code in codes)} in {name!r} for a failed "
                "reading. If every number is data, say --set missing=none."
            )
        screening.check_range(name, values, cells.index)
        return values
