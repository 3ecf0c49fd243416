"""The adapter for a lander's transitions: it learns to land the plant that they show."""

from collections.abc import Iterable
from math import sqrt
from typing import Self

import numpy as np

from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.rprop import NEVER, learn, new_rprop
from evolve.adaptation import Adaptation
from evolve.errors import ModelError
from evolve.kernels.jit import kernel, lane_blocks, lane_rows
from evolve.kernels.lanes import LANES, put, row, total, where, zero
from evolve.net.genome import Genome, Net, Plasticity
from evolve.net.passes import new_work
from evolve.plants.belief import Belief, prior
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
from evolve.plants.family import PlantFamily, plant_family
from evolve.plants.identification import identify
from evolve.plants.landing_loss import as_descents
from evolve.shapes import Array
from lander_env.physics import (
    FAMILY_TANK,
    SOFT_SPEED,
    least_fuel,
)

CONVINCING = 0.9  # soft landings; a plant far from the family may be a log in other units


@kernel
def _learn_plants(
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    family: PlantFamily,
    plants: Array,
    jitter: Array,
    steps: int,
    stop: Array,
) -> tuple[Array, float, float, Array]:
    block, learnt = lane_rows(PLANT_ROWS, genes), genes.copy()
    for lane in range(LANES):
        altitude = between(family.altitude, (lane + 0.5) / LANES)
        set_plant(family, block, lane, altitude, plants[lane, 0], plants[lane, 1], plants[lane, 2])
    task, rprop, work = (
        as_descents(net, family, block, jitter),
        new_rprop(plasticity, stop),
        new_work(net, genes),
    )
    before, after = learn(task, None, net, learnt, plasticity, steps, rprop, work)
    return learnt, before, after, block


_SPREAD = np.random.default_rng(1).uniform(-sqrt(3), sqrt(3), (LANES // 2, 2))
_SPREAD = np.stack([_SPREAD, -_SPREAD], axis=1).reshape(LANES, 2)


def possible_plants(plant: Belief) -> Array:
    """(LANES, 3): gravities and gains that a belief leaves possible, and the sensors' σ."""
    plants = plant.mean + _SPREAD @ np.linalg.cholesky(plant.covariance).T
    return np.column_stack([plants, np.full(LANES, plant.noise)])


class Simulator:
    """Learns to land a family's plants, always through the same noise."""

    def __init__(self, family: PlantFamily) -> None:
        self.family, self._jitter = family, new_jitter(family, np.random.default_rng(0))

    def learn(
        self, genome: Genome, plants: Array, steps: int, stop: Array = NEVER
    ) -> tuple[Array, float, float, Array]:
        """The genes that learn to land `possible_plants`, the landing loss before and after, and
        the block of plants that was flown."""
        return _learn_plants(
            genome.net,
            genome.genes,
            genome.plasticity,
            self.family,
            plants,
            self._jitter,
            steps,
            stop,
        )

    def soft_landings(self, net: Net, genes: Array, block: Array) -> float:
        """The share of such a block that lands softly, on the env's tanks."""
        return _soft_landings(net, genes, self.family, block, self._jitter)


@kernel
def learn_descents(
    net: Net,
    genes: Array,
    plasticity: Plasticity,
    family: PlantFamily,
    training: Array,
    checking: Array,
    cycles: int,
) -> Array:
    """The genes that land the `checking` block best, of those learnt on the `training` block."""
    learnt, no_noise = genes.copy(), np.zeros((2, LANES), genes.dtype)
    task, check = (
        as_descents(net, family, training, no_noise),
        as_descents(net, family, checking, no_noise),
    )
    rprop, work = new_rprop(plasticity), new_work(net, genes)
    learn(task, check, net, learnt, plasticity, cycles, rprop, work)
    return learnt


@kernel
def _soft_landings(
    net: Net, genes: Array, family: PlantFamily, block: Array, jitter: Array
) -> float:
    plants, end = block.copy(), lane_rows(END_ROWS, genes)
    least = least_fuel(
        row(plants, ALTITUDE), row(plants, GRAVITY), row(plants, GAIN), family.max_thrust
    )
    put(plants, TANK, FAMILY_TANK * least)
    put(plants, DEADLINE, family.max_steps)
    simulate(net, genes, family, plants, jitter, lane_blocks(2, net.nodes, genes), end)
    return np.float64(
        total(where(touchdown(plants, end)[1] < SOFT_SPEED, 1.0, zero(genes))) / LANES
    )


class LanderAdapter(Adapter):
    data = "transitions"

    def __init__(self, genome: Genome, card: Description) -> None:
        inputs, outputs = card.inputs, card.outputs
        if (len(inputs), len(outputs)) != (3, 1) or not genome.output_scales.all():
            raise ModelError("the file is corrupt: a lander has three inputs and one live output")
        try:
            self._family = plant_family(card.settings.get("env"))
        except (TypeError, ValueError) as error:
            raise ModelError(f"the file's metadata is corrupt: env: {error}") from None
        self.genome, self._simulator = genome, Simulator(self._family)
        self.parts = {"observations": inputs, "actions": outputs, "next_observations": inputs}

    def learn(self, rows: Array, steps: int, new: int, stop: Array) -> tuple[Array, Adaptation]:
        """The genes stay the inherited ones if those land more simulated descents: a net that
        hedges against many plants can do worse than one that does not.
        """
        genome, family, simulator = self.genome, self._family, self._simulator
        belief, health, reason, ignored = identify(family, rows)
        plants = possible_plants(belief or prior(family))
        genes, before, after, block = simulator.learn(genome, plants, steps if belief else 0, stop)
        if belief and after < before:
            soft = simulator.soft_landings(genome.net, genes, block)
            if soft < CONVINCING and not belief.is_likely(family):
                health, ignored = "unexplained", len(rows)
                reason = f"The log shows {belief}, which {steps} steps do not learn to land."
            if health == "unexplained" or (
                soft < 1 and soft < simulator.soft_landings(genome.net, genome.genes, block)
            ):
                genes, after = genome.genes, before
        return genes, Adaptation(before, after, len(rows), steps, health, reason, ignored)

    def warm_up(self, x: Array) -> None:
        genome, plants = self.genome, possible_plants(prior(self._family))
        genes, _, loss, block = self._simulator.learn(genome, plants, 1)
        self._simulator.soft_landings(genome.net, genes, block)
        if not loss < np.inf:
            raise ModelError("the net cannot learn: its loss overflows on ordinary data")

    def misreads(self, earlier: Self, windows: Iterable[Array]) -> str:
        """A transition keeps its meaning in other ranges, but not with another step or engine."""
        then, now = earlier._family.env, self._family.env
        changes = [
            f"{name}: {now[name]:g}, not {then[name]:g}"
            for name in ("dt", "max_thrust")
            if now[name] != then[name]
        ]
        return changes[0] if changes and any(map(len, windows)) else ""
