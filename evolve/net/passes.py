"""The forward and the backward pass, on one block of LANES samples.

`y` and `d` have one row per node. `genes` is a flat array when all lanes run the same net, and has
one row per gene when each lane runs its own.
"""

from typing import NamedTuple

import numpy as np

from evolve.net.genome import BIAS, Links, Net
from evolve.net.jit import allocating, inline, lane_rows
from evolve.net.lanes import Lanes, exp2, put, row, total, zero
from evolve.shapes import Array

LOG2_E = float(np.log2(np.e))


class Work(NamedTuple):
    """The buffers that one thread needs to take gradients of one net."""

    y: Array  # each node's value
    d: Array  # the error's derivative by each node's weighted sum
    sums: Array  # the gradient, lane by lane
    gradient: Array


@allocating
def new_work(net: Net, genes: Array) -> Work:
    nodes, weights = node_count(net), len(net.incoming.nodes)
    sums, gradient = lane_rows(weights, genes), np.zeros(weights, genes.dtype)
    return Work(lane_rows(nodes, genes), lane_rows(nodes, genes), sums, gradient)


@inline
def node_count(net: Net) -> int:
    return len(net.incoming.starts) - 1


@inline
def first_output(net: Net) -> int:
    return node_count(net) - len(net.output_scales)


@inline
def slope_gene(net: Net, node: int) -> int:
    return len(net.incoming.nodes) + node - 1 - len(net.columns)


@inline
def squash(z: Lanes, floor: float) -> Lanes:
    """The logistic of z, or with a floor of −1 its shifted and twice as steep twin, tanh."""
    span = 1.0 - floor
    return floor + span / (1.0 + exp2(min(max(z * (-LOG2_E * span), -60.0), 60.0)))


@inline
def weighted_sum(links: Links, node: int, genes: Array, values: Array) -> Lanes:
    """Σ weight · value over a node's links, in two sums so that neither waits for the other."""
    even = odd = zero(values)
    link, stop = row(links.starts, node), row(links.starts, node + 1)
    while link + 1 < stop:
        even += row(genes, row(links.genes, link)) * row(values, row(links.nodes, link))
        odd += row(genes, row(links.genes, link + 1)) * row(values, row(links.nodes, link + 1))
        link += 2
    if link < stop:
        even += row(genes, row(links.genes, link)) * row(values, row(links.nodes, link))
    return even + odd


@inline
def forward(net: Net, genes: Array, inputs: Array, y: Array) -> None:
    """Fill `y` from `inputs`, which has one row per input column, in the user's units."""
    nodes, features = node_count(net), len(net.columns)
    put(y, BIAS, 1.0)
    for f in range(features):
        coefficient = row(genes, len(genes) - features + f)
        value = coefficient * (row(inputs, row(net.columns, f)) - row(net.offsets, f))
        put(y, 1 + f, squash(value, -1.0) if net.squashed[f] else value)
    squashed = nodes if net.bounded else first_output(net)
    for j in range(1 + features, nodes):
        z = row(genes, slope_gene(net, j)) * weighted_sum(net.incoming, j, genes, y)
        put(y, j, squash(z, net.floor) if j < squashed else z)


@inline
def output(net: Net, y: Array, index: int) -> Lanes:
    """An output in the user's units."""
    value = row(y, first_output(net) + index)
    return row(net.output_offsets, index) + row(net.output_scales, index) * value


@inline
def backward(net: Net, genes: Array, y: Array, wanted: Links, work: Work) -> None:
    """Add this block's gradient for the `wanted` weights to `work.sums`.

    The outputs' rows of `work.d` come in holding the error's derivative by their values.
    """
    d, sums, outputs = work.d, work.sums, first_output(net)
    for j in range(node_count(net) - 1, len(net.columns), -1):
        delta = row(d, j) if j >= outputs else weighted_sum(net.outgoing, j, genes, d)
        delta *= row(genes, slope_gene(net, j))
        if j < outputs or net.bounded:
            delta *= (row(y, j) - net.floor) * (1.0 - row(y, j))
        put(d, j, delta)
        for link in range(row(wanted.starts, j), row(wanted.starts, j + 1)):
            put(sums, link, row(sums, link) + delta * row(y, row(wanted.nodes, link)))


@inline
def backward_to_inputs(net: Net, genes: Array, y: Array, d: Array, inputs: Array) -> None:
    """After `backward`, add the error's derivative by each input column to `inputs`."""
    features = len(net.columns)
    for f in range(features):
        delta = weighted_sum(net.outgoing, 1 + f, genes, d) * row(genes, len(genes) - features + f)
        if net.squashed[f]:
            delta *= 1.0 - row(y, 1 + f) * row(y, 1 + f)
        column = row(net.columns, f)
        put(inputs, column, row(inputs, column) + delta)


@inline
def collect(wanted: Links, work: Work, scale: float) -> None:
    """Move `scale` times the sums over the lanes into `work.gradient`, in the order of `wanted`."""
    for link in range(len(wanted.nodes)):
        work.gradient[link] = scale * total(row(work.sums, link))
        put(work.sums, link, 0.0)
