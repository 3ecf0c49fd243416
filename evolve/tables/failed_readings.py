"""Numbers that are no measurements: a logger's code for a failed reading, or a wild value."""

import re
from collections.abc import Iterable

import numpy as np

from evolve.shapes import Array

# Nines, the ends of integer types, and the fill values of instruments and of netCDF.
_CUSTOMARY = re.compile(
    r"-?(9{2,}0?(\.9+|\.25)?|9\.9{2,}|8{4,}|7{4,}|3276[678]|6553[45]|214748364[78]|429496729[45])"
    r"|-9(\.9+)?|-(127|128)|255|-?(1|9\.9[0-9]*|3\.40[0-9]*|1\.79[0-9]*)e\+([2-9][0-9]|[0-9]{3})"
)
CONTINUOUS = 20  # distinct values, from which on a gap between them means something
# A value's isolation is the gap before it, as a share of the range of the values on this side.
CODE, CODE_AMONG_LEVELS, SUSPECT, WILD = 0.25, 3.0, 0.5, 20.0
REPEATS = 3  # that no continuous measurement makes by chance, so far from the rest
SPIKE = 5  # times as common as any other value
LARGE_CODE, NEGATIVE_CODE = 999, -99  # smaller codes are also ordinary values
OVERLAP = 0.05  # the share of other rows that may be as extreme in a column that explains a value


def codes(values: Array) -> list[float]:
    """The customary codes that lie apart from all the other values."""
    distinct = np.unique(values[~np.isnan(values)])
    ends = np.unique(np.concatenate([distinct[:CONTINUOUS], distinct[-CONTINUOUS:]]))
    found = np.array([value for value in ends.tolist() if _is_customary(value)])
    rest = distinct[~np.isin(distinct, found)]
    if len(rest) < 2:
        return []
    with np.errstate(over="ignore"):
        isolation = np.maximum(rest[0] - found, found - rest[-1]) / (rest[-1] - rest[0])
    # A few levels may be spaced in any way.
    plain = (len(rest) >= CONTINUOUS) & (np.abs(found) >= LARGE_CODE) | (found <= NEGATIVE_CODE)
    return list(found[isolation > np.where(plain, CODE, CODE_AMONG_LEVELS)].tolist())


def suspects(values: Array) -> list[float]:
    """Values that repeat as a code does: apart from the rest, or customary and far too common."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < CONTINUOUS:
        return []
    found = (counts >= max(REPEATS, 2 * np.median(counts))) & (_isolation(distinct) > SUSPECT)
    second, first = np.argsort(counts)[-2:]
    inside = 0 < first < len(distinct) - 1  # at an end, it is where the sensor saturates
    if inside and counts[first] >= SPIKE * counts[second] and abs(distinct[first]) >= LARGE_CODE:
        found[first] |= _is_customary(distinct[first])
    return list(distinct[found].tolist())


def wild(values: Array, units: Array) -> Array:
    """The rows whose values are absurdly far from the rest, unless most of their unit's are."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < CONTINUOUS:
        return np.zeros(len(values), bool)
    rows = np.isin(values, distinct[_isolation(distinct) > WILD])
    return np.asarray(rows & (2 * np.bincount(units, rows) < np.bincount(units))[units])


def is_explained(rows: Array, value: float, others: Iterable[Array]) -> bool:
    """Whether another column is at an end of its range in just these rows, as when a machine is
    off. A column with the same code in them is no explanation."""
    for other in others:
        here, there = (part[~np.isnan(part)] for part in (other[rows], other[~rows]))
        if len(here) and len(there) and not (value and np.all(here == value)):
            overlap = min(np.mean(there <= here.max()), np.mean(there >= here.min()))
            if overlap < OVERLAP:
                return True
    return False


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(f"{value:.{6 if abs(value) > 1e15 or value % 1 else 15}g}"))


def _isolation(distinct: Array) -> Array:
    """For sorted values, the widest gap on the way out from the middle 80% of them."""
    low, high = len(distinct) // 10, len(distinct) - 1 - len(distinct) // 10
    isolation = np.zeros(len(distinct))
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.diff(distinct[high:]) / (distinct[high:-1] - distinct[low])
        below = np.diff(distinct[: low + 1]) / (distinct[high] - distinct[1 : low + 1])
    isolation[high + 1 :] = np.fmax.accumulate(above)
    isolation[:low] = np.fmax.accumulate(below[::-1])[::-1]
    return isolation
