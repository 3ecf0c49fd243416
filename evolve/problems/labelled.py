"""Families whose members give labelled samples: tables, formulas and users' simulators."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from evolve.adaptation import WINDOW
from evolve.errors import InputError
from evolve.net.genome import Feature, Frame, Genome
from evolve.net.jit import lane_blocks
from evolve.net.lanes import LANES
from evolve.net.model import Model
from evolve.net.pool import Pool
from evolve.options import Options, Stream
from evolve.problems.base import Exam, Family, FamilySettings, Regimen, scaled
from evolve.shapes import Array, precision_for

TEST_EPISODES, TEST_ROWS = 2_000, 200


@dataclass(frozen=True, eq=False)
class Units:
    """Unit u has `rows[starts[u] : starts[u + 1]]`: inputs then targets, two at least."""

    rows: Array
    starts: Array

    @classmethod
    def of(cls, units: Sequence[Array], dtype: DTypeLike = np.float32) -> Self:
        """Each unit's rows must come in random order."""
        return cls(np.concatenate(units, dtype=dtype), np.cumsum([0, *map(len, units)]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, unit: int) -> Array:
        return self.rows[self.starts[unit] : self.starts[unit + 1]]

    def trials(
        self, samples: int, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Rows to adapt on and other rows to be judged on, for about `count` draws of a unit.

        Units are drawn equally often. A unit too small for `samples` keeps one row back.
        """
        chosen = rng.permutation(len(self))[:count]
        for unit in np.tile(chosen, count // len(chosen)):
            rows = self[unit]
            order = rng.choice(len(rows), min(len(rows), samples + TEST_ROWS), replace=False)
            cut = min(samples, len(rows) - 1)
            yield rows[order[:cut]], rows[order[cut:]]

    def usual_samples(self, wanted: int) -> int:
        """How many samples the median unit can really give."""
        return min(wanted, int(np.median(np.diff(self.starts))) - 1)


class LabelledSettings(FamilySettings):
    samples: int = Field(10, ge=1, le=WINDOW)


class Labelled(Family):
    """Three disjoint sets of units. Scaling comes from the training units alone."""

    Settings: ClassVar[type[Options]] = LabelledSettings
    learns_from = "samples"
    # A founder takes one of these numbers of contexts, and of steep copies of each input.
    contexts: Sequence[int] = (24, 32)
    knots: Sequence[int] = (8, 12)
    most_knots = 24  # of all inputs together

    training: Units
    validation: Units

    @abstractmethod
    def unseen(self, seed: int) -> Units:
        """The test units."""

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        rows = self.training.rows
        spread = rows.std(axis=0, dtype=float)
        return rows.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1.0)

    def frame(self, knots: int = 0) -> Frame:
        """Standardised columns, and a steep tanh across each of `knots` quantile bins of an input.

        This is the renormalisation of Schoenauer and Ronald: it lets a net follow sharp turns.
        """
        (mean, spread), inputs = self._moments, len(self.inputs)
        features = [Feature(column, mean[column], 1 / spread[column]) for column in range(inputs)]
        sample = self.training.rows[:: 1 + len(self.training.rows) // 20_000]
        shares = np.linspace(0, 1, min(knots, self.most_knots // inputs) + 1)
        for column in range(inputs):
            edges = np.unique(np.quantile(sample[:, column], shares)).astype(float)
            features += [
                Feature(column, (a + b) / 2, 2 / (b - a), True)
                for a, b in pairwise(edges)
                if b - a > 1e-5 * spread[column]
            ]
        return Frame(
            features, mean[inputs:].tolist(), spread[inputs:].tolist(), dtype=sample.dtype.name
        )

    def _with_contexts(
        self, frame: Frame, hidden: Sequence[int], contexts: int, rng: np.random.Generator
    ) -> Genome:
        """Sign steps on every weight wreck a net that has seen ten samples: only contexts learn.

        Many contexts push in many directions, which makes up for the coarseness of sign steps.
        Each then needs a smaller step, and a weaker pull for the same prior on the whole.
        """
        genome = frame.layered(hidden, rng, contexts)
        step_sizes = np.where(np.arange(len(genome.weights)) < contexts, 0.1 / np.cbrt(contexts), 0)
        return replace(
            genome,
            step_sizes=step_sizes.astype(genome.dtype),
            pull=0.08 / contexts**0.8,
            noise=0.003,
        )

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self._with_contexts(self.frame(), (8,) if hidden is None else hidden, 2, rng)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        hidden = scaled(rng.choice([16, 20, 24], 2), scale) if hidden is None else hidden
        contexts = max(1, round(rng.choice(self.contexts) * scale))
        frame = self.frame(int(rng.choice(self.knots) * scale**2))
        return self._with_contexts(frame, hidden, contexts, rng)

    def _pool(
        self, genome: Genome, units: Units, samples: int, varied: float = 0.0, noise: float = 0.0
    ) -> Pool:
        rows = units.rows
        lesson = lane_blocks(-(-samples // LANES), rows.shape[1] + 1, genome.weights)
        exam = lane_blocks(1, rows.shape[1] + 1, genome.weights)
        return Pool(rows, units.starts, samples, varied, noise, lesson, exam)

    def episodes(self, genome: Genome, rng: np.random.Generator) -> Pool:
        return self._pool(genome, self.training, self.settings.samples, varied=0.25)

    def validate(self, genome: Genome) -> float:
        """Mostly the error from the set number of samples; also from one, and from noisy ones."""
        units, samples = self.validation, self.settings.samples
        episodes = min(self.regimen.batches * self.regimen.episodes // 3, 100 * len(units))
        exams = [
            Exam(self._pool(genome, units, samples), episodes, 0.05, 1.0),
            Exam(self._pool(genome, units, 1), episodes // 5, 0.0, 0.1),
            Exam(self._pool(genome, units, samples, noise=1.5), episodes // 5, 0.0, 0.15),
        ]
        return self._fitness(genome, genome.genes, exams, Stream.VALIDATION.rng(0))

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        units, samples, steps = self.unseen(seed), self.settings.samples, self.settings.steps
        trials = units.trials(samples, TEST_EPISODES, Stream.TEST.rng(seed, 1))
        before, after = np.mean([_errors(model, *trial, steps) for trial in trials], axis=0)
        scores = {"mse": after.mean(), "mse_unadapted": before.mean()}
        if len(self.outputs) > 1:
            for name, errors in {"mse_by_target": after, "mse_unadapted_by_target": before}.items():
                scores[name] = dict(zip(self.outputs, errors.tolist(), strict=True))
        samples, count = units.usual_samples(samples), min(len(units), TEST_EPISODES)
        return {**scores, "samples": samples, "steps": steps, "units": count}


def _errors(model: Model, lesson: Array, exam: Array, steps: int) -> list[Array]:
    """ONNX Runtime's mean squared error in each target, before and after the lesson."""
    x, y = np.split(exam, [len(model.inputs)], axis=1)
    units = None, model.runtime.bind(model.learn(lesson, steps)[0])
    predictions = (model.runtime.predict(model.check_inputs(x), unit) for unit in units)
    return [np.square(predicted - y, dtype=float).mean(axis=0) for predicted in predictions]


class SampledSettings(LabelledSettings):
    members: int = Field(8_000, ge=20, le=1_000_000)


class Sampled(Labelled):
    """A family that can be asked for any number of members. They are drawn once, at the start."""

    Settings = SampledSettings
    regimen = Regimen(generations=40, batches=1_000, episodes=8, unadapted=0.1)

    def __init__(self, name: str, settings: SampledSettings) -> None:
        super().__init__(name, settings)
        rows = 2 * max(settings.samples, LANES)
        if settings.members * rows * (len(self.inputs) + len(self.outputs)) > 500_000_000:
            raise InputError("members × samples × columns is over the limit; lower members")
        drawn = self._draw(settings.members, rows, Stream.TRAINING.rng(0))
        self.training = Units.of(drawn, precision_for(np.concatenate(drawn), [rows] * len(drawn)))
        self.validation = self.members(settings.members // 4, rows, Stream.VALIDATION.rng(1))

    @abstractmethod
    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        """The inputs and targets of `n` random samples from one random member."""

    def unseen(self, seed: int) -> Units:
        rows = max(self.settings.samples, LANES) + TEST_ROWS
        return self.members(
            min(self.settings.members, TEST_EPISODES), rows, Stream.TEST.rng(seed, 0)
        )

    def members(self, members: int, rows: int, rng: np.random.Generator) -> Units:
        return Units.of(self._draw(members, rows, rng), self.training.rows.dtype)

    def _draw(self, members: int, rows: int, rng: np.random.Generator) -> list[Array]:
        return [np.column_stack(self.sample(rng, rows)) for _ in range(members)]
