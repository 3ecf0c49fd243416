"""`ensemble`: every net learns all k problems in every generation (Hüsken and Sendhoff, 2000)."""

import numpy as np
from pydantic import Field

from evolve.methods.base import Job, Result, State, Verdict
from evolve.methods.learners import LearnerMethod, LearnerSettings
from evolve.methods.operators import Rng
from evolve.shapes import Array


class EnsembleSettings(LearnerSettings):
    population: int = Field(default=10, ge=1, le=1_000)  # parents; each has one offspring
    opponents: int = Field(default=5, ge=1, le=1_000)  # in the tournament


def tournament(losses: Array, survivors: int, opponents: int, rng: Rng) -> Array:
    """Fogel's EP tournament: those who beat the most random opponents survive. Fittest first."""
    wins = np.sum(losses[:, None] <= rng.choice(losses, (len(losses), opponents)), axis=1)
    sound = np.flatnonzero(losses < np.inf)
    chosen = sound[np.lexsort((losses[sound], -wins[sound]))[:survivors]]
    return chosen[np.argsort(losses[chosen], kind="stable")]


class Ensemble(LearnerMethod):
    Settings = EnsembleSettings
    settings: EnsembleSettings
    generations = 300

    def start(self, rng: Rng) -> State:
        size = self.settings.population
        return self.founders(size, rng, losses=np.full(size, np.inf))

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        parents = state.genomes
        return [
            Job(self.mutant(parents[index % len(parents)], rng), 0, generation)
            for index in range(self.settings.population)
        ]

    def evaluate(self, job: Job) -> Result:
        return Result(*self.trained(job.genome, self.tasks.members, share=1.0))  # equation 1

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        genomes = [*state.genomes, *(result.genome for result in results)]
        losses = np.concatenate([state.arrays["losses"], *(result.losses for result in results)])
        chosen = tournament(losses, self.settings.population, self.settings.opponents, rng)
        arrays = {**state.arrays, "losses": losses[chosen]}
        return self.conclude(jobs[0].generation, [genomes[i] for i in chosen], arrays, judged=1)
