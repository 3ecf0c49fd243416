"""Members of a labelled family, for the methods of Hüsken and Sendhoff."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from evolve.adapt.squared_error import error_gradient, learn_samples
from evolve.errors import InputError
from evolve.net.genome import Genome
from evolve.problems.task_sets import (
    PAPER_PROBLEMS,
    STEP_SIZE,
    DataSets,
    Rng,
    TaskSet,
    with_step_size,
)
from evolve.seeds import RandomStream
from evolve.shapes import Array

if TYPE_CHECKING:
    from evolve.problems.labelled.family import Labelled

MOST_PROBLEMS = 60  # small units make up in number, but only so far
ROWS = 96  # in a data set
MEAN_STEP_SIZES = (0.003, 0.01, 0.02, 0.04)  # around the paper's, for validation to pick from


class SampleSets(TaskSet):
    cycles = 300
    problem: "Labelled"

    @classmethod
    def drawn(cls, problem: "Labelled", count: int | None) -> Self:
        """Five members, or as many small ones as hold the same number of rows."""
        rng = RandomStream.TRAINING.rng(0, 1)
        units = problem.at_least(count or PAPER_PROBLEMS, 4 * ROWS, rng)
        if count and count > len(units):
            raise InputError(f"problems = {count}, but there are only {len(units)} training units")
        chosen = [
            units[u][: 4 * ROWS] for u in rng.permutation(len(units))[: count or MOST_PROBLEMS]
        ]
        enough = 1 + np.searchsorted(np.cumsum([*map(len, chosen)]), PAPER_PROBLEMS * 4 * ROWS)
        return cls(problem, [DataSets.of(rows) for rows in chosen[: count or enough]])

    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        return self.problem.scaling().layered(hidden, rng, step_size=STEP_SIZE)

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
        means = MEAN_STEP_SIZES if spread.any() else ()
        return self._best(
            [start, *(with_step_size(start, m * spread / spread.mean()) for m in means)]
        )
