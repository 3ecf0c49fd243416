"""Finding out what a Gymnasium env is: its spaces, its scales, and whether seeds matter."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.spaces import Box, Discrete

from evolve.errors import InputError, RunError, describe
from evolve.net.scaling import Feature, Scaling
from evolve.options import keywords
from evolve.precision import precision_for
from evolve.shapes import Array

MAX_WIDTH = 500  # observations, and actions
TRIED_SEEDS = 20  # before an env counts as broken, or as deaf to its seed
SCALING_STEPS = 4_000  # of random actions, to find the observations' scale
MOVING = 0.05  # an observation that changes in a smaller share of the steps only jumps
UNBOUNDED = 2e6  # an action's range wider than this stands for none
BLURRED = 8  # a σ of under an eighth of the last bit is a constant's rounding


def make(name: str, settings: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(
            name.removeprefix("gym:"),
            max_episode_steps=settings.get("max_episode_steps"),
            disable_env_checker=True,
            **keywords(settings.get("env")),
        )
    except Exception as error:
        known = isinstance(error, gymnasium.error.Error | ImportError)
        raise InputError(f"cannot make {name}: {error if known else describe(error)}") from error


def period(env: gymnasium.Env[Any, Any]) -> float | None:
    dt = env.get_wrapper_attr("dt") if env.has_wrapper_attr("dt") else None
    return float(dt) if isinstance(dt, Real) and 0 < float(dt) < np.inf else None


def portable_spec(env: gymnasium.Env[Any, Any], arguments: Mapping[str, Any] | None) -> EnvSpec:
    """What makes `env` again, also in a process where it is not registered.

    Its own spec will not do: that lists wrappers which its entry point adds by itself.
    """
    made = env.unwrapped.spec
    assert made is not None
    spec = gymnasium.spec(made.id)
    maker: Any = spec.entry_point
    if isinstance(maker, str):
        maker = load_env_creator(maker)
    return replace(
        spec,
        entry_point=maker,
        kwargs=spec.kwargs | keywords(arguments),
        max_episode_steps=env.spec.max_episode_steps if env.spec else None,
        disable_env_checker=True,
    )


def explore(name: str, env: gymnasium.Env[Any, Any], width: int) -> tuple[Array, Array]:
    """Observations under random actions, and the columns that move: a set point does not.

    If any step works, the search reports failures.
    """
    env.action_space.seed(0)
    seen: list[Array] = []
    moves = []
    for seed in range(SCALING_STEPS):
        try:
            env.reset(seed=seed)
            done, first = False, len(seen)
            while not done and len(seen) < SCALING_STEPS:
                observation, _, ended, timed_out, _ = env.step(env.action_space.sample())
                seen.append(checked_observation(observation, width))
                moves += [seen[-1] != seen[-2]] if len(seen) > first + 1 and not ended else []
                done = ended or timed_out
        except Exception as error:
            if seed >= TRIED_SEEDS and not seen:
                raise InputError(f"{name} fails under random actions: {describe(error)}") from error
        if len(seen) == SCALING_STEPS:
            break
    return np.array(seen, float), np.flatnonzero(np.sum(moves, axis=0) > MOVING * len(moves))


def ignores_seeds(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether the same actions give the same episode, whatever its seed."""

    def episode(seed: int) -> list[Any]:
        env.action_space.seed(0)
        seen, done = [np.ravel(env.reset(seed=seed)[0]).tolist()], False
        while not done and len(seen) < SCALING_STEPS:
            observation, reward, ended, timed_out, _ = env.step(env.action_space.sample())
            seen.append([*np.ravel(observation).tolist(), reward])
            done = ended or timed_out
        return seen

    try:
        first = episode(0)
        return all(episode(seed) == first for seed in range(1, TRIED_SEEDS))
    except Exception:
        return False


def checked_observation(observation: Any, width: int) -> Array:
    values = np.array(observation, float)
    if values.shape != (width,):
        raise RunError(f"the env gave an observation of shape {values.shape}, not ({width},)")
    if not np.isfinite(values).all():
        raise RunError("the env gave an observation of NaN or inf")
    return values


def checked_width(name: str, space: gymnasium.Space[Any]) -> int:
    if not (isinstance(space, Box) and len(space.shape) == 1):
        raise InputError(
            f"{name} observes {_kind(space)}, and a policy needs a flat Box; register it with "
            "gymnasium.wrappers.FlattenObservation"
        )
    if not 0 < space.shape[0] <= MAX_WIDTH:
        raise InputError(f"{name} has {space.shape[0]} observations; the limit is {MAX_WIDTH}")
    return space.shape[0]


def checked_actions(name: str, space: gymnasium.Space[Any]) -> "Box | Discrete[Any]":
    if not (
        isinstance(space, Discrete) or (isinstance(space, Box) and space.low.dtype.kind == "f")
    ):
        raise InputError(
            f"{name} acts in {_kind(space)}, and a policy needs a Discrete or a Box of floats"
        )
    width = gymnasium.spaces.flatdim(space)
    if not 0 < width <= MAX_WIDTH:
        raise InputError(f"{name} has {width} actions; the limit is {MAX_WIDTH}")
    return space


def _kind(space: gymnasium.Space[Any]) -> str:
    details = f" of shape {space.shape} and type {space.dtype}" if isinstance(space, Box) else ""
    return f"a {type(space).__name__}{details}"


def scaling_for(observations: Array, actions: "Box | Discrete[Any]") -> Scaling:
    """Standardised observations. Actions that are all bounded come through a tanh."""
    # Values that float32 holds exactly were no finer in the env.
    with np.errstate(over="ignore"):
        fine = observations[:, (observations != observations.astype(np.float32)).any(axis=0)]
    dtype = precision_for(fine, [len(fine)])
    observations = observations.astype(dtype).astype(float)
    mean, spread = observations.mean(axis=0), observations.std(axis=0)
    varies = (np.ptp(observations, axis=0) > 0) & (
        spread > np.spacing(np.abs(mean).astype(dtype)) / BLURRED
    )
    spread = np.where(varies, spread, np.maximum(np.abs(mean), 1.0))
    features = [Feature(column, mean[column], 1 / spread[column]) for column in range(len(mean))]
    if isinstance(actions, Discrete):
        return Scaling(features, [0.0] * int(actions.n), [1.0] * int(actions.n), dtype=dtype.name)
    ends = np.array([actions.low.ravel(), actions.high.ravel()], float)
    bounded, nearest = ends[1] / 2 - ends[0] / 2 < UNBOUNDED / 2, np.clip(0.0, *ends)
    low, high = np.where(bounded, ends, [nearest - 1, nearest + 1])
    if actions.dtype != np.float32:
        dtype = np.promote_types(dtype, precision_for(np.array([low, high]), [2]))
    with np.errstate(over="ignore"):
        limits = ends.astype(dtype)
    outside = [limits[0] < ends[0], limits[1] > ends[1]]  # by rounding
    limits = np.where(outside, np.nextafter(limits, limits[::-1]), limits)
    return Scaling(
        features,
        ((low + high) / 2).tolist(),
        ((high - low) / 2).tolist(),
        bounded=bool(bounded.all()),
        dtype=dtype.name,
        limits=limits.T.tolist(),
    )
