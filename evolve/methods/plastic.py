"""`plastic`: evolve nets for how well they learn a member of the family from a few samples.

In each generation every net is meta-trained on thousands of episodes, and passes on what it learnt
(`evolve.adapt.meta_training`). The better half, judged on validation members, each leave a copy and
a mutant. Many founders of different shapes narrow to a small population.
"""

from dataclasses import replace

import numpy as np
from pydantic import Field

from evolve.adapt.meta_training import Schedule, meta_train
from evolve.errors import InputError
from evolve.methods import mutations, operators
from evolve.methods.base import Inheritance, Job, Method, Result, State, Verdict, new_seed
from evolve.methods.operators import Rng
from evolve.net.genome import MAX_NEURONS, MAX_WEIGHTS, Genome
from evolve.options import Hidden, Options, RandomStream
from evolve.problems.base import Family, Problem

FOUNDERS = 4  # times the population
FOUNDER_SCALES = [0.9**k for k in range(40)]  # at the last, no hidden neuron is left
LAMARCK = 0.02  # c of equation 2 in Hüsken and Sendhoff, at the start
THINNING = 0.75  # the share of founders that each generation keeps: the usual size after five
SLOWING = 5  # rates fall sixfold over a default run
JOLT = 0.02  # the median σ of a Darwinian mutant's weights: the papers' own
ROOM, ROOM_PER_COLUMN = 5_000, 60  # weights; no founder has more
SLOPE_RATE = 0.3  # beside 1 for the weights
PARSIMONY = 0.02  # a net of twice the weights must be 1.4% better


class PlasticSettings(Options):
    inheritance: Inheritance = "lamarckian"
    population: int = Field(4, ge=1, le=1_000)
    hidden: Hidden | None = None  # every founder's layers; by default each has its own
    max_weights: int | None = Field(None, ge=10, le=MAX_WEIGHTS)  # nets do not grow past this
    evolve_topology: bool = True
    evolve_slopes: bool = True
    evolve_step_sizes: bool = True
    lifetime: float = Field(1.0, gt=0, le=100)  # times the problem's own number of episodes


class Plastic(Method):
    Settings = PlasticSettings
    problem: Family
    settings: PlasticSettings

    def __init__(self, problem: Problem, settings: PlasticSettings) -> None:
        if not isinstance(problem, Family):
            raise InputError(
                f"plastic needs gradients and a family of members, which {problem.name} "
                "does not have; use cma or genetic"
            )
        if settings.population == 1 and settings.inheritance == "darwinian":
            raise InputError(
                "population = 1 contradicts inheritance = darwinian: nothing would evolve"
            )
        super().__init__(problem, settings)
        self.generations = problem.meta_training.generations
        roomy = min(
            ROOM + ROOM_PER_COLUMN * (len(problem.inputs) + len(problem.outputs)), MAX_WEIGHTS
        )
        self._max_weights = settings.max_weights or roomy

    def _size(self, generation: int) -> int:
        """The founders thin out, in pairs."""
        size = self.settings.population
        return 1 if size == 1 else max(size, 2 * round(size * FOUNDERS * THINNING**generation / 2))

    def start(self, rng: Rng) -> State:
        shape, founders = new_seed(rng), []
        for _ in range(self._size(0)):
            if self.settings.evolve_topology:
                founders.append(self._founder(rng))
            else:
                founders.append(
                    operators.redraw_weights(self._founder(np.random.default_rng(shape)), rng)
                )
        return State(founders)

    def _founder(self, rng: Rng) -> Genome:
        """Drawn again, ever smaller, until it has few enough weights."""
        for scale in FOUNDER_SCALES:
            founder = self.problem.founder(rng, self.settings.hidden, scale)
            if len(founder.weights) <= self._max_weights:
                return founder
        raise InputError(
            f"the smallest net for this problem has {len(founder.weights)} weights, which is over "
            "max_weights; raise it" + ", or set smaller hidden layers" * bool(self.settings.hidden)
        )

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        seed = new_seed(rng)  # rivals meet the same members, so luck does not tell them apart
        return [Job(genome, seed, generation) for genome in state.genomes]

    def evaluate(self, job: Job) -> Result:
        genome = job.genome
        if self.settings.inheritance == "lamarckian":
            genome = self._meta_trained(job)
        return Result(np.array([self.problem.validate(genome)]), genome)

    def _meta_trained(self, job: Job) -> Genome:
        genome, usual, settings = job.genome, self.problem.meta_training, self.settings
        # The pace falls without regard to the run's length, so a run can be extended exactly.
        pace = 1 / (1 + SLOWING * job.generation / usual.generations)
        rate = usual.rate * pace
        # Founders are many and briefly trained, so that every generation costs about the same.
        share = settings.lifetime * settings.population / self._size(job.generation)
        schedule = Schedule(
            steps=self.problem.settings.steps,
            batches=max(1, round(usual.batches * share)),
            episodes=usual.episodes,
            weight_rate=rate,
            slope_rate=rate * SLOPE_RATE * settings.evolve_slopes,
            step_size_rate=pace * usual.step_size_rate * settings.evolve_step_sizes,
            lamarck=LAMARCK * pace,
            unadapted=usual.unadapted,
            reach=usual.reach,
        )
        rng = RandomStream.TRAINING.rng(job.seed)
        episodes = self.problem.episodes(genome, rng)
        genes, sizes = meta_train(
            episodes, genome.net, genome.genes, genome.plasticity, schedule, rng
        )
        step_sizes = genome.step_sizes.copy()
        step_sizes[genome.plasticity.links.genes] = sizes
        return replace(genome.with_genes(genes), step_sizes=step_sizes)

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        ranked = sorted(results, key=lambda r: r.losses[0] * len(r.genome.weights) ** PARSIMONY)
        sound = [result.genome for result in ranked if np.isfinite(result.losses[0])]
        offspring = []
        for index in range(self._size(jobs[0].generation + 1)):
            parent = sound[index // 2 % len(sound)]
            child = self._mutant(parent, rng) if index % 2 else parent
            if self.settings.inheritance == "none":
                child = operators.redraw_weights(child, rng)
            offspring.append(child)
        best = min(results, key=lambda result: result.losses[0])
        return Verdict(State(offspring), best.genome, float(best.losses[0]))

    def _mutant(self, genome: Genome, rng: Rng) -> Genome:
        settings = self.settings
        growth = [mutations.add_neuron] * 2 + [mutations.connect, mutations.prune]
        choices = [
            mutations.renormalise,
            *[mutations.change_prior] * 2 * (genome.pull > 0),
            *[mutations.change_slopes] * settings.evolve_slopes,
            *[mutations.change_step_sizes, mutations.change_plasticity]
            * settings.evolve_step_sizes,
            *growth * settings.evolve_topology,
        ]
        mutant = choices[rng.integers(len(choices))](genome, rng)
        if settings.inheritance == "darwinian":
            mutant = operators.jolt_weights(mutant, rng, rng.lognormal(np.log(JOLT), 1.0))
        fits = len(mutant.weights) <= self._max_weights and len(mutant.slopes) <= MAX_NEURONS
        return mutant if fits and mutant.step_sizes.any() else genome
