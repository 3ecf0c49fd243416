import gymnasium
import numpy as np
import pytest

import lander_env  # noqa: F401  (registers the ids)


@pytest.fixture(params=["LunarLander-1D-v0", "LunarLander-1D-Family-v0"])
def env_id(request):
    return request.param


@pytest.fixture
def descend():
    """Fly one episode in the float64 env, under a policy or a constant action."""

    def fly(policy, env_id="LunarLander-1D-v0", seed=0, **settings):
        env = gymnasium.make(env_id, dtype=np.float64, **settings)
        observations, rewards, done = [env.reset(seed=seed)[0]], [], False
        while not done:
            action = policy(observations[-1]) if callable(policy) else np.array([policy], float)
            observation, reward, terminated, truncated, info = env.step(action)
            observations.append(observation)
            rewards.append(reward)
            done = terminated or truncated
        return np.array(observations), np.array(rewards), info

    return fly
