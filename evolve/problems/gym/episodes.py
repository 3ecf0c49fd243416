"""Real episodes: the control loop, and the policies that run in it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from evolve.adapt.adapter import Adapter
from evolve.adapt.state import UnitState, advance
from evolve.errors import RunError
from evolve.kernels.jit import entry_point
from evolve.net.genome import Genome
from evolve.net.predict import predict
from evolve.problems.gym.envs import checked_observation
from evolve.shapes import Array

Policy = Callable[[Array], Array]
Act = Callable[[Array, Array], Array]  # of genes and an observation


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
    """A new unit with these `genes`, as a policy for one episode. With an `adapter`, it learns
    from each transition."""

    def __init__(self, genes: Array, adapter: Adapter | None, act: Act) -> None:
        self.state = UnitState(genes, np.empty((0, adapter.row_width if adapter else 0)))
        self._adapter, self._act = adapter, act
        self._last: tuple[Array, ...] = ()

    def __call__(self, observation: Array) -> Array:
        x = observation.astype(self.state.genes.dtype)
        if self._adapter and self._last and x.shape == self._last[0].shape:
            row = np.concatenate([*self._last, x], dtype=float)[None]
            self.state = advance(self._adapter, self.state, row, 0, window=1)
        self._last = x, self._act(self.state.genes, x)
        return self._last[1]


def kernel_act(genome: Genome, width: int) -> Act:
    """For `width` observations. Its outputs hold until its next call."""
    x = np.empty((1, width), genome.dtype)
    y = np.empty((1, len(genome.output_scales)), genome.dtype)
    net, inputs, outputs = genome.net, x[0], y[0]
    run = entry_point(predict, net, genome.genes, x, y)

    def act(genes: Array, observation: Array) -> Any:
        if observation.shape == inputs.shape:
            inputs[:] = observation
            if run(net, genes, x, y):
                return outputs
        checked_observation(observation, width)
        raise RunError("the net's output overflowed")

    return act
