"""Explaining a unit's measurements: as an ordinary member's, or else by the least surprising of
more noise, a wider family, an offset and a gain, and outliers.

A measurement is a row (a, m) as in `contexts`, where a ends with the bases of offsets and gains.
Costs are negative log probabilities, in nats.
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from evolve.adapt.contexts import Posterior, solve
from evolve.adapt.meta_training import TINY
from evolve.kernels.jit import allocating, inline, routine
from evolve.shapes import Array

# What each explanation costs before any evidence: 3 nats is one unit in twenty, and 7 one in 1,000.
SCALED, NOISY, WIDE, SHIFTED = 1.0, 6.0, 6.0, 7.0
FIRST_OUTLIER, OUTLIER = 8.5, 5.5  # where there is one, more are likely
LARGE_SCALE, STEEPER = 100.0, 2.0  # a unit's variances are seldom more times the family's than this
SUSPECT = 16.0  # a squared miss, in variances, from which on leaving its row out is tried
MASKING = 3  # tries without a gain, since outliers hide behind the noise that they seem to show
FEW = 24  # measurements; among so few each sways the rest, so they are left out one at a time
ITERATIONS = 8  # of MacKay's updates, which by then are within a few per cent
UNKNOWN = 1e-3  # degrees of freedom, where the samples leave none
FREE = 1e6  # the variance that an offset and a gain start from


class Explanation(NamedTuple):
    """Factors on the variances of the noise and the contexts, and the variance of a shift."""

    cost: float
    noise: float
    spread: float
    shift: float
    misfit: float  # χ²


@routine
def _sum_products(data: Array, kept: Array, gram: Array) -> int:
    count = 0
    for i in range(len(gram)):
        for j in range(i + 1):
            gram[i, j] = 0.0
    for index in range(len(data)):
        if kept[index]:
            count += 1
            for i in range(len(gram)):
                value = data[index, i]
                for j in range(i + 1):
                    gram[i, j] += value * data[index, j]
    return count


@inline
def size_of(posterior: Posterior, contexts: int, shift: float) -> int:
    return len(posterior.root) if shift else contexts


@routine
def _evaluate(
    posterior: Posterior, count: int, contexts: int, noise: float, spread: float, shift: float
) -> Explanation:
    size = size_of(posterior, contexts, shift)
    for j in range(size):
        posterior.precision[j] = 1.0 / (spread if j < contexts else shift)
    misfit, cost = solve(posterior, size, noise)
    cost += 0.5 * misfit
    cost += 0.5 * (count * log(noise) + contexts * log(spread))
    if noise == spread > 1.0:
        cost += SCALED + 0.5 * log(noise) + STEEPER * max(log(noise / LARGE_SCALE), 0.0)
    else:
        cost += NOISY * (noise > 1.0) + WIDE * (spread > 1.0)
    if shift:
        cost += SHIFTED + 0.5 * (size - contexts) * log(shift)
    return Explanation(cost, noise, spread, shift, misfit)


@routine
def _tuned(
    posterior: Posterior, count: int, contexts: int, noise: float, spread: float, shift: float
) -> Explanation:
    """Maximise the evidence over the noise, and over what else does not start as ordinary."""
    _, precision, root, mean = posterior
    size, wide = size_of(posterior, contexts, shift), spread > 1.0
    best = found = _evaluate(posterior, count, contexts, noise, spread, shift)
    for _ in range(ITERATIONS):
        squares = known = other_squares = other_known = 0.0
        left = found.misfit
        for j in range(size):
            variance = 0.0
            for i in range(j, size):
                variance += root[i, j] * root[i, j]
            left -= precision[j] * mean[j] * mean[j]
            if j < contexts:
                squares, known = squares + mean[j] ** 2, known + 1.0 - precision[j] * variance
            else:
                other_squares += mean[j] ** 2
                other_known += 1.0 - precision[j] * variance
        noise = max(noise * left / max(count - known - other_known, UNKNOWN), 1.0)
        spread = max(squares / max(known, UNKNOWN), 1.0) if wide else 1.0
        shift = max(other_squares / max(other_known, UNKNOWN), 1 / FREE) if shift else 0.0
        found = _evaluate(posterior, count, contexts, noise, spread, shift)
        if found.cost < best.cost:
            best = found
        if noise > 1.0 and size + wide > contexts:  # the rest may explain enough without it
            quiet = _evaluate(posterior, count, contexts, 1.0, spread, shift)
            best = quiet if quiet.cost < best.cost else best
            found = _evaluate(posterior, count, contexts, noise, spread, shift)
    return best


@inline
def _surprising(squares: float, count: int) -> bool:
    """Whether a χ² is three σ high."""
    return squares > count + 3.0 * sqrt(2.0 * count)


@routine
def _best(data: Array, kept: Array, posterior: Posterior, contexts: int) -> Explanation:
    """Of the `kept` measurements, and leave the posterior under it."""
    count = _sum_products(data, kept, posterior.gram)
    best, distance = _evaluate(posterior, count, contexts, 1.0, 1.0, 0.0), 0.0
    for j in range(contexts):
        distance += posterior.mean[j] ** 2
    if _surprising(best.misfit, count) or _surprising(distance, contexts):
        large = max(best.misfit, 2.0)
        scale = max(large / (count + 1), 1.0)
        found = _evaluate(posterior, count, contexts, scale, scale, 0.0)
        best = found if found.cost < best.cost else best
        for case in range(4):
            noise = max(large / count, 2.0) if case == 0 else 1.0
            spread, shift = large if case & 1 else 1.0, FREE if case & 2 else 0.0
            found = _tuned(posterior, count, contexts, noise, spread, shift)
            best = found if found.cost < best.cost else best
        _evaluate(posterior, count, contexts, best.noise, best.spread, best.shift)
    return best


@inline
def miss_of(measurement: Array, posterior: Posterior, size: int) -> tuple[float, float]:
    """What the contexts' mean leaves of a measurement, and the variance that they give it."""
    miss, variance = measurement[len(measurement) - 1], 0.0
    for i in range(size):
        miss -= measurement[i] * posterior.mean[i]
        value = 0.0
        for j in range(i + 1):
            value += posterior.root[i, j] * measurement[j]
        variance += value * value
    return miss, variance


@routine
def _judge(
    data: Array, kept: Array, posterior: Posterior, size: int, noise: float, misses: Array
) -> float:
    """Fill in each squared miss, in variances, as the other `kept` measurements predict it.
    Returns the cost of those that are not kept, whose misses may be of any order of magnitude."""
    cost = 0.0
    for index in range(len(data)):
        miss, variance = miss_of(data[index], posterior, size)
        misses[index] = miss * miss / max(noise + (-variance if kept[index] else variance), TINY)
        if not kept[index]:
            cost += (OUTLIER if cost else FIRST_OUTLIER) + 0.5 * log(noise + variance + miss * miss)
    return cost


@inline
def _too_few(kept: Array, outputs: int) -> bool:
    """Whether half the rows have an outlier."""
    spoilt = 0
    for start in range(0, len(kept), outputs):
        whole = True
        for k in range(outputs):
            whole &= kept[start + k]
        spoilt += not whole
    return 2 * spoilt * outputs >= len(kept)


@allocating
def without_outliers(data: Array, kept: Array, posterior: Posterior, contexts: int) -> Explanation:
    """Leave out the measurements that the others predict worst, as long as that pays."""
    count, patience, stale = len(data), MASKING, False
    trial, misses, best = (
        np.ones(count, np.bool_),
        np.zeros(count),
        Explanation(inf, 1.0, 1.0, 0.0, 0.0),
    )
    while True:
        cost, noise, spread, shift, misfit = _best(data, trial, posterior, contexts)
        cost += _judge(data, trial, posterior, size_of(posterior, contexts, shift), noise, misses)
        stale, patience = not cost < best.cost, patience - 1
        if not stale:
            best, patience = Explanation(cost, noise, spread, shift, misfit), MASKING
            for index in range(count):  # those that were swept out with the wild ones come back
                kept[index] = trial[index] or misses[index] < SUSPECT
                stale |= kept[index] != trial[index]
        worst = 0
        for index in range(count):
            misses[index] *= trial[index]
            worst = index if misses[index] > misses[worst] else worst
        if not patience or (misses[worst] < SUSPECT and noise == spread == 1.0 and not shift):
            break
        for index in range(count):
            trial[index] &= index != worst and (count <= FEW or 2 * misses[index] < misses[worst])
        if _too_few(trial, (data.shape[1] - 1 - contexts) // 2):
            break
    if stale and best.cost < inf:
        _, noise, spread, shift, misfit = _best(data, kept, posterior, contexts)
        best = Explanation(best.cost, noise, spread, shift, misfit)
    return best
