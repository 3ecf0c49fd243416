"""Simulated descents, LANES at a time, and the gradient of their landing loss through time."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import (
    allocating,
    implements,
    inline,
    kernel,
    lane_blocks,
    lane_rows,
    routine,
)
from evolve.kernels.lanes import LANES, Lanes, anywhere, put, row, total, where, zero
from evolve.net.genome import Links, Net
from evolve.net.passes import (
    Work,
    backward,
    collect,
    forward,
    new_work,
    objective,
    output,
)
from evolve.shapes import Array
from lander_env.physics import (
    DT,
    MAX_THRUST,
    advance,
    contact_speed,
    delivered_thrust,
    least_fuel,
)

# The rows of a block of plants. NOISE is the sensors' σ; the engine stops at step DEADLINE.
ALTITUDE, GRAVITY, GAIN, TANK, NOISE, DEADLINE, PLANT_ROWS = range(7)
# The rows of the state at the start of a descent's last step.
HEIGHT, VELOCITY, THRUST, BURNT, STEP, END_ROWS = range(6)

MAX_FLIGHT = 256  # steps of tape; the family's slowest plant needs 160
TARGET_SPEED = 0.5  # m/s: as far from a hard landing as from hovering
FUEL_MARGIN, OVERRUN_WEIGHT = 1.15, 30.0  # fuel past the margin soon counts like a crash
CRAWL = 0.05  # m/s; derivatives at contact divide by the speed, so it is held above this
AT_REST = 1e-3  # m/s; likewise, for the time that is left to contact
HUBER = 0.5  # m/s from the target speed, past which a miss counts in proportion
PATIENCE = 1.3  # the engine stops after this many times the cheapest landing's duration
BOTTOMLESS = 1e6  # a tank that no descent empties


@routine
def simulate(net: Net, genes: Array, plants: Array, jitter: Array, tape: Array, end: Array) -> int:
    """Fly one block of plants to the ground, fill `end`, and return the number of steps.

    Step t leaves its nodes in `tape[t + 1]`, as far as the tape reaches, and its sensors are off by
    NOISE times rows 2t and 2t + 1 of `jitter`, as far as those reach.
    """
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
        thrust = where(off, 0.0, delivered_thrust(output(net, genes, y, 0), fuel, MAX_THRUST, DT))
        next_h, next_v, touched = advance(h, v, gain * thrust - gravity, DT)
        last_thrust, last_step = where(flying, thrust, last_thrust), where(flying, step, last_step)
        flying = flying & ~(off | touched)
        h, v = where(flying, next_h, h), where(flying, next_v, v)
        burnt = where(flying, burnt + thrust * DT, burnt)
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
def touchdowns(net: Net, population: Array, plants: Array, jitter: Array) -> Array:
    """Touchdown speed and fuel burnt, (members, blocks, 2, LANES), on (blocks, rows, LANES) plants.

    A member of `population` is one net's genes, or a (genes, LANES) array of one net per lane.
    """
    tape, end = lane_blocks(2, net.nodes, plants), lane_rows(END_ROWS, plants)
    results = lane_rows(len(population) * len(plants) * 2, plants)
    for member in range(len(population)):
        for block in range(len(plants)):
            simulate(net, population[member], plants[block], jitter, tape, end)
            at = 2 * (member * len(plants) + block)
            put(results, at, touchdown(plants[block], end)[1])
            put(results, at + 1, row(end, BURNT) + row(end, THRUST) * DT)
    return results.reshape(len(population), len(plants), 2, LANES)


class Descents(NamedTuple):
    """A task: to land one block of plants, whose tanks never run dry, softly and cheaply."""

    plants: Array
    jitter: Array
    tape: Array
    end: Array
    count: int  # type: ignore[assignment]


@allocating
def as_descents(net: Net, plants: Array, jitter: Array) -> Descents:
    tape = lane_blocks(MAX_FLIGHT + 2, net.nodes, plants)
    return Descents(plants, jitter, tape, lane_rows(END_ROWS, plants), LANES)


@inline
def _landing_loss(speed: Lanes, fuel: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The loss and its derivatives by both arguments; `fuel` is a multiple of the least."""
    miss, overrun = speed - TARGET_SPEED, max(fuel - FUEL_MARGIN, 0.0)
    bounded = min(max(miss, -HUBER), HUBER)
    danger = bounded * (2.0 * miss - bounded) + OVERRUN_WEIGHT * overrun * overrun
    # The root keeps hopeless descents from outweighing those that can be saved.
    root = sqrt(1.0 + 2.0 * danger)
    by_fuel = where(fuel > 1.0, 1.0 + 2.0 * OVERRUN_WEIGHT * overrun / root, 0.0)
    return root - 1.0 + max(fuel - 1.0, 0.0), 2.0 * bounded / root, by_fuel


@implements(objective, Descents)
def _mean_landing_loss(
    task: Descents, net: Net, genes: Array, wanted: Links | None, work: Work
) -> float:
    plants, end, gain = task.plants, task.end, row(task.plants, GAIN)
    steps = simulate(net, genes, plants, task.jitter, task.tape, end)
    h, v, thrust = row(end, HEIGHT), row(end, VELOCITY), row(end, THRUST)
    a, speed = touchdown(plants, end)
    # Counting fuel up to the instant of contact makes it smooth, so that hovering has a slope.
    rest = 2.0 * h / max(speed - v, AT_REST)
    least = least_fuel(row(plants, ALTITUDE), row(plants, GRAVITY), gain, MAX_THRUST)
    loss, by_speed, by_fuel = _landing_loss(speed, (row(end, BURNT) + thrust * rest) / least)
    if wanted is not None:
        by_burnt = by_fuel / least
        by_rest, by_speed = by_burnt * thrust / max(speed, CRAWL), by_speed / max(speed, CRAWL)
        # From speed² = v² − 2ah and h + v·rest + a·rest²/2 = 0.
        last_by_h, last_by_v = by_rest - by_speed * a, by_rest * rest + by_speed * v
        last_by_thrust = gain * (0.5 * by_rest * rest * rest - by_speed * h) + by_burnt * rest
        last_by_thrust = where(thrust > 0.0, last_by_thrust, 0.0)
        by_h = by_v = zero(genes)
        by_sensor = task.tape[0]
        for step in range(steps - 1, -1, -1):
            last, earlier = row(end, STEP) == step, row(end, STEP) > step
            by_thrust = (gain * (by_v + by_h * (0.5 * DT)) + by_burnt) * DT
            by_thrust = where(last, last_by_thrust, where(earlier, by_thrust, 0.0))
            put(work.d, net.first_output, by_thrust * (0.5 * MAX_THRUST * net.output_scales[0]))
            put(by_sensor, 0, where(last, last_by_h, by_h))
            put(by_sensor, 1, where(last, last_by_v, by_v + by_h * DT))
            backward(net, genes, task.tape[step + 1], wanted, work, by_sensor)
            by_h, by_v = row(by_sensor, 0), row(by_sensor, 1)
        collect(wanted, work, 1.0 / LANES)
    return np.float64(total(loss) / LANES)


@kernel
def landing_gradient(net: Net, genes: Array, plants: Array, jitter: Array) -> tuple[float, Array]:
    """The mean landing loss on one block of plants, and its gradient by every weight."""
    task, work = as_descents(net, plants, jitter), new_work(net, genes)
    return objective(task, net, genes, net.incoming, work), work.gradient


@inline
def between(bounds: tuple[float, float], share: float) -> float:
    return bounds[0] + share * (bounds[1] - bounds[0])


@inline
def set_plant(
    plants: Array, lane: int, altitude: float, gravity: float, gain: float, noise: float
) -> None:
    """Set a lane up for the landing loss: a bottomless tank, and a deadline in its place."""
    # Thrust must undo all that gravity adds, so fuel is proportional to duration.
    duration = least_fuel(altitude, gravity, gain, MAX_THRUST) * gain / gravity
    plants[ALTITUDE, lane], plants[GRAVITY, lane], plants[GAIN, lane] = altitude, gravity, gain
    plants[TANK, lane], plants[NOISE, lane] = BOTTOMLESS, noise
    plants[DEADLINE, lane] = min(ceil(PATIENCE * duration / DT), MAX_FLIGHT)


def new_jitter(rng: np.random.Generator) -> Array:
    """Unit noise for both sensors at every step of a block of descents."""
    return rng.standard_normal((2 * MAX_FLIGHT + 2, LANES), np.float32)
