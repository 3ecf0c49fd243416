"""Tuning an adaptive policy on real episodes, where its learnt dynamics fall short."""

import sys

import numpy as np

from evolve.methods.cma import Cma, CmaSettings
from evolve.methods.operators import Rng
from evolve.net.genome import BIAS, Genome
from evolve.problems.gym.family import GymProblem
from evolve.shapes import Array

POPULATION, SPREAD = 16, 1.0


class Tuning(Cma):
    """`cma` on the biases of the policy's head. They add a linear controller of the view to it."""

    def __init__(self, problem: GymProblem, settings: CmaSettings, policy: Genome) -> None:
        # A restart would only find the same optimum again.
        super().__init__(problem, settings.model_copy(update={"patience": sys.maxsize}))
        self._tuned = np.flatnonzero(
            (policy.sources == BIAS) & (policy.targets >= policy.first_output)
        )
        self.template, self.size = policy, len(self._tuned)
        self.population, self.spread = settings.population or POPULATION, settings.spread or SPREAD

    def first_mean(self, rng: Rng) -> Array:
        return np.zeros(self.size)

    def genes(self, vectors: Array) -> Array:
        genes = np.tile(self.template.genes, (len(vectors), 1))
        genes[:, self._tuned] += vectors
        return genes
