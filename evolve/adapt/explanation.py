"""Explaining a unit's measurements: as an ordinary member's, or else by the least surprising of
more noise, a wider family, an offset and a gain, outliers, and a change of the unit.

A measurement is a row (a, m) as in `contexts`, where a ends with the bases of offsets and gains.
Costs are negative log probabilities, in nats.
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from evolve.adapt.contexts import Posterior, new_posterior, solve
from evolve.adapt.meta_training import TINY
from evolve.kernels.jit import allocating, inline, routine
from evolve.shapes import Array

# What each explanation costs before any evidence: 3 nats is one unit in twenty, and 7 one in 1,000.
SCALED, NOISY, WIDE, SHIFTED, CHANGE = 1.0, 6.0, 6.0, 7.0, 9.0
FIRST_OUTLIER, OUTLIER = 8.5, 5.5  # where there is one, more are likely
SUSPECT = 16.0  # a squared miss, in variances, from which on leaving its row out is tried
MASKING = 3  # tries without a gain, since outliers hide behind the noise that they seem to show
FEW = 24  # measurements; among so few each sways the rest, so they are left out one at a time
ITERATIONS = 8  # of MacKay's updates, which by then are within a few per cent
FREE = 1e6  # the variance that an offset and a gain start from
LEAST_RUN = 3  # rows on each side of a change; fewer are outliers
MOST_CHANGES = 8  # in a window, which bounds the work
JUMP = 25.0  # a squared miss, in variances, that no smooth error of the model explains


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
        cost += SCALED + 0.5 * log(noise)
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
        noise = max(noise * left / max(count - known - other_known, 1e-3), 1.0)
        spread = max(squares / max(known, 1e-3), 1.0) if wide else 1.0
        shift = max(other_squares / max(other_known, 1e-3), 1 / FREE) if shift else 0.0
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


@allocating
def _without_outliers(data: Array, kept: Array, posterior: Posterior, contexts: int) -> Explanation:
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
        worst, left = 0, 0
        for index in range(count):
            misses[index] *= trial[index]
            worst = index if misses[index] > misses[worst] else worst
        if not patience or (misses[worst] < SUSPECT and noise == spread == 1.0 and not shift):
            break
        for index in range(count):
            trial[index] &= index != worst and (count <= FEW or 2 * misses[index] < misses[worst])
            left += trial[index]
        if 2 * left <= count:
            break
    if stale and best.cost < inf:
        _, noise, spread, shift, misfit = _best(data, kept, posterior, contexts)
        best = Explanation(best.cost, noise, spread, shift, misfit)
    return best


@allocating
def _running_costs(data: Array, used: Array, contexts: int, noise: float, step: int) -> Array:
    """Kalman's filter, from one end: log det K and χ² of the first 0, 1, 2, … measurements."""
    count, last = len(data), data.shape[1] - 1
    state, sums = np.zeros((contexts + 2, contexts)), np.zeros((count + 1, 2))
    mean, gain = state[contexts], state[contexts + 1]
    for j in range(contexts):
        state[j, j] = 1.0
    for done in range(count):
        index = done if step > 0 else count - 1 - done
        sums[done + 1, 0], sums[done + 1, 1] = sums[done, 0], sums[done, 1]
        if used[index]:
            miss, variance = data[index, last], 0.0
            for j in range(contexts):
                gain[j] = 0.0
            for i in range(contexts):
                value = data[index, i]
                for j in range(contexts):
                    gain[j] += value * state[i, j]
            for j in range(contexts):
                miss -= data[index, j] * mean[j]
                variance += data[index, j] * gain[j]
            weight = 1.0 / (noise + max(variance, 0.0))
            for i in range(contexts):
                value = weight * gain[i]
                mean[i] += value * miss
                for j in range(contexts):
                    state[i, j] -= value * gain[j]
            sums[done + 1, 0] -= log(weight)
            sums[done + 1, 1] += weight * miss * miss
    return sums


@allocating
def _likeliest_change(data: Array, kept: Array, contexts: int, outputs: int) -> int:
    """The row at which two units fit best, with noise of any size, or 0 if one does nearly so."""
    count, used = len(data), kept.copy()
    for index in range(count):  # a run of outliers may be the change itself
        before, after = index - outputs, index + outputs
        used[index] |= (before >= 0 and not kept[before]) or (after < count and not kept[after])
    early, late = (
        _running_costs(data, used, contexts, 1.0, 1),
        _running_costs(data, used, contexts, 1.0, -1),
    )
    lowest, best = inf, 0
    for at in range(0, count - LEAST_RUN * outputs + 1, outputs):
        misfit = early[at, 1] + late[count - at, 1]
        cost = early[at, 0] + late[count - at, 0]
        cost += misfit if misfit < count else count * (1.0 + log(misfit / count))
        cost += CHANGE if at else 0.0
        if cost < lowest and (at == 0 or at >= LEAST_RUN * outputs):
            lowest, best = cost, at // outputs
    return best


@routine
def _overlap(x: Array, at: int) -> bool:
    """Whether the rows from `at` on have inputs among those of the earlier ones."""
    for column in range(x.shape[1]):
        low = high = x[0, column]
        for index in range(at):
            low, high = min(low, x[index, column]), max(high, x[index, column])
        above = below = True
        for index in range(at, len(x)):
            above, below = above and x[index, column] >= high, below and x[index, column] <= low
        if above != below:
            return False
    return True


@routine
def _jumps(following: Array, posterior: Posterior, size: int, noise: float) -> bool:
    """Whether the posterior is far off for the very next measurements."""
    squares = 0.0
    for measurement in following:
        miss, variance = miss_of(measurement, posterior, size)
        squares += min(miss * miss / (noise + variance), JUMP * len(following) / LEAST_RUN)
    return squares > 0.6 * JUMP * len(following)


@allocating
def explain(data: Array, x: Array, contexts: int) -> tuple[Explanation, Posterior, Array, int]:
    """The explanation and the posterior, which measurements they rest on, and the row of a change.

    `data` has a measurement for each row of inputs `x` and each output, oldest first.
    """
    outputs, size = len(data) // len(x), data.shape[1] - 1
    posterior, kept, start = new_posterior(size), np.ones(len(data), np.bool_), 0
    found = _without_outliers(data, kept, posterior, contexts)
    for _ in range(MOST_CHANGES if found.cost < inf else 0):
        first = start * outputs
        row = _likeliest_change(data[first:], kept[first:], contexts, outputs)
        if row == 0:
            break
        at, later, marks = first + row * outputs, new_posterior(size), np.zeros(len(data), np.bool_)
        old = _without_outliers(data[first:at], marks[first:at], later, contexts)
        # Along a sweep, two units always fit better than one, since the model is never exact.
        following = data[at : at + LEAST_RUN * outputs]
        jumps = _jumps(following, later, size_of(later, contexts, old.shift), old.noise)
        if not (jumps or _overlap(x[start:], row)):
            break
        new = _without_outliers(data[at:], marks[at:], later, contexts)
        if not old.cost + new.cost + CHANGE < found.cost:
            break
        for index in range(at):
            marks[index] = False
        found, posterior, kept, start = new, later, marks, start + row
    return found, posterior, kept, start
