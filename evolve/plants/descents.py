"""Simulated descents, LANES at a time."""

from math import ceil

import numpy as np

from evolve.kernels.jit import (
    inline,
    kernel,
    lane_blocks,
    lane_rows,
    routine,
)
from evolve.kernels.lanes import LANES, Lanes, anywhere, put, row, where, zero
from evolve.net.genome import Net
from evolve.net.passes import (
    forward,
    output,
)
from evolve.plants.family import SPARE_THRUST, PlantFamily
from evolve.shapes import Array
from lander_env.physics import (
    advance,
    contact_speed,
    delivered_thrust,
    landing_time,
)

# The rows of a block of plants. NOISE is the sensors' σ; the engine stops at step DEADLINE.
ALTITUDE, GRAVITY, GAIN, TANK, NOISE, DEADLINE, PLANT_ROWS = range(7)
# The rows of the state at the start of a descent's last step.
HEIGHT, VELOCITY, THRUST, BURNT, STEP, END_ROWS = range(6)

PATIENCE = 1.3  # the engine stops after this many times the cheapest landing's duration
BOTTOMLESS = 1e6  # a tank that no descent empties
LEAST, MOST = 0.1, 50.0  # times the ends of a family's ranges: no plant beyond is simulated


@routine
def simulate(
    net: Net,
    genes: Array,
    family: PlantFamily,
    plants: Array,
    jitter: Array,
    tape: Array,
    end: Array,
) -> int:
    """Fly one block of plants to the ground, fill `end`, and return the number of steps.

    Step t leaves its nodes in `tape[t + 1]`, as far as the tape reaches, and its sensors are off by
    NOISE times rows 2t and 2t + 1 of `jitter`, as far as those reach.
    """
    max_thrust, dt = family.max_thrust, family.dt
    gravity, gain, noise = row(plants, GRAVITY), row(plants, GAIN), row(plants, NOISE)
    h, v, burnt = row(plants, ALTITUDE), zero(plants), zero(plants)
    last_thrust = last_step = zero(plants)
    flying, step, sensors = h > 0.0, 0, tape[0]
    while anywhere(flying):
        fuel, noisy = row(plants, TANK) - burnt, min(2 * step, len(jitter) - 2)
        put(sensors, 0, h + noise * row(jitter, noisy))
        put(sensors, 1, v + noise * row(jitter, noisy + 1))
        put(sensors, 2, fuel)
        y = tape[min(step + 1, len(tape) - 1)]
        forward(net, genes, sensors, y)
        # With the engine off for good, the rest is one free fall, known in closed form.
        off = (fuel <= 0.0) | (row(plants, DEADLINE) <= step)
        thrust = where(off, 0.0, delivered_thrust(output(net, genes, y, 0), fuel, max_thrust, dt))
        next_h, next_v, touched = advance(h, v, gain * thrust - gravity, dt)
        last_thrust, last_step = where(flying, thrust, last_thrust), where(flying, step, last_step)
        flying = flying & ~(off | touched)
        h, v = where(flying, next_h, h), where(flying, next_v, v)
        burnt = where(flying, burnt + thrust * dt, burnt)
        step += 1
    put(end, HEIGHT, h)
    put(end, VELOCITY, v)
    put(end, THRUST, last_thrust)
    put(end, BURNT, burnt)
    put(end, STEP, last_step)
    return step


@inline
def touchdown(plants: Array, end: Array) -> tuple[Lanes, Lanes]:
    """The acceleration of the last step, and the speed at which it meets the ground."""
    acceleration = row(plants, GAIN) * row(end, THRUST) - row(plants, GRAVITY)
    return acceleration, contact_speed(row(end, HEIGHT), row(end, VELOCITY), acceleration)


@kernel
def touchdowns(
    net: Net, population: Array, family: PlantFamily, plants: Array, jitter: Array
) -> Array:
    """Touchdown speed and fuel burnt, (nets, blocks, 2, LANES), on (blocks, rows, LANES) plants.

    An entry of `population` is one net's genes, or a (genes, LANES) array of one net per lane.
    """
    tape, end = lane_blocks(2, net.nodes, plants), lane_rows(END_ROWS, plants)
    results = lane_rows(len(population) * len(plants) * 2, plants)
    for index in range(len(population)):
        for block in range(len(plants)):
            simulate(net, population[index], family, plants[block], jitter, tape, end)
            at = 2 * (index * len(plants) + block)
            put(results, at, touchdown(plants[block], end)[1])
            put(results, at + 1, row(end, BURNT) + row(end, THRUST) * family.dt)
    return results.reshape(len(population), len(plants), 2, LANES)


@inline
def between(bounds: tuple[float, float], share: float) -> float:
    return bounds[0] + share * (bounds[1] - bounds[0])


@inline
def set_plant(
    family: PlantFamily,
    plants: Array,
    lane: int,
    altitude: float,
    gravity: float,
    gain: float,
    noise: float,
) -> None:
    """Set a lane up for the landing loss: a bottomless tank, and a deadline in its place.

    A guess at a plant is held to those that can land, since only they have a loss.
    """
    gravity = min(max(gravity, LEAST * family.gravity[0]), MOST * family.gravity[1])
    gain = min(max(gain, SPARE_THRUST * gravity / family.max_thrust), MOST * family.engine_gain[1])
    duration = landing_time(altitude, gravity, gain, family.max_thrust)
    plants[ALTITUDE, lane], plants[GRAVITY, lane], plants[GAIN, lane] = altitude, gravity, gain
    plants[TANK, lane], plants[NOISE, lane] = BOTTOMLESS, noise
    plants[DEADLINE, lane] = min(ceil(PATIENCE * duration / family.dt), family.max_flight)


def new_jitter(family: PlantFamily, rng: np.random.Generator) -> Array:
    """Unit noise for both sensors at every step of a block of descents."""
    return rng.standard_normal((2 * family.max_flight + 2, LANES), np.float32)
