"""Which rows a full window keeps: the latest, and older ones that tell what no other row does."""

import numpy as np

from evolve.adapt.contexts import NOISE, as_measurements, fill_design, new_posterior, solve
from evolve.adapt.explanation import miss_of
from evolve.adapt.squared_error import as_samples
from evolve.kernels.jit import allocating, inline, kernel, lane_rows
from evolve.kernels.lanes import LANES
from evolve.net.genome import Net
from evolve.shapes import Array

COMPARED = 129  # the oldest rows, among which one is dropped; this bounds the work for a row
HIGH = 3.0  # times the mean leverage: the usual rule of thumb. A third of the rows can be so high
INPUTS = 16  # that count beside the basis, since plastic weights learn from the inputs' range
# Regressors are whole multiples of 1/GRAIN, up to LARGEST. Their products then add and subtract
# without rounding, so the rows kept do not depend on how they were split over calls.
GRAIN, LARGEST = 64.0, 2.0**14
CHUNK = 1_024  # rows whose regressors are in memory at once


@allocating
def _regressors(net: Net, genes: Array, rows: Array, features: Array) -> Array:
    """(rows, outputs, regressors + 1): Φ/σ, a constant and the `features`, then a 0."""
    size, outputs = net.linear_contexts, len(net.output_scales)
    task = as_measurements(net, as_samples(net, rows).blocks, len(rows))
    fill_design(task, len(task.blocks), net, genes, lane_rows(net.nodes, genes))
    found = np.zeros((len(rows), outputs, size + len(features) + 2))
    for index in range(len(rows)):
        for k in range(outputs):
            design, out = task.design[index // LANES * outputs + k], found[index, k]
            for j in range(size):
                out[j] = design[j, index % LANES] / design[size + NOISE, index % LANES]
            out[size] = 1.0
            for j, f in enumerate(features):
                coefficient = genes[len(genes) - len(net.columns) + f]
                out[size + 1 + j] = coefficient * (rows[index, net.columns[f]] - net.offsets[f])
            for j, value in enumerate(out):
                out[j] = (
                    np.rint((max(value, -LARGEST) if value < LARGEST else LARGEST) * GRAIN) / GRAIN
                )
    return found


@inline
def _add(gram: Array, regressors: Array, sign: float) -> None:
    for values in regressors:
        for i in range(len(values) - 1):
            for j in range(i + 1):
                gram[i, j] += sign * values[i] * values[j]


@kernel
def keep(net: Net, genes: Array, features: Array, rows: Array, count: int, stop: Array) -> Array:
    """The indices of the `count` rows that are left, if each row that finds the window full pushes
    out the oldest whose leverage is not high."""
    compared, excess = min(count + 1, COMPARED), len(rows) - count
    size = net.linear_contexts + len(features) + 1
    posterior, order = new_posterior(size), np.arange(len(rows))
    held, slots = np.zeros((compared, len(net.output_scales), size + 1)), np.arange(compared)
    chunk, end = held[:0], excess + compared - 1
    for index in range(end):
        if index % CHUNK == 0:
            if stop[0]:
                break
            chunk = _regressors(net, genes, rows[index : min(index + CHUNK, end)], features)
        slot = slots[min(index, compared - 1)]
        for k in range(held.shape[1]):
            for j in range(size):
                held[slot, k, j] = chunk[index % CHUNK, k, j]
        _add(posterior.gram, held[slot], 1.0)
        if index < compared - 1:
            continue
        solve(posterior, size, 1.0)
        all_rows = float(size)  # the leverages add up to size − tr P⁻¹
        for i in range(size):
            for j in range(i + 1):
                all_rows -= posterior.root[i, j] ** 2
        dropped = 0
        while dropped < compared - 1:
            leverage = 0.0
            for values in held[slots[dropped]]:
                leverage += miss_of(values, posterior, size)[1]
            if not leverage * compared > HIGH * all_rows:
                break
            dropped += 1
        slot, oldest = slots[dropped], index + 1 - compared
        _add(posterior.gram, held[slot], -1.0)
        for place in range(dropped, compared - 1):
            slots[place] = slots[place + 1]
        slots[compared - 1] = slot
        for place in range(oldest + dropped, oldest, -1):
            order[place] = order[place - 1]
    return order[excess:]
