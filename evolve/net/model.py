"""A loaded model file: immutable, and shared by all of its units."""

import hashlib
import os
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.adaptation import Adaptation, check_steps
from evolve.errors import InputError, ModelError
from evolve.net.genome import Genome
from evolve.net.jit import entry_point
from evolve.net.landers import learn_transitions
from evolve.net.onnx_file import MAX_FILE_BYTES, Card, decode, encode
from evolve.net.predict import predict, predict_each
from evolve.net.rprop import NEVER
from evolve.net.runtime import OVERFLOW, Runtime
from evolve.net.samples import learn_samples
from evolve.shapes import Array, as_rows, by_name


class Model:
    """A net, what it says of itself, and its ONNX Runtime session.

    A unit's whole state is an array like `plastic`, the inherited values of the plastic weights.
    """

    def __init__(self, data: bytes) -> None:
        self.genome, self.card = decode(data)
        self.digest = hashlib.sha256(data).hexdigest()
        self.problem, self.learns_from = self.card.problem, self.card.learns_from
        self.inputs, self.outputs = self.card.inputs, self.card.outputs
        self.dtype = self.genome.dtype
        self.row_width = len(self.inputs) * (1 + (self.learns_from == "transitions")) + len(
            self.outputs
        )
        self._data, self._plastic_genes = data, self.genome.plasticity.links.genes
        self.plastic = self.genome.genes[self._plastic_genes]
        self.plastic.flags.writeable = False
        rows = np.empty((0, 0), self.dtype)
        self._predict = entry_point(predict, self.genome.net, self.genome.genes, rows, rows)
        self.runtime = Runtime(data, self.genome)
        self._check_agreement()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data,)

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(bytes(data))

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
            "layers": neurons[1:],
            "weights": len(genome.weights),
            "plastic_weights": len(self.plastic),
        }

    @property
    def scales(self) -> dict[str, tuple[float, float]]:
        """The centre and spread of each column of labelled samples, as the net standardises it."""
        genome = self.genome
        if self.learns_from != "samples":
            return {}
        features = zip(
            genome.columns, genome.offsets, genome.coefficients, genome.squashed, strict=True
        )
        found = {
            self.inputs[k]: (float(at), 1 / abs(float(by)))
            for k, at, by, steep in features
            if by and not steep
        }
        targets = zip(
            genome.output_offsets.tolist(), np.abs(genome.output_scales).tolist(), strict=True
        )
        return found | dict(zip(self.outputs, targets, strict=True))

    def to_bytes(self, plastic: Array | None = None) -> bytes:
        """The ONNX file, with a unit's weights if given."""
        if plastic is None or np.array_equal(plastic, self.plastic):
            return self._data
        card = self.card.model_copy(update={"adapted": True})
        return encode(self.genome.with_genes(self.genes(plastic)), card)

    def genes(self, plastic: Array) -> Array:
        """All the genes of a unit."""
        genes = self.genome.genes.copy()
        genes[self._plastic_genes] = plastic
        return genes

    def check_inputs(self, x: ArrayLike) -> Array:
        return as_rows("x", x, self.inputs, self.dtype)

    def predict(self, x: Any, genes: Array) -> Array:
        """The kernel's predictions with a unit's `genes`: a row for a row, and rows for rows."""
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

    def predict_each(self, x: Array, plastic: Array) -> Array:
        """Predict for row i of `x` with the plastic weights in row i of `plastic`."""
        x, plastic = self.check_inputs(x), np.ascontiguousarray(plastic, self.dtype)
        if plastic.shape != (len(x), len(self.plastic)):
            raise InputError(f"x has {len(x)} rows for {len(plastic)} units; expected one each")
        y = np.empty((len(x), len(self.outputs)), self.dtype)
        if not predict_each(self.genome.net, self.genome.genes, self._plastic_genes, plastic, x, y):
            raise InputError(OVERFLOW)
        return y

    def sample_rows(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Labelled samples as rows of a window."""
        return self._rows("samples", x=(x, self.inputs), y=(y, self.outputs))

    def transition_rows(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> Array:
        """A lander's transitions as rows of a window."""
        return self._rows(
            "transitions",
            observations=(observations, self.inputs),
            actions=(actions, self.outputs),
            next_observations=(next_observations, self.inputs),
        )

    def _rows(self, kind: str, **parts: tuple[ArrayLike, tuple[str, ...]]) -> Array:
        if self.learns_from != kind:
            instead = {
                "samples": "it adapts to labelled samples",
                "transitions": "it adapts to transitions",
                None: "it does not adapt",
            }[self.learns_from]
            refused = "labelled samples" if kind == "samples" else kind
            raise InputError(f"this {self.problem} model takes no {refused}; {instead}")
        columns = {
            name: as_rows(name, values, names, self.dtype)
            for name, (values, names) in parts.items()
        }
        lengths = set(map(len, columns.values()))
        if len(lengths) > 1:
            counts = ", ".join(f"{name} has {len(rows)}" for name, rows in columns.items())
            raise InputError(f"the numbers of rows differ: {counts}")
        if lengths == {0}:
            raise InputError(f"there are no {kind} to adapt to")
        return np.concatenate(list(columns.values()), axis=1, dtype=np.float64)

    def learn(
        self, rows: Array, steps: int, new: int = 0, stop: Array = NEVER
    ) -> tuple[Array, Adaptation]:
        """The plastic weights after `steps` iRprop+ steps on a window, from the inherited ones.

        Its last `new` rows are refused if they cannot be learnt. Setting `stop[0]` ends it early.
        """
        genome, steps, rows = (
            self.genome,
            check_steps(steps),
            np.ascontiguousarray(rows, np.float64),
        )
        if self.learns_from is None or rows.shape[1:] != (self.row_width,) or not len(rows):
            raise InputError(f"a window of shape {rows.shape} does not fit this model")
        if self.learns_from == "transitions":
            genes, report = learn_transitions(genome, rows, steps, stop)
            return genes[self._plastic_genes], report
        genes, before, after = learn_samples(
            genome.net, genome.genes, genome.plasticity, rows, None, steps, stop
        )
        if before < np.inf:
            scale = genome.output_variance
            report = Adaptation(before * scale, after * scale, len(rows), steps)
            return genes[self._plastic_genes], report
        if new and self.learn(rows[-new:], 0)[1].health != "ok":
            raise InputError("the loss overflows: the data are far outside the model's range")
        reason = "The window holds samples far outside the model's range."
        return self.plastic, Adaptation(
            inf, inf, len(rows), steps, "unexplained", reason, len(rows)
        )

    def warm_up(self) -> None:
        """Compile the kernels, or load them from the cache, so that no later call has to."""
        x = np.ones((1, len(self.inputs)), self.dtype)
        x[0, self.genome.columns] = self.genome.offsets
        self.predict_each(x, self.plastic[None].copy())
        if self.learns_from == "samples":
            rows = self.sample_rows(x, self.genome.output_offsets)
        elif self.learns_from == "transitions":
            rows = self.transition_rows([1000.0, 0.0, 100.0], [0.0], [1000.25, 1.0, 97.5])
        if self.learns_from and not self.learn(rows, 1)[1].loss_after < inf:
            raise ModelError("the net cannot learn: its loss overflows on ordinary data")

    def _check_agreement(self) -> None:
        """The graph predicts and the metadata's net learns, so they must be the same net."""
        genome, rng = self.genome, np.random.default_rng(0)
        # Probe where the features respond: around each one's offset, on its own scale.
        x = np.zeros((256, len(self.inputs)), self.dtype)
        for feature in range(len(genome.columns)):
            rows = rng.random(len(x)) < 0.5 if x[:, genome.columns[feature]].any() else slice(None)
            reach = 1.0 / (abs(float(genome.coefficients[feature])) or 1.0)
            values = genome.offsets[feature] + rng.normal(size=len(x)) * reach
            x[rows, genome.columns[feature]] = values[rows]
        try:
            ours, theirs = self.predict(x, genome.genes), self.runtime.predict(x)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise ModelError(f"the file's graph does not run: {error}") from None
        scale = np.abs(genome.output_scales) + np.abs(ours - genome.output_offsets)
        rounding = 4 * np.spacing(np.abs(ours))
        if ours.shape != theirs.shape or np.any(np.abs(ours - theirs) > 1e-3 * scale + rounding):
            raise ModelError("ONNX Runtime and the kernel disagree: the file's graph was altered")
