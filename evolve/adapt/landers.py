"""The adapter for a lander's transitions: it learns to land the plant that they show."""

from math import sqrt

import numpy as np

from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.rprop import NEVER, learn, new_rprop
from evolve.adaptation import Adaptation
from evolve.errors import ModelError
from evolve.kernels.jit import kernel, lane_blocks, lane_rows
from evolve.kernels.lanes import LANES, put, row, total, where, zero
from evolve.net.genome import Genome, Net, Plasticity
from evolve.net.passes import new_work
from evolve.plants.belief import PRIOR, Belief
from evolve.plants.descents import (
    ALTITUDE,
    DEADLINE,
    END_ROWS,
    GAIN,
    GRAVITY,
    PLANT_ROWS,
    TANK,
    between,
    new_jitter,
    set_plant,
    simulate,
    touchdown,
)
from evolve.plants.identification import identify
from evolve.plants.landing_loss import as_descents
from evolve.shapes import Array
from lander_env.physics import (
    FAMILY_ALTITUDE,
    FAMILY_TANK,
    MAX_STEPS,
    MAX_THRUST,
    SOFT_SPEED,
    least_fuel,
)

CONVINCING = 0.9  # soft landings; a plant far from the family may be a log in other units
# Beliefs are held to plants that can be simulated, and that can land: only those have a loss.
LEAST_GRAVITY, MOST, SPARE_THRUST = 0.1, 100.0, 1.1
_ORDINARY = np.array([[1000.0, 0.0, 100.0, 0.0, 1000.25, 1.0, 97.5]])  # a transition


@kernel
def _learn_plants(
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    plants: Array,
    jitter: Array,
    steps: int,
    stop: Array,
) -> tuple[Array, float, float, Array]:
    block, learnt = lane_rows(PLANT_ROWS, genes), genes.copy()
    for lane in range(LANES):
        altitude = between(FAMILY_ALTITUDE, (lane + 0.5) / LANES)
        set_plant(block, lane, altitude, plants[lane, 0], plants[lane, 1], plants[lane, 2])
    task, rprop, work = (
        as_descents(net, block, jitter),
        new_rprop(plasticity, stop),
        new_work(net, genes),
    )
    before, after = learn(task, None, net, learnt, plasticity, steps, rprop, work)
    return learnt, before, after, block


_JITTER = new_jitter(np.random.default_rng(0))
_SPREAD = np.random.default_rng(1).uniform(-sqrt(3), sqrt(3), (LANES // 2, 2))
_SPREAD = np.stack([_SPREAD, -_SPREAD], axis=1).reshape(LANES, 2)


def possible_plants(plant: Belief) -> Array:
    """(LANES, 3): gravities and gains that a belief leaves possible, and the sensors' σ."""
    plants = plant.mean + _SPREAD @ np.linalg.cholesky(plant.covariance).T
    # Only plants that can land have a landing loss.
    gravity = plants[:, 0].clip(LEAST_GRAVITY, MOST)
    gain = plants[:, 1].clip(SPARE_THRUST * gravity / MAX_THRUST, MOST)
    return np.column_stack([gravity, gain, np.full(LANES, plant.noise)])


def learn_plants(
    genome: Genome, plants: Array, steps: int, stop: Array = NEVER
) -> tuple[Array, float, float, Array]:
    """The genes that learn to land `possible_plants`, the landing loss before and after, and the
    block of plants that was flown."""
    return _learn_plants(genome.net, genome.genes, genome.plasticity, plants, _JITTER, steps, stop)


@kernel
def learn_descents(
    net: Net, genes: Array, plasticity: Plasticity, training: Array, checking: Array, cycles: int
) -> Array:
    """The genes that land the `checking` block best, of those learnt on the `training` block."""
    learnt, no_noise = genes.copy(), np.zeros((2, LANES), genes.dtype)
    task, check = as_descents(net, training, no_noise), as_descents(net, checking, no_noise)
    rprop, work = new_rprop(plasticity), new_work(net, genes)
    learn(task, check, net, learnt, plasticity, cycles, rprop, work)
    return learnt


@kernel
def _soft_landings(net: Net, genes: Array, block: Array, jitter: Array) -> float:
    plants, end = block.copy(), lane_rows(END_ROWS, genes)
    least = least_fuel(row(plants, ALTITUDE), row(plants, GRAVITY), row(plants, GAIN), MAX_THRUST)
    put(plants, TANK, FAMILY_TANK * least)
    put(plants, DEADLINE, MAX_STEPS)
    simulate(net, genes, plants, jitter, lane_blocks(2, net.nodes, genes), end)
    return np.float64(
        total(where(touchdown(plants, end)[1] < SOFT_SPEED, 1.0, zero(genes))) / LANES
    )


class LanderAdapter(Adapter):
    data = "transitions"

    def __init__(self, genome: Genome, card: Description) -> None:
        inputs, outputs = card.inputs, card.outputs
        if (len(inputs), len(outputs)) != (3, 1) or not genome.output_scales.all():
            raise ModelError("the file is corrupt: a lander has three inputs and one live output")
        self.genome = genome
        self.parts = {"observations": inputs, "actions": outputs, "next_observations": inputs}

    def learn(self, rows: Array, steps: int, new: int, stop: Array) -> tuple[Array, Adaptation]:
        """The genes stay the inherited ones if those land more simulated descents: a net that
        hedges against many plants can do worse than one that does not.
        """
        genome, (belief, health, reason, ignored) = self.genome, identify(rows)
        plants = possible_plants(belief or PRIOR)
        genes, before, after, block = learn_plants(genome, plants, steps if belief else 0, stop)
        if belief and after < before:
            soft = _soft_landings(genome.net, genes, block, _JITTER)
            if soft < CONVINCING and not belief.is_likely:
                health, ignored = "unexplained", len(rows)
                reason = f"The log shows {belief}, which {steps} steps do not learn to land."
            if health == "unexplained" or (
                soft < 1 and soft < _soft_landings(genome.net, genome.genes, block, _JITTER)
            ):
                genes, after = genome.genes, before
        return genes, Adaptation(before, after, len(rows), steps, health, reason, ignored)

    def warm_up(self, x: Array) -> None:
        if not self.learn(_ORDINARY.copy(), 1, 0, NEVER)[1].loss_after < np.inf:
            raise ModelError("the net cannot learn: its loss overflows on ordinary data")
