"""Labelled rows, grouped by unit, as episodes for meta-training."""

from math import gcd, sqrt
from typing import NamedTuple

import numpy as np

from evolve.adapt.meta_training import draw
from evolve.adapt.squared_error import Samples, place
from evolve.kernels.jit import implements, inline
from evolve.kernels.lanes import LANES, put
from evolve.net.genome import Net
from evolve.shapes import Array

TRIANGULAR = sqrt(6.0)  # gives the difference of two uniform numbers a σ of 1


class SampleEpisodes(NamedTuple):
    """Unit u has the shuffled `rows` from `starts[u]` up to `starts[u + 1]`, two at least."""

    rows: Array
    starts: Array
    samples: int
    varied: float  # the share of support sets with any number of samples, not `samples`
    noise: float  # σ added to the support sets' targets, on the net's own scale
    support: Array
    query: Array


@inline
def _deal(net: Net, rows: Array, first: int, stride: int, count: int, blocks: Array) -> None:
    for block in range(len(blocks)):
        put(blocks[block], rows.shape[1], 0.0)
    at = first % len(rows)
    for index in range(count):
        place(net, rows[at], blocks, index)
        at += stride - (len(rows) if at + stride >= len(rows) else 0)


@implements(draw, SampleEpisodes, returns_arrays=True)
def _draw(family: SampleEpisodes, net: Net, rng: np.random.Generator) -> tuple[Samples, ...]:
    unit = int(rng.random() * (len(family.starts) - 1))
    rows = family.rows[family.starts[unit] : family.starts[unit + 1]]
    count = family.samples
    if rng.random() < family.varied:
        count = int((len(family.support) * LANES + 1.0) ** rng.random())
    count = min(count, len(rows) - 1)
    # A stride coprime to the unit's size visits no row twice, and needs no memory.
    first, stride = int(rng.random() * len(rows)), 0
    while gcd(stride, len(rows)) != 1:
        stride = int(rng.random() * len(rows))
    left = min(len(rows) - count, len(family.query) * LANES)
    _deal(net, rows, first, stride, count, family.support)
    _deal(net, rows, first + count * stride, stride, left, family.query)
    if family.noise:
        for column in range(rows.shape[1] - len(net.output_scales), rows.shape[1]):
            for index in range(count):
                error = family.noise * TRIANGULAR * (rng.random() - rng.random())
                family.support[index // LANES, column, index % LANES] += error
    query = Samples(family.query, left)
    return query, Samples(family.support, count), query
