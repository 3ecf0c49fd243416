"""Episodes as one table of transitions, and what a policy's learnt dynamics make of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from evolve.net.genome import Genome
from evolve.plants.tracking import replay
from evolve.plants.view import FIRST, LINKED, View
from evolve.problems.gym.episodes import Episode
from evolve.shapes import Array


class Replay(NamedTuple):
    misses: Array  # of each transition, on the dynamics' own scale
    surprises: Array
    beliefs: Array  # at the end of each episode


class Transitions(NamedTuple):
    """Episode after episode, in the user's units."""

    observations: Array
    actions: Array
    following: Array
    rewards: Array
    steps: Array  # within the episode
    terminated: Array
    truncated: Array

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        def columns(episode: Episode) -> Transitions:
            observations, actions, rewards, terminated, truncated = episode
            steps = np.arange(len(rewards))
            ends = (steps == steps[-1]) & terminated, (steps == steps[-1]) & truncated
            return cls(observations[:-1], actions, observations[1:], rewards, steps, *ends)

        return cls.joined([columns(episode) for episode in episodes])

    @classmethod
    def joined(cls, parts: Sequence["Transitions"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Array | slice) -> "Transitions":
        return Transitions(*(column[rows] for column in self))

    @property
    def spans(self) -> Array:
        """The start and stop of each episode."""
        starts = np.flatnonzero(self.steps == 0)
        return np.column_stack([starts, np.append(starts[1:], len(self.steps))])

    def views(self, moving: Array, offsets: Array, scales: Array) -> tuple[Array, Array]:
        """Before and after each step, for a policy whose outputs are scaled like this."""
        changes = (self.following - self.observations)[:, moving]
        actions = (self.actions - offsets) / np.where(scales, scales, 1.0)
        after = np.column_stack([self.following, changes, actions, np.full(len(actions), LINKED)])
        before, first = np.roll(after, 1, axis=0), self.steps == 0
        before[first] = 0.0
        before[:, : self.observations.shape[1]], before[first, -1] = self.observations, FIRST
        return before, after

    def samples(self, policy: Genome) -> Array:
        """The rows that its dynamics learn from: view, action and change."""
        view = View.of_policy(policy)
        before, after = self.views(view.moving, policy.output_offsets, policy.output_scales)
        parts = after[:, view.action : view.flag], after[:, view.observations : view.action]
        return np.hstack([before, *parts]).astype(policy.dtype)

    def replayed(self, policy: Genome, adapts: bool = True) -> Replay:
        """As new units track them. A terminal step is often cut short, so it is not learnt."""
        assert policy.dynamics
        net, view, spans = policy.dynamics.genome, View.of_policy(policy), self.spans
        rows = self.samples(policy)
        rows[:, view.flag] = rows[:, view.flag].clip(0)
        learnt = (np.diff(spans)[:, 0] - self.terminated[spans[:, 1] - 1]) * adapts
        return Replay(*replay(net.net, net.genes, view, rows, spans, learnt))
