"""One unit of a family, in process."""

import os
from numbers import Integral
from threading import Lock
from typing import Any, Self

from numpy.typing import ArrayLike

from evolve.adapt.state import UnitState, advance
from evolve.adaptation import LEVEL, MAX_WINDOW, STEPS, WINDOW, Adaptation
from evolve.errors import InputError
from evolve.files import write_atomically
from evolve.model import Model
from evolve.shapes import Array


class Controller:
    """A model's net, adapted to a `window` of the samples or transitions of one unit.

    The unit depends only on its model, the number of steps and the rows given, however they were
    split over calls. A call that fails changes nothing. Threads may share a unit; many units may
    share one `Model`.
    """

    def __init__(self, model: Model, window: int = WINDOW) -> None:
        if not isinstance(model, Model):
            raise InputError("Controller takes a Model; for a file, use Controller.load(path)")
        if not isinstance(window, (int, Integral)) or not 1 <= int(window) <= MAX_WINDOW:
            raise InputError(
                f"window must be a whole number from 1 to {MAX_WINDOW}, not {window!r}"
            )
        self.model, self.window = model, window
        self._lock = Lock()
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    @classmethod
    def load(cls, path: str | os.PathLike[str], window: int = WINDOW) -> Self:
        return cls(Model.load(path), window)

    def predict(self, x: ArrayLike) -> Array:
        """(inputs,) → (outputs,), or (n, inputs) → (n, outputs), in the user's own units."""
        return self.model.predict(x, self._state.genes)

    def interval(self, x: ArrayLike, level: float = LEVEL) -> tuple[Array, Array]:
        """The low and high ends for a new measurement at `x`, each shaped like `predict(x)`."""
        return self.model.interval(x, self._state.genes, level)

    def suggest(self, candidates: ArrayLike) -> int:
        """The index of the row of inputs that is most worth measuring next."""
        return self.model.suggest(candidates, self._state.genes)

    def adapt(self, x: ArrayLike, y: ArrayLike, steps: int = STEPS) -> Adaptation:
        """Add labelled samples to the window and learn from it."""
        return self._learn(self.model.sample_rows(x, y), steps)

    def adapt_to_transitions(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        steps: int = STEPS,
    ) -> Adaptation:
        """Add transitions to the window, and learn to control the plant that they show."""
        rows = self.model.transition_rows(observations, actions, next_observations)
        return self._learn(rows, steps)

    def reset(self) -> None:
        """Forget the window and go back to the inherited weights."""
        with self._lock:
            self._state = UnitState.inherited(self.model.adapter)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the adapted net as a model file of its own."""
        write_atomically(path, self.model.to_bytes(self._state.genes))

    def _learn(self, rows: Array, steps: int) -> Adaptation:
        with self._lock:
            state = self._state = advance(self.model.adapter, self._state, rows, steps, self.window)
        return state.adaptation
