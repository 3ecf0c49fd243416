"""`gym:ENV_ID`: a policy for a Gymnasium env. The loss is minus the mean return."""

from collections.abc import Callable, Sequence
from contextlib import closing
from threading import Lock
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field

import lander_env  # noqa: F401  (registers its envs)
from evolve.errors import InputError, RunError, describe
from evolve.kernels.jit import entry_point
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.predict import predict
from evolve.options import Options
from evolve.problems import gym_envs
from evolve.problems.base import Problem, SearchDefaults
from evolve.seeds import RandomStream
from evolve.shapes import Array

STEPS = 4_000_000  # of the env in a default run, if every episode lasted to its time limit
POPULATION, LEAST_GENERATIONS = 24, 10
EPISODES = 4  # in an evaluation, where they differ
VALIDATION_EPISODES = 10  # for each of an evaluation
TEST_EPISODES = 100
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
                gym_envs.portable_spec(env),
                gym_envs.checked_actions(name, env.action_space),
            )
            width = gym_envs.checked_width(name, env.observation_space)
            longest = self._spec.max_episode_steps
            if longest is None:
                raise InputError(
                    f"{name} has no time limit, so an episode might never end; "
                    "give it one with --set max_episode_steps=N"
                )
            self._scaling = gym_envs.scaling_for(gym_envs.explore(name, env, width), self._actions)
            self._exact = exact = gym_envs.ignores_seeds(env)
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
            x = gym_envs.checked_observation(observation, len(self.inputs))[None].astype(
                model.dtype
            )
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


def _seeds(stream: RandomStream, seed: int, count: int) -> list[int]:
    """Of 31 bits, which any env takes. No two streams share one."""
    return list(map(int, stream.rng(seed).integers(2**29, size=count) * len(RandomStream) + stream))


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
        gym_envs.checked_observation(observation, len(inputs))
        raise RunError("the net's output overflowed")

    return policy
