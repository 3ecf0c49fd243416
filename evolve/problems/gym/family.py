"""An env as a problem. The loss is minus the mean return."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from threading import Lock
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field

import lander_env  # noqa: F401  (registers its envs)
from evolve.adapt.adapter import Adapter
from evolve.adapt.transitions import TransitionAdapter
from evolve.errors import InputError, describe
from evolve.export.onnx_file import Card
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.options import EnvArguments, Options, pick
from evolve.pages.page import Page
from evolve.problems.base import Problem, SearchDefaults
from evolve.problems.gym import envs, findings
from evolve.problems.gym.episodes import Episode, Policy, Unit, kernel_act, record, steps
from evolve.seeds import RandomStream
from evolve.shapes import Array

STEPS = 4_000_000  # of the env in a default run, if every episode lasted to its time limit
POPULATION, LEAST_GENERATIONS = 24, 10
EPISODES = 4  # in an evaluation, where they differ
VALIDATION_EPISODES = 10  # for each of an evaluation
TEST_EPISODES = 100, 500  # the least, and the most that an adaptive policy gets
TEST_STEPS = 100_000  # with and without adaptation together
FAILING = 0.02  # the share of test episodes on which the env may fail
ALIKE = "The env ignores its seed, so every test episode is the same one."
UNBOUNDED = (
    "An action has no bounds, so it is taken to be of order 1. If it is not, give it bounds."
)
FAILED = "Nets failed in validation"

# Instances of an env may share one simulator, so a process never has two of them at work.
_SIMULATOR = Lock()


class GymSettings(Options):
    episodes: int | None = Field(None, ge=1, le=1_000)  # in an evaluation; 4, or 1 if all are alike
    max_episode_steps: int | None = Field(None, ge=1, le=1_000_000)  # by default the env's own
    env: EnvArguments | None = None


class GymProblem(Problem):
    """A Box action is the net's output. For a Discrete one, the net scores each choice."""

    Settings = GymSettings
    nets_per_job = 1  # so that an env that fails takes only one net with it
    releases_gil = False

    @classmethod
    def usual_method(cls, settings: Mapping[str, Any]) -> str:
        checked = pick(GymSettings, settings).model_dump()
        with closing(envs.make(settings["problem"], checked)) as env:
            return "cma" if isinstance(env.action_space, Discrete) else "dynamics"

    def __init__(self, name: str, settings: GymSettings) -> None:
        super().__init__(name, settings)
        with closing(envs.make(name, settings.model_dump())) as env:
            self._spec, self._dt = envs.portable_spec(env, settings.env), envs.period(env)
            self.actions = envs.checked_actions(name, env.action_space)
            width = envs.checked_width(name, env.observation_space)
            longest = self._spec.max_episode_steps
            if longest is None:
                raise InputError(
                    f"{name} has no time limit, so an episode might never end; "
                    "give it one with --set max_episode_steps=N"
                )
            observations, self.moving = envs.explore(name, env, width)
            self.scaling, self.time_limit = envs.scaling_for(observations, self.actions), longest
            self.ignores_seeds = exact = envs.ignores_seeds(env)
        self.inputs = tuple(f"observation{i}" for i in range(width))
        if isinstance(self.actions, Discrete):
            self.outputs = tuple(f"score{self.actions.start + i}" for i in range(self.actions.n))
        else:
            self.outputs = tuple(f"action{i}" for i in range(self.actions.low.size))
            self.learns_from = "transitions"
            self.notes += [UNBOUNDED] * (not self.scaling.bounded)
        self.limits = np.array(self.scaling.limits, self.scaling.dtype).T
        self.episodes_each = settings.episodes or (1 if exact else EPISODES)
        evaluations = max(STEPS // (self.episodes_each * longest), LEAST_GENERATIONS * POPULATION)
        self.search_defaults = SearchDefaults(
            evaluations,
            POPULATION,
            spread=2.0,
            patience=100 if exact else 40,
            weight_limit=3.0,
            validate_every=None if exact else 5,
        )

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self.scaling.layered((8,) if hidden is None else hidden, rng)

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        seeds = seeds_of(RandomStream.TRAINING, seed, self.episodes_each)
        return np.array([-self._mean_return(template, genes, seeds) for genes in population])

    def validate(self, genome: Genome) -> float:
        try:
            return -self._mean_return(genome, genome.genes, self.validation_seeds())
        except Exception as error:  # this net cannot win, but the search can go on
            self.note_failure(FAILED, error)
            return np.inf

    def adapter(self, policy: Genome) -> Adapter:
        card = Card(problem=self.kind, inputs=self.inputs, outputs=self.outputs, learns_from=None)
        return TransitionAdapter(policy, card)

    def validation_seeds(self) -> list[int]:
        return seeds_of(RandomStream.VALIDATION, 0, VALIDATION_EPISODES * self.episodes_each)

    def note_failure(self, what: str, error: Exception) -> None:
        if not any(note.startswith(what) for note in self.notes):
            self.notes.append(f"{what}: {describe(error)}")

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        return {"dt": self._dt, "fixed": bool(self.learns_from and not winner.dynamics)}

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        def act(genes: Array, x: Array) -> Array:
            y: Array = model.runtime.predict(x[None], model.runtime.bind(genes))[0]
            # A file of format 1 has no limits of its own.
            return y.clip(*self.limits) if len(self.limits) else y

        adaptive = bool(model.genome.dynamics)
        count = int(np.clip(TEST_STEPS // (2 * self.time_limit), *TEST_EPISODES))
        seeds = seeds_of(RandomStream.TEST, seed, count if adaptive else TEST_EPISODES[0])
        adapters = [model.adapter, None] if adaptive else [None]
        by_seed = self._played([partial(Unit, model.genome.genes, a, act) for a in adapters], seeds)
        played = list(zip(*by_seed.values(), strict=True))
        self._tested = list(by_seed), played
        scores = findings.scores(model, *played)
        if self.ignores_seeds and not np.ptp(findings.returns(played[0])):
            scores["episodes"] = 1
            self.notes += [ALIKE] * (ALIKE not in self.notes)
        return scores

    def report(self, page: Page, model: Model) -> None:
        if model.genome.dynamics:
            seeds, played = self._tested
            findings.add_findings(page, model, seeds, *played)
        else:
            super().report(page, model)

    @contextmanager
    def env(self) -> Iterator[gymnasium.Env[Any, Any]]:
        """A new one, which no earlier net has touched."""
        with _SIMULATOR, gymnasium.make(self._spec) as env:
            yield env

    def _mean_return(self, genome: Genome, genes: Array, seeds: Sequence[int]) -> float:
        act, total = kernel_act(genome, len(self.inputs)), 0.0
        adapter = self.adapter(genome) if genome.dynamics else None
        with self.env() as env:
            for seed in seeds:
                policy = Unit(genes, adapter, act) if adapter else partial(act, genes)
                total += sum(step[1] for step in steps(env, self.actions, policy, seed))
        return total / len(seeds)

    def _played(
        self, policies: Sequence[Callable[[], Policy]], seeds: Sequence[int]
    ) -> dict[int, list[Episode]]:
        """An episode of each policy, by seed. A few seeds on which the env fails are left out."""
        played, failures = {}, 0
        with self.env() as env:
            for seed in seeds:
                try:
                    played[seed] = [record(env, self.actions, new(), seed) for new in policies]
                except Exception as error:
                    self.note_failure("Test episodes failed, and are not counted", error)
                    failures += 1
                    if failures > FAILING * len(seeds):
                        raise
        return played


def seeds_of(stream: RandomStream, seed: int, count: int) -> list[int]:
    """Of 31 bits, which any env takes. No two streams share one."""
    return list(map(int, stream.rng(seed).integers(2**29, size=count) * len(RandomStream) + stream))
