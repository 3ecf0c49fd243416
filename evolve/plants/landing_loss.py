"""The loss of simulated descents, and its gradient through time."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import (
    allocating,
    implements,
    inline,
    kernel,
    lane_blocks,
    lane_rows,
)
from evolve.kernels.lanes import LANES, Lanes, put, row, total, where, zero
from evolve.net.genome import Links, Net
from evolve.net.passes import (
    Work,
    backward,
    collect,
    new_work,
    objective,
)
from evolve.plants.descents import (
    ALTITUDE,
    BURNT,
    END_ROWS,
    GAIN,
    GRAVITY,
    HEIGHT,
    STEP,
    THRUST,
    VELOCITY,
    simulate,
    touchdown,
)
from evolve.plants.family import PlantFamily
from evolve.shapes import Array
from lander_env.physics import (
    least_fuel,
)

TARGET_SPEED = 0.5  # m/s: as far from a hard landing as from hovering
FUEL_MARGIN, OVERRUN_WEIGHT = 1.15, 30.0  # fuel past the margin soon counts like a crash
CRAWL = 0.05  # m/s; derivatives at contact divide by the speed, so it is held above this
AT_REST = 1e-3  # m/s; likewise, for the time that is left to contact
HUBER = 0.5  # m/s from the target speed, past which a miss counts in proportion


class Descents(NamedTuple):
    """A task: to land one block of plants, whose tanks never run dry, softly and cheaply."""

    family: PlantFamily
    plants: Array
    jitter: Array
    tape: Array
    end: Array
    count: int  # type: ignore[assignment]


@allocating
def as_descents(net: Net, family: PlantFamily, plants: Array, jitter: Array) -> Descents:
    tape = lane_blocks(family.max_flight + 2, net.nodes, plants)
    return Descents(family, plants, jitter, tape, lane_rows(END_ROWS, plants), LANES)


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
    max_thrust, dt = task.family.max_thrust, task.family.dt
    steps = simulate(net, genes, task.family, plants, task.jitter, task.tape, end)
    h, v, thrust = row(end, HEIGHT), row(end, VELOCITY), row(end, THRUST)
    a, speed = touchdown(plants, end)
    # Counting fuel up to the instant of contact makes it smooth, so that hovering has a slope.
    rest = 2.0 * h / max(speed - v, AT_REST)
    least = least_fuel(row(plants, ALTITUDE), row(plants, GRAVITY), gain, max_thrust)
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
            by_thrust = (gain * (by_v + by_h * (0.5 * dt)) + by_burnt) * dt
            by_thrust = where(last, last_by_thrust, where(earlier, by_thrust, 0.0))
            put(work.d, net.first_output, by_thrust * (0.5 * max_thrust * net.output_scales[0]))
            put(by_sensor, 0, where(last, last_by_h, by_h))
            put(by_sensor, 1, where(last, last_by_v, by_v + by_h * dt))
            backward(net, genes, task.tape[step + 1], wanted, work, by_sensor)
            by_h, by_v = row(by_sensor, 0), row(by_sensor, 1)
        collect(wanted, work, 1.0 / LANES)
    return np.float64(total(loss) / LANES)


@kernel
def landing_gradient(
    net: Net, genes: Array, family: PlantFamily, plants: Array, jitter: Array
) -> tuple[float, Array]:
    """The mean landing loss on one block of plants, and its gradient by every weight."""
    task, work = as_descents(net, family, plants, jitter), new_work(net, genes)
    return objective(task, net, genes, net.incoming, work), work.gradient
