"""Linear contexts: y = f + Φ·c + σ·ε with c ~ N(0, I), solved exactly.

With a = Φ/σ and m = (y − f)/σ for each measurement, c has the precision P = I + Σ a·aᵀ and the mean
P⁻¹·Σ a·m. P is too ill-conditioned for float32, so all of this is in float64.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, implements, inline, lane_blocks, lane_rows, routine
from evolve.kernels.lanes import Lanes, put, row, total, zero
from evolve.net.genome import Links, Net
from evolve.net.passes import (
    Work,
    backward,
    belief_gene,
    collect,
    expected,
    forward,
    head,
    noise_of,
    objective,
)
from evolve.shapes import Array

JITTER = 1e-11  # on P's diagonal: repeated inputs under a wide prior would make it singular
TAPE = 8  # blocks whose nodes are kept for the backward pass; more would not stay in the cache
# The rows of a design that follow the basis.
MISS, NOISE, MEAN, EXTRA_ROWS = range(4)


class Posterior(NamedTuple):
    """`gram` is the lower triangle of Σ (a, m)·(a, m)ᵀ. The covariance is rootᵀ·root."""

    gram: Array
    precision: Array  # of the prior, which is diagonal
    root: Array
    mean: Array


@allocating
def new_posterior(size: int) -> Posterior:
    buffer = np.zeros((2 * size + 3, size + 1))
    buffer[0] = 1.0
    return Posterior(buffer[2 : size + 3], buffer[0], buffer[size + 3 :], buffer[1])


@routine
def solve(posterior: Posterior, size: int, noise: float) -> tuple[float, float]:
    """Fill in the first `size` contexts, for measurements whose variance is `noise` · σ².

    Returns the χ² of the measurements with the contexts integrated out, and det P's half log.
    """
    gram, precision, root, mean = posterior
    last, weight, volume = len(gram) - 1, 1.0 / noise, 0.0
    misfit = weight * gram[last, last] * (1.0 + JITTER)
    for i in range(size):
        # Row i of Cholesky's factor L goes into `mean`, and gives row i of L⁻¹.
        pivot = precision[i] + weight * gram[i, i] * (1.0 + JITTER)
        for j in range(i):
            value = 0.0
            for k in range(j + 1):
                value += root[j, k] * gram[i, k]
            mean[j] = weight * value
            pivot -= mean[j] * mean[j]
        inverse = 1.0 / sqrt(max(pivot, precision[i]))
        volume -= log(inverse)
        for k in range(i):
            root[i, k] = 0.0
        for j in range(i):
            for k in range(j + 1):
                root[i, k] -= inverse * mean[j] * root[j, k]
        root[i, i] = inverse
    for i in range(size):
        mean[i] = 0.0
    for i in range(size):
        value = 0.0
        for k in range(i + 1):
            value += root[i, k] * gram[last, k] * weight
        misfit -= value * value
        for k in range(i + 1):
            mean[k] += root[i, k] * value
    return max(misfit, 0.0), volume


class Measurements(NamedTuple):
    """A task: to explain the support set. A design has one block for each block and output."""

    blocks: Array  # as `Samples` has them
    count: int  # type: ignore[assignment]
    design: Array  # the basis, then MISS, NOISE and MEAN
    support: Array  # 1 in the lanes of a design's block that count
    inherited: Array  # the MISS and NOISE of the inherited weights
    fresh: Array  # one flag: whether those are yet to be noted
    tape: Array  # the nodes of the first blocks, and in its last place those of any later one
    scratch: Array
    posterior: Posterior


@allocating
def as_measurements(net: Net, blocks: Array, count: int) -> Measurements:
    size, outputs, wide = net.linear_contexts, len(net.output_scales), np.zeros(1)
    designs = len(blocks) * outputs
    support = lane_rows(designs, wide)
    for index in range(designs):
        put(support, index, row(blocks[index // outputs], blocks.shape[1] - 1))
    return Measurements(
        blocks,
        count,
        lane_blocks(designs, size + EXTRA_ROWS, wide),
        support,
        lane_blocks(designs, 2, wide),
        np.ones(1, np.bool_),
        lane_blocks(min(len(blocks), TAPE), net.nodes, net.offsets),
        lane_rows(size + 2, wide),
        new_posterior(size),
    )


@routine
def _forward(task: Measurements, block: int, net: Net, genes: Array) -> None:
    forward(net, genes, task.blocks[block], task.tape[min(block, len(task.tape) - 1)])


@routine
def backward_block(
    task: Measurements, block: int, net: Net, genes: Array, wanted: Links, work: Work
) -> None:
    """To be called on the blocks from last to first, after `fill_design`."""
    last = len(task.tape) - 1
    if last <= block < len(task.blocks) - 1:
        _forward(task, block, net, genes)
    backward(net, genes, task.tape[min(block, last)], wanted, work, None)


@routine
def fill_design(task: Measurements, net: Net, genes: Array) -> None:
    size, outputs = net.linear_contexts, len(net.output_scales)
    for block in range(len(task.blocks)):
        _forward(task, block, net, genes)
        y = task.tape[min(block, len(task.tape) - 1)]
        for k in range(outputs):
            index, first = block * outputs + k, head(net, k)
            design, target = task.design[index], task.blocks.shape[1] - 1 - outputs + k
            for j in range(size):
                put(design, j, row(y, first + 2 + j))
            put(design, size + MISS, row(task.blocks[block], target) - expected(net, genes, y, k))
            put(design, size + NOISE, noise_of(row(y, first + 1)))
            put(design, size + MEAN, row(y, first))
            if task.fresh[0]:
                put(task.inherited[index], MISS, row(design, size + MISS))
                put(task.inherited[index], NOISE, row(design, size + NOISE))
    task.fresh[0] = False


@routine
def solve_support(task: Measurements, designs: int, size: int, noises: Array, at: int) -> float:
    """Solve for the support set, whose σ is in row `at` of the blocks `noises`. Returns its χ²."""
    gram, scratch = task.posterior.gram, task.scratch
    for index in range(designs):
        weight = row(task.support, index) / row(noises[index], at)
        for i in range(size + 1):
            a = weight * row(task.design[index], i)
            put(scratch, i, a)
            for j in range(i + 1):
                gram[i, j] = total(a * row(scratch, j)) + (gram[i, j] if index else 0.0)
    return solve(task.posterior, size, 1.0)[0]


@inline
def along(design: Array, vector: Array, size: int) -> Lanes:
    """Φ · vector."""
    value = zero(design)
    for j in range(size):
        value += vector[j] * row(design, j)
    return value


@implements(objective, Measurements)
def _misfit(task: Measurements, net: Net, genes: Array, wanted: Links | None, work: Work) -> float:
    """The mean χ², with the contexts solved anew for these weights. σ stays as it was inherited,
    or the weights would learn to raise it."""
    size, outputs, mean = net.linear_contexts, len(net.output_scales), task.posterior.mean
    blocks, scale = len(task.blocks), 1.0 / (task.count * outputs)
    fill_design(task, net, genes)
    misfit = solve_support(task, blocks * outputs, size, task.inherited, NOISE)
    if wanted is not None:
        for block in range(blocks - 1, -1, -1):
            for k in range(outputs):
                index, first = block * outputs + k, head(net, k)
                design, noise = task.design[index], row(task.inherited[index], NOISE)
                left = along(design, mean, size) - row(design, size + MISS)
                by_mean = left * row(task.support, index) / (noise * noise)
                put(work.d, first, by_mean)
                put(work.d, first + 1, 0.0)
                for j in range(size):
                    put(work.d, first + 2 + j, by_mean * (genes[belief_gene(net) + j] + mean[j]))
            backward_block(task, block, net, genes, wanted, work)
        collect(wanted, work, 2.0 * scale)
    return scale * misfit
