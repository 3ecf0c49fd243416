"""A generation plays real episodes, trains two offspring on all so far, and keeps the one that
really does better. Where that comes to nothing, the search goes on with `cma`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from evolve.errors import InputError
from evolve.export.onnx_file import Card
from evolve.methods.base import Job, Method, Result, State, Verdict, new_seed
from evolve.methods.cma import Cma, CmaSettings
from evolve.methods.dynamics import exploring, fitting
from evolve.methods.dynamics.founders import Nets, founders
from evolve.methods.operators import Rng
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.pages.page import as_text
from evolve.problems.base import Problem
from evolve.problems.gym.episodes import Episode, Unit
from evolve.problems.gym.family import FAILED, GymProblem
from evolve.problems.gym.findings import pays, returns
from evolve.problems.gym.transitions import Transitions
from evolve.seeds import RandomStream
from evolve.shapes import Array

GENERATIONS, OFFSPRING = 8, 2
STEPS, RANDOM_STEPS = 185_000, 14_000  # of the env: in all, and for the first generation
LONGEST = 250  # a longer time limit raises both in proportion
HEAT = 0.25  # the share of the validation episodes that choose between the offspring
SLOWING = 0.7  # Adam's rates fall as 1 / (1 + SLOWING · generation)
MOST_KEPT = 400_000  # transitions
WIDEST = 48  # observations and actions: wider nets are over the limits of a genome
# Imagined returns may miss the real ones by this share of their σ, plus this share of their mean.
MISS = 0.5, 0.1
WORTHWHILE = 0.1  # of the returns' σ: a gain that counts, even if so few episodes cannot prove it


class DynamicsSettings(CmaSettings):
    probe: float = Field(0.3, ge=0, le=1)  # of half an action's range
    lifetime: float = Field(1.0, gt=0, le=100)  # scales the batches in a generation


class DynamicsMethod(Method):
    """A state holds the latest nets, the best ones and the transitions. Once it has a note, which
    says why, it is `cma`'s."""

    Settings = DynamicsSettings
    settings: DynamicsSettings
    problem: GymProblem
    generations = 0

    def __init__(self, problem: Problem, settings: DynamicsSettings) -> None:
        if not (isinstance(problem, GymProblem) and problem.learns_from):
            raise InputError("the method dynamics needs a Gymnasium env with Box actions")
        super().__init__(problem, settings)
        self._cma = Cma(problem, settings)
        stretch = max(1.0, problem.time_limit / LONGEST)
        validation = len(problem.validation_seeds()) * problem.time_limit
        left = stretch * (STEPS - RANDOM_STEPS) - validation * (1 + GENERATIONS * (1 + HEAT))
        self._random_steps = round(stretch * RANDOM_STEPS)
        self._steps = round(max(left / (GENERATIONS - 1), self._random_steps / 2))

    def start(self, rng: Rng) -> State:
        problem = self.problem
        if problem.ignores_seeds:
            return self._given_up("the env is the same for every seed", 0, rng)
        if not len(problem.moving):
            return self._given_up("no observation moves within an episode", 0, rng)
        if len(problem.inputs + problem.outputs) > WIDEST:
            return self._given_up(f"it has over {WIDEST} observations and actions", 0, rng)
        return State([], {"best": np.array(np.inf)}, GENERATIONS)

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        if state.notes:
            return self._cma.ask(state, generation - int(state.arrays["since"]), rng)
        problem, own = self.problem, self.settings
        if state.genomes:
            nets, table = Nets(*state.genomes[:3]), _table(state.arrays)
            first = table.only(slice(self._random_steps))
            new = exploring.on_policy(problem, self._model(nets.policy), first, self._steps, rng)
            table = _bounded(Transitions.joined([table, new]), self._random_steps)
            parents = [nets] * OFFSPRING
        else:
            table = exploring.at_random(problem, self._random_steps, rng)
            found = partial(founders, table, problem.scaling, problem.moving, own.hidden, own.probe)
            parents = [found(rng) for _ in range(OFFSPRING)]
        return [
            Job(nets.policy, new_seed(rng), generation, twins=nets[1:], data=table._asdict())
            for nets in parents
        ]

    def evaluate(self, job: Job) -> Result:
        """An offspring's loss is minus its imagined return on the first plants."""
        if not job.data:
            return self._cma.evaluate(job)
        table, limit, rng = (
            _table(job.data),
            self.problem.time_limit,
            RandomStream.TRAINING.rng(job.seed),
        )
        pace = 1 / (1 + SLOWING * job.generation)
        nets = fitting.trained(
            Nets(job.genome, *job.twins), table, limit, self.settings.lifetime, pace, rng
        )
        plants = table.only(slice(table.spans[: fitting.IMAGINED][-1, 1]))
        loss = -fitting.imagined(nets, table, plants, limit, rng).mean()
        return Result(np.array([loss]), nets.policy, nets[1:])

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        if state.notes:
            verdict = self._cma.tell(state, jobs, results, rng)
            following = replace(state, arrays={**state.arrays, **verdict.state.arrays})
            return Verdict(following, verdict.champion, verdict.score)
        seeds = self.problem.validation_seeds()
        heat, rest = np.split(np.array(seeds), [round(HEAT * len(seeds))])
        offspring = [Nets(r.genome, *r.twins) for r in results if r.losses[0] < np.inf]
        heats = [self._played(nets.policy, heat.tolist()) for nets in offspring]
        chosen = int(np.argmin([*map(_loss, heats)]))
        nets, others = offspring[chosen], self._played(offspring[chosen].policy, rest.tolist())
        played = heats[chosen] + others if heats[chosen] and others else []
        table, score, best = _table(jobs[0].data), _loss(played), state.genomes[3:]
        arrays = {**state.arrays, **jobs[0].data}
        if score < arrays["best"]:
            best, imagined = (
                nets,
                fitting.imagined(nets, table, Transitions.of(played), self.problem.time_limit, rng),
            )
            arrays |= {"best": np.array(score), "returns": np.array([returns(played), imagined])}
        following = replace(state, genomes=[*nets, *best], arrays=arrays)
        if jobs[0].generation + 1 == GENERATIONS and (why := self._shortfall(following)):
            following = self._given_up(why, GENERATIONS, rng)
        return Verdict(following, nets.policy, score)

    def _shortfall(self, state: State) -> str:
        """Why the best policy is not to be trusted as the best that there is, if so."""
        if state.arrays["best"] == np.inf:
            return "the env fails under each policy that was trained on them"
        real, imagined = state.arrays["returns"]
        if not abs(np.mean(real - imagined)) <= MISS[0] * imagined.std() + MISS[1] * abs(
            imagined.mean()
        ):
            promised, earned = as_text(imagined.mean()), as_text(real.mean())
            return f"they promise a return of {promised}, and it is {earned}"
        unadapted = self._played(state.genomes[3], self.problem.validation_seeds(), adapts=False)
        others = returns(unadapted) if unadapted else real - np.inf
        if np.mean(real - others) <= WORTHWHILE * real.std() and not pays(real, others):
            return "adapting to them gains nothing"
        return ""

    def _given_up(self, why: str, generation: int, rng: Rng) -> State:
        arrays = {**self._cma.start(rng).arrays, "since": np.array(generation)}
        note = (
            f"Learnt dynamics are of no use here: {why}. From generation {generation + 1} on, the "
            "search was by cma on real episodes, for a fixed policy."
        )
        return State([], arrays, generation + self._cma.generations, [note])

    def _model(self, policy: Genome) -> Model:
        problem = self.problem
        card = Card(
            problem=problem.kind,
            inputs=problem.inputs,
            outputs=problem.outputs,
            learns_from="transitions",
        )
        return Model.from_genome(policy, card)

    def _played(self, policy: Genome, seeds: Sequence[int], adapts: bool = True) -> list[Episode]:
        """None, if any fails."""
        try:
            model = self._model(policy)
            return self.problem.episodes(partial(Unit, model, adapts, model.predict), seeds)
        except Exception as error:
            self.problem.note_failure(FAILED, error)
            return []


def _loss(episodes: Sequence[Episode]) -> float:
    return -float(returns(episodes).mean()) if episodes else np.inf


def _table(arrays: Mapping[str, Array]) -> Transitions:
    return Transitions(*(arrays[name] for name in Transitions._fields))


def _bounded(table: Transitions, first: int) -> Transitions:
    """The episodes that start among the `first` rows, and the latest ones."""
    start = np.arange(len(table.steps)) - table.steps
    return table.only((start < first) | (start >= len(start) - MOST_KEPT))
