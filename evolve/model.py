"""A loaded model file: immutable, and shared by all of its units."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.adapt.adapters import adapter_for
from evolve.adapt.error_bars import half_widths, most_informative
from evolve.adapt.rprop import NEVER
from evolve.adaptation import check_level
from evolve.codings import coded
from evolve.errors import InputError, ModelError
from evolve.export.onnx_file import MAX_FILE_BYTES, Card, decode, encode
from evolve.export.runtime import OVERFLOW, Runtime
from evolve.kernels.jit import entry_point
from evolve.net.genome import Genome
from evolve.net.predict import predict, predict_each
from evolve.shapes import Array, as_rows, by_name

PROBES = 256  # rows on which a file's graph and its metadata's net must agree
AGREEMENT, LAST_BITS = 1e-3, 4  # of an output's scale, and of its value: far more than rounding


class Model:
    """A net, what it says of itself, and its ONNX Runtime session.

    A unit has genes of its own. `pack` gives those in which it can differ from the model.
    """

    def __init__(self, data: bytes) -> None:
        self.genome, self.card = decode(data)
        self.digest = hashlib.sha256(data).hexdigest()
        self.problem, self.learns_from = self.card.problem, self.card.learns_from
        self.inputs, self.outputs = self.card.inputs, self.card.outputs
        self.dtype, self.codings = self.genome.dtype, self.card.codings
        self.adapter = adapter_for(self.genome, self.card, self.learns_from, self.card.fixed)
        self._data, self.weights = data, len(self.genome.weights)
        spread = len(self.genome.belief) - self.genome.belief_size  # which predictions do not read
        self._predicting = self.genome.adaptive[: len(self.genome.adaptive) - spread]
        rows = np.empty((0, 0), self.dtype)
        self._predict = entry_point(predict, self.genome.net, self.genome.genes, rows, rows)
        self.runtime = Runtime(data, self.genome)
        self._check_agreement()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data,)

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def from_genome(cls, genome: Genome, card: Card) -> Self:
        return cls(encode(genome, card))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls(file.read(MAX_FILE_BYTES + 1))
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None

    @property
    def metadata(self) -> dict[str, Any]:
        return self.card.model_dump(mode="json")

    @property
    def size(self) -> dict[str, Any]:
        genome = self.genome
        neurons = np.bincount(genome.depths[genome.first_neuron :]).tolist()
        return {
            "features": len(genome.columns),
            "contexts": neurons[0],
            "linear_contexts": (
                genome.dynamics.genome if genome.dynamics else genome
            ).linear_contexts,
            "layers": neurons[1:],
            "weights": self.weights,
            "plastic_weights": len(genome.plasticity.step_sizes),
        }

    def to_bytes(self, genes: Array | None = None) -> bytes:
        """The ONNX file, with a unit's genes if given."""
        if genes is None or np.array_equal(genes, self.genome.genes):
            return self._data
        card = self.card.model_copy(update={"adapted": True})
        return encode(self.genome.with_genes(genes), card)

    def pack(self, genes: Array) -> bytes:
        return genes[self.genome.adaptive].tobytes()

    def unpack(self, packed: bytes) -> Array:
        genes = self.genome.genes.copy()
        genes[self.genome.adaptive] = np.frombuffer(packed, self.dtype)
        return genes

    def check_inputs(self, x: ArrayLike) -> Array:
        return as_rows("x", self._coded(x), self.inputs, self.dtype)

    def _coded(self, x: Any) -> Any:
        return coded("x", x, self.inputs, self.codings) if self.codings else x

    def predict(self, x: Any, genes: Array) -> Array:
        """The kernel's predictions with a unit's `genes`: a row for a row, and rows for rows."""
        x = self._coded(x) if self.codings else x
        # In a control loop the general check would cost more than the net.
        ready = type(x) is np.ndarray and x.dtype == self.dtype and x.flags.c_contiguous
        rows = x[None] if ready and x.ndim == 1 else x
        if not ready or rows.shape[1:] != (len(self.inputs),):
            rows = self.check_inputs(x)
        y = np.empty((len(rows), len(self.outputs)), self.dtype)
        if not self._predict(self.genome.net, genes, rows, y):
            self.check_inputs(x)
            raise InputError(OVERFLOW)
        return (
            y[0]
            if len(y) == 1 and (x.ndim if ready else np.ndim(by_name("x", x, self.inputs))) < 2
            else y
        )

    def interval(self, x: Any, genes: Array, level: float) -> tuple[Array, Array]:
        """The ends of the interval that holds a new measurement with this probability."""
        level, y = check_level(level), self.predict(x, genes)
        half = half_widths(self.adapter, genes, self.check_inputs(x), level, self.card.calibration)
        half = half.reshape(y.shape)
        with np.errstate(over="ignore"):
            low, high = (y - half).astype(self.dtype), (y + half).astype(self.dtype)
        if not np.isfinite([low, high]).all():
            raise InputError(OVERFLOW)
        return low, high

    def suggest(self, candidates: ArrayLike, genes: Array) -> int:
        """The row whose measurement would most lower the variance of the predictions for all."""
        rows = self.check_inputs(candidates)
        if not len(rows):
            raise InputError("there are no candidates")
        self.predict(rows, genes)  # which refuses those that overflow
        return most_informative(self.adapter, genes, rows)

    def predict_each(self, x: Array, packed: bytes, units: int = 1) -> Array:
        """Predict for row i of `x` with the i-th of the `units` that are `packed` end to end."""
        genome, x = self.genome, self.check_inputs(x)
        if len(x) != units:
            raise InputError(f"x has {len(x)} rows for {units} units; expected one each")
        own = np.frombuffer(packed, self.dtype).reshape(units, len(genome.adaptive))
        y = np.empty((units, len(self.outputs)), self.dtype)
        if not predict_each(genome.net, genome.genes, self._predicting, own, x, y):
            raise InputError(OVERFLOW)
        return y

    def sample_rows(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Labelled samples as rows of a window."""
        return self._rows("samples", "labelled samples", (self._coded(x), y))

    def transition_rows(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> Array:
        """Transitions as rows of a window."""
        return self._rows("transitions", "transitions", (observations, actions, next_observations))

    def _rows(self, kind: str, data: str, given: tuple[ArrayLike, ...]) -> Array:
        adapter = self.adapter
        if kind != self.learns_from:
            instead = f"adapts to {adapter.data}" if adapter.data else "does not adapt"
            raise InputError(f"this {self.problem} model takes no {data}; it {instead}")
        parts = {
            name: as_rows(name, values, columns, self.dtype)
            for (name, columns), values in zip(adapter.parts.items(), given, strict=True)
        }
        lengths = set(map(len, parts.values()))
        if len(lengths) > 1:
            counts = ", ".join(f"{name} has {len(rows)}" for name, rows in parts.items())
            raise InputError(f"the numbers of rows differ: {counts}")
        if lengths == {0}:
            raise InputError(f"there are no {kind} to adapt to")
        return np.concatenate(list(parts.values()), axis=1, dtype=np.float64)

    def learn(self, rows: Array, steps: int) -> Array:
        """The genes of a unit that has just these rows."""
        return self.adapter.learn(np.ascontiguousarray(rows, np.float64), steps, 0, NEVER)[0]

    def warm_up(self) -> None:
        """Compile the kernels, or load them from the cache, so that no later call has to."""
        x = np.ones((1, len(self.inputs)), self.dtype)
        own = self.genome.columns < len(self.inputs)
        x[0, self.genome.columns[own]] = self.genome.offsets[own]
        self._use_levels(x)
        self.predict_each(x, self.pack(self.genome.genes))
        self.adapter.warm_up(x)

    def _use_levels(self, x: Array) -> None:
        for name, coding in self.codings.items():
            if coding.levels:
                x[:, self.inputs.index(name)] = np.resize(list(coding.levels.values()), len(x))

    def probes(self, count: int) -> Array:
        """Inputs to which the features respond: around each one's offset, on its own scale."""
        genome, rng = self.genome, np.random.default_rng(0)
        x = np.zeros((count, len(self.inputs)), self.dtype)
        for feature in np.flatnonzero(genome.columns < len(self.inputs)):
            rows = rng.random(len(x)) < 0.5 if x[:, genome.columns[feature]].any() else slice(None)
            spread = 1.0 / (abs(float(genome.coefficients[feature])) or 1.0)
            values = genome.offsets[feature] + rng.normal(size=len(x)) * spread
            x[rows, genome.columns[feature]] = values[rows]
        self._use_levels(x)
        if genome.dynamics:
            x[0] = genome.belief[: len(self.inputs)]  # at which the unit recalls its transition
        return x

    def _check_agreement(self) -> None:
        """The graph predicts and the metadata's net learns, so they must be the same net."""
        genome, x = self.genome, self.probes(PROBES)
        try:
            ours, theirs = self.predict(x, genome.genes), self.runtime.predict(x)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise ModelError(f"the file's graph does not run: {error}") from None
        scale = np.abs(genome.output_scales) + np.abs(ours - genome.output_offsets)
        rounding = LAST_BITS * np.spacing(np.abs(ours))
        if ours.shape != theirs.shape or np.any(
            np.abs(ours - theirs) > AGREEMENT * scale + rounding
        ):
            raise ModelError("ONNX Runtime and the kernel disagree: the file's graph was altered")
