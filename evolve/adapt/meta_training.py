"""Meta-training: improving what a net inherits, over many episodes of adapting to a member."""

from math import exp, sqrt
from typing import Any, NamedTuple

import numpy as np

from evolve.adapt.rprop import learn, new_rprop
from evolve.kernels.jit import allocating, copy, inline, kernel
from evolve.net.adam import adam
from evolve.net.genome import Net, Plasticity
from evolve.net.passes import belief_gene, new_work, objective, slope_gene
from evolve.shapes import Array

FORGETTING = 0.01  # what is typical is that of the latest hundred episodes
RETUNING = 3.0  # the rate at which the contexts' strength changes, beside 1 for Adam
TINY = 1e-30  # keeps a perfect fit from dividing by zero


def draw(family: Any, net: Net, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """An episode's three tasks: a query set for the unadapted net, then a support set and a query
    set of one random member.

    Each kind of family `implements` this. The tasks hold until the next draw.
    """
    raise NotImplementedError("only compiled code can call this")


class Training(NamedTuple):
    """How long and how fast a net is meta-trained."""

    steps: int  # of the inner loop
    batches: int
    episodes: int  # in one batch
    weight_rate: float
    slope_rate: float
    step_size_rate: float
    lamarck: float  # c of the time-averaged Lamarckian inheritance
    unadapted: float  # the weight of the error before adaptation, beside 1 for the error after
    reach: float  # by how many initial step sizes the inner loop should move a weight
    clip: float  # an episode's gradient counts for at most this many typical ones


class _Batch(NamedTuple):
    """What a batch of episodes adds up to."""

    gradient: Array  # by the genes, then by the log step sizes
    shift: Array  # of the plastic weights
    typical: Array  # error and gradient norm, before and after adaptation


@kernel
def assess(
    family: Any,
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    steps: int,
    episodes: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The mean error before and after adaptation."""
    learnt, rprop, work = genes.copy(), new_rprop(plasticity), new_work(net, genes)
    before = after = 0.0
    for _ in range(episodes):
        unadapted, support, query = draw(family, net, rng)
        copy(genes, learnt)
        before += objective(unadapted, net, learnt, None, work)
        learn(support, None, net, learnt, plasticity, steps, rprop, work)
        after += objective(query, net, learnt, None, work)
    return before / episodes, after / episodes


@kernel
def meta_train(
    family: Any,
    net: Net,
    inherited: Array,
    plasticity: Plasticity,
    training: Training,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The genes and step sizes to pass on; the genes are the mean over the second half of training.

    After each batch the plastic weights move toward their mean after learning (equation 2 of Hüsken
    and Sendhoff), and all weights, log slopes and log step sizes take an Adam step down the error
    on the query sets. Sign steps do not change with a small change of the weights, so the gradient
    at the learnt weights is the exact one almost everywhere.

    That gradient is blind to the jumps between sequences of signs, and would let the contexts grow
    so strong that the first step overshoots. So the weights that leave the contexts are also scaled
    toward the strength at which the inner loop has the intended reach.
    """
    genes, sizes, average = inherited.copy(), plasticity.step_sizes.copy(), inherited.copy()
    links, _, pull, noise, context_links = plasticity
    plasticity, weights = (
        Plasticity(links, sizes, pull, noise, context_links),
        len(net.incoming.nodes),
    )
    gradient = np.zeros(len(genes) + len(sizes), genes.dtype)
    batch = _Batch(gradient, np.zeros(len(sizes), genes.dtype), np.zeros((2, 2)))
    moments = np.zeros((2, len(gradient)), genes.dtype)
    buffers = genes.copy(), new_rprop(plasticity), new_work(net, genes)
    for count in range(1, training.batches + 1):
        reach = _run_batch(family, net, genes, plasticity, training, rng, batch, buffers)
        # A slope scales all of its neuron's weights.
        for link in range(weights):
            k, target = net.outgoing.genes[link], net.outgoing.nodes[link]
            gradient[slope_gene(net, target)] += gradient[k] * genes[k]
        unbias = adam(gradient, moments, count)
        for k in range(weights):
            genes[k] -= unbias * training.weight_rate * gradient[k]
        for k in range(weights, belief_gene(net)):
            genes[k] *= exp(-unbias * training.slope_rate * gradient[k])
        for k, gene in enumerate(links.genes):
            sizes[k] *= exp(-unbias * training.step_size_rate * gradient[len(genes) + k])
            genes[gene] += training.lamarck * batch.shift[k] / training.episodes
            batch.shift[k] = 0.0
        for k in context_links:
            genes[k] *= exp(RETUNING * training.weight_rate * (reach / training.reach - 1.0))
        for k in range(len(gradient)):
            gradient[k] = 0.0
        recency = np.float32(1.0 / max(1, count - training.batches // 2))
        for k in range(len(genes)):
            average[k] += recency * (genes[k] - average[k])
    return average, sizes


@allocating
def _run_batch(
    family: Any,
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    training: Training,
    rng: np.random.Generator,
    batch: _Batch,
    buffers: Any,
) -> float:
    """Add the episodes to `batch`, and return the mean reach of their inner loops."""
    (learnt, rprop, work), sizes, reach = buffers, plasticity.step_sizes, 0.0
    for _ in range(training.episodes):
        unadapted, support, query = draw(family, net, rng)
        copy(genes, learnt)
        for adapted in range(0 if training.unadapted else 1, 2):
            if adapted and len(sizes):
                learn(support, None, net, learnt, plasticity, training.steps, rprop, work)
            error = objective(query if adapted else unadapted, net, learnt, net.incoming, work)
            share = 1.0 if adapted else training.unadapted
            weight = np.float32(
                _weight(error, work.gradient, batch.typical[adapted], share, training.clip)
            )
            if weight == 0.0:
                continue
            for k in range(len(work.gradient)):
                batch.gradient[k] += weight * work.gradient[k]
            # A weight's whole move is proportional to its initial step size.
            for k, gene in enumerate(plasticity.links.genes):
                moved = learnt[gene] - genes[gene]
                batch.gradient[len(genes) + k] += weight * work.gradient[gene] * moved
                batch.shift[k] += moved
                reach += abs(moved) / (sizes[k] * len(sizes) * training.episodes)
    return reach


@inline
def _weight(error: float, gradient: Array, typical: Array, share: float, clip: float) -> float:
    """An episode's weight in the gradient of log(mean error); `typical` tracks error and norm."""
    norm = TINY
    for value in gradient:
        norm += value * value
    norm = sqrt(norm)
    if not norm + error < np.inf:
        return 0.0
    if typical[0] == 0.0:
        typical[0], typical[1] = error + TINY, norm
    clipped = min(norm, clip * typical[1])
    typical[0] += FORGETTING * (error - typical[0])
    typical[1] += FORGETTING * (clipped - typical[1])
    weight: float = share * clipped / (norm * typical[0])
    return weight
