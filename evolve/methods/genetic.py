"""`genetic`: the real-coded genetic algorithm of Schoenauer and Ronald (1994), section 2.3."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from evolve.kernels.jit import allocating, inline, kernel
from evolve.methods.base import Job, Result, State, Verdict
from evolve.methods.operators import Rng
from evolve.methods.vectors import VectorMethod, VectorSettings
from evolve.problems.base import Problem
from evolve.shapes import Array


class GeneticSettings(VectorSettings):
    population: int = Field(default=50, ge=2, le=10_000)
    # The best net's expected number of offspring.
    pressure: float = Field(default=2.0, ge=1, le=100)
    crossover: float = Field(default=0.6, ge=0, le=1)  # the share of pairs
    mutation: float = Field(default=0.2, ge=0, le=1)  # the share of offspring
    # The share of a mutant's genes, beside one.
    mutated_genes: float = Field(default=0.1, ge=0, le=1)
    # Of the mutations' σ, which starts at weight_limit.
    decay: float = Field(default=0.999, gt=0, le=1)
    weight_limit: float | None = Field(default=None, gt=0, le=1e6)  # by default the problem's own


class Breeding(NamedTuple):
    pressure: float
    crossover: float
    mutation: float
    mutated_genes: float
    spread: float
    limit: float


class Genetic(VectorMethod):
    Settings = GeneticSettings
    settings: GeneticSettings

    def __init__(self, problem: Problem, settings: GeneticSettings) -> None:
        super().__init__(problem, settings, settings.weight_limit)
        self.generations = max(1, self.search_defaults.evaluations // settings.population)

    def start(self, rng: Rng) -> State:
        shape = self.settings.population, self.size
        return State([], {"vectors": rng.uniform(-self.limit, self.limit, shape)})

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        own, generation, losses = self.settings, jobs[0].generation, self.losses(results)
        spread = self.limit * own.decay**generation
        rules = Breeding(
            own.pressure, own.crossover, own.mutation, own.mutated_genes, spread, self.limit
        )
        offspring = breed(state.arrays["vectors"], losses, rules, rng)
        is_new = generation == 0 or losses.argmin() > 0  # the last elite is in first place
        return self.conclude(generation, {"vectors": offspring}, offspring[0], bool(is_new))


@allocating
def wheel(losses: Array, pressure: float) -> Array:
    """Each net's expected number of offspring, by Goldberg's linear scaling of its fitness.

    The average net gets 1 and the best gets `pressure`, or less if the worst would get under 0.
    Fitness is −log(loss), so that it tells nets apart at any precision; −loss if one is negative.
    """
    shares, logarithmic = np.zeros(len(losses)), losses.min() >= 0.0
    count, mean, best, worst = 0, 0.0, -np.inf, np.inf
    for i, loss in enumerate(losses):
        if loss < np.inf:
            shares[i] = -np.log(loss + 1e-30) if logarithmic else -loss
            count, mean = count + 1, mean + shares[i]
            best, worst = max(best, shares[i]), min(worst, shares[i])
    mean /= count
    scale = min((pressure - 1) / (best - mean), 1 / (mean - worst)) if worst < mean < best else 0.0
    for i, loss in enumerate(losses):
        shares[i] = max(0.0, 1.0 + scale * (shares[i] - mean)) if loss < np.inf else 0.0
    return shares


@inline
def _spin(shares: Array, total: float, draw: float) -> int:
    left, chosen = draw * total, 0
    for i, share in enumerate(shares):
        if share > 0.0 and left >= 0.0:
            left, chosen = left - share, i
    return chosen


@kernel
def breed(parents: Array, losses: Array, rules: Breeding, rng: Rng) -> Array:
    """The next population. The best parent goes first, unchanged."""
    count, size = parents.shape
    shares, elite = wheel(losses, rules.pressure), losses.argmin()
    total, offspring = shares.sum(), np.empty((count + 1, size))
    for gene in range(size):
        offspring[0, gene] = parents[elite, gene]
    for first in range(1, count, 2):
        a = parents[_spin(shares, total, rng.random())]
        b = parents[_spin(shares, total, rng.random())]
        crossed = rng.random() < rules.crossover
        # A share of 1 exchanges genes; any other gives a barycentre of the parents'.
        share = 1.0 if rng.random() < 0.5 else rng.random()
        for gene in range(size):
            mix = share if crossed and rng.random() < 0.5 else 0.0
            offspring[first, gene] = (1.0 - mix) * a[gene] + mix * b[gene]
            offspring[first + 1, gene] = (1.0 - mix) * b[gene] + mix * a[gene]
    for child in range(1, count):
        if rng.random() < rules.mutation:
            certain = int(rng.random() * size)
            for gene in range(size):
                if gene == certain or rng.random() < rules.mutated_genes:
                    value = offspring[child, gene] + rules.spread * rng.standard_normal()
                    offspring[child, gene] = min(max(value, -rules.limit), rules.limit)
    return offspring[:count]
