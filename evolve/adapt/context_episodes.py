"""Meta-training a net with linear contexts: the loss on a query set, through the exact solve."""

from math import log
from typing import NamedTuple

import numpy as np

from evolve.adapt.contexts import (
    MISS,
    NOISE,
    Measurements,
    along,
    as_measurements,
    backward_block,
    fill_design,
    solve_support,
)
from evolve.adapt.meta_training import FORGETTING, TINY, draw
from evolve.adapt.sample_episodes import deal, pick_rows
from evolve.kernels.jit import allocating, implements, inline, kernel, lane_blocks
from evolve.kernels.lanes import LANES, put, row, total, where, zero
from evolve.net.genome import Links, Net
from evolve.net.passes import LEAST_NOISE, MOST_NOISE, Work, collect, head, objective
from evolve.shapes import Array

LEAST_QUERY = LANES // 2  # rows; the support set and the query set share their blocks
FACTORS = 8  # lanes have no logarithm, so this many are multiplied for each that is taken
NEAR = 1.01  # a σ within this factor of a limit is at it
TAILS = 6.0  # Student's degrees of freedom in the likelihood, so that a wild row does not set σ


class Prediction(NamedTuple):
    """A task: to predict the rows that are not in the support set.

    Its loss is twice the mean negative log likelihood, plus `emphasis` times the mean squared
    error. The likelihood alone would give up on the rows that are hard to predict.
    """

    measurements: Measurements
    emphasis: float
    error: Array  # one number, where the mean squared error is left
    by_query: Array  # for each design: the loss's derivatives by the miss and by its variance
    covariance: Array  # S = P⁻¹, then M = Σ ∂L/∂v · Sφ·(Sφ)ᵀ, then a row for u = S·∂L/∂c
    count: int  # type: ignore[assignment]


@allocating
def as_prediction(task: Measurements, size: int, emphasis: float, queries: int) -> Prediction:
    by_query = lane_blocks(len(task.design), size + 2, task.support)
    return Prediction(
        task, emphasis, np.zeros(1), by_query, np.zeros((2 * size + 1, size)), queries
    )


@inline
def _query_loss(task: Prediction, size: int, outputs: int) -> float:
    """Fill `by_query` with Sφ and the derivatives, and `covariance` with M and u."""
    data, matrices = task.measurements, task.covariance
    root, mean, scratch = data.posterior.root, data.posterior.mean, data.scratch
    for i in range(size):
        matrices[2 * size, i] = 0.0
        for j in range(i + 1):
            value = 0.0
            for k in range(i, size):
                value += root[k, i] * root[k, j]
            matrices[i, j] = matrices[j, i] = value
            matrices[size + i, j] = 0.0
    loss = squares = 0.0
    for index in range(len(data.design)):
        design, out, block = data.design[index], task.by_query[index], data.blocks[index // outputs]
        query = -row(data.support, index) + row(block, len(block) - 1)
        miss = row(design, size + MISS) - along(design, mean, size)
        variance = row(design, size + NOISE) * row(design, size + NOISE)
        for i in range(size):
            put(out, i, along(design, matrices[i], size))
            variance += row(out, i) * row(design, i)
        spread = TAILS * variance + miss * miss
        by_miss = query * 2.0 * miss * ((TAILS + 1.0) / spread + task.emphasis)
        by_variance = query * (1.0 - (TAILS + 1.0) * miss * miss / spread) / variance
        put(out, size, by_miss)
        put(out, size + 1, by_variance)
        for i in range(size):
            matrices[2 * size, i] -= total(by_miss * row(out, i))
            weighted = by_variance * row(out, i)
            for j in range(i + 1):
                matrices[size + i, j] += total(weighted * row(out, j))
                matrices[size + j, i] = matrices[size + i, j]
        squares += total(query * miss * miss)
        ratio = spread / (TAILS * variance)
        put(scratch, 0, where(query > 0.0, variance * (1.0 / LEAST_NOISE**2), 1.0))
        put(scratch, 1, where(query > 0.0, ratio, 1.0))
        for start in range(0, LANES, FACTORS):
            volume = surprise = 1.0
            for lane in range(start, start + FACTORS):
                volume, surprise = volume * scratch[0, lane], surprise * scratch[1, lane]
            loss += log(volume) + (TAILS + 1.0) * log(surprise)
    task.error[0] = squares / (task.count * outputs)
    return loss + task.emphasis * squares


@implements(objective, Prediction)
def _loss(task: Prediction, net: Net, genes: Array, wanted: Links | None, work: Work) -> float:
    data, size, outputs = task.measurements, net.linear_contexts, len(net.output_scales)
    blocks, mean, matrices = len(data.blocks), data.posterior.mean, task.covariance
    fill_design(data, net, genes)
    solve_support(data, blocks * outputs, size, data.design, size + NOISE)
    loss, u, scale = (
        _query_loss(task, size, outputs),
        matrices[2 * size],
        1.0 / (task.count * outputs),
    )
    if wanted is not None:
        for block in range(blocks - 1, -1, -1):
            for k in range(outputs):
                index, first = block * outputs + k, head(net, k)
                design, out = data.design[index], task.by_query[index]
                noise, miss = row(design, size + NOISE), row(design, size + MISS)
                weight = row(data.support, index) / (noise * noise)
                # A support row acts through c and S; a query row, directly.
                by_miss = weight * along(design, u, size) + row(out, size)
                left, by_variance = weight * (miss - along(design, mean, size)), row(out, size + 1)
                by_noise = zero(design) - weight * along(design, u, size) * miss
                for j in range(size):
                    through = left * u[j] - weight * 2.0 * along(design, matrices[size + j], size)
                    by_basis = through - by_miss * mean[j] + 2.0 * by_variance * row(out, j)
                    by_noise -= row(data.support, index) * by_basis * row(design, j)
                    put(work.d, first + 2 + j, by_basis)
                by_noise += 2.0 * by_variance * noise * noise
                # At a limit of σ, only a step back inside counts.
                stuck = (noise < LEAST_NOISE * NEAR) & (by_noise > 0.0)
                stuck = stuck | ((noise > MOST_NOISE / NEAR) & (by_noise < 0.0))
                put(work.d, first, -by_miss)
                put(work.d, first + 1, where(stuck, 0.0, by_noise))
            backward_block(data, block, net, genes, wanted, work)
        collect(wanted, work, scale)
    return scale * loss


class ContextEpisodes(NamedTuple):
    """Each unit has a span of the shuffled `rows`, two at least."""

    rows: Array
    spans: Array
    samples: int
    varied: float  # the share of support sets with any number of samples, none included
    emphasis: float  # on the squared error after `samples` samples, as a share of its typical size
    typical: Array
    buffers: Prediction


@kernel
def context_episodes(
    net: Net, rows: Array, spans: Array, samples: int, varied: float, emphasis: float
) -> ContextEpisodes:
    blocks = lane_blocks(-(-(samples + LEAST_QUERY) // LANES), rows.shape[1] + 1, net.offsets)
    buffers = as_prediction(as_measurements(net, blocks, 0), net.linear_contexts, 0.0, 0)
    return ContextEpisodes(rows, spans, samples, varied, emphasis, np.zeros(2), buffers)


@implements(draw, ContextEpisodes, returns_arrays=True)
def _draw(
    family: ContextEpisodes, net: Net, rng: np.random.Generator
) -> tuple[Prediction, Measurements, Prediction]:
    old, typical, outputs = family.buffers, family.typical, len(net.output_scales)
    blocks, _, design, support, inherited, fresh, tape, scratch, posterior = old.measurements
    if typical[1] and old.error[0] < np.inf:  # the last episode had the usual number of samples
        typical[0] += (FORGETTING if typical[0] else 1.0) * (old.error[0] - typical[0])
    room = len(blocks) * LANES
    rows, count, first, stride = pick_rows(family, room - LEAST_QUERY // 2 + 1, rng)
    usual = count == min(family.samples, len(rows) - 1)
    count -= not usual  # so that some have none
    typical[1], fresh[0], dealt = usual, True, min(len(rows), room)
    deal(net, rows, first, stride, dealt, blocks)
    for index in range(len(support)):
        for lane in range(LANES):
            support[index, lane] = index // outputs * LANES + lane < count
    task = Measurements(
        blocks, max(count, 1), design, support, inherited, fresh, tape, scratch, posterior
    )
    emphasis = family.emphasis / (typical[0] + TINY) if usual and typical[0] else 0.0
    query = Prediction(task, emphasis, old.error, old.by_query, old.covariance, dealt - count)
    return query, task, query
