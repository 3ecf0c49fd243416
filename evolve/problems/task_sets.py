"""The k problems of a class that evolution meets, each with four data sets.

A net learns from the first set, and the second picks the best cycle (cross-validation). The error
on the third is its fitness. The fourth is never selected on, and gives the lack of adaptability Φ.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from evolve.net.genome import Genome
from evolve.shapes import Array

if TYPE_CHECKING:
    from evolve.problems.base import Problem

Rng = np.random.Generator
PAPER_PROBLEMS = 5  # the paper's k
STEP_SIZE = 0.01  # iRprop+'s Δ₀


class DataSets(NamedTuple):
    training: Array
    checking: Array
    fitness: Array
    test: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        """Deal rows out in turn. Where there are under four, some serve twice."""
        return cls(*(np.ascontiguousarray(rows[part % len(rows) :: 4]) for part in range(4)))


class TaskSet(ABC):
    cycles: ClassVar[int]  # of learning, by default

    def __init__(self, problem: "Problem", members: Sequence[DataSets]) -> None:
        self.problem, self.members = problem, members

    @abstractmethod
    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        """A random net in which every weight learns."""

    @abstractmethod
    def learn(self, genome: Genome, member: DataSets, cycles: int) -> Array:
        """The genes after iRprop+ with cross-validation."""

    @abstractmethod
    def error(self, genome: Genome, genes: Array, data: Array) -> float: ...

    @abstractmethod
    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        """A net with this Φ as it should be exported, and its score."""

    def _best(self, candidates: Sequence[Genome]) -> tuple[Genome, float]:
        scores = np.nan_to_num(
            [self.problem.validate(net) for net in candidates], nan=np.inf, posinf=np.inf
        )
        return candidates[int(scores.argmin())], float(scores.min())


def with_step_size(genome: Genome, step_size: float | Array) -> Genome:
    return replace(genome, step_sizes=np.full_like(genome.weights, step_size))
