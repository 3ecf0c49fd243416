"""Adam (Kingma and Ba, 2015)."""

from math import cos, pi, sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, inline, routine
from evolve.net.genome import Net
from evolve.net.passes import Work, collect, new_work
from evolve.shapes import Array

MOMENTUM, SMOOTHING, EPSILON = 0.9, 0.99, 1e-12  # β₁, β₂ and ε
WARM_UP = 10  # batches over which the rate rises, while the second moments are rough


@inline
def adam(gradient: Array, moments: Array, count: int) -> float:
    """Replace the `count`-th gradient with Adam's direction, and return a factor for the rate."""
    for k, value in enumerate(gradient):
        moments[0, k] += (1.0 - MOMENTUM) * (value - moments[0, k])
        moments[1, k] += (1.0 - SMOOTHING) * (value * value - moments[1, k])
        gradient[k] = moments[0, k] / (sqrt(moments[1, k]) + EPSILON)
    return sqrt(1.0 - SMOOTHING**count) / (1.0 - MOMENTUM**count) * min(1.0, count / WARM_UP)


class Trainee(NamedTuple):
    """A net in training. Backward passes add to its `work`."""

    net: Net
    genes: Array
    work: Work
    moments: Array


@allocating
def new_trainee(net: Net, genes: Array) -> Trainee:
    moments = np.zeros((2, len(net.incoming.nodes)), genes.dtype)
    return Trainee(net, genes.copy(), new_work(net, genes), moments)


@routine
def descend(trainee: Trainee, rate: float, count: int, last: int) -> None:
    """Step `count` of `last`, at a rate that falls as a cosine. Only a gradient's direction counts,
    so that no one batch can throw the net."""
    net, genes, work, moments = trainee
    collect(net.incoming, work, 1.0)
    gradient, norm = work.gradient, 0.0
    for value in gradient:
        norm += float(value) * value
    if 0.0 < norm < np.inf:
        for k in range(len(gradient)):
            gradient[k] *= 1.0 / sqrt(norm)
        rate *= adam(gradient, moments, count) * 0.5 * (1.0 + cos(pi * count / last))
        for k in range(len(gradient)):
            genes[k] -= rate * gradient[k]
