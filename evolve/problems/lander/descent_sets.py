"""Plants of the lander family, for the methods of Hüsken and Sendhoff."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from evolve.adapt.landers import learn_descents
from evolve.kernels.lanes import LANES
from evolve.net.genome import Genome
from evolve.plants.descents import (
    PLANT_ROWS,
    set_plant,
)
from evolve.plants.family import PlantFamily
from evolve.plants.landing_loss import landing_gradient
from evolve.problems.base import Family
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

_NO_NOISE = np.zeros((2, LANES), np.float32)


class DescentSets(TaskSet):
    """A problem is a plant, and a data set is descents from LANES altitudes."""

    cycles = 30  # a cycle of descents costs a hundred of samples

    def __init__(self, problem: Family, family: PlantFamily, members: Sequence[DataSets]) -> None:
        super().__init__(problem, members)
        self._family = family

    @classmethod
    def drawn(cls, problem: Family, family: PlantFamily, count: int | None) -> Self:
        """A Latin hypercube, so that a few plants span the family."""
        rng, count = RandomStream.TRAINING.rng(0, 1), count or PAPER_PROBLEMS
        spans = family.gravity, family.engine_gain
        gravities, gains = (rng.permutation(np.linspace(*span, count)) for span in spans)
        blocks = np.zeros((count, 4, PLANT_ROWS, LANES), np.float32)
        for member, part, lane in np.ndindex(count, 4, LANES):
            altitude = rng.uniform(*family.altitude)
            set_plant(
                family, blocks[member, part], lane, altitude, gravities[member], gains[member], 0.0
            )
        return cls(problem, family, [DataSets(*member) for member in blocks])

    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        return with_step_size(self.problem.new_net(rng, hidden), STEP_SIZE)

    def learn(self, genome: Genome, member: DataSets, cycles: int) -> Array:
        return learn_descents(
            genome.net,
            genome.genes,
            genome.plasticity,
            self._family,
            member.training,
            member.checking,
            cycles,
        )

    def error(self, genome: Genome, genes: Array, data: Array) -> float:
        return landing_gradient(genome.net, genes, self._family, data, _NO_NOISE)[0]

    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        return self._best([genome])
