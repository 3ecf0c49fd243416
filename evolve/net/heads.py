"""A net's head as a matrix: setting it, averaging nets, and dropping idle linear contexts.

A head is (outputs, linear contexts + 2, nodes): the weights of f, log σ and Φ on the other nodes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve.net.genome import Genome, prior_belief
from evolve.net.predict import node_values
from evolve.shapes import Array

IDLE = 1e-3  # of the noise's variance; a context that adds less takes thousands of samples to show
_FEATURES = ("columns", "offsets", "coefficients", "squashed", "is_indicator")


def values_of(genome: Genome, x: Array) -> Array:
    """Of the nodes that a head may read, for each row of inputs."""
    return node_values(genome.net, genome.genes, np.ascontiguousarray(x, genome.dtype))


def head_of(genome: Genome) -> Array:
    first, last = genome.first_output, genome.targets >= genome.first_output
    head = np.zeros((genome.nodes - first, first))
    head[genome.targets[last] - first, genome.sources[last]] = genome.weights[last]
    head *= genome.slopes[genome.hidden :, None]
    return head.reshape(len(genome.output_scales), -1, first)


def with_head(genome: Genome, head: Array) -> Genome:
    outputs, contexts, first = len(head), head.shape[1] - 2, genome.first_output
    body = replace(
        genome.only(genome.targets < first),
        slopes=np.append(genome.slopes[: genome.hidden], np.ones(head[..., 0].size)).astype(
            genome.dtype
        ),
        linear_contexts=contexts,
        belief=prior_belief(outputs, contexts).astype(genome.dtype),
    )
    neurons, sources = np.nonzero(weights := head.reshape(-1, first))
    return body.connected(sources, first + neurons, weights[neurons, sources], 0.0)


def reduced(genome: Genome, head: Array, x: Array, most: int) -> Genome:
    """With this head, but only the `most` directions of its contexts that show most at `x`."""
    neurons = values_of(genome, x) @ head.transpose(0, 2, 1)
    basis = (neurons[..., 2:] / np.exp(neurons[..., 1:2])).reshape(-1, head.shape[1] - 2)
    variances, directions = np.linalg.eigh(basis.T @ basis / len(basis))
    kept = directions[:, ::-1][:, : np.clip(np.sum(variances > IDLE), 1, most)]
    return with_head(genome, np.concatenate([head[:, :2], kept.T @ head[:, 2:]], axis=1))


def averaged(genomes: Sequence[Genome], x: Array, most: int) -> Genome:
    """One net with the mean and the covariance of a mixture of these. They share a scaling of the
    outputs, and have no plastic weights."""
    features = np.concatenate(
        [np.column_stack([getattr(g, f) for f in _FEATURES]) for g in genomes]
    )
    features, places = np.unique(features.astype(float), axis=0, return_inverse=True)
    nodes = 1 + len(features) + sum(genome.hidden for genome in genomes)
    links, heads, neuron = [], [], 1 + len(features)
    for genome in genomes:
        own, places = np.split(places.ravel(), [len(genome.columns)])
        moved = np.concatenate([[0], 1 + own, neuron + np.arange(genome.hidden)])
        body = genome.only(genome.targets < genome.first_output)
        links.append(np.zeros((nodes, genome.hidden)))
        np.add.at(links[-1], (moved[body.sources], body.targets - body.first_neuron), body.weights)
        heads.append(head_of(genome) @ np.eye(nodes)[moved])
        neuron += genome.hidden
    columns, offsets, coefficients, squashed, indicators = features.T
    first, weights = genomes[0], np.hstack(links)
    slopes = [genome.slopes[: genome.hidden] for genome in genomes]
    sources, neurons = np.nonzero(weights)
    body = replace(
        first,
        columns=columns.astype(np.int32),
        offsets=offsets.astype(first.dtype),
        coefficients=coefficients.astype(first.dtype),
        squashed=squashed > 0,
        indicators=indicators > 0,
        slopes=np.concatenate([*slopes, first.slopes[first.hidden :]]),
    ).rewired(sources, 1 + len(features) + neurons, weights[sources, neurons], 0.0 * sources)
    mean = np.mean([head[:, :2] for head in heads], axis=0)
    spreads = [part for head in heads for part in (head[:, 2:], head[:, :1] - mean[:, :1])]
    basis = np.concatenate(spreads, axis=1) / np.sqrt(len(heads))
    return reduced(body, np.concatenate([mean, basis], axis=1), x, most)
