"""One unit of a family, in process."""

import os
from numbers import Integral
from threading import Lock
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.adaptation import MAX_WINDOW, WINDOW, Adaptation
from evolve.errors import InputError
from evolve.files import write_atomically
from evolve.net.model import Model
from evolve.shapes import Array


class Controller:
    """A model's net, adapted to the latest `window` samples or transitions of one unit.

    Every adaptation starts again from the inherited weights, so the unit is a pure function of its
    model, its window and the number of steps. A call that fails changes nothing. Threads may share
    a unit; many units may share one `Model`.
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

    @classmethod
    def load(cls, path: str | os.PathLike[str], window: int = WINDOW) -> Self:
        return cls(Model.load(path), window)

    def predict(self, x: ArrayLike) -> Array:
        """(inputs,) → (outputs,), or (n, inputs) → (n, outputs), in the user's own units."""
        return self.model.predict(x, self._genes)

    def adapt(self, x: ArrayLike, y: ArrayLike, steps: int = 10) -> Adaptation:
        """Add labelled samples to the window and learn from it."""
        return self._learn(self.model.sample_rows(x, y), steps)

    def adapt_to_transitions(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        steps: int = 10,
    ) -> Adaptation:
        """Add a lander's transitions to the window and learn to land the plant that they show."""
        rows = self.model.transition_rows(observations, actions, next_observations)
        return self._learn(rows, steps)

    def reset(self) -> None:
        """Forget the window and go back to the inherited weights."""
        with self._lock:
            self._rows: Array | None = None
            self._plastic, self._genes = self.model.plastic, self.model.genome.genes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the adapted net as a model file of its own."""
        write_atomically(path, self.model.to_bytes(self._plastic))

    def _learn(self, rows: Array, steps: int) -> Adaptation:
        with self._lock:
            if self._rows is not None:
                rows = np.concatenate([self._rows, rows])
            if len(rows) > self.window:
                rows = rows[-self.window :].copy()
            self._plastic, adaptation = self.model.learn(rows, steps)
            self._rows, self._genes = rows, self.model.genes(self._plastic)
        return adaptation
