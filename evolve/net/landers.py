"""The lander family, as evolution meets it and as one unit imagines its own plant."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from evolve.adaptation import Adaptation
from evolve.net.descents import (
    ALTITUDE,
    DEADLINE,
    END_ROWS,
    GAIN,
    GRAVITY,
    MAX_FLIGHT,
    NOISE,
    PLANT_ROWS,
    TANK,
    Descents,
    as_descents,
    fly,
    touchdown,
)
from evolve.net.genome import Genome, Net, Plasticity
from evolve.net.jit import implements, inline, kernel, lane_blocks, lane_rows
from evolve.net.lanes import LANES, put, row, total, where, zero
from evolve.net.lifetime import draw
from evolve.net.passes import new_work
from evolve.net.rprop import NEVER, learn, new_learner
from evolve.plants.belief import PRIOR, Belief
from evolve.plants.identification import identify
from evolve.shapes import Array
from lander_env.physics import (
    DT,
    FAMILY_ALTITUDE,
    FAMILY_ENGINE_GAIN,
    FAMILY_GRAVITY,
    FAMILY_TANK,
    MAX_STEPS,
    MAX_THRUST,
    SOFT_SPEED,
    least_fuel,
)

CONVINCING = 0.9  # soft landings; a plant far from the family may be a log in other units
PATIENCE = 1.3  # the engine stops after this many times the cheapest landing's duration
# Half of all episodes have sensors with this σ. The plant is then known only this well.
EPISODE_NOISE, GRAVITY_DOUBT, GAIN_DOUBT = 0.13, 0.16, 0.026


@inline
def _between(bounds: tuple[float, float], share: float) -> float:
    return bounds[0] + share * (bounds[1] - bounds[0])


@inline
def set_plant(
    plants: Array, lane: int, altitude: float, gravity: float, gain: float, noise: float
) -> None:
    """Set a lane up for the landing loss: a bottomless tank, and a deadline in its place."""
    # Thrust must undo all that gravity adds, so fuel is proportional to duration.
    duration = least_fuel(altitude, gravity, gain, MAX_THRUST) * gain / gravity
    plants[ALTITUDE, lane], plants[GRAVITY, lane], plants[GAIN, lane] = altitude, gravity, gain
    plants[TANK, lane], plants[NOISE, lane] = 1e6, noise
    plants[DEADLINE, lane] = min(ceil(PATIENCE * duration / DT), MAX_FLIGHT)


class Landers(NamedTuple):
    """A family: a plant per lane to enter on, then one plant to learn on and be judged on."""

    entrance: Descents
    lesson: Descents
    exam: Descents


@implements(draw, Landers, returns_arrays=True)
def _draw(family: Landers, net: Net, rng: np.random.Generator) -> tuple[Descents, ...]:
    gravity = _between(FAMILY_GRAVITY, rng.random())
    gain = _between(FAMILY_ENGINE_GAIN, rng.random())
    noisy = rng.random() < 0.5
    noise = noisy * EPISODE_NOISE
    for task in (family.lesson, family.exam):
        for lane in range(LANES):
            altitude = _between(FAMILY_ALTITUDE, (lane + rng.random()) / LANES)
            felt_gravity = gravity + noisy * GRAVITY_DOUBT * (2 * rng.random() - 1)
            felt_gain = gain + noisy * GAIN_DOUBT * (2 * rng.random() - 1)
            set_plant(task.plants, lane, altitude, felt_gravity, felt_gain, noise)
    for lane in range(LANES):
        altitude = _between(FAMILY_ALTITUDE, rng.random())
        gravity = _between(FAMILY_GRAVITY, rng.random())
        gain = _between(FAMILY_ENGINE_GAIN, (lane + rng.random()) / LANES)
        set_plant(family.entrance.plants, lane, altitude, gravity, gain, noise)
    return family.entrance, family.lesson, family.exam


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
        altitude = _between(FAMILY_ALTITUDE, (lane + 0.5) / LANES)
        set_plant(block, lane, altitude, plants[lane, 0], plants[lane, 1], plants[lane, 2])
    task, learner, work = (
        as_descents(net, block, jitter),
        new_learner(plasticity, stop),
        new_work(net, genes),
    )
    before, after = learn(task, None, net, learnt, plasticity, steps, learner, work)
    return learnt, before, after, block


def new_jitter(rng: np.random.Generator) -> Array:
    """Unit noise for both sensors at every step of a block of descents."""
    return rng.standard_normal((2 * MAX_FLIGHT + 2, LANES), np.float32)


_JITTER = new_jitter(np.random.default_rng(0))
_SPREAD = np.random.default_rng(1).uniform(-sqrt(3), sqrt(3), (LANES // 2, 2))
_SPREAD = np.stack([_SPREAD, -_SPREAD], axis=1).reshape(LANES, 2)


def possible_plants(plant: Belief) -> Array:
    """(LANES, 3): gravities and gains that a belief leaves possible, and the sensors' σ."""
    plants = plant.mean + _SPREAD @ np.linalg.cholesky(plant.covariance).T
    # Only plants that can land have a landing loss.
    gravity = plants[:, 0].clip(0.1, 100.0)
    gain = plants[:, 1].clip(1.1 * gravity / MAX_THRUST, 100.0)
    return np.column_stack([gravity, gain, np.full(LANES, plant.noise)])


def learn_plants(
    genome: Genome, plants: Array, steps: int, stop: Array = NEVER
) -> tuple[Array, float, float, Array]:
    """The genes that learn to land `possible_plants`, the landing loss before and after, and the
    block of plants that was flown."""
    return _learn_plants(genome.net, genome.genes, genome.plasticity, plants, _JITTER, steps, stop)


@kernel
def _soft_landings(net: Net, genes: Array, block: Array, jitter: Array) -> float:
    plants, end = block.copy(), lane_rows(END_ROWS, genes)
    least = least_fuel(row(plants, ALTITUDE), row(plants, GRAVITY), row(plants, GAIN), MAX_THRUST)
    put(plants, TANK, FAMILY_TANK * least)
    put(plants, DEADLINE, MAX_STEPS)
    fly(net, genes, plants, jitter, lane_blocks(2, net.nodes, genes), end)
    return np.float64(
        total(where(touchdown(plants, end)[1] < SOFT_SPEED, 1.0, zero(genes))) / LANES
    )


def learn_transitions(
    genome: Genome, rows: Array, steps: int, stop: Array
) -> tuple[Array, Adaptation]:
    """The genes that land the plant of a log. They stay the inherited ones if those land more
    simulated descents: a net that hedges against many plants can do worse than one that does not.
    """
    belief, health, reason, ignored = identify(rows)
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
