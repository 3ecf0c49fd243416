"""Steps a second under random actions, resets included, beside Gymnasium's classic envs."""

from itertools import cycle
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from benchmarks.harness import Row, Work, compare

LANDER = "lander_env:LunarLander-1D-Family-v0"
VECTOR_SIZES = (16, 1024, 65536)


def run() -> list[Row]:
    rows = []
    for size in VECTOR_SIZES:
        lander, cartpole = (
            _vector_step(gymnasium.make_vec(name, size, "vector_entry_point"))
            for name in (LANDER, "CartPole-v1")
        )
        peers = {"CartPole-v1, native vector": cartpole}
        rows += compare("env", f"{size:,} envs", lander, peers, per_call=(size, "steps"))

    peer = "MountainCarContinuous-v0"
    ours, theirs = gymnasium.make(LANDER), gymnasium.make(peer)
    for case, envs in {
        "1 env, from make": (ours, theirs),
        "1 env, unwrapped": (ours.unwrapped, theirs.unwrapped),
    }.items():
        lander, car = map(_scalar_step, envs)
        rows += compare("env", case, lander, {peer: car}, per_call=(1, "steps"))
    return rows


def _random_actions(env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]) -> "cycle[Any]":
    env.reset(seed=0)
    env.action_space.seed(0)
    return cycle([env.action_space.sample() for _ in range(31)])


def _vector_step(env: VectorEnv[Any, Any, Any]) -> Work:
    actions = _random_actions(env)
    return lambda: env.step(next(actions))


def _scalar_step(env: gymnasium.Env[Any, Any]) -> Work:
    actions = _random_actions(env)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()

    return step
