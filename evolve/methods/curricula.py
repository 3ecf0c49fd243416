"""The k problems of a class that evolution meets, each with four data sets.

A net learns from the first set, and the second picks the best cycle (cross-validation). The error
on the third is its fitness. The fourth is never selected on, and gives the lack of adaptability Φ.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from evolve.errors import InputError
from evolve.methods.operators import Rng
from evolve.net.descents import PLANT_ROWS, as_descents, landing_gradient
from evolve.net.genome import Genome, Net, Plasticity
from evolve.net.jit import kernel
from evolve.net.landers import set_plant
from evolve.net.lanes import LANES
from evolve.net.passes import new_work
from evolve.net.rprop import learn, new_learner
from evolve.net.samples import error_gradient, learn_samples
from evolve.options import Stream
from evolve.problems.base import Problem
from evolve.problems.labelled import Labelled, Sampled
from evolve.problems.lander import Lander
from evolve.shapes import Array
from lander_env.physics import FAMILY_ALTITUDE, FAMILY_ENGINE_GAIN, FAMILY_GRAVITY

PROBLEMS = 5  # the paper's k
MOST_PROBLEMS = 60  # small units make up in number, but only so far
ROWS = 96  # in a data set
STEP_SIZE = 0.01  # iRprop+'s Δ₀
_NO_NOISE = np.zeros((2, LANES), np.float32)


class DataSets(NamedTuple):
    training: Array
    checking: Array
    fitness: Array
    test: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        """Deal rows out in turn. Where there are under four, some serve twice."""
        return cls(*(np.ascontiguousarray(rows[part % len(rows) :: 4]) for part in range(4)))


class Curriculum(ABC):
    cycles: ClassVar[int]  # of learning, by default

    def __init__(self, problem: Problem, members: Sequence[DataSets]) -> None:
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


def _with_step_size(genome: Genome, step_size: float | Array) -> Genome:
    return replace(genome, step_sizes=np.full_like(genome.weights, step_size))


class SampleSets(Curriculum):
    cycles = 300
    problem: Labelled

    @classmethod
    def drawn(cls, problem: Labelled, count: int | None) -> Self:
        """Five members, or as many small ones as hold the same number of rows."""
        units, rng = problem.training, Stream.TRAINING.rng(0, 1)
        if isinstance(problem, Sampled):
            wanted = count or PROBLEMS
            units = problem.members(
                2 * wanted + 20, 4 * ROWS, rng
            )  # a user's may fail now and then
        if count and count > len(units):
            raise InputError(f"problems = {count}, but there are only {len(units)} training units")
        chosen = [
            units[u][: 4 * ROWS] for u in rng.permutation(len(units))[: count or MOST_PROBLEMS]
        ]
        enough = 1 + np.searchsorted(np.cumsum([*map(len, chosen)]), PROBLEMS * 4 * ROWS)
        return cls(problem, [DataSets.of(rows) for rows in chosen[: count or enough]])

    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        return self.problem.frame().layered(hidden, rng, step_size=STEP_SIZE)

    def learn(self, genome: Genome, member: DataSets, cycles: int) -> Array:
        return learn_samples(
            genome.net, genome.genes, genome.plasticity, member.training, member.checking, cycles
        )[0]

    def error(self, genome: Genome, genes: Array, data: Array) -> float:
        return error_gradient(genome.net, genes, data)[0] * genome.output_variance

    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        """The net evolved for hundreds of cycles on ample data, and a unit gets ten steps on ten
        samples. So validation picks where it starts and how fast its weights learn: all alike, or
        each in proportion to how much it differs from problem to problem."""
        pooled = DataSets(*map(np.concatenate, zip(*self.members, strict=True)))
        generalist = genome.with_genes(self.learn(genome, pooled, cycles))
        usual = self.problem.new_net(np.random.default_rng(0))
        starts = [replace(net, pull=usual.pull, noise=usual.noise) for net in (genome, generalist)]
        start, _ = self._best(starts)
        learnt = [self.learn(genome, member, cycles) for member in self.members]
        spread = np.std(learnt, axis=0)[: len(genome.weights)]
        means = (0.003, 0.01, 0.02, 0.04) if spread.any() else ()
        return self._best(
            [start, *(_with_step_size(start, m * spread / spread.mean()) for m in means)]
        )


class DescentSets(Curriculum):
    """A problem is a plant, and a data set is descents from LANES altitudes."""

    cycles = 30  # a cycle of descents costs a hundred of samples

    @classmethod
    def drawn(cls, problem: Lander, count: int | None) -> Self:
        """A Latin hypercube, so that a few plants span the family."""
        rng, count = Stream.TRAINING.rng(0, 1), count or PROBLEMS
        spans = FAMILY_GRAVITY, FAMILY_ENGINE_GAIN
        gravities, gains = (rng.permutation(np.linspace(*span, count)) for span in spans)
        blocks = np.zeros((count, 4, PLANT_ROWS, LANES), np.float32)
        for member, part, lane in np.ndindex(count, 4, LANES):
            altitude = rng.uniform(*FAMILY_ALTITUDE)
            set_plant(blocks[member, part], lane, altitude, gravities[member], gains[member], 0.0)
        return cls(problem, [DataSets(*member) for member in blocks])

    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        return _with_step_size(self.problem.new_net(rng, hidden), STEP_SIZE)

    def learn(self, genome: Genome, member: DataSets, cycles: int) -> Array:
        return _learn_descents(
            genome.net, genome.genes, genome.plasticity, member.training, member.checking, cycles
        )

    def error(self, genome: Genome, genes: Array, data: Array) -> float:
        return landing_gradient(genome.net, genes, data, _NO_NOISE)[0]

    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        return self._best([genome])


@kernel
def _learn_descents(
    net: Net, genes: Array, plasticity: Plasticity, training: Array, checking: Array, cycles: int
) -> Array:
    learnt, no_noise = genes.copy(), np.zeros((2, LANES), genes.dtype)
    task, check = as_descents(net, training, no_noise), as_descents(net, checking, no_noise)
    learner, work = new_learner(plasticity), new_work(net, genes)
    learn(task, check, net, learnt, plasticity, cycles, learner, work)
    return learnt


def curriculum_for(problem: Problem, count: int | None, method: str) -> Curriculum:
    if isinstance(problem, Labelled):
        return SampleSets.drawn(problem, count)
    if isinstance(problem, Lander):
        return DescentSets.drawn(problem, count)
    raise InputError(
        f"{method} selects nets for how well they learn the members of a family by gradient, and "
        f"{problem.name} has neither members nor gradients; use cma or genetic"
    )
