"""`generation`: each generation learns one problem of the class (Hüsken and Sendhoff, 2000)."""

from math import e
from typing import Self

from pydantic import Field, model_validator

from evolve.methods.base import Job, Result, State, Verdict
from evolve.methods.learners import LearnerMethod, LearnerSettings
from evolve.methods.operators import Rng


class GenerationSettings(LearnerSettings):
    parents: int = Field(default=5, ge=1, le=1_000)  # μ
    offspring: int = Field(default=15, ge=1, le=1_000)  # λ

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.parents > self.offspring:
            raise ValueError(f"{self.parents} parents cannot come from {self.offspring} offspring")
        return self


def lamarck_share(lifetime: float) -> float:
    """Equation 6: the c at which what was learnt lasts for `lifetime` generations."""
    return float(1 - (1 / (e + 1)) ** (1 / lifetime))


class Generation(LearnerMethod):
    """(μ, λ) selection: no parent survives, since it was judged on another problem."""

    Settings = GenerationSettings
    settings: GenerationSettings
    generations = 1_000

    def start(self, rng: Rng) -> State:
        return self.founders(self.settings.parents, rng)

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        """A job's seed is the number of the generation's problem."""
        member = int(rng.integers(len(self.tasks.members)))
        parents = rng.integers(len(state.genomes), size=self.settings.offspring)
        return [Job(self.mutant(state.genomes[i], rng), member, generation) for i in parents]

    def evaluate(self, job: Job) -> Result:
        members = self.tasks.members
        share = lamarck_share(len(members))
        return Result(*self.trained(job.genome, [members[job.seed]], share))  # equation 2

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        ranked = sorted(results, key=lambda result: result.losses[0])[: self.settings.parents]
        parents = [result.genome for result in ranked if result.losses[0] < float("inf")]
        return self.conclude(jobs[0].generation, parents, state.arrays, judged=len(parents))
