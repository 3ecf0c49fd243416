"""A family given as a pool of labelled rows, grouped by unit."""

from math import gcd, sqrt
from typing import NamedTuple

import numpy as np

from evolve.net.genome import Net
from evolve.net.jit import implements, inline
from evolve.net.lanes import LANES, put
from evolve.net.lifetime import draw
from evolve.net.samples import Samples, place
from evolve.shapes import Array


class Pool(NamedTuple):
    """Unit u has the shuffled `rows` from `starts[u]` up to `starts[u + 1]`, two at least."""

    rows: Array
    starts: Array
    samples: int
    varied: float  # the share of lessons with any number of samples, not `samples`
    noise: float  # σ added to the lessons' targets, on the net's own scale
    lesson: Array
    exam: Array


@inline
def _deal(net: Net, rows: Array, first: int, stride: int, count: int, blocks: Array) -> None:
    for block in range(len(blocks)):
        put(blocks[block], rows.shape[1], 0.0)
    at = first % len(rows)
    for index in range(count):
        place(net, rows[at], blocks, index)
        at += stride - (len(rows) if at + stride >= len(rows) else 0)


@implements(draw, Pool, returns_arrays=True)
def _draw(family: Pool, net: Net, rng: np.random.Generator) -> tuple[Samples, ...]:
    unit = int(rng.random() * (len(family.starts) - 1))
    rows = family.rows[family.starts[unit] : family.starts[unit + 1]]
    count = family.samples
    if rng.random() < family.varied:
        count = int((len(family.lesson) * LANES + 1.0) ** rng.random())
    count = min(count, len(rows) - 1)
    # A stride coprime to the unit's size visits no row twice, and needs no memory.
    first, stride = int(rng.random() * len(rows)), 0
    while gcd(stride, len(rows)) != 1:
        stride = int(rng.random() * len(rows))
    left = min(len(rows) - count, len(family.exam) * LANES)
    _deal(net, rows, first, stride, count, family.lesson)
    _deal(net, rows, first + count * stride, stride, left, family.exam)
    if family.noise:
        for column in range(rows.shape[1] - len(net.output_scales), rows.shape[1]):
            for index in range(count):
                error = family.noise * sqrt(6.0) * (rng.random() - rng.random())
                family.lesson[index // LANES, column, index % LANES] += error
    exam = Samples(family.exam, left)
    return exam, Samples(family.lesson, count), exam
