"""The reference controller: free fall onto a braking curve, then along it to the ground."""

import numpy as np
from numpy.typing import ArrayLike

from lander_env import physics
from lander_env.settings import Array, number, numbers, require_lift


class BrakingController:
    """A policy that knows its plant: call it with an observation, or with rows of them.

    It holds the speed at height h to √(touchdown_speed² + 2·b·(h − creep)), where b is the
    engine's spare deceleration less a `reserve` share kept for corrections. Below `creep` metres
    it sinks at `touchdown_speed`, which costs fuel and forgives a noisy altimeter. `gravity` and
    `engine_gain` are numbers, or arrays with one value per row of observations.
    """

    def __init__(
        self,
        gravity: ArrayLike,
        engine_gain: ArrayLike,
        *,
        max_thrust: float = physics.MAX_THRUST,
        dt: float = physics.DT,
        touchdown_speed: float = 0.5,
        reserve: float = 0.02,
        creep: float = 0.0,
    ) -> None:
        self._gravity = numbers("gravity", gravity)
        gain, max_thrust = numbers("engine_gain", engine_gain), number("max_thrust", max_thrust)
        require_lift(self._gravity, gain, max_thrust)
        self._lift = gain * max_thrust
        self._braking = (1.0 - number("reserve", reserve)) * (self._lift - self._gravity)
        self._dt = number("dt", dt)
        self._final_speed = number("touchdown_speed", touchdown_speed)
        self._creep = number("creep", creep)

    def __call__(self, observation: ArrayLike) -> Array:
        """(3,) → (1,), or (n, 3) → (n, 1); float32 for float32 observations, else float64."""
        observation = np.asarray(observation)
        rows = self._braking.shape or observation.shape[:-1]
        if observation.shape != (*rows, 3):
            raise ValueError(
                f"expected observations of shape {(*rows, 3)}, got {observation.shape}"
            )
        altitude, velocity, _ = np.moveaxis(observation.astype(np.float64), -1, 0)
        b, dt, final = self._braking, self._dt, self._final_speed

        # The speed s that ends this step on the curve solves s² + b·dt·s = c.
        c = final**2 + 2.0 * b * (altitude - self._creep + 0.5 * dt * velocity)
        speed = np.sqrt(np.maximum(c + (0.5 * b * dt) ** 2, 0.0)) - 0.5 * b * dt
        acceleration = (-np.maximum(speed, final) - velocity) / dt
        # Where the curve ends within the step, the ground may come first: brake for that instead.
        stopping = (velocity**2 - final**2) / (2.0 * np.maximum(altitude, self._creep + 1e-12))
        last_step = (speed < final) & (velocity < -final)
        acceleration = np.where(last_step, np.maximum(acceleration, stopping), acceleration)

        action = np.clip(2.0 * (acceleration + self._gravity) / self._lift - 1.0, -1.0, 1.0)
        dtype = np.float32 if observation.dtype == np.float32 else np.float64
        return np.asarray(action, dtype)[..., None]
