"""A unit's state, and the one function that advances it, in process and in the service alike."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evolve.adapt.rprop import NEVER
from evolve.adaptation import Adaptation, check_steps
from evolve.shapes import Array

if TYPE_CHECKING:
    from evolve.adapt.adapter import Adapter


class UnitState(NamedTuple):
    """It depends only on the model, the steps, the window's size and the rows given, in order."""

    genes: Array
    rows: Array  # oldest first
    capacity: int = 0  # the widest window that the unit has had: a narrower one destroys no row
    adaptation: Adaptation = Adaptation(0.0, 0.0, 0, 0)
    stale: bool = False  # the genes know nothing of the rows, which another model learnt

    @classmethod
    def inherited(cls, adapter: "Adapter") -> "UnitState":
        return cls(adapter.genome.genes, np.empty((0, adapter.row_width)))


def advance(
    adapter: "Adapter", state: UnitState, new: Array, steps: int, window: int, stop: Array = NEVER
) -> UnitState:
    """Add the `new` rows to the window, and learn from it.

    With no new rows, this gives the state under another version of the model. Another thread may
    set `stop[0]` to end it early, and the result is then of no use.
    """
    return adapter.advance(state, new, check_steps(steps), window, stop)
