"""Train Stable-Baselines3's PPO to land, with stock wrappers only.

pip install stable-baselines3
python examples/train_sb3.py
"""

import time

import click
import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import TransformObservation
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import lander_env  # noqa: F401  (registers the envs)

TEST_EPISODES = 500
# PPO's learning rate, discount and entropy bonus; and whether to standardise observations.
TUNING = {
    "LunarLander-1D-v0": (2e-3, 0.99, 0.005, False),
    "LunarLander-1D-Family-v0": (1e-3, 0.995, 0.02, True),
}


def squash(observation: NDArray[np.float32]) -> NDArray[np.float32]:
    """A log-like scale, on which the net can tell 10 cm from 1 m as well as 100 m from 1,000 m."""
    return (np.arcsinh(observation * [5.0, 1.0, 0.02]) / [3.0, 2.0, 1.0]).astype(np.float32)


def make_env(env_id: str) -> gymnasium.Env:
    env = gymnasium.make(env_id)
    space = gymnasium.spaces.Box(
        squash(env.observation_space.low), squash(env.observation_space.high)
    )
    return TransformObservation(env, squash, space)


def touchdown_speeds(
    model: PPO, env_id: str, seed: int, deterministic: bool
) -> NDArray[np.float64]:
    """Fly each sub-env's first episode. One that never lands counts as infinitely hard."""
    envs = gymnasium.make_vec(env_id, TEST_EPISODES)
    observations, _ = envs.reset(seed=seed)
    speeds, flying = np.full(TEST_EPISODES, np.inf), np.ones(TEST_EPISODES, bool)
    while flying.any():
        inputs = model.get_vec_normalize_env().normalize_obs(squash(observations))
        actions, _ = model.predict(inputs, deterministic=deterministic)
        observations, _, terminated, truncated, info = envs.step(actions)
        speeds = np.where(flying & terminated, info.get("touchdown_speed", np.inf), speeds)
        flying &= ~(terminated | truncated)
    return speeds


@click.command(context_settings={"show_default": True})
@click.option("--env", "env_id", default="LunarLander-1D-v0", type=click.Choice(TUNING))
@click.option("--steps", default=500_000, type=click.IntRange(1))
@click.option("--seed", default=0, type=click.IntRange(0))
def main(env_id: str, steps: int, seed: int) -> None:
    """Train PPO, then fly fresh episodes and print the share of soft landings."""
    torch.set_num_threads(1)  # more threads only slow a net this small
    rate, gamma, entropy, standardise = TUNING[env_id]
    envs = make_vec_env(make_env, n_envs=32, seed=seed, env_kwargs={"env_id": env_id})
    model = PPO(
        "MlpPolicy",
        VecNormalize(envs, norm_obs=standardise, gamma=gamma),
        n_steps=128,
        batch_size=512,
        learning_rate=lambda remaining: rate * max(remaining, 0.0),
        gamma=gamma,
        gae_lambda=0.8,
        ent_coef=entropy,
        seed=seed,
        device="cpu",
    )
    print(f"Training on {env_id}")
    start = time.perf_counter()
    model.learn(steps)
    print(f"{model.num_timesteps:,} steps in {time.perf_counter() - start:.0f} s")

    # LunarLander-1D-v0 always starts alike, so only sampled actions make its episodes differ.
    for actions, deterministic in (("sampled", False), ("mean", True)):
        speeds = touchdown_speeds(model, env_id, seed + envs.num_envs, deterministic)
        print(
            f"With {actions} actions, {np.mean(speeds < 1.0):.1%} of {TEST_EPISODES} episodes "
            f"land under 1 m/s (median {np.median(speeds):.2f} m/s)"
        )


if __name__ == "__main__":
    main()
