"""Labelled rows, grouped by unit, as episodes for meta-training."""

from math import gcd, sqrt
from typing import Any, NamedTuple

import numpy as np

from evolve.adapt.meta_training import draw
from evolve.adapt.squared_error import Samples, place
from evolve.kernels.jit import allocating, implements, inline
from evolve.kernels.lanes import LANES, put
from evolve.net.genome import Net
from evolve.shapes import Array

TRIANGULAR = sqrt(6.0)  # gives the difference of two uniform numbers a σ of 1


class SampleEpisodes(NamedTuple):
    """Each unit has a span of the shuffled `rows`, two at least."""

    rows: Array
    spans: Array
    samples: int
    varied: float  # the share of support sets with any number of samples, not `samples`
    noise: float  # σ added to the support sets' targets, on the net's own scale
    support: Array
    query: Array


@inline
def deal(net: Net, rows: Array, first: int, stride: int, count: int, blocks: Array) -> None:
    for block in range(len(blocks)):
        put(blocks[block], rows.shape[1], 0.0)
    at = first % len(rows)
    for index in range(count):
        place(net, rows[at], blocks, index)
        at += stride - (len(rows) if at + stride >= len(rows) else 0)


@allocating
def pick_rows(family: Any, most: int, rng: np.random.Generator) -> tuple[Array, int, int, int]:
    """A random unit's rows, the size of a support set, and the start and stride of a walk."""
    unit = int(rng.random() * len(family.spans))
    rows = family.rows[family.spans[unit, 0] : family.spans[unit, 1]]
    count = family.samples
    if rng.random() < family.varied:
        count = int((most + 1.0) ** rng.random())
    count = min(count, len(rows) - 1)
    # A stride coprime to the unit's size visits no row twice, and needs no memory.
    first, stride = int(rng.random() * len(rows)), 0
    while gcd(stride, len(rows)) != 1:
        stride = int(rng.random() * len(rows))
    return rows, count, first, stride


@implements(draw, SampleEpisodes, returns_arrays=True)
def _draw(family: SampleEpisodes, net: Net, rng: np.random.Generator) -> tuple[Samples, ...]:
    rows, count, first, stride = pick_rows(family, len(family.support) * LANES, rng)
    left = min(len(rows) - count, len(family.query) * LANES)
    deal(net, rows, first, stride, count, family.support)
    deal(net, rows, first + count * stride, stride, left, family.query)
    if family.noise:
        for column in range(rows.shape[1] - len(net.output_scales), rows.shape[1]):
            for index in range(count):
                error = family.noise * TRIANGULAR * (rng.random() - rng.random())
                family.support[index // LANES, column, index % LANES] += error
    query = Samples(family.query, left)
    return query, Samples(family.support, count), query
