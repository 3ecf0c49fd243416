"""What an adapter does: all that depends on the kind of data that a model learns from."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from evolve.adapt.state import UnitState
from evolve.adaptation import Adaptation
from evolve.errors import InputError
from evolve.net.genome import Genome
from evolve.shapes import Array


class Description(Protocol):
    """What an adapter may read of a model's card."""

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def outputs(self) -> tuple[str, ...]: ...

    @property
    def settings(self) -> Mapping[str, Any]: ...


class Adapter(Protocol):
    """One is made for each loaded model. It raises ModelError for a net that it cannot serve."""

    data: ClassVar[str]  # what messages call its rows
    recursive: ClassVar[bool] = False  # a row takes microseconds, however full the window is
    genome: Genome
    parts: Mapping[str, tuple[str, ...]]  # the arguments that make a row, and their columns

    def __init__(self, genome: Genome, card: Description) -> None: ...

    @property
    def row_width(self) -> int:
        return sum(map(len, self.parts.values()))

    def advance(
        self, state: UnitState, new: Array, steps: int, window: int, stop: Array
    ) -> UnitState:
        """Unless overridden, `keep` some rows and `learn` them, from the inherited weights."""
        capacity = max(state.capacity, window)
        rows = np.concatenate([state.rows, new]) if len(state.rows) else new
        if len(rows) > capacity:
            rows = self.keep(rows, capacity, stop)
        used = self.keep(rows, window, stop) if len(rows) > window else rows
        genes, adaptation = self.learn(used, steps, min(len(new), window), stop)
        return UnitState(genes, rows, capacity, adaptation)

    def keep(self, rows: Array, count: int, stop: Array) -> Array:
        """The `count` rows that a window is left with, if `rows` enter it one at a time."""
        return rows[-count:].copy()  # a view would hold on to them all

    def learn(self, rows: Array, steps: int, new: int, stop: Array) -> tuple[Array, Adaptation]:
        """The genes of a unit with this window, whose last `new` rows may still be refused.

        Another thread may set `stop[0]` to end it early.
        """
        raise InputError("this model does not adapt")

    def spread(self, genes: Array, x: Array) -> Array:
        """The terms of a unit's measurements at `x`, as `evolve.adapt.spread.spreads` has them."""
        raise InputError(
            "this model has no error bars: its outputs need linear contexts, which the method "
            "plastic gives to tables and sampled families"
        )

    def warm_up(self, x: Array) -> None:
        """Learn ordinary data, such as the inputs `x`, or raise ModelError."""
        return

    def misreads(self, earlier: Self, windows: Iterable[Array]) -> str:
        """Why this model makes no sense of the windows of an `earlier` version's units, if so."""
        return ""
