"""Random genomes, and a plain NumPy restatement of what they compute."""

from dataclasses import replace

import numpy as np

from evolve.export.onnx_file import Card
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling


def random_genome(seed, dtype="float32", inputs=None, outputs=None, bounded=None):
    """Any topology: skips, dead ends, neurons without inputs, and runs of neurons wired alike."""
    rng = np.random.default_rng(seed)
    inputs, outputs = inputs or rng.integers(1, 5), outputs or rng.integers(1, 4)
    features, hidden = inputs + rng.integers(0, 4), rng.integers(0, 14)
    first, pairs, feeders = 1 + features, [], []
    for node in range(first, first + hidden + outputs):
        if node == first or rng.random() < 0.4:
            candidates = min(node, first + hidden)
            feeders = np.flatnonzero(rng.random(candidates) < rng.choice([0.1, 0.5, 1.0]))
        pairs += [(source, node) for source in feeders]
    sources, targets = np.array(pairs or [(0, first)], np.int32).T.copy()

    def uniform(low, high, count):
        return rng.uniform(low, high, count).astype(dtype)

    return Genome(
        columns=np.append(np.arange(inputs), rng.integers(0, inputs, features - inputs)),
        offsets=uniform(-1, 1, features),
        coefficients=uniform(0.3, 1.5, features),
        squashed=rng.random(features) < 0.3,
        output_offsets=uniform(-3, 3, outputs),
        output_scales=uniform(0.5, 2, outputs),
        sources=sources,
        targets=targets,
        weights=uniform(-1, 1, len(sources)),
        step_sizes=uniform(0.01, 0.1, len(sources)) * (rng.random(len(sources)) < 0.7),
        slopes=uniform(0.3, 2, hidden + outputs),
        centred=bool(rng.random() < 0.5),
        bounded=bool(rng.random() < 0.5) if bounded is None else bounded,
    )


def linear_genome(seed, dtype="float64", inputs=2, outputs=1, contexts=3, noise=0.05):
    """A random net with linear contexts, two plastic contexts and an indicator."""
    rng = np.random.default_rng(seed)
    features = [Feature(k, 0.1 * k, 1.0) for k in range(inputs)] + [Feature(0, 0.5, 2.0, True)]
    features.append(Feature(inputs - 1, 1.0, 1.0, indicator=True))
    scaling = Scaling(features, rng.normal(size=outputs), rng.uniform(1, 2, outputs), dtype=dtype)
    genome = scaling.layered([5], rng, 2, linear_contexts=contexts)
    noises = np.isin(genome.targets, np.arange(genome.first_output + 1, genome.nodes, contexts + 2))
    weights = np.where(
        noises, 0.3 * genome.weights + np.log(noise) * (genome.sources == 0), genome.weights
    )
    sizes = 0.05 * (np.arange(len(weights)) < 2)
    return replace(
        genome.rewired(genome.sources, genome.targets, weights, sizes), pull=0.05, noise=1.0
    )


def linear_parts(genome, x, weights=None):
    """f, σ and Φ on the net's own scale, from the plain restatement."""
    heads = genome.nodes - genome.first_output
    plain = replace(
        genome, linear_contexts=0, output_offsets=np.zeros(heads), output_scales=np.ones(heads)
    )
    head = reference(plain, x, weights).reshape(len(x), len(genome.output_scales), -1)
    return head[..., 0], np.exp(head[..., 1]), head[..., 2:]


def card_for(genome):
    inputs = tuple(f"x{i}" for i in range(genome.columns.max() + 1))
    outputs = tuple(f"y{i}" for i in range(len(genome.output_scales)))
    return Card(problem="test", inputs=inputs, outputs=outputs, learns_from="samples")


def random_rows(genome, count, seed=0):
    width = genome.columns.max() + 1 + len(genome.output_scales)
    return np.random.default_rng(seed).normal(size=(count, width))


def reference(genome, x, weights=None):
    """The genome's docstring, in float64."""
    weights = genome.weights if weights is None else weights
    features = (np.asarray(x, float)[:, genome.columns] - genome.offsets) * genome.coefficients
    features = np.where(genome.is_indicator, features == 0, features)
    y = [np.ones(len(x)), *np.where(genome.squashed, np.tanh(features), features).T]
    for node, slope in enumerate(genome.slopes, genome.first_neuron):
        links = np.flatnonzero(genome.targets == node)
        z = slope * sum((weights[k] * y[genome.sources[k]] for k in links), np.zeros(len(x)))
        squashed = np.tanh(z) if genome.centred else 1 / (1 + np.exp(-z))
        y.append(squashed if node < genome.first_output or genome.bounded else z)
    return genome.output_offsets + genome.output_scales * np.array(y[genome.first_output :]).T


def reference_error(genome, rows, weights=None):
    outputs = len(genome.output_scales)
    miss = reference(genome, rows[:, :-outputs], weights) - rows[:, -outputs:]
    return np.mean((miss / genome.output_scales) ** 2)


def finite_differences(function, at, step=1e-6):
    moves = np.eye(len(at)) * step
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)
