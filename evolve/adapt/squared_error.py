"""The mean squared error on labelled samples, as a task. A row is inputs, then targets."""

from typing import NamedTuple

import numpy as np

from evolve.adapt.rprop import learn, new_rprop
from evolve.kernels.jit import allocating, implements, inline, kernel, lane_blocks
from evolve.kernels.lanes import LANES, put, row, total, zero
from evolve.net.genome import Links, Net, Plasticity
from evolve.net.passes import Work, backward, collect, forward, new_work, objective
from evolve.shapes import Array


class Samples(NamedTuple):
    """A task: (blocks, columns + 1, LANES), whose last row is 1 in the lanes that hold a sample."""

    blocks: Array
    count: int  # type: ignore[assignment]


@inline
def place(net: Net, sample: Array, blocks: Array, index: int) -> None:
    """Write a sample into its lane, with the targets on the net's own scale."""
    block, lane = index // LANES, index % LANES
    inputs = len(sample) - len(net.output_scales)
    for column in range(inputs):
        blocks[block, column, lane] = sample[column]
    for k, scale in enumerate(net.output_scales):
        blocks[block, inputs + k, lane] = (sample[inputs + k] - net.output_offsets[k]) / scale
    blocks[block, len(sample), lane] = 1.0


@allocating
def as_samples(net: Net, rows: Array) -> Samples:
    blocks = lane_blocks(-(-len(rows) // LANES), rows.shape[1] + 1, net.offsets)
    for index in range(len(rows)):
        place(net, rows[index], blocks, index)
    return Samples(blocks, len(rows))


@implements(objective, Samples)
def _mean_squared_error(
    task: Samples, net: Net, genes: Array, wanted: Links | None, work: Work
) -> float:
    outputs, present = len(net.output_scales), task.blocks.shape[1] - 1
    squares = zero(genes)
    for index in range((task.count + LANES - 1) // LANES):
        block = task.blocks[index]
        forward(net, genes, block, work.y)
        for k in range(outputs):
            node = net.first_output + k
            miss = (row(work.y, node) - row(block, present - outputs + k)) * row(block, present)
            squares += miss * miss
            put(work.d, node, miss)
        if wanted is not None:
            backward(net, genes, work.y, wanted, work, None)
    scale = 1.0 / (task.count * outputs)
    if wanted is not None:
        collect(wanted, work, 2.0 * scale)
    return np.float64(scale * total(squares))


@kernel
def error_gradient(net: Net, genes: Array, rows: Array) -> tuple[float, Array]:
    """The mean squared error on the net's own scale, and its gradient by every weight."""
    work = new_work(net, genes)
    return objective(as_samples(net, rows), net, genes, net.incoming, work), work.gradient


@kernel
def learn_samples(
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    rows: Array,
    check: Array | None,
    steps: int,
    stop: Array | None = None,
) -> tuple[Array, float, float]:
    """The learnt genes, and the error before and after. Rows to `check` on pick the best step."""
    learnt, task = genes.copy(), as_samples(net, rows)
    rprop, work = new_rprop(plasticity, stop), new_work(net, genes)
    if check is None:
        before, after = learn(task, None, net, learnt, plasticity, steps, rprop, work)
    else:
        checks = as_samples(net, check)
        before, after = learn(task, checks, net, learnt, plasticity, steps, rprop, work)
    return learnt, before, after
