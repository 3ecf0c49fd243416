"""What a problem gives the methods, the loop and the reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from evolve.net.genome import Genome
from evolve.net.lifetime import assess
from evolve.net.model import Model
from evolve.options import Options, Stream
from evolve.shapes import Array


def digest_of(rows: Array, *others: Array) -> str:
    """Of the rows as float32 has them and then, if they are finer than that, as they are."""
    forms = [rows] if rows.dtype == np.float32 else [rows.astype(np.float32), rows]
    return "".join(sha256(b"".join(a.data for a in (form, *others))).hexdigest() for form in forms)


def same_data(recorded: str, digest: str) -> bool:
    """As far as the recorded digest can tell: a float32 model knows only the first half."""
    return digest.startswith(recorded)


class Problem(ABC):
    """Anything on which nets can be ranked. It is sent to workers, so it must pickle."""

    Settings: ClassVar[type[Options]] = Options
    learns_from: ClassVar[Literal["samples", "transitions"] | None] = None
    default_method: ClassVar[str] = "cma"
    nets_per_job: ClassVar[int] = 8  # how many `losses` should get at once
    releases_gil: ClassVar[bool] = True

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    digest = ""  # of the user's data, so that a resumed run notices a change

    def __init__(self, name: str, settings: Any) -> None:
        self.name, self.settings = name, settings
        self.notes: list[str] = []  # what the user should hear, such as rows left out

    @property
    def kind(self) -> str:
        """What models and reports call the problem; unlike `name`, never a path."""
        return self.name

    @abstractmethod
    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        """A random net for a method that keeps its topology; small, unless `hidden` says."""

    @abstractmethod
    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        """The loss of each row of genes, all on the same training members, which `seed` picks."""

    @abstractmethod
    def validate(self, genome: Genome) -> float:
        """The loss on fixed validation members. The lowest of a run wins."""

    @abstractmethod
    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        """The scores to report: the file's, in ONNX Runtime, on members that no search saw."""


class Exam(NamedTuple):
    """One part of a net's fitness: the weights of its log errors before and after adaptation."""

    family: Any  # anything that `evolve.net.lifetime.draw` takes
    episodes: int
    before: float
    after: float


class Regimen(NamedTuple):
    """How `plastic` should live on a family."""

    generations: int
    batches: int  # in one life
    episodes: int  # in one batch
    unadapted: float  # the weight of the error before adaptation, beside 1 for the error after
    rate: float = 0.01  # Adam's, at the start
    reach: float = 2.7  # see `evolve.net.lifetime.Rates`
    step_size_rate: float = 0.0  # at 0, step sizes change by mutation alone


class FamilySettings(Options):
    steps: int = Field(10, ge=1, le=1_000)


def scaled(widths: Iterable[int], scale: float) -> list[int]:
    """Narrower layers. A second one is dropped first, since it would only be a bottleneck."""
    narrower = [round(width * scale) for width in widths]
    return [width for width in narrower[: None if scale > 0.25 else 1] if width]


class Family(Problem):
    """A problem with gradients, whose nets adapt to each member."""

    default_method = "plastic"
    regimen: Regimen

    @abstractmethod
    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        """A random net of a random promising shape, for `plastic` to start from.

        A `scale` under 1 shrinks every part of it but the `hidden` layers that were asked for.
        """

    @abstractmethod
    def episodes(self, genome: Genome, rng: np.random.Generator) -> Any:
        """The training members, as `evolve.net.lifetime.draw` takes them. One thread's own."""

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        members, regimen = self.episodes(template, Stream.TRAINING.rng(seed, 0)), self.regimen
        exams = [Exam(members, regimen.episodes, regimen.unadapted, 1.0)]
        return np.array(
            [
                self._fitness(template, genes, exams, Stream.TRAINING.rng(seed, 1))
                for genes in population.astype(template.dtype, order="C")
            ]
        )

    def _fitness(
        self, genome: Genome, genes: Array, exams: list[Exam], rng: np.random.Generator
    ) -> float:
        """The weighted geometric mean of the errors."""
        net, plasticity, steps = genome.net, genome.plasticity, self.settings.steps
        errors = [assess(e.family, net, genes, plasticity, steps, e.episodes, rng) for e in exams]
        weights = [(exam.before, exam.after) for exam in exams]
        return float(np.exp(np.average(np.log(np.add(errors, 1e-30)), weights=weights)))
