"""One adaptation with linear contexts: iRprop+ on the plastic weights, around the exact solve."""

from math import exp, inf, sqrt
from typing import Any

import numpy as np

from evolve.adapt.change_points import explain
from evolve.adapt.contexts import MEAN, MISS, NOISE, Measurements, as_measurements, fill_design
from evolve.adapt.explanation import size_of
from evolve.adapt.rprop import learn, new_rprop
from evolve.adapt.spread import spreads
from evolve.adapt.squared_error import as_samples
from evolve.kernels.jit import allocating, copy, kernel
from evolve.kernels.lanes import LANES
from evolve.net.genome import Net, Plasticity
from evolve.net.passes import belief_gene, new_work
from evolve.shapes import Array

NOISIER = 4.0  # times the family's σ; ordinary units of real tables differ by half as much
RESTARTS = (-3.0, 3.0, -6.0, 6.0)  # initial steps; meta-training makes the usual move about 3
HELPS, CLEARLY = 0.98, 2.0  # factors on the misfit: the second is more than noise gives by chance
EVEN = 2.0  # nats in favour of even noise, where there is that much more
LARGEST = 3e38  # of a squared error, as in float32
TRUST = 8.0  # samples' worth, that the family's noise level gets in a unit's error bars


@allocating
def _explained(task: Measurements, x: Array, size: int, outputs: int, even: float) -> Any:
    """The measurements, their σ, and their explanation. Unless `even` is 0, it is every σ."""
    data, noises = np.zeros((len(x) * outputs, size + 2 * outputs + 1)), np.empty(len(x) * outputs)
    for index in range(len(x)):
        lane = index % LANES
        for k in range(outputs):
            design, out = task.design[index // LANES * outputs + k], data[index * outputs + k]
            noises[index * outputs + k] = noise = even if even else design[size + NOISE, lane]
            for j in range(size):
                out[j] = design[j, lane] / noise
            out[size + k], out[size + outputs + k] = 1.0 / noise, design[size + MEAN, lane] / noise
            out[len(out) - 1] = design[size + MISS, lane] / noise
    return data, noises, explain(data, x, size)


@allocating
def _learn_plastic(
    task: Measurements,
    net: Net,
    genes: Array,
    learnt: Array,
    plasticity: Plasticity,
    steps: int,
    stop: Array,
) -> None:
    """A frequency has local minima. So where the steps help, and yet end far from a fit, they are
    taken again from either side of the inherited weights."""
    rprop, work, plastic = new_rprop(plasticity, stop), new_work(net, genes), plasticity.links.genes
    copy(genes, learnt)
    before, least = learn(task, None, net, learnt, plasticity, steps, rprop, work)
    if least < NOISIER or least > HELPS * before:
        return
    moves, other = np.sign(learnt[plastic] - genes[plastic]) * plasticity.step_sizes, genes.copy()
    for distance in RESTARTS:
        for k, gene in enumerate(plastic):
            other[gene] = genes[gene] + distance * moves[k]
        misfit = learn(task, None, net, other, plasticity, steps, rprop, work)[1]
        if misfit < least / CLEARLY:
            least = misfit
            copy(other, learnt)


@kernel
def fit_unit(
    net: Net, genes: Array, plasticity: Plasticity, rows: Array, steps: int, stop: Array
) -> tuple[Array, float, float, int, int, float, float, float]:
    """The unit's genes; the mean squared error before and after, on the rows that count; how many
    do not; the row of a change; and the `noise`, `spread` and `shift` of the explanation."""
    contexts, outputs, learnt = net.linear_contexts, len(net.output_scales), genes.copy()
    task, x = as_measurements(net, as_samples(net, rows).blocks, len(rows)), rows[:, :-outputs]
    plastic = steps > 0 and len(plasticity.step_sizes) > 0
    again = plastic
    while True:
        if plastic:
            _learn_plastic(task, net, genes, learnt, plasticity, steps, stop)
        fill_design(task, net, learnt)
        even = 0.0
        data, noises, (found, posterior, kept, change) = _explained(
            task, x, contexts, outputs, even
        )
        if found.noise > NOISIER**2:  # the unit's own noise need not have the shape of the family's
            usual = exp(np.log(noises).mean())
            other = _explained(task, x, contexts, outputs, usual)
            if other[2][0].cost < found.cost + EVEN:
                even, (data, noises, (found, posterior, kept, change)) = usual, other
        if not again or kept.all():
            break
        again = False  # the plastic weights have learnt from rows that do not count
        for index, counts in enumerate(kept):
            row, k = index // outputs, index % outputs
            task.support[row // LANES * outputs + k, row % LANES] = counts

    size, count, ignored = size_of(posterior, contexts, found.shift), 0, 0
    before = after = 0.0
    for row in range(len(rows)):
        ignored += not kept[row * outputs : (row + 1) * outputs].all()
        for k in range(outputs):
            if kept[row * outputs + k]:
                block, values = row // LANES * outputs + k, data[row * outputs + k]
                miss = values[len(values) - 1]
                for j in range(size):
                    miss -= values[j] * posterior.mean[j]
                before += task.inherited[block, MISS, row % LANES] ** 2
                after += (miss * noises[row * outputs + k]) ** 2
                count += 1

    # A unit that misses by more than its σ says, or by less, has error bars to match.
    factor, at = sqrt((TRUST + found.misfit) / (TRUST + count)), belief_gene(net)
    for i in range(size):
        learnt[at + i] += posterior.mean[i]
    at += len(posterior.root)
    for i in range(len(posterior.root)):
        for j in range(i + 1):
            learnt[at] = factor * posterior.root[i, j] if i < size else 0.0
            at += 1
    factor *= sqrt(found.noise)
    learnt[at], learnt[at + 1] = 0.0 if even else factor, factor * even
    sound = found.cost < inf and before < LARGEST * count and np.isfinite(learnt).all()
    before = before / count if sound else inf
    return learnt, before, after / count, ignored, change, found.noise, found.spread, found.shift


@kernel
def try_out(
    net: Net, genes: Array, plasticity: Plasticity, rows: Array, cuts: Array, steps: int
) -> Array:
    """Adapt to `rows[a:b]` and predict `rows[b:c]`, for each (a, b, c) of `cuts`. Gives the miss,
    and the variances from noise and from doubt: (3, query rows, outputs), on the net's scale."""
    outputs, stop, done = len(net.output_scales), np.zeros(1, np.bool_), 0
    inputs, found = rows.shape[1] - outputs, np.zeros((3, len(rows), outputs))
    for a, b, c in cuts:
        unit = fit_unit(net, genes, plasticity, rows[a:b], steps, stop)[0] if b > a else genes
        x = np.empty((c - b, inputs), genes.dtype)
        for index in range(c - b):
            copy(rows[b + index, :inputs], x[index])
        for index, terms in enumerate(spreads(net, unit, x)):
            for k in range(outputs):
                target = (rows[b + index, inputs + k] - net.output_offsets[k]) / net.output_scales[
                    k
                ]
                found[0, done, k], found[1, done, k] = target - terms[k, 0], terms[k, 1] ** 2
                for term in terms[k, 2:]:
                    found[2, done, k] += term * term
            done += 1
    return found[:, :done]
