"""Random nets for labelled samples, for meta-training to start from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve.net.genome import BIAS, Genome
from evolve.net.scaling import Scaling

# Many contexts push in many directions, which makes up for the coarseness of sign steps. Each then
# needs a smaller step, and a weaker pull for the same prior on the whole. For one context:
STEP_SIZE, PULL, PULL_POWER = 0.1, 0.08, 0.8
NOISE = 0.003  # the prior's, as a share of the targets' variance
FIRST_LOG_NOISE = (
    -1.0
)  # a σ of a third of the targets': training lowers it faster than it raises it
QUIET_BASIS, QUIET_MEAN = 0.3, 0.1  # factors on the head's first weights, so that a plane leads
BOLDNESS = 3.0  # beside the solve, plastic contexts that start no stronger than this fall idle
BIAS_STEP_SIZE = 0.03  # in ten steps, about one σ of the target


def with_contexts(
    scaling: Scaling, hidden: Sequence[int], contexts: int, linear: int, rng: np.random.Generator
) -> Genome:
    """Sign steps on every weight wreck a net that has seen ten samples: only contexts learn."""
    genome = scaling.layered(hidden, rng, contexts, linear_contexts=linear)
    if contexts:
        sizes = np.where(
            np.arange(len(genome.weights)) < contexts, STEP_SIZE / np.cbrt(contexts), 0
        )
        pull = PULL / contexts**PULL_POWER / (BOLDNESS if linear else 1.0)
        # With linear contexts, errors are in units of σ.
        noise = 1.0 if linear else NOISE
        genome = replace(genome, step_sizes=sizes.astype(genome.dtype), pull=pull, noise=noise)
    if not linear:
        return genome
    heads = np.arange(genome.first_output, genome.nodes)
    noises = heads[1 :: linear + 2]
    weights = np.where(np.isin(genome.targets, heads), QUIET_BASIS, 1.0) * genome.weights
    weights[genome.plasticity.context_links] *= BOLDNESS
    weights = np.where(
        np.isin(genome.targets, noises), FIRST_LOG_NOISE * (genome.sources == BIAS), weights
    )
    genome = replace(genome, weights=weights.astype(genome.dtype))
    return _with_shortcuts(
        genome, 1 + np.flatnonzero(~genome.squashed), np.setdiff1d(heads, noises)
    )


def with_plastic_offsets(genome: Genome) -> Genome:
    """For a table's net that has no linear contexts, to reach units outside the known ones."""
    last = genome.targets >= genome.first_output
    genome = genome.rewired(
        genome.sources,
        genome.targets,
        np.where(last, QUIET_MEAN, 1.0) * genome.weights,
        genome.step_sizes + BIAS_STEP_SIZE * (last & (genome.sources == BIAS)),
    )
    sources = np.append(1 + np.flatnonzero(~genome.squashed), genome.contexts)
    return _with_shortcuts(genome, sources, np.arange(genome.first_output, genome.nodes))


def _with_shortcuts(genome: Genome, sources: np.ndarray, heads: np.ndarray) -> Genome:
    """New inputs and units often lie outside the known ones, where hidden neurons saturate."""
    sources = np.setdiff1d(sources, genome.sources[genome.targets >= genome.first_output])
    ends = (end.ravel() for end in np.meshgrid(sources, heads))
    return genome.connected(next(ends), next(ends), 0.0, 0.0)
