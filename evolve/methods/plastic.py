"""`plastic`: evolve nets for how well they learn a member of the family from a few samples.

In each generation every net is meta-trained on thousands of episodes, and passes on what it learnt
(`evolve.adapt.meta_training`). The better half, judged on validation members, each leave a copy and
a mutant. Many founders of different shapes narrow to a small population.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from pydantic import Field

from evolve.adapt.meta_training import Training, meta_train
from evolve.errors import InputError
from evolve.methods import mutations, operators
from evolve.methods.archive import Archive, Entry
from evolve.methods.base import Inheritance, Job, Method, Result, State, Verdict, new_seed
from evolve.methods.operators import Rng
from evolve.net.genome import MAX_NEURONS, MAX_WEIGHTS, Genome
from evolve.options import Hidden, Options
from evolve.problems.base import Family, Problem
from evolve.seeds import RandomStream

FOUNDERS = 4  # times the population
FOUNDER_SCALES = [0.9**k for k in range(40)]  # at the last, no hidden neuron is left
LAMARCK = 0.02  # c of equation 2 in Hüsken and Sendhoff, at the start
THINNING = 0.75  # the share of founders that each generation keeps: the usual size after five
SLOWING = 5  # rates fall sixfold over a default run
JOLT = 0.02  # the median σ of a Darwinian mutant's weights: the papers' own
WEIGHTS, WEIGHTS_PER_COLUMN = 5_000, 60  # weights; no founder has more
SLOPE_RATE = 0.3  # beside 1 for the weights
# Beside a solve, plastic weights take longer to pay. So many generations keep nets of both kinds.
PROTECTED = 10
SIMPLE_FOUNDERS = 8  # times the population
CLIP = 10.0  # with linear contexts, a lower one would give up on the units that differ most


class PlasticSettings(Options):
    inheritance: Inheritance = "lamarckian"
    population: int = Field(4, ge=1, le=1_000)
    hidden: Hidden | None = None  # every founder's layers; by default each has its own
    max_weights: int | None = Field(None, ge=10, le=MAX_WEIGHTS)  # nets do not grow past this
    evolve_topology: bool = True
    evolve_slopes: bool = True
    evolve_step_sizes: bool = True
    lifetime: float = Field(1.0, gt=0, le=100)  # times the problem's own number of episodes


@dataclass(frozen=True, eq=False)
class Fitting(Job):
    """To fit the simple founder of this seed, which takes the place of the job's net."""


class Plastic(Method):
    Settings = PlasticSettings
    trains_linear_contexts = True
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
        if not problem.settings.steps:
            raise InputError("steps = 0 leaves plastic no inner loop to train for")
        super().__init__(problem, settings)
        self.generations = problem.meta_training.generations
        usual = min(
            WEIGHTS + WEIGHTS_PER_COLUMN * (len(problem.inputs) + len(problem.outputs)), MAX_WEIGHTS
        )
        self._max_weights = settings.max_weights or usual
        self._stride = 1 + len(problem.folds)  # a state has each net followed by its twins
        free = settings.evolve_topology and not settings.hidden and settings.population > 1
        self._averaging = (
            problem.averaging if free and settings.inheritance == "lamarckian" else None
        )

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
        twinned = [net for founder in founders for net in [founder] * self._stride]
        return State(twinned, {"lineages": np.arange(len(founders))} if self._averaging else {})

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
        nets = self._grouped(state)[: self._size(generation)]
        jobs = [Job(net, seed, generation, twins=twins) for net, *twins in nets]
        if self._averaging and generation == 0:
            count = ceil(
                SIMPLE_FOUNDERS * self.settings.population * min(self.settings.lifetime, 1)
            )
            jobs += [Fitting(nets[0][0], new_seed(rng), 0) for _ in range(count)]
        return jobs

    def _grouped(self, state: State) -> list[Sequence[Genome]]:
        starts = range(0, len(state.genomes), self._stride)
        return [state.genomes[start : start + self._stride] for start in starts]

    def evaluate(self, job: Job) -> Result:
        nets = [job.genome, *job.twins]
        if self._averaging and isinstance(job, Fitting):
            nets = self._averaging.simple_founder(job.seed)
        elif self.settings.inheritance == "lamarckian":
            pairs = zip([self.problem, *self.problem.folds], nets, strict=True)
            nets = [self._meta_trained(family, net, job) for family, net in pairs]
        return Result(np.array([self.problem.cross_validate(nets)]), nets[0], nets[1:])

    def _meta_trained(self, family: Family, genome: Genome, job: Job) -> Genome:
        usual, settings, linear = family.meta_training, self.settings, genome.linear_contexts > 0
        # The pace falls without regard to the run's length, so a run can be extended exactly.
        pace = 1 / (1 + SLOWING * job.generation / usual.generations)
        rate = usual.rate * pace
        # Founders are many and briefly trained, so that every generation costs about the same.
        share = settings.lifetime * settings.population / self._size(job.generation)
        share /= usual.inner_loop_cost if linear and genome.step_sizes.any() else 1
        training = Training(
            steps=self.problem.settings.steps,
            batches=max(1, round(usual.batches * share)),
            episodes=usual.episodes,
            weight_rate=rate,
            slope_rate=rate * SLOPE_RATE * settings.evolve_slopes,
            step_size_rate=pace * usual.step_size_rate * settings.evolve_step_sizes,
            lamarck=LAMARCK * pace,
            unadapted=0.0 if linear else usual.unadapted,  # some of their support sets are empty
            reach=usual.reach,
            clip=CLIP if linear else usual.clip,
        )
        rng = RandomStream.TRAINING.rng(job.seed)
        episodes = family.episodes(genome, rng)
        genes, sizes = meta_train(
            episodes, genome.net, genome.genes, genome.plasticity, training, rng
        )
        step_sizes = genome.step_sizes.copy()
        step_sizes[genome.plasticity.links.genes] = sizes
        return replace(genome.with_genes(genes), step_sizes=step_sizes)

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        generation = jobs[0].generation
        lineages = [*state.arrays.get("lineages", ()), *range(self._size(generation), len(jobs))]
        entries = [
            Entry([result.genome, *result.twins], float(result.losses[0]), lineage)
            for result, lineage in zip(
                results, lineages if self._averaging else range(len(jobs)), strict=True
            )
        ]
        # Simple founders are fitted already, and would crowd out nets that are yet to be trained.
        ranked = sorted(entries[: self._size(generation)], key=lambda entry: entry.fitness)
        sound = [entry for entry in ranked if entry.loss < np.inf] or ranked
        if generation < PROTECTED and not self._averaging:
            others = [entry for entry in sound if entry.is_plastic != sound[0].is_plastic]
            sound = sound[:1] + others[:1] + [e for e in sound[1:] if e not in others[:1]]
        parents = [sound[index // 2 % len(sound)] for index in range(self._size(generation + 1))]
        offspring = []
        for index, parent in enumerate(parents):
            # Twins get the same draws, and so the same mutation.
            rngs = [rng, *(deepcopy(rng) for _ in parent.nets[1:])]
            for net, own in zip(parent.nets, rngs, strict=True):
                child = self._mutant(net, own) if index % 2 else net
                forgets = self.settings.inheritance == "none"
                offspring.append(operators.redraw_weights(child, own) if forgets else child)
        if not self._averaging:
            best = min(entries, key=lambda entry: entry.loss)
            return Verdict(State(offspring), best.nets[0], best.loss, twins=best.nets[1:])

        archive = Archive(self.problem, self._averaging, self._max_weights)
        kept = archive.updated(archive.read(self._grouped(state), state.arrays) + entries)
        nets, score = archive.champion(kept, generation)
        arrays = {
            "lineages": np.array([parent.lineage for parent in parents]),
            **archive.arrays(kept),
        }
        following = State(offspring + [net for entry in kept for net in entry.nets], arrays)
        return Verdict(following, nets[0], score, twins=nets[1:])

    def _mutant(self, genome: Genome, rng: Rng) -> Genome:
        plastic = bool(genome.step_sizes.any())
        settings = self.settings
        growth = [mutations.add_neuron] * 2 + [mutations.connect, mutations.prune]
        choices = [
            mutations.renormalise,
            *[mutations.change_prior] * 2 * (genome.pull > 0),
            *[mutations.change_slopes] * settings.evolve_slopes,
            *[mutations.change_step_sizes, mutations.change_plasticity]
            * (settings.evolve_step_sizes and plastic),
            *growth * settings.evolve_topology,
        ]
        mutant = choices[rng.integers(len(choices))](genome, rng)
        if settings.inheritance == "darwinian":
            mutant = operators.jolt_weights(mutant, rng, rng.lognormal(np.log(JOLT), 1.0))
        fits = len(mutant.weights) <= self._max_weights and len(mutant.slopes) <= MAX_NEURONS
        solves = genome.linear_contexts and not self.problem.keeps_plastic_weights
        return mutant if fits and (solves or mutant.step_sizes.any()) else genome
