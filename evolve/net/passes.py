"""The forward and the backward pass, on one block of LANES samples.

`y` and `d` have one row per node. `genes` is a flat array when all lanes run the same net, and has
one row per gene when each lane runs its own.
"""

from math import log
from typing import Any, NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, inline, lane_rows
from evolve.kernels.lanes import LANES, Lanes, add_product, drain, exp2, put, row, where, zero
from evolve.net.genome import BIAS, Links, Net
from evolve.shapes import Array

LOG2_E = 1 / log(2)
# Of σ, on the net's own scale. Under the first, a float32 net's rounding would pass for signal.
LEAST_NOISE, MOST_NOISE = 1e-4, 10.0
_LOG_LEAST, _LOG_MOST = log(LEAST_NOISE), log(MOST_NOISE)
SATURATED = 60.0  # 2 to this power is far past where a neuron is flat, and far from overflow


class Work(NamedTuple):
    """The buffers that one thread needs to take gradients of one net."""

    y: Array  # each node's value
    d: Array  # the error's derivative by each node's weighted sum
    sums: Array  # the gradient, lane by lane
    gradient: Array


def objective(task: Any, net: Net, genes: Array, wanted: Links | None, work: Work) -> float:
    """A task's error; its gradient for the `wanted` weights is left in `work.gradient`.

    Each kind of task `implements` this, and has a `count` of the observations behind its error.
    """
    raise NotImplementedError("only compiled code can call this")


@allocating
def new_work(net: Net, genes: Array) -> Work:
    nodes, weights = net.nodes, len(net.incoming.nodes)
    sums = lane_rows((weights + 1) // 2, genes).reshape(-1, LANES // 2)
    gradient = np.zeros(weights, genes.dtype)
    return Work(lane_rows(nodes, genes), lane_rows(nodes, genes), sums, gradient)


@inline
def head(net: Net, index: int) -> int:
    """The first of an output's neurons."""
    size = net.linear_contexts + 2 if net.linear_contexts else 1 + net.gains
    return net.first_output + index * size


@inline
def belief_gene(net: Net) -> int:
    return slope_gene(net, net.nodes)


@inline
def slope_gene(net: Net, node: int) -> int:
    return len(net.incoming.nodes) + node - 1 - len(net.columns)


@inline
def squash(z: Lanes, floor: float) -> Lanes:
    """The logistic of z, or with a floor of −1 its shifted and twice as steep twin, tanh."""
    span = 1.0 - floor
    return floor + span / (1.0 + exp2(min(max(z * (-LOG2_E * span), -SATURATED), SATURATED)))


@inline
def noise_of(log_noise: Lanes) -> Lanes:
    return exp2(min(max(log_noise, _LOG_LEAST), _LOG_MOST) * LOG2_E)


@inline
def _bundle(links: Links, index: int) -> tuple[int, int, int, int]:
    bundles = links.bundles
    return bundles[index, 0], bundles[index, 1], bundles[index, 2], bundles[index, 3]


@inline
def _weighted_sums(links: Links, bundle: int, genes: Array, values: Array, inward: bool) -> None:
    """Set the `values` of a bundle's nodes to Σ weight · value over their links."""
    node, width, start, stop = _bundle(links, bundle)
    stride = stop - start if inward else 1  # weights are sorted by target, then by source
    a = b = c = d = zero(values)
    for link in range(start, stop):
        value = row(values, row(links.nodes, link))
        gene = link if inward else row(links.genes, link)
        a += row(genes, gene) * value
        if width > 1:
            b += row(genes, gene + stride) * value
            if width > 2:
                c += row(genes, gene + 2 * stride) * value
                if width > 3:
                    d += row(genes, gene + 3 * stride) * value
    put(values, node, a)
    if width > 1:
        put(values, node + 1, b)
    if width > 2:
        put(values, node + 2, c)
    if width > 3:
        put(values, node + 3, d)


@inline
def _add_gradients(links: Links, bundle: int, y: Array, work: Work) -> None:
    """Add source · target's delta to the sum of each of a bundle's links."""
    node, width, start, stop = _bundle(links, bundle)
    last, stride = node + width - 1, stop - start
    a, b = row(work.d, node), row(work.d, min(node + 1, last))
    c, d = row(work.d, min(node + 2, last)), row(work.d, last)
    for link in range(start, stop):
        value = row(y, row(links.nodes, link))
        add_product(work.sums, link, a, value)
        if width > 1:
            add_product(work.sums, link + stride, b, value)
            if width > 2:
                add_product(work.sums, link + 2 * stride, c, value)
                if width > 3:
                    add_product(work.sums, link + 3 * stride, d, value)


@inline
def forward(net: Net, genes: Array, inputs: Array, y: Array) -> None:
    """Fill `y` from `inputs`, which has one row per input column, in the user's units."""
    features = len(net.columns)
    put(y, BIAS, 1.0)
    for f in range(features):
        coefficient = row(genes, len(genes) - features + f)
        value = coefficient * (row(inputs, row(net.columns, f)) - row(net.offsets, f))
        if net.indicators[f]:
            value = where(value == 0.0, 1.0, zero(y))
        put(y, 1 + f, squash(value, -1.0) if net.squashed[f] else value)
    squashed = net.nodes if net.bounded and not net.gains else net.first_output
    for bundle in range(len(net.incoming.bundles)):
        _weighted_sums(net.incoming, bundle, genes, y, True)
        node, width, _, _ = _bundle(net.incoming, bundle)
        for j in range(node, node + width):
            z = row(genes, slope_gene(net, j)) * row(y, j)
            put(y, j, squash(z, net.floor) if j < squashed else z)


@inline
def scheduled(net: Net, y: Array, index: int) -> Lanes:
    """f + g·x, for a net with gains."""
    first = head(net, index)
    value = row(y, first)
    for j in range(1, net.gains + 1):
        value += row(y, first + j) * row(y, j)
    return value


@inline
def expected(net: Net, genes: Array, y: Array, index: int) -> Lanes:
    """An output on the net's own scale."""
    first, contexts = head(net, index), net.linear_contexts
    value = row(y, first)
    if contexts:
        mean, outputs = belief_gene(net), len(net.output_scales)
        offset = mean + contexts + index
        value += row(genes, offset) + row(genes, offset + outputs) * value
        for j in range(contexts):
            value += row(genes, mean + j) * row(y, first + 2 + j)
    elif net.gains:
        value = scheduled(net, y, index)
        return squash(value, net.floor) if net.bounded else value
    return value


@inline
def output(net: Net, genes: Array, y: Array, index: int) -> Lanes:
    """An output in the user's units."""
    value = expected(net, genes, y, index)
    return row(net.output_offsets, index) + row(net.output_scales, index) * value


@inline
def _through_neuron(net: Net, genes: Array, y: Array, d: Array, j: int, squashed: bool) -> None:
    delta = row(d, j) * row(genes, slope_gene(net, j))
    put(d, j, delta * (row(y, j) - net.floor) * (1.0 - row(y, j)) if squashed else delta)


@inline
def through_feature(
    net: Net, genes: Array, y: Array, j: int, by_value: Lanes, inputs: Array
) -> None:
    """Add a derivative by the feature at node `j` to the one by its input column."""
    delta = by_value * row(genes, len(genes) - len(net.columns) + j - 1)
    if net.squashed[j - 1]:
        delta *= 1.0 - row(y, j) * row(y, j)
    column = row(net.columns, j - 1)
    put(inputs, column, row(inputs, column) + delta)


@inline
def backward(
    net: Net, genes: Array, y: Array, wanted: Links, work: Work, inputs: Array | None
) -> None:
    """Add this block's gradient for the `wanted` weights to `work.sums`.

    The outputs' rows of `work.d` come in holding the error's derivative by their values. The
    derivative by each input column is added to `inputs`, unless that is None.
    """
    d, features = work.d, len(net.columns)
    for j in range(net.first_output, net.nodes):
        _through_neuron(net, genes, y, d, j, net.bounded and not net.gains)
    for bundle in range(len(net.outgoing.bundles) - 1, -1, -1):
        node, width, _, _ = _bundle(net.outgoing, bundle)
        if node <= features and inputs is None:
            break
        _weighted_sums(net.outgoing, bundle, genes, d, False)
        for j in range(node, node + width):
            if j > features:
                _through_neuron(net, genes, y, d, j, True)
            elif inputs is not None:
                through_feature(net, genes, y, j, row(d, j), inputs)
    for bundle in range(len(wanted.bundles)):
        _add_gradients(wanted, bundle, y, work)


@inline
def collect(wanted: Links, work: Work, scale: float) -> None:
    """Move `scale` times the sums over the lanes into `work.gradient`, in the order of `wanted`."""
    for link in range(len(wanted.nodes)):
        work.gradient[link] = scale * drain(work.sums, link)
