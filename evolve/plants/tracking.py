"""Identifying a plant step by step: a Kalman filter on the contexts of the learnt dynamics.

A step's change is f + Φ·c + σ·ε. The covariance of c is kept as S·Sᵀ and updated in Potter's form,
which stays positive definite in float32. Each lane has a belief of its own.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, inline, kernel, lane_rows, routine
from evolve.kernels.lanes import LANES, Lanes, put, row, where, zero
from evolve.net.genome import Net
from evolve.net.passes import forward, head, noise_of
from evolve.plants.view import View
from evolve.shapes import Array

# Of the noise's variance. A measurement that is known better than this teaches nothing, and a long
# run of them, at rest and in closed loop, would only draw the belief toward the model's own errors.
DEAD_ZONE = 0.01
ROBUST = 16.0  # a squared miss of more variances than this counts as noisier, not as stronger


class Filter(NamedTuple):
    mean: Array
    root: Array  # S, row by row
    changes: Array  # the measurements, on the net's own scale
    misses: Array  # of each, given those before it
    surprises: Array  # the squared miss over its predicted variance
    scratch: Array


@allocating
def new_filter(net: Net, genes: Array) -> Filter:
    size, outputs = net.linear_contexts, len(net.output_scales)
    rows, middle = lane_rows(size * (size + 2) + 3 * outputs, genes), size * (size + 2)
    return Filter(
        rows[:size],
        rows[2 * size : middle],
        rows[middle : middle + outputs],
        rows[middle + outputs : middle + 2 * outputs],
        rows[middle + 2 * outputs :],
        rows[size : 2 * size],
    )


@routine
def run_net(net: Net, genes: Array, inputs: Array, y: Array) -> None:
    """`forward`, compiled once for all of its callers."""
    forward(net, genes, inputs, y)


@inline
def forget(belief: Filter, lanes: Lanes) -> None:
    """Go back to the family's prior in these lanes."""
    size = len(belief.mean)
    for i in range(size):
        put(belief.mean, i, where(lanes, 0.0, row(belief.mean, i)))
        for j in range(size):
            put(
                belief.root,
                i * size + j,
                where(lanes, 1.0 * (i == j), row(belief.root, i * size + j)),
            )


@inline
def change_at(net: Net, y: Array, index: int, contexts: Array) -> Lanes:
    """f + Φ·c."""
    first = head(net, index)
    value = row(y, first)
    for j in range(net.linear_contexts):
        value += row(y, first + 2 + j) * row(contexts, j)
    return value


@inline
def share_known(belief: Filter) -> Lanes:
    """Of the prior's variance: 0 for a new unit."""
    variance = zero(belief.root)
    for index in range(len(belief.root)):
        variance += row(belief.root, index) * row(belief.root, index)
    return 1.0 - variance / len(belief.mean)


@inline
def probing(learnt: Lanes, action: int, size: float) -> Lanes:
    """After its k-th transition, a unit nudges its k-th action."""
    return where(learnt == action + 1.0, size, learnt * 0.0)


@inline
def track(net: Net, y: Array, belief: Filter, learns: Lanes) -> Lanes:
    """Learn `belief.changes` in the lanes where `learns` is 1, given the dynamics' nodes `y`.

    Returns how much they told: the variance that the contexts had added, over the noise's.
    """
    mean, root, changes, misses, surprises, spread = belief
    size, told = len(mean), zero(mean)
    for index in range(len(changes)):
        first, doubt = head(net, index), zero(mean)
        for j in range(size):
            value = zero(mean)
            for i in range(size):
                value += row(y, first + 2 + i) * row(root, i * size + j)
            put(spread, j, value)
            doubt += value * value
        noise = noise_of(row(y, first + 1))
        miss, variance = row(changes, index) - change_at(net, y, index, mean), doubt + noise * noise
        put(misses, index, miss)
        put(surprises, index, miss * miss / variance)
        told += doubt / (noise * noise)
        variance = max(variance, miss * miss / ROBUST)
        weight = where(doubt > DEAD_ZONE * noise * noise, learns / variance, 0.0)
        shrink = weight / (1.0 + sqrt(max(1.0 - doubt / variance, 0.0)))
        for i in range(size):
            gain = zero(mean)
            for j in range(size):
                gain += row(root, i * size + j) * row(spread, j)
            put(mean, i, row(mean, i) + gain * weight * miss)
            for j in range(size):
                put(root, i * size + j, row(root, i * size + j) - shrink * gain * row(spread, j))
    return told


@kernel
def replay(
    net: Net, genes: Array, view: View, rows: Array, spans: Array, learnt: Array
) -> tuple[Array, Array, Array]:
    """Track each span of `rows`, which hold the dynamics' inputs and then the changes. Only the
    first `learnt` of a span's rows change its belief.

    Returns each row's misses and surprises, and each span's final mean and root.
    """
    belief, columns, size = new_filter(net, genes), view.size + view.actions, view.contexts
    inputs, y, learns = lane_rows(columns, genes), lane_rows(net.nodes, genes), lane_rows(1, genes)
    misses = np.zeros((len(rows), len(view.moving)), genes.dtype)
    surprises, final = misses.copy(), np.empty((len(spans), size * (size + 1)), genes.dtype)
    for first in range(0, len(spans), LANES):
        group = spans[first : first + LANES]
        forget(belief, zero(genes) == 0.0)
        for step in range((group[:, 1] - group[:, 0]).max()):
            for lane, (start, stop) in enumerate(group):
                own = rows[min(start + step, stop - 1)]
                learns[0, lane] = step < learnt[first + lane]
                for column in range(columns):
                    inputs[column, lane] = own[column]
                for k in range(len(view.moving)):
                    change = own[columns + k] - net.output_offsets[k]
                    belief.changes[k, lane] = change / net.output_scales[k]
            run_net(net, genes, inputs, y)
            track(net, y, belief, row(learns, 0))
            for lane, (start, stop) in enumerate(group):
                for k in range(len(view.moving) if start + step < stop else 0):
                    misses[start + step, k] = belief.misses[k, lane]
                    surprises[start + step, k] = belief.surprises[k, lane]
        for lane in range(len(group)):
            for i in range(size):
                final[first + lane, i] = belief.mean[i, lane]
            for i in range(size * size):
                final[first + lane, size + i] = belief.root[i, lane]
    return misses, surprises, final
