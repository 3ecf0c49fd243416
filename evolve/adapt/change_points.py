"""Finding the row at which a unit changed, from which on its measurements are explained anew."""

from math import inf, log

import numpy as np

from evolve.adapt.contexts import Posterior, new_posterior
from evolve.adapt.explanation import Explanation, miss_of, size_of, without_outliers
from evolve.kernels.jit import allocating, routine
from evolve.shapes import Array

CHANGE = 9.0  # nats, as the costs in `explanation`
LEAST_RUN = 3  # rows on each side of a change; fewer are outliers
MOST_CHANGES = 8  # in a window, which bounds the work
JUMP = 25.0  # a squared miss, in variances, that no smooth error of the model explains
MOSTLY = 0.6  # of the next rows must jump: two of three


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
    return squares > MOSTLY * JUMP * len(following)


@allocating
def explain(data: Array, x: Array, contexts: int) -> tuple[Explanation, Posterior, Array, int]:
    """The explanation and the posterior, which measurements they rest on, and the row of a change.

    `data` has a measurement for each row of inputs `x` and each output, oldest first.
    """
    outputs, size = len(data) // len(x), data.shape[1] - 1
    posterior, kept, start = new_posterior(size), np.ones(len(data), np.bool_), 0
    found = without_outliers(data, kept, posterior, contexts)
    for _ in range(MOST_CHANGES if found.cost < inf else 0):
        first = start * outputs
        row = _likeliest_change(data[first:], kept[first:], contexts, outputs)
        if row == 0:
            break
        at, later, marks = first + row * outputs, new_posterior(size), np.zeros(len(data), np.bool_)
        old = without_outliers(data[first:at], marks[first:at], later, contexts)
        # Along a sweep, two units always fit better than one, since the model is never exact.
        following = data[at : at + LEAST_RUN * outputs]
        jumps = _jumps(following, later, size_of(later, contexts, old.shift), old.noise)
        if not (jumps or _overlap(x[start:], row)):
            break
        new = without_outliers(data[at:], marks[at:], later, contexts)
        if not old.cost + new.cost + CHANGE < found.cost:
            break
        for index in range(at):
            marks[index] = False
        found, posterior, kept, start = new, later, marks, start + row
    return found, posterior, kept, start
