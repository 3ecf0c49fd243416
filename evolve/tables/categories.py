"""Inputs that are not numbers: categories and dates."""

from itertools import count

import numpy as np
import pandas as pd

from evolve.codings import Coding
from evolve.dates import as_seconds, is_date
from evolve.errors import InputError
from evolve.names import folded, visible
from evolve.shapes import Array
from evolve.tables.numbers import FLAGS, MISSING, SAMPLE, holds_numbers, looks_numeric

MAX_LEVELS = 100  # each takes a feature, and needs rows of its own to learn from
NUMERIC_LEVELS = 10  # with more, a column is numbers with words among them
_EMPTY = frozenset(word for word in MISSING if word.lower() != "none")  # None may be a treatment


def coding_for(cells: pd.Series, name: str, day_first: bool | None) -> Coding | None:
    """None for a column of numbers."""
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if not declared and (cells.dtype.kind in "bcm" or holds_numbers(cells)):
        return None
    filled = _filled(cells).dropna()
    some = filled.iloc[:: 1 + len(filled) // SAMPLE]
    if 2 * sum(map(is_date, some)) > len(some):
        return Coding(kind="date", day_first=as_seconds(repr(name), filled, day_first)[1])
    if declared and filled.cat.categories.dtype.kind in "iuf":
        levels = {f"{value:.15g}": float(value) for value in sorted(filled.unique())}
    else:
        spelt = sorted(set(map(visible, filled.astype("str").unique())), reverse=True)
        names = {folded(level): level for level in spelt}
        if names.keys() <= FLAGS.keys() or sum(map(looks_numeric, names)) > NUMERIC_LEVELS:
            return None
        # A level that is a whole number keeps it, and no other level can be taken for one.
        own = {key: float(key) for key in names if key.isdecimal() and str(int(key)) == key}
        free = count(-1, -1) if own else count()
        levels = {names[key]: own[key] if key in own else next(free) for key in sorted(names)}
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} different values that are not numbers, and a category "
            f"may have {MAX_LEVELS}"
        )
    return Coding(kind="category", levels=levels)


def as_codes(cells: pd.Series, name: str, coding: Coding) -> Array:
    """NaN for an empty cell."""
    cells, codes = _filled(cells), np.full(len(cells), np.nan)
    present = cells.notna().to_numpy()
    codes[present] = coding.encode(repr(name), cells[present])
    return codes


def _filled(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind not in "OU":
        return cells
    return cells.mask(cells.astype("str").str.strip().isin(_EMPTY))
