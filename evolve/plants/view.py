"""What the nets of a learnt plant read. Each has the view first, and then columns of its own.

A view is the observation, the last change of its moving parts, the last action, and a flag. So it
shows what one observation hides, such as a speed or a heater's stored heat. Actions are on the
policy's own scale, from −1 to 1.

    policy    view, probing action, the belief's mean, how much is known
    dynamics  view, action
    outcome   view after the step, the plant's contexts, the share of the time limit that is gone
    critic    the same, how much is known, and whether transitions are withheld
"""

from typing import NamedTuple

import numpy as np

from evolve.net.genome import Genome
from evolve.shapes import Array

# The flag. Where it is not LINKED, the change and the last action are 0. A unit cannot tell an
# episode's FIRST step from a gap in its log, but a simulation can.
FIRST, UNLINKED, LINKED = -1.0, 0.0, 1.0


class View(NamedTuple):
    """The sizes of a view's parts, and where they start."""

    observations: int
    actions: int
    contexts: int
    moving: Array  # the observations that change within an episode
    action: int
    flag: int
    size: int

    @classmethod
    def of(cls, observations: int, actions: int, contexts: int, moving: Array) -> "View":
        action = observations + len(moving)
        parts = observations, actions, contexts, moving.astype(np.int64)
        return cls(*parts, action, action + actions, action + actions + 1)

    @classmethod
    def of_policy(cls, policy: Genome) -> "View":
        assert policy.dynamics
        sizes = int(policy.memory[0]), len(policy.output_scales)
        return cls.of(*sizes, policy.dynamics.genome.linear_contexts, policy.dynamics.moving)

    @property
    def memory(self) -> Array:
        """That of the policy's genome."""
        recalled = self.size - self.observations + self.actions
        return np.array([self.observations, recalled, self.contexts + 1])

    def names(self, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[str, ...]:
        """Of the policy's columns."""
        return (
            *inputs,
            *(f"Δ {inputs[column]}" for column in self.moving),
            *(f"last {name}" for name in outputs),
            "follows a transition",
            *(f"probe of {name}" for name in outputs),
            *(f"context {index + 1}" for index in range(self.contexts)),
            "share known",
        )
