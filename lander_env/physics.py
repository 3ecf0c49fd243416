"""The lander's equations of motion and its family of plants.

The formulas have no branches, so the same lines run on Python floats in the env and, compiled, on
whole SIMD vectors of descents in the training kernels.
"""

from math import sqrt

MAX_THRUST = 10.0
DT = 0.5
MAX_STEPS = 400  # the time limit; with the default tanks, no descent can last this long
SOFT_SPEED = 1.0  # m/s; a touchdown under this is a success

FAMILY_GRAVITY = (1.0, 3.7)
FAMILY_ENGINE_GAIN = (0.6, 1.6)
FAMILY_ALTITUDE = (500.0, 1500.0)
FAMILY_TANK = 1.25  # times the least fuel that can land


def delivered_thrust(action: float, fuel: float, max_thrust: float, dt: float) -> float:
    """Map an action in [−1, 1] to thrust, cut to what the tank allows."""
    return min((action + 1.0) * (0.5 * max_thrust), fuel * (1.0 / dt))


def advance(
    altitude: float, velocity: float, acceleration: float, dt: float
) -> tuple[float, float, bool]:
    """Integrate one step exactly: the new altitude and velocity, and whether it met the ground."""
    next_velocity = velocity + acceleration * dt
    next_altitude = altitude + (velocity + next_velocity) * (0.5 * dt)
    # Both ends of a step can be above ground while the lowest point of its parabola is not.
    turned = (velocity < 0.0) & (next_velocity > 0.0)
    dipped = turned & (velocity * velocity >= 2.0 * acceleration * altitude)
    return next_altitude, next_velocity, (next_altitude <= 0.0) | dipped


def contact_speed(altitude: float, velocity: float, acceleration: float) -> float:
    """√(v² − 2ah): the speed at the ground, from the start of the step that meets it."""
    return sqrt(max(velocity * velocity - 2.0 * acceleration * altitude, 0.0))


def least_fuel(altitude: float, gravity: float, engine_gain: float, max_thrust: float) -> float:
    """The fuel of the cheapest landing from rest: free fall, then full thrust to the ground."""
    lift = engine_gain * max_thrust
    braking = lift - gravity
    return max_thrust * sqrt(2.0 * altitude * gravity * braking / lift) / braking


def landing_time(altitude: float, gravity: float, engine_gain: float, max_thrust: float) -> float:
    """The seconds of the cheapest landing, in which thrust must undo all that gravity adds."""
    return least_fuel(altitude, gravity, engine_gain, max_thrust) * engine_gain / gravity
