"""The rules of an episode: its plant, one step, the reward and the sensors.

These functions run on Python floats in the env and, compiled, in the vector env's kernels.
"""

from math import cos, log, sin, sqrt, tau
from typing import Any, NamedTuple

from lander_env import physics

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


class Snapshot(NamedTuple):
    """All that is true of one lander at one moment."""

    plant: Plant
    constants: Constants
    altitude: float
    velocity: float
    fuel: float
    thrust: float
    steps: float

    @property
    def landed(self) -> bool:
        return self.altitude == 0.0

    @property
    def throttle(self) -> float:
        return self.thrust / self.constants.max_thrust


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


def has_fault(plant: Plant, steps: float, dt: float) -> bool:
    """Whether the step that follows `steps` steps starts at or after the fault."""
    return (steps + 1e-9) * dt >= plant.fault_time  # 3 × 0.3 falls just short of 0.9


def is_soft(speed: Any) -> Any:
    """Whether a touchdown at this speed, or each in an array, is a success."""
    return speed < physics.SOFT_SPEED


def danger(altitude: float, velocity: float, gravity: float) -> float:
    """√u, where u is the speed at which the craft would hit the ground with its engine off."""
    return sqrt(physics.contact_speed(altitude, velocity, -gravity))


def fly(
    plant: Plant,
    constants: Constants,
    altitude: float,
    velocity: float,
    fuel: float,
    steps: float,
    action: float,
) -> tuple[float, float, float, float, float, bool]:
    """One step: the new altitude, velocity and fuel, the thrust, the reward, and if it landed."""
    gravity, gain, _, tank, _, fault_gain = plant
    max_thrust, dt, _ = constants
    if has_fault(plant, steps, dt):
        gain *= fault_gain
    thrust = physics.delivered_thrust(min(max(action, -1.0), 1.0), fuel, max_thrust, dt)
    acceleration = gain * thrust - gravity
    next_altitude, next_velocity, landed = physics.advance(altitude, velocity, acceleration, dt)
    if landed:
        next_altitude = 0.0
        next_velocity = -physics.contact_speed(altitude, velocity, acceleration)

    reward = danger(altitude, velocity, gravity) - danger(next_altitude, next_velocity, gravity)
    if thrust > 0.0:  # so the tank is not of size 0
        reward -= TANK_COST * thrust * dt / tank
    if landed & is_soft(-next_velocity):
        reward += SUCCESS_BONUS
    return next_altitude, next_velocity, max(fuel - thrust * dt, 0.0), thrust, reward, landed


def sense(
    altitude: float, velocity: float, sigma: float, first: float, second: float
) -> tuple[float, float]:
    """Add Gaussian noise to both readings, made from two uniform numbers (Box and Muller)."""
    radius = sigma * sqrt(-2.0 * log(1.0 - first))
    return altitude + radius * cos(tau * second), velocity + radius * sin(tau * second)
