"""The rules of an episode: its plant, one step, the reward and the sensors.

These functions run on Python floats in the env and, compiled, in the vector env's kernels.
"""

from math import cos, log, sin, sqrt, tau
from typing import Any, NamedTuple

from lander_env import physics

Floats = tuple[float, ...]

SUCCESS_BONUS = 10.0
TANK_COST = 2.0  # under the bonus, so that no saving of fuel pays for a crash
SIZED_TO_PLANT = -1.0  # stands for `fuel=None` among the bounds of the draws


class Plant(NamedTuple):
    """What is drawn at reset. `fuel` is the tank and `altitude` the start."""

    gravity: float
    engine_gain: float
    altitude: float
    fuel: float
    fault_time: float
    fault_gain: float


RESET_KEYS = (*Plant._fields, "least_fuel")
OUTCOME_KEYS = ("touchdown_speed", "is_success", "fuel_used")


class Constants(NamedTuple):
    """What an env keeps for life."""

    max_thrust: float
    dt: float
    sensor_noise: float


class State(NamedTuple):
    """What a step changes. Altitude is 0 once the craft is down, and only then."""

    altitude: float
    velocity: float
    fuel: float
    thrust: float
    steps: float


class Snapshot(NamedTuple):
    """All that is true of one lander at one moment."""

    plant: Plant
    constants: Constants
    state: State


def draw_plant(low: Any, span: Any, uniforms: Any, max_thrust: float) -> tuple[Plant, float]:
    """A plant and its least fuel, from three sequences in the order of `Plant`'s fields."""
    gravity = low[0] + span[0] * uniforms[0]
    gain = low[1] + span[1] * uniforms[1]
    altitude = low[2] + span[2] * uniforms[2]
    fuel = low[3] + span[3] * uniforms[3]
    fault_time = low[4] + span[4] * uniforms[4]
    fault_gain = low[5] + span[5] * uniforms[5]
    least = physics.least_fuel(altitude, gravity, gain, max_thrust)
    if fuel == SIZED_TO_PLANT:
        fuel = physics.FAMILY_TANK * least
    return Plant(gravity, gain, altitude, fuel, fault_time, fault_gain), least


def has_fault(fault_time: float, steps: float, dt: float) -> bool:
    """Whether the step that follows `steps` steps starts at or after the fault."""
    return (steps + 1e-9) * dt >= fault_time  # 3 × 0.3 falls just short of 0.9


def is_soft(speed: float) -> bool:
    """Whether a touchdown at this speed is a success."""
    return speed < physics.SOFT_SPEED


def fly(
    plant: Floats, constants: Floats, state: Floats, action: float
) -> tuple[Floats, float, bool]:
    """One step: the next state, the reward, and whether it landed.

    The tuples follow the fields of `Plant`, `Constants` and `State`. They are plain, and there is
    no `min` or `max` here, since in Python those would cost more than all the arithmetic.
    """
    gravity, gain, _, tank, fault_time, fault_gain = plant
    max_thrust, dt, _ = constants
    altitude, velocity, fuel, _, steps = state
    if fault_gain != 1.0 and has_fault(fault_time, steps, dt):
        gain *= fault_gain
    action = -1.0 if action < -1.0 else 1.0 if action > 1.0 else action
    thrust = physics.delivered_thrust(action, fuel, max_thrust, dt)
    acceleration = gain * thrust - gravity
    next_altitude, next_velocity, landed = physics.advance(altitude, velocity, acceleration, dt)
    bonus = 0.0
    if landed:
        speed = physics.contact_speed(altitude, velocity, acceleration)
        next_altitude, next_velocity = 0.0, -speed
        bonus = SUCCESS_BONUS if is_soft(speed) else 0.0

    # u² is the squared speed at which the craft would hit the ground with its engine off.
    u2 = velocity * velocity + 2.0 * gravity * altitude
    next_u2 = next_velocity * next_velocity + 2.0 * gravity * next_altitude
    reward = sqrt(sqrt(u2)) - sqrt(sqrt(next_u2)) + bonus
    burnt = thrust * dt
    if burnt > 0.0:  # so the tank is not of size 0
        reward -= TANK_COST * burnt / tank
        fuel = fuel - burnt if burnt < fuel else 0.0
    return (next_altitude, next_velocity, fuel, thrust, steps + 1.0), reward, landed


def start(altitude: float, tank: float) -> Floats:
    """The `State` at reset."""
    return altitude, 0.0, tank, 0.0, 0.0


def outcome(velocity: float, fuel: float, tank: float) -> tuple[float, bool, float]:
    """The values of `OUTCOME_KEYS`, from the state at touchdown."""
    return -velocity, is_soft(-velocity), tank - fuel


def sense(
    altitude: float, velocity: float, sigma: float, first: float, second: float
) -> tuple[float, float]:
    """Add Gaussian noise to both readings, made from two uniform numbers (Box and Muller)."""
    radius = sigma * sqrt(-2.0 * log(1.0 - first))
    return altitude + radius * cos(tau * second), velocity + radius * sin(tau * second)
