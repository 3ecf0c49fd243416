"""What `ensemble` and `generation` share: the nets, mutations and Φ of Hüsken and Sendhoff."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from evolve.errors import InputError
from evolve.methods import operators
from evolve.methods.base import Inheritance, Method, State, Verdict
from evolve.methods.operators import Rng
from evolve.net.genome import Genome
from evolve.options import Hidden, Options
from evolve.problems.base import Family, Problem
from evolve.problems.task_sets import STEP_SIZE, DataSets, TaskSet
from evolve.shapes import Array

PHI_EVERY = 5  # generations
LARGEST_FOUNDER = 10_000  # of the first nets
GROWTH = 1.5  # times its first number of hidden neurons, at most
NEW_WEIGHT = 0.1  # σ
# Where a uniform draw picks each change of structure. Four in ten mutants keep theirs.
CONNECT, DISCONNECT, GROW, SHRINK = 0.2, 0.4, 0.5, 0.9


class LearnerSettings(Options):
    inheritance: Inheritance = "lamarckian"  # the paper's variants 1, 2 and 3
    # k; by default 5, or more if they are small.
    problems: int | None = Field(default=None, ge=1, le=1_000)
    # By default 300, and 30 for the lander.
    cycles: int | None = Field(default=None, ge=1, le=100_000)
    hidden: Hidden = (8,)  # the first nets'
    mutation_spread: float = Field(default=0.02, ge=0, le=10)  # σ, added to every weight


class LearnerMethod(Method):
    settings: LearnerSettings

    def __init__(
        self, problem: Problem, settings: LearnerSettings, tasks: TaskSet | None = None
    ) -> None:
        super().__init__(problem, settings)
        name = type(self).__name__.lower()
        if not isinstance(problem, Family):
            raise InputError(
                f"{name} selects nets for how well they learn the members of a family by gradient, "
                f"and {problem.name} has neither members nor gradients; use cma or genetic"
            )
        self.tasks = tasks or problem.task_set(settings.problems)
        self.cycles = settings.cycles or self.tasks.cycles
        weights = len(self.tasks.founder(np.random.default_rng(0), settings.hidden).weights)
        if weights > LARGEST_FOUNDER:
            raise InputError(
                f"the first nets have {weights} weights, over {name}'s limit of {LARGEST_FOUNDER}; "
                "set smaller hidden layers"
            )

    def founders(self, count: int, rng: Rng, **arrays: Array) -> State:
        genomes = [self.tasks.founder(rng, self.settings.hidden) for _ in range(count)]
        return State(genomes, {"phi": np.array(np.inf), "lowest_phi": np.array(np.inf), **arrays})

    def mutant(self, genome: Genome, rng: Rng) -> Genome:
        """Insert or delete connections or a hidden neuron, or neither; then disturb the weights."""
        draw, count = rng.random(), int(rng.integers(1, 4))
        if draw < CONNECT:
            genome = operators.add_connections(genome, rng, count, NEW_WEIGHT, STEP_SIZE)
        elif draw < DISCONNECT:
            genome = operators.remove_connections(genome, rng, count)
        elif draw < GROW and genome.hidden < max(4, GROWTH * sum(self.settings.hidden)):
            genome = operators.add_neuron(genome, rng, NEW_WEIGHT, STEP_SIZE)
        elif draw >= SHRINK:
            genome = operators.remove_neuron(genome, rng)
        if self.settings.inheritance == "none":
            return operators.redraw_weights(genome, rng)
        return operators.jolt_weights(genome, rng, self.settings.mutation_spread)

    def trained(
        self, genome: Genome, members: Sequence[DataSets], share: float
    ) -> tuple[Array, Genome]:
        """The fitness after learning each of `members`, and the genome to pass on.

        If Lamarckian, its weights have moved by `share` toward the mean of those that were learnt.
        """
        tasks = self.tasks
        learnt = [tasks.learn(genome, member, self.cycles) for member in members]
        errors = [tasks.error(genome, g, m.fitness) for g, m in zip(learnt, members, strict=True)]
        if self.settings.inheritance == "lamarckian":
            mean = np.mean(learnt, axis=0)[: len(genome.weights)]
            genome = replace(genome, weights=(1 - share) * genome.weights + share * mean)
        return np.array([np.mean(errors)]), genome

    def test_errors(self, genome: Genome) -> list[float]:
        """The error on each problem's fourth data set after learning it. Their mean is Φ."""
        tasks = self.tasks
        return [
            tasks.error(genome, tasks.learn(genome, member, self.cycles), member.test)
            for member in tasks.members
        ]

    def conclude(
        self, generation: int, parents: list[Genome], arrays: Mapping[str, Array], judged: int
    ) -> Verdict:
        """Every fifth generation, take Φ of the first `judged` parents. A record is a champion."""
        champion, score, arrays = parents[0], np.inf, dict(arrays)
        if generation % PHI_EVERY == 0:
            found = [np.mean(self.test_errors(parent)) for parent in parents[:judged]]
            phis = np.where(np.isnan(found), np.inf, found)
            arrays["phi"] = np.array(phis.min())
            if arrays["phi"] < arrays["lowest_phi"]:
                arrays["lowest_phi"] = arrays["phi"]
                fittest = parents[phis.argmin()]
                champion, score = self.tasks.export(fittest, float(phis.min()), self.cycles)
        return Verdict(State(parents, arrays), champion, score, {"phi": float(arrays["phi"])})
