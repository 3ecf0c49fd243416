"""Mutations of a genome. Each returns a new one, or the same where it has nothing to work on.

New weights are drawn with σ = `spread`; at 0 the mutant behaves as its parent did until it learns.
"""

from dataclasses import replace

import numpy as np

from evolve.net.genome import BIAS, Genome
from evolve.shapes import Array

Rng = np.random.Generator


def add_connections(
    genome: Genome, rng: Rng, count: int, spread: float, step_size: float
) -> Genome:
    """Connect up to `count` pairs that are not yet, from a shallower layer to a deeper one."""
    depths, nodes = genome.depths, np.arange(genome.nodes)
    free = (depths[:, None] < depths) & (nodes[:, None] < nodes)
    free[BIAS, genome.first_neuron :] = True
    free[genome.sources, genome.targets] = False
    sources, targets = rng.permutation(np.argwhere(free))[:count].T
    return genome.connected(sources, targets, rng.normal(0, spread, len(sources)), step_size)


def remove_connections(genome: Genome, rng: Rng, count: int) -> Genome:
    """Cut `count` connections other than biases, the weak ones more likely."""
    strength = np.abs(genome.weights) * rng.exponential(size=len(genome.weights))
    cut = np.argsort(np.where(genome.sources == BIAS, np.inf, strength))[:count]
    return genome.only((genome.sources == BIAS) | ~np.isin(np.arange(len(strength)), cut))


def add_neuron(genome: Genome, rng: Rng, spread: float, step_size: float) -> Genome:
    """Insert a hidden neuron, wired like a random one: a twin of a context is a context.

    Its incoming weights are random and take the twin's step sizes; `spread` is for the outgoing.
    """
    if genome.hidden:
        node = int(rng.integers(genome.first_neuron, genome.first_output))
        incoming = genome.targets == node
        feeders, sizes = genome.sources[incoming], genome.step_sizes[incoming]
        fed = genome.targets[genome.sources == node]
    else:
        node, feeders = genome.first_output, np.arange(genome.first_neuron)
        sizes, fed = np.full(len(feeders), step_size), np.arange(node, genome.nodes)
    index = node - genome.first_neuron
    roomy = replace(
        genome,
        sources=genome.sources + (genome.sources >= node),
        targets=genome.targets + (genome.targets >= node),
        slopes=np.insert(genome.slopes, index, genome.slopes[index]),
    )
    weights = rng.normal(size=len(feeders)) * (feeders != BIAS) / np.sqrt(max(len(feeders), 1))
    fed_in = roomy.connected(feeders, np.full(len(feeders), node), weights, sizes)
    outgoing = rng.normal(0, spread, len(fed))
    return fed_in.connected(np.full(len(fed), node), fed + 1, outgoing, step_size)


def remove_neuron(genome: Genome, rng: Rng) -> Genome:
    """Delete a hidden neuron, those with weak outgoing weights more likely."""
    if not genome.hidden:
        return genome
    strength = np.bincount(genome.sources, genome.weights**2, genome.nodes)
    strength = strength[genome.first_neuron : genome.first_output]
    index = int(np.argmin(strength * rng.exponential(size=genome.hidden)))
    node = genome.first_neuron + index
    cut = genome.only((genome.sources != node) & (genome.targets != node))
    return replace(
        cut,
        sources=cut.sources - (cut.sources > node),
        targets=cut.targets - (cut.targets > node),
        slopes=np.delete(cut.slopes, index),
    )


def jolt_weights(genome: Genome, rng: Rng, spread: float) -> Genome:
    """Add Gaussian noise to every weight."""
    noise = rng.normal(0, spread, len(genome.weights))
    return replace(genome, weights=(genome.weights + noise).astype(genome.dtype))


def redraw_weights(genome: Genome, rng: Rng) -> Genome:
    """Keep the topology and forget the weights."""
    fan_in = np.bincount(genome.targets)[genome.targets]
    weights = rng.normal(size=len(fan_in)) / np.sqrt(fan_in)
    return replace(genome, weights=weights.astype(genome.dtype))


def rescaled(values: Array, rng: Rng, spread: float, share: float = 1.0) -> Array:
    """`values`, with a random `share` of them multiplied by log-normal factors."""
    factors = rng.lognormal(0, spread, len(values))
    return np.where(rng.random(len(values)) < share, values * factors, values).astype(values.dtype)
