"""A unit's state, and the one function that advances it, in process and in the service alike."""

from typing import NamedTuple

import numpy as np

from evolve.adaptation import Adaptation
from evolve.net.model import Model
from evolve.net.rprop import NEVER
from evolve.shapes import Array


class UnitState(NamedTuple):
    """It depends only on the model, the steps, the window's size and the rows given, in order."""

    plastic: Array
    rows: Array  # the latest, oldest first
    capacity: int = 0  # the widest window that the unit has had: a narrower one destroys no row
    adaptation: Adaptation = Adaptation(0.0, 0.0, 0, 0)

    @classmethod
    def inherited(cls, model: Model) -> "UnitState":
        return cls(model.plastic, np.empty((0, model.row_width)))


def advance(
    model: Model, state: UnitState, new: Array, steps: int, window: int, stop: Array = NEVER
) -> UnitState:
    """Append the `new` rows, and learn the latest `window` of all from the inherited weights.

    With no new rows, this gives the state under another version of the model. Another thread may
    set `stop[0]` to end it early, and the result is then of no use.
    """
    capacity = max(state.capacity, window)
    rows = np.concatenate(
        [state.rows[max(len(state.rows) + len(new) - capacity, 0) :], new[-capacity:]]
    )
    plastic, adaptation = model.learn(rows[-window:], steps, min(len(new), window), stop)
    return UnitState(plastic, rows, capacity, adaptation)
