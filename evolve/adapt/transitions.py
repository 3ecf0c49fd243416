"""The adapters for the transitions of any plant."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from evolve.adapt import plant_filter
from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.plant_filter import COUNTERS, MOST_ROWS, OUTSIDE, SURPRISING, Tracker, follow
from evolve.adapt.rprop import NEVER
from evolve.adapt.state import UnitState
from evolve.adaptation import Adaptation, Health
from evolve.kernels.jit import entry_point
from evolve.net.genome import Genome
from evolve.plants.view import View
from evolve.shapes import Array

REASONS = {
    SURPRISING: "No one plant of the family explains the latest transitions.",
    OUTSIDE: "The transitions show a plant outside the family.",
}


class FixedPolicy(Adapter):
    """It runs in the same control loop as an adaptive policy, and ignores the transitions."""

    data = "transitions"
    recursive = True

    def __init__(self, genome: Genome, card: Description) -> None:
        self.genome, inputs = genome, card.inputs
        self.parts = {"observations": inputs, "actions": card.outputs, "next_observations": inputs}

    @property
    def row_width(self) -> int:
        return 3 * len(self.parts["observations"]) + 2 * len(self.parts["actions"]) + 2

    def advance(
        self, state: UnitState, new: Array, steps: int, window: int, stop: Array
    ) -> UnitState:
        report = Adaptation(0.0, 0.0, len(state.rows), steps, ignored=len(state.rows))
        return state._replace(adaptation=report, stale=False)


class TransitionAdapter(FixedPolicy):
    """For a policy with learnt dynamics. The solve is exact, so `steps` changes nothing."""

    def __init__(self, genome: Genome, card: Description) -> None:
        super().__init__(genome, card)
        dynamics = genome.dynamics
        assert dynamics
        limits = genome.limits.T if len(genome.limits) else [[-np.inf], [np.inf]]
        actions = np.broadcast_arrays(genome.output_offsets, genome.output_scales, *limits)
        self.tracker = Tracker(
            view := View.of_policy(genome),
            dynamics.genome.net,
            dynamics.genome.genes,
            np.ascontiguousarray(dynamics.tolerances, float),
            np.ascontiguousarray(dynamics.facets, float),
            float(dynamics.probe),
            plant_filter.family_prior(view).astype(genome.dtype),
            np.array(actions, float),
        )
        first = len(genome.weights) + len(genome.slopes)
        self._belief = slice(first, first + len(genome.belief))

    @cached_property
    def _follow(self) -> Callable[..., Any]:
        """Compiled on first use, so that a unit that only predicts never waits for it."""
        rows = np.empty((0, 0))
        return entry_point(follow, self.tracker, self.genome.genes, rows, rows, 0)

    def advance(
        self, state: UnitState, new: Array, steps: int, window: int, stop: Array
    ) -> UnitState:
        genes, rows, capacity = state.genes.copy(), state.rows, max(state.capacity, window)
        belief = genes[self._belief]
        if state.stale:
            self._follow(self.tracker, belief, rows[:0], rows, MOST_ROWS)
        rows, ignored = self._follow(self.tracker, belief, rows, new, min(capacity, MOST_ROWS))
        counters = belief[-COUNTERS:].tolist()
        reason = REASONS.get(counters[plant_filter.VERDICT], "")
        health: Health = "unexplained" if reason else "ok"
        if counters[plant_filter.CHANGED] and not reason:
            health = "changed"
            reason = (
                f"Only the latest {counters[plant_filter.LEARNT]:.0f} transitions fit one plant."
            )
        losses = counters[plant_filter.BEFORE], counters[plant_filter.AFTER]
        report = Adaptation(*losses, len(rows), steps, health, reason, ignored)
        return UnitState(genes, rows, capacity, report)

    def warm_up(self, x: Array) -> None:
        row = np.hstack([x, self.genome.output_offsets[None], x], dtype=float)
        self.advance(UnitState.inherited(self), row, 0, 1, NEVER)
