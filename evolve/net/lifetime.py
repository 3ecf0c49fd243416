"""A net's life in evolution: many episodes of meeting a member of the family and adapting to it."""

from math import exp, sqrt
from typing import Any, NamedTuple

import numpy as np

from evolve.net.genome import Net, Plasticity
from evolve.net.jit import copy, inline, kernel
from evolve.net.passes import new_work, slope_gene
from evolve.net.rprop import learn, new_learner, objective
from evolve.shapes import Array

MOMENTUM, SMOOTHING = 0.9, 0.99  # Adam's β₁ and β₂
CLIP = 2.0  # an episode's gradient counts for at most this many typical ones
FORGETTING = 0.01
RETUNING = 3.0  # of the levers, beside 1 for Adam


def draw(family: Any, net: Net, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """Three tasks: an entrance exam for the unadapted net, then a lesson and a final exam that are
    both on one random member.

    Each kind of family `implements` this. The tasks hold until the next draw.
    """
    raise NotImplementedError("only compiled code can call this")


class Rates(NamedTuple):
    """How fast a life changes what the offspring inherit."""

    weights: float
    slopes: float
    step_sizes: float
    lamarck: float  # c of the time-averaged Lamarckian inheritance
    unadapted: float  # the weight of the error before adaptation, beside 1 for the error after
    reach: float  # by how many initial step sizes a lesson should move a weight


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
    learnt, learner, work = genes.copy(), new_learner(plasticity), new_work(net, genes)
    before = after = 0.0
    for _ in range(episodes):
        entrance, lesson, exam = draw(family, net, rng)
        copy(genes, learnt)
        before += objective(entrance, net, learnt, None, work)
        learn(lesson, None, net, learnt, plasticity, steps, learner, work)
        after += objective(exam, net, learnt, None, work)
    return before / episodes, after / episodes


@inline
def _weight(error: float, gradient: Array, typical: Array, share: float) -> float:
    """An episode's weight in the gradient of log(mean error); `typical` tracks error and norm."""
    norm = 1e-30
    for value in gradient:
        norm += value * value
    norm = sqrt(norm)
    if not norm + error < np.inf:
        return 0.0
    if typical[0] == 0.0:
        typical[0], typical[1] = error + 1e-30, norm
    clipped = min(norm, CLIP * typical[1])
    typical[0] += FORGETTING * (error - typical[0])
    typical[1] += FORGETTING * (clipped - typical[1])
    weight: float = share * clipped / (norm * typical[0])
    return weight


@inline
def _adam(gradient: Array, moments: Array) -> None:
    """Replace a gradient with Adam's direction."""
    for k, value in enumerate(gradient):
        moments[0, k] += (1.0 - MOMENTUM) * (value - moments[0, k])
        moments[1, k] += (1.0 - SMOOTHING) * (value * value - moments[1, k])
        gradient[k] = moments[0, k] / (sqrt(moments[1, k]) + 1e-12)


@kernel
def live(
    family: Any,
    net: Net,
    inherited: Array,
    plasticity: Plasticity,
    levers: Array,
    steps: int,
    batches: int,
    episodes: int,
    rates: Rates,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Live through `batches` of `episodes`, and return the genes and step sizes to pass on.

    After each batch the plastic weights move toward their mean after learning (equation 2 of Hüsken
    and Sendhoff), and all weights, log slopes and log step sizes take an Adam step down the error
    that was left on the exams. Sign steps do not change with a small change of the weights, so the
    gradient at the learnt weights is the exact one almost everywhere. What is passed on is
    the average over the second half of the life.

    That gradient is blind to the jumps between sequences of signs, and would let the contexts grow
    so strong that the first step overshoots. So the `levers`, the weights that leave the contexts,
    are also scaled toward the strength at which a lesson has the intended reach.
    """
    genes, sizes, legacy = inherited.copy(), plasticity.step_sizes.copy(), inherited.copy()
    plasticity = Plasticity(plasticity.links, sizes, plasticity.pull, plasticity.noise)
    plastic, incoming = plasticity.links.genes, net.incoming
    weights, first_size = len(incoming.nodes), len(genes)
    learnt, learner, work = genes.copy(), new_learner(plasticity), new_work(net, genes)
    gradient = np.zeros(len(genes) + len(plastic), genes.dtype)
    moments, shift = np.zeros((2, len(gradient)), genes.dtype), np.zeros(len(plastic), genes.dtype)
    typical = np.zeros((2, 2))
    for batch in range(1, batches + 1):
        reach = 0.0
        for _ in range(episodes):
            entrance, lesson, exam = draw(family, net, rng)
            copy(genes, learnt)
            for adapted in range(0 if rates.unadapted else 1, 2):
                if adapted:
                    learn(lesson, None, net, learnt, plasticity, steps, learner, work)
                error = objective(exam if adapted else entrance, net, learnt, incoming, work)
                share = 1.0 if adapted else rates.unadapted
                weight = np.float32(_weight(error, work.gradient, typical[adapted], share))
                if weight == 0.0:
                    continue
                for k in range(weights):
                    gradient[k] += weight * work.gradient[k]
                # A weight's whole move is proportional to its initial step size.
                for k, gene in enumerate(plastic):
                    moved = learnt[gene] - genes[gene]
                    gradient[first_size + k] += weight * work.gradient[gene] * moved
                    shift[k] += moved
                    reach += abs(moved) / (sizes[k] * len(plastic) * episodes)
        # A slope scales all of its neuron's weights.
        for link in range(weights):
            k, target = net.outgoing.genes[link], net.outgoing.nodes[link]
            gradient[slope_gene(net, target)] += gradient[k] * genes[k]
        _adam(gradient, moments)
        unbias = sqrt(1.0 - SMOOTHING**batch) / (1.0 - MOMENTUM**batch) * min(1.0, batch / 10)
        for k in range(weights):
            genes[k] -= unbias * rates.weights * gradient[k]
        for k in range(weights, first_size - len(net.columns)):
            genes[k] *= exp(-unbias * rates.slopes * gradient[k])
        for k, gene in enumerate(plastic):
            sizes[k] *= exp(-unbias * rates.step_sizes * gradient[first_size + k])
            genes[gene] += rates.lamarck * shift[k] / episodes
            shift[k] = 0.0
        for k in levers:
            genes[k] *= exp(RETUNING * rates.weights * (reach / rates.reach - 1.0))
        for k in range(len(gradient)):
            gradient[k] = 0.0
        recency = np.float32(1.0 / max(1, batch - batches // 2))
        for k in range(len(genes)):
            legacy[k] += recency * (genes[k] - legacy[k])
    return legacy, sizes
