"""The adapters for labelled samples."""

from collections.abc import Iterable
from math import inf
from typing import Self

import numpy as np

from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.rprop import NEVER
from evolve.adapt.squared_error import learn_samples
from evolve.adaptation import STEPS, WINDOW, Adaptation
from evolve.errors import InputError, ModelError
from evolve.net.genome import Genome
from evolve.net.predict import predict
from evolve.shapes import Array

RESCALED = 1.5  # a change in a column's spread that other units of one family do not bring
WORSE = 4.0  # times the earlier model's squared error
# Of the earlier targets' variance: errors under these, before and after adapting, are no nonsense.
TOLERABLE = np.array([[1.0], [0.25]])


class SampleAdapter(Adapter):
    """For a net that adapts by iRprop+ alone. Its window keeps the latest rows."""

    data = "labelled samples"

    def __init__(self, genome: Genome, card: Description) -> None:
        if not genome.output_scales.all():
            raise ModelError("the file is corrupt: an output has a scale of 0, so it cannot learn")
        self.genome, self.parts = genome, {"x": card.inputs, "y": card.outputs}

    def learn(self, rows: Array, steps: int, new: int, stop: Array) -> tuple[Array, Adaptation]:
        genes, report = self._fit(rows, steps, stop)
        if report.loss_before < inf:
            return genes, report
        if new and not self._fit(rows[-new:], 0, stop)[1].loss_before < inf:
            raise InputError("the loss overflows: the data are far outside the model's range")
        reason = "The window holds samples far outside the model's range."
        return self.genome.genes, Adaptation(
            inf, inf, len(rows), steps, "unexplained", reason, len(rows)
        )

    def _fit(self, rows: Array, steps: int, stop: Array) -> tuple[Array, Adaptation]:
        genome, scale = self.genome, self.genome.output_variance
        genes, before, after = learn_samples(
            genome.net, genome.genes, genome.plasticity, rows, None, steps, stop
        )
        return genes, Adaptation(before * scale, after * scale, len(rows), steps)

    def warm_up(self, x: Array) -> None:
        rows = np.hstack([x, self.genome.output_offsets[None]], dtype=float)
        if not self.learn(rows, 1, 0, NEVER)[1].loss_after < inf:
            raise ModelError("the net cannot learn: its loss overflows on ordinary data")

    def misreads(self, earlier: Self, windows: Iterable[Array]) -> str:
        """A family may well grow wider or narrower, so other scales alone prove nothing: the
        stored samples must also stop making sense."""
        if not (change := self._most_rescaled(earlier)):
            return ""
        floor = TOLERABLE * np.square(earlier.genome.output_scales, dtype=float)
        garbled = [
            not np.all(self._errors(rows) <= np.maximum(WORSE * earlier._errors(rows), floor))
            for rows in (window[-WINDOW:] for window in windows)
        ]
        mostly = garbled and 2 * sum(garbled) >= len(garbled)
        return f"the stored samples are on another scale: {change}" if mostly else ""

    def _scales(self) -> dict[str, tuple[float, float]]:
        """The centre and spread of each column, as the net standardises it."""
        genome, (inputs, outputs) = self.genome, self.parts.values()
        plain = np.flatnonzero(~genome.squashed & ~genome.is_indicator & (genome.coefficients != 0))
        names = [*(inputs[column] for column in genome.columns[plain]), *outputs]
        centres = np.append(genome.offsets[plain], genome.output_offsets)
        spreads = np.append(1 / genome.coefficients[plain].astype(float), genome.output_scales)
        pairs = zip(centres.tolist(), np.abs(spreads).tolist(), strict=True)
        return dict(zip(names, pairs, strict=True))

    def _most_rescaled(self, earlier: Self) -> str:
        changes, then = [(1.0, "")], earlier._scales()
        for name, (centre, spread) in self._scales().items():
            old_centre, old_spread = then.get(name, (centre, spread))
            ratio = max(spread / old_spread, old_spread / spread) / RESCALED
            shift = abs(centre - old_centre) / max(spread, old_spread)
            text = (
                f"{name!r} is {centre:.4g} ± {spread:.2g}, not {old_centre:.4g} ± {old_spread:.2g}"
            )
            changes += [(size, text) for size in (ratio, shift) if size > 1]
        return max(changes)[1]

    def _errors(self, rows: Array) -> Array:
        """Each target's mean squared error on a window, before and after adapting to it."""
        genome, (x, y) = self.genome, np.split(rows, [len(self.parts["x"])], axis=1)
        x, predicted = x.astype(genome.dtype), np.empty((2, *y.shape), genome.dtype)
        for genes, out in zip(
            (genome.genes, self.learn(rows, STEPS, 0, NEVER)[0]), predicted, strict=True
        ):
            if not predict(genome.net, genes, x, out):
                out[:] = inf
        return np.asarray(np.mean((predicted - y) ** 2, axis=1))
