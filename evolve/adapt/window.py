"""Which rows a full window keeps: the latest, and older ones from where the latest have not been.

The oldest third of the window is its archive. A row that finds the window full pushes out the
oldest row whose inputs the newer rows cover. If the archive's older half has none, the inputs have
moved on, as in a sweep, and the archive is thinned where its rows lie closest.
"""

import numpy as np

from evolve.kernels.jit import copy, inline, kernel
from evolve.shapes import Array

ARCHIVE = 128  # rows at most, which bounds the work for a row
MARGIN = 0.1  # of the newer rows' range; in a sweep, the archive's older half is 0.25 outside it
NEIGHBOURS = 4  # on each side, by which a row's crowding is judged


@inline
def _outside(row: Array, newer: Array, inputs: int) -> int:
    """An input in which the row is outside the range of the `newer` rows, or −1."""
    for column in range(inputs):
        value, low, high = row[column], np.inf, -np.inf
        for index in range(len(newer)):
            low, high = min(low, newer[index, column]), max(high, newer[index, column])
            if low <= value <= high:
                break
        if not low - MARGIN * (high - low) <= value <= high + MARGIN * (high - low):
            return column
    return -1


@inline
def _most_crowded(rows: Array, order: Array, column: int, path: Array) -> int:
    """Of the rows in `order` but its first and last, along the path that the input took."""
    last, best, least = len(order) - 1, 1, np.inf
    for k in range(last):
        path[k + 1] = path[k] + abs(rows[order[k + 1], column] - rows[order[k], column])
    for k in range(1, last):
        room = 0.0
        for j in range(1, NEIGHBOURS + 1):
            room += (path[min(k + j, last)] - path[max(k - j, 0)]) / j**3
        if room < least:
            best, least = k, room
    return best


@kernel
def keep(rows: Array, inputs: int, count: int, stop: Array) -> Array:
    """The `count` rows that are left, if `rows` enter one at a time."""
    size, order = min(count // 3, ARCHIVE), np.arange(len(rows))
    path = np.zeros(size + 2)
    for oldest in range(len(rows) - count if size > 1 else 0):
        if stop[0]:
            break
        start = oldest + size + 1  # from here on, no row has been moved
        newer, dropped, column = rows[start : start + 2 * size], 0, -1
        while 2 * dropped < size:
            column = _outside(rows[order[oldest + dropped]], newer, inputs)
            if column < 0:
                break
            dropped += 1
        if column >= 0:
            dropped = _most_crowded(rows, order[oldest : start + 1], column, path)
        for place in range(oldest + dropped, oldest, -1):
            order[place] = order[place - 1]
    kept = np.empty((count, rows.shape[1]))
    for index in range(count):
        copy(rows[order[len(rows) - count + index]], kept[index])
    return kept
