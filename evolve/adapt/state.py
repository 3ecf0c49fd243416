"""A unit's state, and the one function that advances it, in process and in the service alike."""

from typing import NamedTuple

import numpy as np

from evolve.adapt.adapter import Adapter
from evolve.adapt.rprop import NEVER
from evolve.adaptation import Adaptation, check_steps
from evolve.shapes import Array


class UnitState(NamedTuple):
    """It depends only on the model, the steps, the window's size and the rows given, in order."""

    genes: Array
    rows: Array  # oldest first
    capacity: int = 0  # the widest window that the unit has had: a narrower one destroys no row
    adaptation: Adaptation = Adaptation(0.0, 0.0, 0, 0)

    @classmethod
    def inherited(cls, adapter: Adapter) -> "UnitState":
        return cls(adapter.genome.genes, np.empty((0, adapter.row_width)))


def advance(
    adapter: Adapter, state: UnitState, new: Array, steps: int, window: int, stop: Array = NEVER
) -> UnitState:
    """Add the `new` rows to the window, and learn from it, starting from the inherited weights.

    With no new rows, this gives the state under another version of the model. Another thread may
    set `stop[0]` to end it early, and the result is then of no use.
    """
    steps, capacity = check_steps(steps), max(state.capacity, window)
    rows = np.concatenate([state.rows, new]) if len(state.rows) else new
    if len(rows) > capacity:
        rows = adapter.keep(rows, capacity, stop)
    used = adapter.keep(rows, window, stop) if len(rows) > window else rows
    genes, adaptation = adapter.learn(used, steps, min(len(new), window), stop)
    return UnitState(genes, rows, capacity, adaptation)
