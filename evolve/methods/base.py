"""What a method gives the generation loop: ask and tell, over explicit state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from evolve.net.genome import Genome
from evolve.options import Options
from evolve.problems.base import Problem
from evolve.shapes import Array

Inheritance = Literal["none", "darwinian", "lamarckian"]


@dataclass(frozen=True, eq=False)
class State:
    """All that a method carries from one generation to the next. Checkpoints store it as it is."""

    genomes: Sequence[Genome]
    arrays: Mapping[str, Array] = field(default_factory=dict)
    planned: int = 0  # generations in all, where the method has no fixed default
    notes: Sequence[str] = ()  # what the user should hear


@dataclass(frozen=True, eq=False)
class Job:
    """Work for any worker: one net, or a `population` of rows of genes for its topology."""

    genome: Genome
    seed: int
    generation: int
    population: Array | None = None
    twins: Sequence[Genome] = ()  # of the net, one for each of the problem's folds
    data: Mapping[str, Array] = field(
        default_factory=dict
    )  # to learn from, in place of the problem

    @property
    def size(self) -> int:
        return 1 if self.population is None else len(self.population)


@dataclass(frozen=True, eq=False)
class Result:
    """A loss per net of the job, and its genome as offspring should inherit it.

    `tell` sees inf for a net that raised or gave NaN.
    """

    losses: Array
    genome: Genome
    twins: Sequence[Genome] = ()


@dataclass(frozen=True, eq=False)
class Verdict:
    """A generation's end. Over a run, the champion with the lowest score wins."""

    state: State
    champion: Genome
    score: float  # inf where the champion was not validated
    extras: Mapping[str, float] = field(default_factory=dict)  # the same names every generation
    twins: Sequence[Genome] = ()  # the champion's


class Method(ABC):
    """A method holds its problem and settings and never changes; so runs repeat and resume.

    All randomness comes from the `rng` arguments and the jobs' seeds, and nothing may depend on how
    many generations will follow. `__init__` raises InputError for a problem that it cannot serve.
    """

    Settings: ClassVar[type[Options]] = Options
    trains_linear_contexts: ClassVar[bool] = False
    generations: int  # the default; 0 leaves it to each `State`

    def __init__(self, problem: Problem, settings: Any) -> None:
        self.problem, self.settings = problem, settings

    @abstractmethod
    def start(self, rng: np.random.Generator) -> State: ...

    @abstractmethod
    def ask(self, state: State, generation: int, rng: np.random.Generator) -> list[Job]:
        """The jobs of a generation; the first is number 0."""

    def evaluate(self, job: Job) -> Result:
        """Runs on a worker. Unless overridden, the problem's losses for the job's population."""
        population = job.genome.genes[None] if job.population is None else job.population
        return Result(self.problem.losses(job.genome, population, job.seed), job.genome)

    @abstractmethod
    def tell(
        self, state: State, jobs: list[Job], results: list[Result], rng: np.random.Generator
    ) -> Verdict:
        """`rng` is the one that `ask` has just used."""


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
