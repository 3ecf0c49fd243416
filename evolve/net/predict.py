"""Predictions for rows of inputs, all in the user's units."""

from math import isfinite

import numpy as np

from evolve.kernels.jit import inline, kernel, lane_rows
from evolve.kernels.lanes import LANES, Lanes, put, row, total, where, zero
from evolve.net.genome import Net
from evolve.net.passes import belief_gene, forward, output
from evolve.shapes import Array


@inline
def load(x: Array, start: int, block: Array) -> int:
    count = min(LANES, len(x) - start)
    for lane in range(count):
        for column in range(x.shape[1]):
            block[column, lane] = x[start + lane, column]
    return count


@inline
def recall(net: Net, genes: Array, inputs: int, block: Array) -> None:
    """Fill in the columns that come from a unit's memory."""
    key, same = belief_gene(net), zero(block) == 0.0
    for column in range(inputs):
        same = same & (row(block, column) == row(genes, key + column))
    for column in range(inputs, inputs + net.recalled + net.standing):
        value = zero(block) + row(genes, key + column)
        put(block, column, where(same, value, 0.0) if column < inputs + net.recalled else value)


@inline
def limited(net: Net, index: int, value: Lanes) -> Lanes:
    if len(net.limits):
        return min(max(value, net.limits[index, 0]), net.limits[index, 1])
    return value


@inline
def _width(net: Net, x: Array, out: Array) -> int:
    return int(max(x.shape[1] + net.recalled + net.standing, out.shape[1]))


@inline
def _predict_block(
    net: Net, genes: Array, x: Array, out: Array, start: int, ends: Array, y: Array
) -> bool:
    """`ends` holds the block's inputs and then its outputs. Tells whether all were finite."""
    count, zeros = load(x, start, ends), 0.0  # 0 · value is NaN unless the value is finite
    if net.recalled:
        recall(net, genes, x.shape[1], ends)
    forward(net, genes, ends, y)
    for column in range(x.shape[1]):
        zeros += total(row(ends, column) * 0.0)
    for index in range(out.shape[1]):
        value = output(net, genes, y, index)
        zeros += total(value * 0.0)
        put(ends, index, limited(net, index, value))
        for lane in range(count):
            out[start + lane, index] = ends[index, lane]
    return isfinite(zeros)


@kernel
def predict(net: Net, genes: Array, x: Array, out: Array) -> bool:
    """Fill `out` with the predictions for `x`, and tell whether both are finite throughout."""
    ends, y = lane_rows(_width(net, x, out), genes), lane_rows(net.nodes, genes)
    for start in range(0, len(x), LANES):
        if not _predict_block(net, genes, x, out, start, ends, y):
            return False
    return True


@kernel
def predict_each(
    net: Net, genes: Array, plastic: Array, learnt: Array, x: Array, out: Array
) -> bool:
    """Like `predict`, but row i has `learnt[i]` in place of the genes numbered in `plastic`."""
    ends, y = lane_rows(_width(net, x, out), genes), lane_rows(net.nodes, genes)
    own = lane_rows(len(genes), genes)
    for gene in range(len(genes)):
        put(own, gene, genes[gene])
    for start in range(0, len(x), LANES):
        for lane in range(min(LANES, len(x) - start)):
            for k in range(len(plastic)):
                own[plastic[k], lane] = learnt[start + lane, k]
        if not _predict_block(net, own, x, out, start, ends, y):
            return False
    return True


@kernel
def node_values(net: Net, genes: Array, x: Array) -> Array:
    """Those of all nodes but the outputs' neurons, for each row."""
    inputs, y = lane_rows(x.shape[1], genes), lane_rows(net.nodes, genes)
    out = np.empty((len(x), net.first_output))
    for start in range(0, len(x), LANES):
        count = load(x, start, inputs)
        forward(net, genes, inputs, y)
        for lane in range(count):
            for node in range(net.first_output):
                out[start + lane, node] = y[node, lane]
    return out
