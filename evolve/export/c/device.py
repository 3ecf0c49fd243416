"""The kernels that the C interface calls. They are only ever translated."""

from math import isfinite

import numpy as np

from evolve.adapt import plant_filter
from evolve.adapt.plant_filter import Tracker
from evolve.kernels.lanes import put
from evolve.net.genome import Net
from evolve.net.passes import forward, output
from evolve.net.predict import limited, recall
from evolve.shapes import Array


def is_sound(x: Array, limits: Array) -> bool:
    """Whether no value is NaN, infinite or absurd."""
    for column in range(len(x)):  # noqa: SIM110  (generators are not translated)
        if not is_within(x[column], limits[column]):
            return False
    return True


def is_within(value: float, limit: float) -> bool:
    """In C, a test of the bits, which no compiler setting can remove."""
    return abs(value) <= limit


def predict_row(net: Net, genes: Array, x: Array, out: Array) -> bool:
    """`out` is written last, and only if every output is finite."""
    inputs = np.empty((len(x) + net.recalled + net.standing, 1), genes.dtype)
    y, values = np.empty((net.nodes, 1), genes.dtype), np.empty((len(out),), genes.dtype)
    for column in range(len(x)):
        put(inputs, column, x[column])
    if net.recalled:
        recall(net, genes, len(x), inputs)
    forward(net, genes, inputs, y)
    for index in range(len(out)):
        values[index] = output(net, genes, y, index)
        if not isfinite(values[index]):
            return False
    for index in range(len(out)):
        out[index] = limited(net, index, values[index])
    return True


def follow_row(
    tracker: Tracker, belief: Array, observation: Array, action: Array, following: Array
) -> None:
    width, own = len(observation), plant_filter.split(tracker.layout, belief)
    row = np.empty((2 * width + len(action) + len(own.past) + 1,), belief.dtype)
    for column in range(width):
        row[column], row[width + len(action) + column] = observation[column], following[column]
    for k in range(len(action)):
        row[width + k] = action[k]
    given = row[: 2 * width + len(action)]
    plant_filter.observe(tracker, own, given, row, plant_filter.new_trial(tracker))


def health(tracker: Tracker, belief: Array) -> int:
    """As the header numbers them."""
    counters = plant_filter.split(tracker.layout, belief).counters
    if counters[plant_filter.VERDICT] != plant_filter.EXPLAINED:
        return 3
    return 2 if counters[plant_filter.CHANGED] else 0
