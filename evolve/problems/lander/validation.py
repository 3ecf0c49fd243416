"""Judging a lander on fixed plants, before and after it adapts to a probe of each."""

from typing import NamedTuple

import numpy as np

from evolve.adapt.landers import Simulator, possible_plants
from evolve.kernels.lanes import LANES
from evolve.net.genome import Genome
from evolve.plants.belief import prior
from evolve.plants.descents import (
    ALTITUDE,
    DEADLINE,
    GAIN,
    GRAVITY,
    NOISE,
    PLANT_ROWS,
    TANK,
    new_jitter,
    touchdowns,
)
from evolve.plants.family import PlantFamily
from evolve.plants.flights import family_env, probe
from evolve.plants.identification import identify
from evolve.seeds import RandomStream
from evolve.shapes import Array
from lander_env import physics

VALIDATION_PLANTS = 160
ADAPTED_WEIGHT, FUEL_WEIGHT = 5, 2  # beside 1 for a hard landing before adaptation
TEST_NOISE, NOISY_TRANSITIONS = 0.1, 40  # noisy sensors are off by 0.1 m and 0.1 m/s


class Plants(NamedTuple):
    """The validation plants, with the env's tanks. Every other one has noisy sensors."""

    simulator: Simulator
    plants: Array  # a block per plant, with an altitude per lane
    beliefs: Array  # what a probe of each plant leaves possible
    mixed: Array  # blocks with a plant per lane
    jitter: Array


def draw(family: PlantFamily, transitions: int) -> Plants:
    rng = RandomStream.VALIDATION.rng(0)

    def blocks(plants_per_block: int) -> Array:
        rows = np.zeros((PLANT_ROWS, VALIDATION_PLANTS, LANES), np.float32)
        h = rows[ALTITUDE] = rng.uniform(*family.altitude, (VALIDATION_PLANTS, LANES))
        g = rows[GRAVITY] = rng.uniform(*family.gravity, (VALIDATION_PLANTS, plants_per_block))
        k = rows[GAIN] = rng.uniform(*family.engine_gain, (VALIDATION_PLANTS, plants_per_block))
        least = np.vectorize(physics.least_fuel)(h, g, k, family.max_thrust)
        rows[TANK], rows[DEADLINE] = physics.FAMILY_TANK * least, family.max_steps
        rows[NOISE, ::2] = TEST_NOISE
        return np.ascontiguousarray(rows.swapaxes(0, 1))

    plants, beliefs = blocks(1), []
    for altitude, gravity, gain, _, noise, _ in plants[:, :, 0].tolist():
        env = family_env(family, noise)
        env.reset(seed=int(rng.integers(2**63)))
        count = NOISY_TRANSITIONS if noise else transitions
        rows = probe(env, count, rng, altitude=altitude, gravity=gravity, engine_gain=gain)
        belief = identify(family, np.hstack(rows, dtype=float)).belief
        beliefs.append(possible_plants(belief or prior(family)))
    return Plants(
        Simulator(family), plants, np.array(beliefs), blocks(LANES), new_jitter(family, rng)
    )


def _landings(
    genome: Genome, genes: Array, plants: Array, validation: Plants
) -> tuple[float, float]:
    """The share of touchdowns that are not soft, and the mean fuel as a multiple of the least."""
    family, jitter = validation.simulator.family, validation.jitter
    speeds, burnt = touchdowns(genome.net, genes[None], family, plants, jitter)[0].swapaxes(0, 1)
    soft, fuel = speeds < physics.SOFT_SPEED, physics.FAMILY_TANK * burnt / plants[:, TANK]
    return 1 - np.count_nonzero(soft) / soft.size, fuel.sum() / fuel.size


def loss(genome: Genome, validation: Plants, steps: int) -> float:
    """Hard landings before and after adaptation, and the wasted fuel."""
    hard_before, _ = _landings(genome, genome.genes, validation.mixed, validation)
    after = [
        _landings(genome, validation.simulator.learn(genome, belief, steps)[0], plant, validation)
        for belief, plant in zip(validation.beliefs, validation.plants[:, None], strict=True)
    ]
    hard_after, fuel = np.mean(after, axis=0)
    return float(hard_before + ADAPTED_WEIGHT * hard_after + FUEL_WEIGHT * max(fuel - 1, 0))
