"""Real episodes: the control loop, and the policies that run in it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from evolve.adapt.state import UnitState, advance
from evolve.adaptation import WINDOW
from evolve.errors import RunError
from evolve.kernels.jit import entry_point
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.predict import predict
from evolve.problems.gym.envs import checked_observation
from evolve.shapes import Array

Policy = Callable[[Array], Array]


class Episode(NamedTuple):
    observations: Array  # one more than the actions
    actions: Array
    rewards: Array
    terminated: bool
    truncated: bool  # by the env; an episode that was cut short is neither


def steps(
    env: gymnasium.Env[Any, Any], space: "Box | Discrete[Any]", policy: Policy, seed: int
) -> Iterator[tuple[Any, float, bool, bool]]:
    """What each step of an episode returns."""
    observation, _ = env.reset(seed=seed)
    ended = timed_out = False
    while not (ended or timed_out):
        outputs = policy(observation if type(observation) is np.ndarray else np.array(observation))
        if isinstance(space, Discrete):
            action: Any = int(space.start + outputs.argmax())
        else:
            action = outputs.reshape(space.shape).astype(space.dtype)
        observation, reward, ended, timed_out, _ = env.step(action)
        earned = reward if type(reward) is float else np.asarray(reward).item()
        if not -np.inf < earned < np.inf:
            raise RunError("the env gave a reward of NaN or inf")
        yield observation, earned, ended, timed_out


def record(
    env: gymnasium.Env[Any, Any],
    space: "Box | Discrete[Any]",
    policy: Policy,
    seed: int,
    cut: Callable[[int, Array], bool] | None = None,
) -> Episode:
    """`cut` is asked before each further step, with its number and observation."""
    observations, actions, rewards = [], [], []
    width = gymnasium.spaces.flatdim(env.observation_space)

    def watched(observation: Array) -> Array:
        observations.append(checked_observation(observation, width))
        actions.append(policy(observations[-1]).copy())
        return actions[-1]

    for observation, reward, *ending in steps(env, space, watched, seed):  # noqa: B007
        rewards.append(reward)
        if cut and cut(len(rewards), observation):
            break
    observations.append(checked_observation(observation, width))
    return Episode(np.array(observations), np.array(actions), np.array(rewards), *map(bool, ending))


class Unit:
    """A new unit of `model`, as a policy for one episode. If it `adapts`, it gets each transition.

    `act` turns an observation and the unit's genes into an action.
    """

    def __init__(self, model: Model, adapts: bool, act: Callable[[Array, Array], Array]) -> None:
        self.state = UnitState.inherited(model.adapter)
        self._model, self._adapts, self._act = model, adapts, act
        self._last: tuple[Array, ...] = ()

    def __call__(self, observation: Array) -> Array:
        x = observation.astype(self._model.dtype)
        if self._last and self._adapts:
            row = np.concatenate([*self._last, x], dtype=float)[None]
            self.state = advance(self._model.adapter, self.state, row, 0, WINDOW)
        self._last = x, self._act(x, self.state.genes)
        return self._last[1]


def kernel_policy(genome: Genome, genes: Array) -> Policy:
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
        checked_observation(observation, len(inputs))
        raise RunError("the net's output overflowed")

    return policy
