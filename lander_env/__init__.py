"""A one-dimensional lunar lander for Gymnasium. Importing this package registers its envs."""

import gymnasium

from lander_env import physics
from lander_env.braking import BrakingController
from lander_env.env import LanderEnv

__all__ = ["BrakingController", "LanderEnv"]

_FAMILY = {
    "gravity": physics.FAMILY_GRAVITY,
    "engine_gain": physics.FAMILY_ENGINE_GAIN,
    "altitude": physics.FAMILY_ALTITUDE,
    "fuel": None,
}

for _id, _settings in {"LunarLander-1D-v0": {}, "LunarLander-1D-Family-v0": _FAMILY}.items():
    gymnasium.register(
        _id,
        entry_point="lander_env.env:LanderEnv",
        vector_entry_point="lander_env.vector:LanderVectorEnv",
        max_episode_steps=physics.MAX_STEPS,
        kwargs=_settings,
    )
