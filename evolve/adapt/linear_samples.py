"""The adapter for labelled samples and a net with linear contexts."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from evolve.adapt import window
from evolve.adapt.adapter import Description
from evolve.adapt.rprop import NEVER
from evolve.adapt.samples import SampleAdapter
from evolve.adapt.spread import spreads
from evolve.adapt.unit_fit import NOISIER, fit_unit
from evolve.adaptation import Adaptation, Health
from evolve.kernels.jit import entry_point
from evolve.net.genome import Genome
from evolve.shapes import Array

UNEXPLAINED = 0.25  # of the targets' variance over the whole family, left as noise


class LinearSampleAdapter(SampleAdapter):
    def __init__(self, genome: Genome, card: Description) -> None:
        super().__init__(genome, card)
        self._net = genome.net, genome.genes, genome.plasticity

    @cached_property
    def _fit_unit(self) -> Callable[..., Any]:
        """Compiled on first use, so that a unit that only predicts never waits for it."""
        return entry_point(fit_unit, *self._net, np.empty((0, 0)), 0, NEVER)

    def keep(self, rows: Array, count: int, stop: Array) -> Array:
        return window.keep(rows, len(self.parts["x"]), count, stop)

    def spread(self, genes: Array, x: Array) -> Array:
        return spreads(self.genome.net, genes, x)

    def warm_up(self, x: Array) -> None:
        super().warm_up(x)
        self.spread(self.genome.genes, x)
        self.keep(np.zeros((2, self.row_width)), 1, NEVER)

    def _fit(self, rows: Array, steps: int, stop: Array) -> tuple[Array, Adaptation]:
        genes, before, after, ignored, change, noise, spread, shift = self._fit_unit(
            *self._net, rows, steps, stop
        )
        health: Health = "ok"
        reason, noisy = "", noise > NOISIER**2
        if noisy:
            health = "unexplained" if after > UNEXPLAINED else "unusual"
            reason = f"The samples scatter {noise**0.5:.3g} times as much as the family's do."
        elif shift:
            health, reason = "unusual", "The unit has an offset or a gain that the family lacks."
        elif spread > 1.0:
            health = "unusual"
            reason = f"The unit is {spread**0.5:.3g} times as far from the mean as usual ones are."
        if change and health != "unexplained":
            health, reason = (
                "changed",
                f"Only the latest {len(rows) - change} samples fit one unit.",
            )
        scale = self.genome.output_variance
        return genes, Adaptation(
            before * scale, after * scale, len(rows), steps, health, reason, ignored
        )
