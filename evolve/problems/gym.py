"""`gym:ENV_ID`: a policy for a Gymnasium env. The loss is minus the mean return."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

import lander_env  # noqa: F401  (registers its envs)
from evolve.errors import InputError, RunError, describe
from evolve.net.genome import Feature, Frame, Genome
from evolve.net.model import Model
from evolve.net.predict import predict
from evolve.options import Options, Stream
from evolve.problems.control import Control, Effort
from evolve.shapes import Array

MAX_WIDTH = 500  # observations, and actions
STEPS = 4_000_000  # of the env in a default run, if every episode lasted to its time limit
POPULATION = 24
SCALING_STEPS = 4_000  # of random actions, to find the observations' scale
VALIDATION_EPISODES = 10  # for each of an evaluation
TEST_EPISODES = 100
AT_ONCE = 8  # envs that step side by side, to share a call of the net
UNBOUNDED = 1e6  # an action's bound beyond this stands for none
FAILED = "Nets failed in validation"

Policy = Callable[[Array], Array]


class GymSettings(Options):
    episodes: int | None = Field(None, ge=1, le=1_000)  # in an evaluation; 4, or 1 if all are alike
    max_episode_steps: int | None = Field(None, ge=1, le=1_000_000)  # by default the env's own


class GymProblem(Control):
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
            assert env.spec is not None
            self._spec, self._actions = env.spec, _checked_actions(name, env.action_space)
            width, longest = _checked_width(name, env.observation_space), env.spec.max_episode_steps
            if longest is None:
                raise InputError(
                    f"{name} has no time limit, so an episode might never end; "
                    "give it one with --set max_episode_steps=N"
                )
            self._frame = _frame(_explore(name, env, width), self._actions)
            exact = _ignores_seeds(env)
        self.inputs = tuple(f"observation{i}" for i in range(width))
        if isinstance(self._actions, Discrete):
            self.outputs = tuple(f"score{self._actions.start + i}" for i in range(self._actions.n))
        else:
            self.outputs = tuple(f"action{i}" for i in range(self._actions.low.size))
            if (
                not self._frame.bounded
                and np.isfinite([self._actions.low, self._actions.high]).any()
            ):
                self.notes.append(
                    "Some actions are unbounded, so the model bounds none: clip them."
                )
        self._episodes = settings.episodes or (1 if exact else 4)
        evaluations = max(STEPS // (self._episodes * longest), 10 * POPULATION)
        self.effort = Effort(
            evaluations,
            POPULATION,
            spread=2.0,
            patience=100 if exact else 40,
            weight_limit=3.0,
            validate_every=None if exact else 5,
        )

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self._frame.layered((8,) if hidden is None else hidden, rng)

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        seeds = _seeds(Stream.TRAINING, seed, self._episodes)
        policies = (partial(_kernel_policy, template, genes) for genes in population)
        return np.array([-self.returns(policy, seeds).mean() for policy in policies])

    def validate(self, genome: Genome) -> float:
        seeds = _seeds(Stream.VALIDATION, 0, VALIDATION_EPISODES * self._episodes)
        try:
            return -float(self.returns(partial(_kernel_policy, genome, genome.genes), seeds).mean())
        except Exception as error:  # this net cannot win, but the search can go on
            if not any(note.startswith(FAILED) for note in self.notes):
                self.notes.append(f"{FAILED}: {describe(error)}")
            return np.inf

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        returns = self.returns(model.runtime.predict, _seeds(Stream.TEST, seed, TEST_EPISODES))
        return {
            "mean_return": float(returns.mean()),
            "standard_error": float(returns.std(ddof=1) / np.sqrt(len(returns))),
            "worst_return": float(returns.min()),
            "episodes": len(returns),
        }

    def returns(self, policy: Policy, seeds: Sequence[int]) -> Array:
        """An episode's return for each seed, in new envs that no earlier net has touched."""
        with ExitStack() as stack:
            envs = [stack.enter_context(gymnasium.make(self._spec)) for _ in seeds[:AT_ONCE]]
            batches = (seeds[start : start + AT_ONCE] for start in range(0, len(seeds), AT_ONCE))
            returns = np.concatenate([self._play(envs, policy, batch) for batch in batches])
        if not np.isfinite(returns).all():
            raise RunError("the env gave a reward of NaN or inf")
        return returns

    def _play(self, envs: Sequence[Any], policy: Policy, seeds: Sequence[int]) -> list[float]:
        live = {i: envs[i].reset(seed=seed)[0] for i, seed in enumerate(seeds)}
        returns = [0.0] * len(seeds)
        while live:
            actions = self._act(policy(_checked_rows(list(live.values()), len(self.inputs))))
            for i, action in zip(list(live), actions, strict=True):
                live[i], reward, ended, timed_out, _ = envs[i].step(action)
                returns[i] += np.asarray(reward).item()
                if ended or timed_out:
                    del live[i]
        return returns

    def _act(self, outputs: Array) -> Iterable[Any]:
        space = self._actions
        if isinstance(space, Discrete):
            return map(int, space.start + outputs.argmax(axis=1))
        actions = outputs.reshape(-1, *space.shape).astype(space.dtype)
        return list(np.minimum(np.maximum(actions, space.low), space.high))


def _seeds(stream: Stream, seed: int, count: int) -> list[int]:
    """Of 31 bits, which any env takes. No two streams share one."""
    return list(map(int, stream.rng(seed).integers(2**29, size=count) * len(Stream) + stream))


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
                seen.append(_checked_rows([observation], width)[0])
                done = ended or timed_out
        except Exception as error:
            if seed >= 20 and not seen:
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
        return all(episode(seed) == first for seed in range(1, 20))
    except Exception:
        return False


def _kernel_policy(genome: Genome, genes: Array, observations: Array) -> Array:
    outputs = np.empty((len(observations), len(genome.output_scales)), genome.dtype)
    if not predict(genome.net, genes, observations, outputs):
        raise RunError("the net's output overflowed")
    return outputs


def _checked_rows(observations: list[Any], width: int) -> Array:
    rows = np.array(observations, np.float32)
    if rows.shape[1:] != (width,):
        raise RunError(f"the env gave an observation of shape {rows.shape[1:]}, not ({width},)")
    if not np.isfinite(rows).all():
        raise RunError("the env gave an observation of NaN or inf")
    return rows


def _checked_width(name: str, space: gymnasium.Space[Any]) -> int:
    if not (isinstance(space, Box) and len(space.shape) == 1):
        raise InputError(
            f"{name} observes {_kind(space)}, and a policy needs a flat Box; register it with "
            "gymnasium.wrappers.FlattenObservation"
        )
    if not 0 < space.shape[0] <= MAX_WIDTH:
        raise InputError(f"{name} has {space.shape[0]} observations; the limit is {MAX_WIDTH}")
    return space.shape[0]


def _checked_actions(name: str, space: gymnasium.Space[Any]) -> Box | Discrete[Any]:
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


def _frame(observations: Array, actions: Box | Discrete[Any]) -> Frame:
    """Standardised observations. Actions that are all bounded come through a tanh."""
    mean, spread = observations.mean(axis=0), observations.std(axis=0)
    spread = np.where(spread > 1e-6 * np.abs(mean) + 1e-30, spread, np.maximum(np.abs(mean), 1.0))
    features = [Feature(column, mean[column], 1 / spread[column]) for column in range(len(mean))]
    if isinstance(actions, Discrete):
        return Frame(features, [0.0] * int(actions.n), [1.0] * int(actions.n))
    low, high = (bound.ravel().astype(float) for bound in (actions.low, actions.high))
    bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
    nearest = np.clip(0.0, low, high)
    low, high = np.where(bounded, low, nearest - 1), np.where(bounded, high, nearest + 1)
    middle, reach = ((low + high) / 2).tolist(), ((high - low) / 2).tolist()
    return Frame(features, middle, reach, bounded=bool(bounded.all()))
