"""A family that is given by a formula or a simulator."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from evolve.errors import InputError
from evolve.kernels.lanes import LANES
from evolve.precision import precision_for
from evolve.problems.base import MetaTraining
from evolve.problems.labelled.family import Labelled, LabelledSettings
from evolve.problems.labelled.members import QUERY_ROWS, Members
from evolve.problems.labelled.scores import TEST_TRIALS
from evolve.seeds import RandomStream
from evolve.shapes import Array

MAX_CELLS = 500_000_000
SPARE = 20  # members, since a user's may fail now and then


class SampledSettings(LabelledSettings):
    members: int = Field(8_000, ge=20, le=1_000_000)


class Sampled(Labelled):
    """A family that can be asked for any number of members. They are drawn once, at the start."""

    Settings = SampledSettings
    meta_training = MetaTraining(generations=40, batches=1_000, episodes=8, unadapted=0.1)

    def __init__(self, name: str, settings: SampledSettings) -> None:
        super().__init__(name, settings)
        rows = 2 * max(settings.samples, LANES)
        if settings.members * rows * (len(self.inputs) + len(self.outputs)) > MAX_CELLS:
            raise InputError("members × samples × columns is over the limit; lower members")
        drawn = self._draw(settings.members, rows, RandomStream.TRAINING.rng(0))
        self.training = Members.of(drawn, precision_for(np.concatenate(drawn), [rows] * len(drawn)))
        self.validation = self.members(settings.members // 4, rows, RandomStream.VALIDATION.rng(1))

    @abstractmethod
    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        """The inputs and targets of `n` random samples from one random member."""

    def unseen(self, seed: int) -> Members:
        rows = max(self.settings.samples, LANES) + QUERY_ROWS
        return self.members(
            min(self.settings.members, TEST_TRIALS), rows, RandomStream.TEST.rng(seed, 0)
        )

    def at_least(self, count: int, rows: int, rng: np.random.Generator) -> Members:
        return self.members(2 * count + SPARE, rows, rng)

    def members(self, members: int, rows: int, rng: np.random.Generator) -> Members:
        return Members.of(self._draw(members, rows, rng), self.training.rows.dtype)

    def _draw(self, members: int, rows: int, rng: np.random.Generator) -> list[Array]:
        return [np.column_stack(self.sample(rng, rows)) for _ in range(members)]
