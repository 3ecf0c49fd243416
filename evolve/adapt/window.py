"""Which rows a full window keeps: the latest, and older ones from where the latest have not been.

The oldest third of the window is its archive. A row that finds the window full pushes out the
oldest row whose inputs the newer rows cover. If the archive's older half has none, the inputs have
moved on, as in a sweep, and the archive is thinned where its rows lie closest.
"""

import numpy as np

from evolve.kernels.jit import inline, kernel
from evolve.shapes import Array

ARCHIVE = 128  # rows at most, which bounds the work for a row
MARGIN = 0.1  # of the newer rows' range; in a sweep, the archive's older half is 0.25 outside it
NEIGHBOURS = 4  # on each side, by which a row's crowding is judged


@inline
def _outside(row: Array, ranges: Array) -> int:
    """An input in which the row is outside the `ranges`, or −1."""
    for column in range(ranges.shape[1]):
        low, high = ranges[0, column], ranges[1, column]
        if not low - MARGIN * (high - low) <= row[column] <= high + MARGIN * (high - low):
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
    """The indices of the `count` rows that are left, if `rows` enter one at a time."""
    size, order = min(count // 3, ARCHIVE), np.arange(len(rows))
    ranges, path = np.empty((2, inputs)), np.zeros(size + 2)
    for oldest in range(len(rows) - count if size > 1 else 0):
        if stop[0]:
            break
        newer = oldest + size + 1  # from here on, no row has been moved
        for column in range(inputs):
            ranges[0, column] = ranges[1, column] = rows[newer, column]
        for index in range(newer, newer + 2 * size):
            for column in range(inputs):
                ranges[0, column] = min(ranges[0, column], rows[index, column])
                ranges[1, column] = max(ranges[1, column], rows[index, column])
        dropped = 0
        while 2 * dropped < size and _outside(rows[order[oldest + dropped]], ranges) >= 0:
            dropped += 1
        if 2 * dropped >= size:
            column = _outside(rows[order[oldest + dropped - 1]], ranges)
            dropped = _most_crowded(rows, order[oldest : newer + 1], column, path)
        for place in range(oldest + dropped, oldest, -1):
            order[place] = order[place - 1]
    return order[len(rows) - count :]
