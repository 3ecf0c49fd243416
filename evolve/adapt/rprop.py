"""iRprop+ (Igel and Hüsken, 2000): the one learning rule of evolution and service alike."""

from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, inline, routine
from evolve.net.genome import Net, Plasticity
from evolve.net.passes import Work, objective
from evolve.shapes import Array

GROWTH, SHRINKAGE, MAX_STEP_SIZE = 1.2, 0.5, 50.0
PRIOR_SAMPLES = 2.0  # how many samples' worth of trust the inherited noise level gets
NEVER = np.zeros(1, bool)  # a flag to stop that nobody sets


class RpropState(NamedTuple):
    """The state of iRprop+, with one entry per plastic weight."""

    step_sizes: Array
    signs: Array  # of the stored gradient: the product of two small gradients would underflow
    moves: Array
    inherited: Array
    best: Array
    stop: Array  # one flag, which another thread may set to end the learning


@allocating
def new_rprop(plasticity: Plasticity, stop: Array | None = None) -> RpropState:
    state = np.zeros((5, len(plasticity.step_sizes)), plasticity.step_sizes.dtype)
    flag = np.zeros(1, np.bool_) if stop is None else stop
    return RpropState(state[0], state[1], state[2], state[3], state[4], flag)


@inline
def irprop_plus(rprop: RpropState, gradient: Array, error_rose: bool) -> None:
    """Set `rprop.moves` to the next step."""
    for k in range(len(rprop.moves)):
        sign = np.float32(gradient[k] > 0) - np.float32(gradient[k] < 0)
        agreement = sign * rprop.signs[k]
        factor = GROWTH if agreement > 0 else SHRINKAGE if agreement < 0 else 1.0
        size = min(rprop.step_sizes[k] * factor, MAX_STEP_SIZE)
        retreat = -rprop.moves[k] if error_rose else 0.0
        rprop.step_sizes[k] = size
        rprop.moves[k] = retreat if agreement < 0 else -sign * size
        rprop.signs[k] = 0.0 if agreement < 0 else sign


@inline
def _with_prior(
    error: float, count: int, genes: Array, plasticity: Plasticity, rprop: RpropState, work: Work
) -> float:
    """Turn a mean squared error E, and its gradient, into the negative log posterior

        log(E + noise / n) + pull / (n + 2) · Σ ((w − inherited w) / initial Δ)²

    of a Gaussian prior on the weights and noise of unknown size. Samples that the net can explain
    are fitted exactly; few or noisy ones move it only as far as they justify.
    """
    spread = error + plasticity.noise / count
    pull, distance = plasticity.pull / (count + PRIOR_SAMPLES), 0.0
    for k, size in enumerate(plasticity.step_sizes):
        moved = (genes[plasticity.links.genes[k]] - rprop.inherited[k]) / size
        distance += moved * moved
        work.gradient[k] = work.gradient[k] / spread + 2.0 * pull * moved / size
    return log(spread) + pull * distance


@routine
def learn(
    task: Any,
    check: Any,
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    steps: int,
    rprop: RpropState,
    work: Work,
) -> tuple[float, float]:
    """Take `steps` steps on `task` and leave the best weights seen in `genes`.

    Best means on the `check` task (cross-validation), unless that is None. Returns the error on
    `task` before and after.
    """
    plastic = plasticity.links.genes
    for k, gene in enumerate(plastic):
        rprop.step_sizes[k] = plasticity.step_sizes[k]
        rprop.signs[k] = rprop.moves[k] = 0.0
        rprop.inherited[k] = rprop.best[k] = genes[gene]
    before = after = last_cost = best_merit = inf
    for step in range(steps + 1):
        if step < steps:
            error = objective(task, net, genes, plasticity.links, work)
        else:  # no step follows, so no gradient is needed
            error = objective(task, net, genes, None, work)
        cost = error
        if plasticity.pull > 0.0:
            cost = _with_prior(error, task.count, genes, plasticity, rprop, work)
        merit = cost if check is None else objective(check, net, genes, None, work)
        if step == 0:
            before = after = error
        if merit < best_merit:
            best_merit, after = merit, error
            for k, gene in enumerate(plastic):
                rprop.best[k] = genes[gene]
        if rprop.stop[0]:
            break
        irprop_plus(rprop, work.gradient, cost > last_cost)
        last_cost = cost
        for k, gene in enumerate(plastic):
            genes[gene] += rprop.moves[k]
    for k, gene in enumerate(plastic):
        genes[gene] = rprop.best[k]
    return before, after
