"""Columns that a net should not learn from, or cannot."""

import re

import numpy as np
import pandas as pd

from evolve.shapes import Array
from evolve.tables.numbers import ADVICE, cell_error

LARGEST = 1e30  # float32 must also hold differences
EXACT = 1e-12  # of the variance: what a line leaves by rounding alone
COUNTED_UNITS = 8  # fewer numbers in a row may be a setting's levels
FEW_ROWS = 10  # a line fits fewer by chance
UNNAMED = re.compile(r"(?:Unnamed: \d+)?")
ID_WORDS = {"id", "serial", "sn", "record", "#"}
ID_NAMES = ({"index"}, {"idx"}, {"row"}, {"no"})  # but cycle_index is a measurement
DATE_WORDS = {"date", "datetime", "timestamp"}


def objection(name: str, values: Array, units: Array, targets: dict[str, Array]) -> str | None:
    """Why a numeric column that the user did not ask for is no input, if it is none.

    It sees the training units' rows, in any order.
    """
    known = ~np.isnan(values)
    if 2 * known.sum() < len(values):
        return "mostly empty" if known.any() else "empty"
    values, units = values[known], units[known]
    words = set(re.findall(r"[a-z]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if values.min() == values.max():
        return "constant in the training units"
    if words & DATE_WORDS:
        return "dates"
    if np.array_equal(values, values.round()) and _identifies(values, units, words):
        return "an id"
    for target, y in targets.items():
        if unexplained(values, y[known]) < EXACT:
            return f"a copy of the target {target!r}"
    return None


def counts_rows(values: Array) -> bool:
    """Whether a column, in the file's order, only numbers the rows, some of which may be gone."""
    steps = np.diff(values[~np.isnan(values)])
    return bool(len(steps) and steps.min() == np.median(steps) == 1)


def _identifies(values: Array, units: Array, words: set[str]) -> bool:
    """Whether whole numbers are labels: called so and one to a row or unit, or a count of units."""
    distinct, of_unit = len(pd.unique(values)), np.full(units.max() + 1, np.nan)
    of_unit[units] = values
    per_unit = np.array_equal(of_unit[units], values) and distinct == np.sum(~np.isnan(of_unit))
    if words & ID_WORDS or words in ID_NAMES:
        return bool(per_unit or distinct == len(values))
    return bool(per_unit and distinct >= COUNTED_UNITS and np.ptp(values) < 2 * distinct)


def unexplained(x: Array, y: Array) -> float:
    """The share of the variance of y that the best straight line in x leaves."""
    if len(x) < FEW_ROWS:
        return 1.0
    with np.errstate(all="ignore"):
        x, y = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
        return float(np.var(y - np.mean(x * y) * x))


def check_range(name: str, values: Array, rows: pd.Index) -> None:
    if (huge := np.abs(values) > LARGEST).any():
        reason = f"is past the limit of {LARGEST:g}; {ADVICE}"
        raise cell_error(pd.Series(values, rows), huge, name, reason)
