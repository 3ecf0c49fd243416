"""`gym:ENV_ID`: a policy for a Gymnasium env. The loss is minus the mean return."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Lock
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.spaces import Box, Discrete
from pydantic import Field

import lander_env  # noqa: F401  (registers its envs)
from evolve.errors import InputError, RunError, describe
from evolve.kernels.jit import entry_point
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.predict import predict
from evolve.net.scaling import Feature, Scaling
from evolve.options import Options
from evolve.precision import precision_for
from evolve.problems.base import Problem, SearchDefaults
from evolve.seeds import RandomStream
from evolve.shapes import Array

MAX_WIDTH = 500  # observations, and actions
STEPS = 4_000_000  # of the env in a default run, if every episode lasted to its time limit
POPULATION, LEAST_GENERATIONS = 24, 10
EPISODES = 4  # in an evaluation, where they differ
TRIED_SEEDS = 20  # before an env counts as broken, or as deaf to its seed
SCALING_STEPS = 4_000  # of random actions, to find the observations' scale
VALIDATION_EPISODES = 10  # for each of an evaluation
TEST_EPISODES = 100
UNBOUNDED = 2e6  # an action's range wider than this stands for none
ALIKE = "The env ignores its seed, so every test episode is the same one."
FAILED = "Nets failed in validation"

Policy = Callable[[Array], Array]

# Instances of an env may share one simulator, so a process never has two of them at work.
_SIMULATOR = Lock()


class GymSettings(Options):
    episodes: int | None = Field(None, ge=1, le=1_000)  # in an evaluation; 4, or 1 if all are alike
    max_episode_steps: int | None = Field(None, ge=1, le=1_000_000)  # by default the env's own


class GymProblem(Problem):
    """A Box action is the net's output. For a Discrete one, the net scores each choice."""

    Settings = GymSettings
    nets_per_job = 1  # so that an env that fails takes only one net with it
    releases_gil = False

    def __init__(self, name: str, settings: GymSettings) -> None:
        super().__init__(name, settings)
        try:
            env = gymnasium.make(
                name.removeprefix("gym:"),
                max_episode_steps=settings.max_episode_steps,
                disable_env_checker=True,
            )
        except Exception as error:
            known = isinstance(error, gymnasium.error.Error | ImportError)
            raise InputError(
                f"cannot make {name}: {error if known else describe(error)}"
            ) from error
        with closing(env):
            self._spec, self._actions = (
                _portable_spec(env),
                _checked_actions(name, env.action_space),
            )
            width = _checked_width(name, env.observation_space)
            longest = self._spec.max_episode_steps
            if longest is None:
                raise InputError(
                    f"{name} has no time limit, so an episode might never end; "
                    "give it one with --set max_episode_steps=N"
                )
            self._scaling = _scaling(_explore(name, env, width), self._actions)
            self._exact = exact = _ignores_seeds(env)
        self.inputs = tuple(f"observation{i}" for i in range(width))
        if isinstance(self._actions, Discrete):
            self.outputs = tuple(f"score{self._actions.start + i}" for i in range(self._actions.n))
        else:
            self.outputs = tuple(f"action{i}" for i in range(self._actions.low.size))
        self._limits = np.array(self._scaling.limits, self._scaling.dtype).T
        self._episodes = settings.episodes or (1 if exact else EPISODES)
        evaluations = max(STEPS // (self._episodes * longest), LEAST_GENERATIONS * POPULATION)
        self.search_defaults = SearchDefaults(
            evaluations,
            POPULATION,
            spread=2.0,
            patience=100 if exact else 40,
            weight_limit=3.0,
            validate_every=None if exact else 5,
        )

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self._scaling.layered((8,) if hidden is None else hidden, rng)

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        seeds = _seeds(RandomStream.TRAINING, seed, self._episodes)
        policies = (_kernel_policy(template, genes) for genes in population)
        return np.array([-self.returns(policy, seeds).mean() for policy in policies])

    def validate(self, genome: Genome) -> float:
        seeds = _seeds(RandomStream.VALIDATION, 0, VALIDATION_EPISODES * self._episodes)
        try:
            return -float(self.returns(_kernel_policy(genome, genome.genes), seeds).mean())
        except Exception as error:  # this net cannot win, but the search can go on
            if not any(note.startswith(FAILED) for note in self.notes):
                self.notes.append(f"{FAILED}: {describe(error)}")
            return np.inf

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        def policy(observation: Array) -> Array:
            x = _checked(observation, len(self.inputs))[None].astype(model.dtype)
            y: Array = model.runtime.predict(x)[0]
            # A file of format 1 has no limits of its own.
            return y.clip(*self._limits) if len(self._limits) else y

        returns = self.returns(policy, _seeds(RandomStream.TEST, seed, TEST_EPISODES))
        alike = self._exact and not np.ptp(returns)
        if alike and ALIKE not in self.notes:
            self.notes.append(ALIKE)
        return {
            "mean_return": float(returns.mean()),
            "standard_error": float(returns.std(ddof=1) / np.sqrt(len(returns))),
            "worst_return": float(returns.min()),
            "episodes": 1 if alike else len(returns),
        }

    def returns(self, policy: Policy, seeds: Sequence[int]) -> Array:
        """An episode's return for each seed, in a new env that no earlier net has touched."""
        with _SIMULATOR, gymnasium.make(self._spec) as env:
            returns = np.array([self._play(env, policy, seed) for seed in seeds])
        if not np.isfinite(returns).all():
            raise RunError("the env gave a reward of NaN or inf")
        return returns

    def _play(self, env: gymnasium.Env[Any, Any], policy: Policy, seed: int) -> float:
        space, total, done = self._actions, 0.0, False
        observation, _ = env.reset(seed=seed)
        while not done:
            outputs = policy(
                observation if type(observation) is np.ndarray else np.array(observation)
            )
            if isinstance(space, Discrete):
                action: Any = int(space.start + outputs.argmax())
            else:
                action = outputs.reshape(space.shape).astype(space.dtype)
            observation, reward, ended, timed_out, _ = env.step(action)
            total += reward if type(reward) is float else np.asarray(reward).item()
            done = ended or timed_out
        return total


def _portable_spec(env: gymnasium.Env[Any, Any]) -> EnvSpec:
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
        max_episode_steps=env.spec.max_episode_steps if env.spec else None,
        disable_env_checker=True,
    )


def _seeds(stream: RandomStream, seed: int, count: int) -> list[int]:
    """Of 31 bits, which any env takes. No two streams share one."""
    return list(map(int, stream.rng(seed).integers(2**29, size=count) * len(RandomStream) + stream))


def _explore(name: str, env: gymnasium.Env[Any, Any], width: int) -> Array:
    """Observations under random actions. If any step works, the search reports failures."""
    env.action_space.seed(0)
    seen: list[Array] = []
    for seed in range(SCALING_STEPS):
        try:
            env.reset(seed=seed)
            done = False
            while not done and len(seen) < SCALING_STEPS:
                observation, _, ended, timed_out, _ = env.step(env.action_space.sample())
                seen.append(_checked(observation, width))
                done = ended or timed_out
        except Exception as error:
            if seed >= TRIED_SEEDS and not seen:
                raise InputError(f"{name} fails under random actions: {describe(error)}") from error
        if len(seen) == SCALING_STEPS:
            break
    return np.array(seen, float)


def _ignores_seeds(env: gymnasium.Env[Any, Any]) -> bool:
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


def _kernel_policy(genome: Genome, genes: Array) -> Policy:
    """Its outputs hold until its next call."""
    x = np.empty((1, genome.columns.max() + 1), genome.dtype)
    y = np.empty((1, len(genome.output_scales)), genome.dtype)
    net, run, inputs, outputs = (
        genome.net,
        entry_point(predict, genome.net, genes, x, y),
        x[0],
        y[0],
    )

    def policy(observation: Array) -> Any:
        if observation.shape == inputs.shape:
            inputs[:] = observation
            if run(net, genes, x, y):
                return outputs
        _checked(observation, len(inputs))
        raise RunError("the net's output overflowed")

    return policy


def _checked(observation: Any, width: int) -> Array:
    values = np.array(observation, float)
    if values.shape != (width,):
        raise RunError(f"the env gave an observation of shape {values.shape}, not ({width},)")
    if not np.isfinite(values).all():
        raise RunError("the env gave an observation of NaN or inf")
    return values


def _checked_width(name: str, space: gymnasium.Space[Any]) -> int:
    if not (isinstance(space, Box) and len(space.shape) == 1):
        raise InputError(
            f"{name} observes {_kind(space)}, and a policy needs a flat Box; register it with "
            "gymnasium.wrappers.FlattenObservation"
        )
    if not 0 < space.shape[0] <= MAX_WIDTH:
        raise InputError(f"{name} has {space.shape[0]} observations; the limit is {MAX_WIDTH}")
    return space.shape[0]


def _checked_actions(name: str, space: gymnasium.Space[Any]) -> "Box | Discrete[Any]":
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


def _scaling(observations: Array, actions: "Box | Discrete[Any]") -> Scaling:
    """Standardised observations. Actions that are all bounded come through a tanh."""
    # Values that float32 holds exactly were no finer in the env.
    with np.errstate(over="ignore"):
        fine = observations[:, (observations != observations.astype(np.float32)).any(axis=0)]
    dtype = precision_for(fine, [len(fine)])
    observations = observations.astype(dtype).astype(float)
    mean, spread = observations.mean(axis=0), observations.std(axis=0)
    varies = (np.ptp(observations, axis=0) > 0) & (
        spread > np.spacing(np.abs(mean).astype(dtype)) / 8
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
