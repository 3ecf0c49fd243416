"""The lander as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from lander_env import episode
from lander_env.settings import RENDER_MODES, Array, Settings


class LanderEnv(gymnasium.Env[Array, Array]):
    """Land a craft that falls straight down, on one throttled engine and a finite tank."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": 20}  # noqa: RUF012

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(**settings)
        self.render_mode = self._settings.render_mode
        self.observation_space, self.action_space = self._settings.spaces()
        self._flying = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        low, span = self._settings.bounds(options)[0].tolist()
        super().reset(seed=seed)
        uniforms = self.np_random.random(len(low)).tolist()
        plant, least = episode.draw_plant(low, span, uniforms, self._settings.constants.max_thrust)
        self._plant = plant
        self._altitude, self._velocity, self._fuel = plant.altitude, 0.0, plant.fuel
        self._thrust, self._steps, self._flying = 0.0, 0, True
        return self._observe(), {**plant._asdict(), "least_fuel": least}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self._flying:
            raise ResetNeeded("no descent is under way: call reset() before step()")
        try:
            throttle = float(np.asarray(action).item())
        except (TypeError, ValueError):
            raise ValueError(f"the action must be one number, not {action!r}") from None
        if throttle != throttle:
            raise ValueError("the action is NaN")

        self._altitude, self._velocity, self._fuel, self._thrust, reward, landed = episode.fly(
            self._plant,
            self._settings.constants,
            self._altitude,
            self._velocity,
            self._fuel,
            self._steps,
            throttle,
        )
        self._steps += 1
        info = {}
        if landed:
            self._flying = False
            speed = -self._velocity
            info = {
                "touchdown_speed": speed,
                "is_success": episode.is_soft(speed),
                "fuel_used": self._plant.fuel - self._fuel,
            }
        return self._observe(), reward, landed, False, info

    def _observe(self) -> Array:
        altitude, velocity = self._altitude, self._velocity
        sigma = self._settings.constants.sensor_noise
        if sigma and self._flying:
            uniform = self.np_random.random
            altitude, velocity = episode.sense(altitude, velocity, sigma, uniform(), uniform())
        return np.array((altitude, velocity, self._fuel), self._settings.dtype)
