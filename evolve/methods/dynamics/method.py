"""A generation plays real episodes, trains two offspring on all so far, and keeps the one that
really does better. Where that comes to nothing, the search goes on with `cma`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
from pydantic import Field

from evolve.errors import InputError
from evolve.methods.base import Job, Method, Result, State, Verdict, new_seed
from evolve.methods.cma import Cma, CmaSettings
from evolve.methods.dynamics import exploring, fitting
from evolve.methods.dynamics.founders import Nets, founders
from evolve.methods.dynamics.tuning import Tuning
from evolve.methods.operators import Rng
from evolve.net.genome import Genome
from evolve.pages.page import as_text
from evolve.problems.base import Problem
from evolve.problems.gym.episodes import Episode, Unit, kernel_act, record
from evolve.problems.gym.family import FAILED, GymProblem
from evolve.problems.gym.findings import returns
from evolve.problems.gym.transitions import Transitions
from evolve.seeds import RandomStream
from evolve.shapes import Array

GENERATIONS, OFFSPRING = 8, 2
PLAYED, AT_RANDOM = 0.925, 0.07  # of `env_steps`: in all, since episodes run over, and at first
LONG = 250, 1_000  # between these, a time limit raises `env_steps` in proportion
TUNING_STEPS = 3_000_000  # if the dynamics fall short
HEAT = 0.25  # the share of the validation episodes that choose between the offspring
SLOWING = 0.7  # Adam's rates fall as 1 / (1 + SLOWING · generation)
MOST_KEPT = 400_000  # transitions
WIDEST = 48  # observations and actions: wider nets are over the limits of a genome
# Imagined returns may miss the real ones by this share of their σ, plus this share of their mean.
MISS = 0.5, 0.1
WORTHWHILE = 0.1  # of the returns' σ: a smaller gain is none


class DynamicsSettings(CmaSettings):
    probe: float = Field(0.3, ge=0, le=1)  # of half an action's range
    env_steps: int = Field(200_000, ge=10_000, le=2_000_000)  # to train and validate on
    lifetime: float = Field(1.0, gt=0, le=100)  # scales the batches in a generation


class DynamicsMethod(Method):
    """A state holds the latest nets, the best ones and the transitions. Once it has a note, which
    says why, it is `cma`'s, with the policy that is being tuned, if any."""

    Settings = DynamicsSettings
    settings: DynamicsSettings
    problem: GymProblem
    generations = 0

    def __init__(self, problem: Problem, settings: DynamicsSettings) -> None:
        if not (isinstance(problem, GymProblem) and problem.learns_from):
            raise InputError("the method dynamics needs a Gymnasium env with Box actions")
        super().__init__(problem, settings)
        self._cma = Cma(problem, settings)
        stretch = float(np.clip(problem.time_limit, *LONG) / LONG[0])
        steps = stretch * settings.env_steps
        self._steps, self._random_steps = round(PLAYED * steps), round(AT_RANDOM * steps)

    def start(self, rng: Rng) -> State:
        if obstacle := _obstacle(self.problem):
            note = f"{obstacle}, so no dynamics are learnt: cma searches for a fixed policy."
            return self._by_cma(State([], {}, self._cma.generations, [note]), [], 0, rng)
        return State([], {"best": np.array(np.inf), "validated": np.array(0)}, GENERATIONS)

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        if state.notes:
            since = int(state.arrays["since"])
            return self._search(state.genomes).ask(state, generation - since, rng)
        problem, own = self.problem, self.settings
        if state.genomes:
            nets, table = Nets(*state.genomes[:3]), _table(state.arrays)
            first = table.only(slice(self._random_steps))
            steps = self._allowance(state, generation)
            new = exploring.on_policy(problem, nets.policy, first, steps, rng)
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

    def _allowance(self, state: State, generation: int) -> int:
        """An equal share of the env steps that are left, if every validation were to last."""
        validation = len(self.problem.validation_seeds()) * self.problem.time_limit
        left = self._steps - len(state.arrays["steps"]) - state.arrays["validated"] - validation
        share = left / max(GENERATIONS - generation, 1) - (1 + HEAT) * validation
        return round(max(float(share), self._random_steps / 2))

    def evaluate(self, job: Job) -> Result:
        """An offspring's loss is minus its imagined return on the first plants."""
        if not job.data:
            return self._cma.evaluate(job)
        nets, table, limit = Nets(job.genome, *job.twins), _table(job.data), self.problem.time_limit
        pace, rng = 1 / (1 + SLOWING * job.generation), RandomStream.TRAINING.rng(job.seed)
        nets = fitting.trained(nets, table, limit, self.settings.lifetime, pace, rng)
        plants = table.only(slice(table.spans[: fitting.IMAGINED][-1, 1]))
        loss = -fitting.compared(nets, table, plants, limit, rng)[1].mean()
        return Result(np.array([loss]), nets.policy, nets[1:])

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        if state.notes:
            verdict = self._search(state.genomes).tell(state, jobs, results, rng)
            following = replace(state, arrays={**state.arrays, **verdict.state.arrays})
            done = int(state.arrays["since"]) + jobs[0].generation + 1
            if done == state.planned - self._cma.generations:
                following = self._by_cma(state, [], done, rng)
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
        validated = sum(len(each.rewards) for part in (*heats, others) for each in part)
        arrays["validated"] = arrays["validated"] + validated
        if score < arrays["best"]:
            best, real = nets, Transitions.of(played)
            arrays["compared"] = fitting.compared(nets, table, real, self.problem.time_limit, rng)
            arrays |= {"best": np.array(score), "returns": returns(played)}
            arrays["length"] = np.array(len(real.steps) / len(played))
        following = replace(state, genomes=[*nets, *best], arrays=arrays)
        if jobs[0].generation + 1 == GENERATIONS and (why := self._shortfall(following)):
            following = self._on_real_episodes(following, why, rng)
        return Verdict(following, nets.policy, score)

    def _shortfall(self, state: State) -> str:
        """Why the best policy may not be the best that there is, if so."""
        if state.arrays["best"] == np.inf:
            return "The env fails under every policy that was trained on the learnt dynamics"
        real, imagined = state.arrays["compared"]
        allowed = MISS[0] * imagined.std() + MISS[1] * abs(imagined.mean())
        if not abs(np.mean(real - imagined)) <= allowed:
            promised, earned = as_text(imagined.mean()), as_text(real.mean())
            return f"The learnt dynamics predict a return of {promised}, and it is {earned}"
        # Dynamics that are right may yet show no way to a reward that was never reached.
        policy, returned = state.genomes[3], state.arrays["returns"]
        idle = replace(policy, weights=np.zeros_like(policy.weights))
        played = self._played(idle, self.problem.validation_seeds())
        if played and np.mean(returned - returns(played)) <= WORTHWHILE * returned.std():
            return "The policy from the learnt dynamics does no better than a constant action"
        return ""

    def _on_real_episodes(self, state: State, why: str, rng: Rng) -> State:
        policies, planned = state.genomes[3:4], GENERATIONS + self._cma.generations
        if policies:
            episodes = self._search(policies).population * self.problem.episodes_each
            planned += ceil(TUNING_STEPS / (episodes * state.arrays["length"]))
        note = (
            f"{why}. So after generation {GENERATIONS} the search goes on with cma on real "
            "episodes: it tunes the best policy so far, and then looks for a fixed one. The best "
            "of all wins."
        )
        return self._by_cma(State([], {}, planned, [note]), policies, GENERATIONS, rng)

    def _by_cma(self, state: State, policies: Sequence[Genome], since: int, rng: Rng) -> State:
        arrays = {**self._search(policies).start(rng).arrays, "since": np.array(since)}
        return replace(state, genomes=policies, arrays=arrays)

    def _search(self, policies: Sequence[Genome]) -> Cma:
        return Tuning(self.problem, self.settings, policies[0]) if policies else self._cma

    def _played(self, policy: Genome, seeds: Sequence[int]) -> list[Episode]:
        """None, if any fails."""
        problem = self.problem
        adapter, act = problem.adapter(policy), kernel_act(policy, len(problem.inputs))
        try:
            with problem.env() as env:
                return [
                    record(env, problem.actions, Unit(policy.genes, adapter, act), s) for s in seeds
                ]
        except Exception as error:
            problem.note_failure(FAILED, error)
            return []


def _obstacle(problem: GymProblem) -> str:
    if problem.ignores_seeds:
        return "The env is the same for every seed"
    if not len(problem.moving):
        return "No observation moves within an episode"
    wide = len(problem.inputs + problem.outputs) > WIDEST
    return f"The env has over {WIDEST} observations and actions" if wide else ""


def _loss(episodes: Sequence[Episode]) -> float:
    return -float(returns(episodes).mean()) if episodes else np.inf


def _table(arrays: Mapping[str, Array]) -> Transitions:
    return Transitions(*(arrays[name] for name in Transitions._fields))


def _bounded(table: Transitions, first: int) -> Transitions:
    """The episodes that start among the `first` rows, and the latest ones."""
    start = np.arange(len(table.steps)) - table.steps
    return table.only((start < first) | (start >= len(start) - MOST_KEPT))
