"""The mutations of `plastic`. They are small, since one generation must mend each."""

from dataclasses import replace

import numpy as np

from evolve.methods import operators
from evolve.methods.operators import Rng, rescaled
from evolve.net.genome import Genome

WEIGHTS_PER_NEW, WEIGHTS_PER_CUT = 30, 50  # a new connection starts at 0, so adding is the safer
SHARE = 0.3  # of the slopes, coefficients or step sizes that one mutation changes
SPREAD, SLOPE_SPREAD = 0.2, 0.1  # log-normal σ; a slope scales all of its neuron's weights
PRIOR_SPREAD, PRIOR_RANGE = 0.5, (1e-6, 10.0)  # the prior matters only by its order of magnitude
NEWLY_PLASTIC = 10  # times smaller steps than the usual, so that a new one does little harm


def _usual_step_size(genome: Genome) -> float:
    """New weights are plastic in a net whose weights mostly are."""
    return float(np.median(genome.step_sizes))


def add_neuron(genome: Genome, rng: Rng) -> Genome:
    return operators.add_neuron(genome, rng, 0.0, _usual_step_size(genome))


def connect(genome: Genome, rng: Rng) -> Genome:
    count = 1 + len(genome.weights) // WEIGHTS_PER_NEW
    return operators.add_connections(genome, rng, count, 0.0, _usual_step_size(genome))


def prune(genome: Genome, rng: Rng) -> Genome:
    if rng.random() < 0.5:
        return operators.remove_neuron(genome, rng)
    return operators.remove_connections(genome, rng, 1 + len(genome.weights) // WEIGHTS_PER_CUT)


def change_slopes(genome: Genome, rng: Rng) -> Genome:
    return replace(genome, slopes=rescaled(genome.slopes, rng, SLOPE_SPREAD, SHARE))


def renormalise(genome: Genome, rng: Rng) -> Genome:
    return replace(genome, coefficients=rescaled(genome.coefficients, rng, SPREAD, SHARE))


def change_prior(genome: Genome, rng: Rng) -> Genome:
    pull, noise = rescaled(np.array([genome.pull, genome.noise]), rng, PRIOR_SPREAD).clip(
        *PRIOR_RANGE
    )
    return replace(genome, pull=float(pull), noise=float(noise))


def change_step_sizes(genome: Genome, rng: Rng) -> Genome:
    factor = float(rng.lognormal(0, SPREAD))
    step_sizes = rescaled(genome.step_sizes * factor, rng, SPREAD, SHARE)
    return replace(genome, step_sizes=step_sizes, pull=genome.pull * factor**2)


def change_plasticity(genome: Genome, rng: Rng) -> Genome:
    """Make a fixed weight plastic, or the reverse."""
    step_sizes, weight = genome.step_sizes.copy(), rng.integers(len(genome.weights))
    step_sizes[weight] = (
        0.0 if step_sizes[weight] else genome.plasticity.step_sizes.mean() / NEWLY_PLASTIC
    )
    return replace(genome, step_sizes=step_sizes)
