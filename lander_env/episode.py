"""The rules of an episode: its plant, one step, the reward and the sensors.

These functions run on Python floats in the env and, compiled, in the vector env's kernels.
"""

from math import cos, log, sin, sqrt, tau
from typing import Any, NamedTuple

from lander_env import physics

SUCCESS_BONUS = 10.0
SIZED_TO_PLANT = -1.0  # stands for `fuel=None` among the bounds of the draws


class Plant(NamedTuple):
    """What is drawn at reset. `fuel` is the tank and `altitude` the start."""

    gravity: float
    engine_gain: float
    altitude: float
    fuel: float
    fault_time: float
    fault_gain: float


class Constants(NamedTuple):
    """What an env keeps for life."""

    max_thrust: float
    dt: float
    sensor_noise: float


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


def has_fault(plant: Plant, steps: int, dt: float) -> bool:
    """Whether the step that follows `steps` steps starts at or after the fault."""
    return (steps + 1e-9) * dt >= plant.fault_time  # 3 × 0.3 falls just short of 0.9


def is_soft(speed: Any) -> Any:
    """Whether a touchdown at this speed, or each in an array, is a success."""
    return speed < physics.SOFT_SPEED


def fly(
    plant: Plant,
    constants: Constants,
    altitude: float,
    velocity: float,
    fuel: float,
    steps: int,
    action: float,
) -> tuple[float, float, float, float, float, bool]:
    """One step: the new altitude, velocity and fuel, the thrust, the reward, and whether it landed."""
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

    reward = 0.0
    if thrust > 0.0:  # free fall keeps u² as it is, and an empty tank is never divided by
        before = 1.0 + velocity * velocity + 2.0 * gravity * altitude
        after = 1.0 + next_velocity * next_velocity + 2.0 * gravity * next_altitude
        reward = 0.5 * log(before / after) - thrust * dt / tank
    if landed and is_soft(-next_velocity):
        reward += SUCCESS_BONUS
    return next_altitude, next_velocity, max(fuel - thrust * dt, 0.0), thrust, reward, landed


def sense(
    altitude: float, velocity: float, sigma: float, first: float, second: float
) -> tuple[float, float]:
    """Add Gaussian noise to both readings, made from two uniform numbers (Box and Muller)."""
    radius = sigma * sqrt(-2.0 * log(1.0 - first))
    return altitude + radius * cos(tau * second), velocity + radius * sin(tau * second)
