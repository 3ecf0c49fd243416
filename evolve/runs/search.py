"""The one generation loop."""

import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from evolve.errors import RunError, describe
from evolve.methods.base import Job, Method, Result, State
from evolve.net.genome import Genome
from evolve.seeds import RandomStream
from evolve.shapes import Array

COLUMNS = ("generation", "evaluations", "best", "score", "lowest", "median", "weights")
MAX_CAUSES = 20

Attempt = tuple[Result, str | None]
JobMap = Callable[[list[Job]], Iterable[Attempt]]


@dataclass(frozen=True)
class Budget:
    """With no limit, a search is as long as its state plans."""

    generations: float = np.inf
    seconds: float = np.inf


@dataclass(eq=False)
class Search:
    """One seed's search so far: exactly what a checkpoint holds."""

    seed: int
    state: State
    generation: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    winner: Genome | None = None
    twins: Sequence[Genome] = ()  # the winner's
    best: float = np.inf  # the winner's score
    columns: tuple[str, ...] = COLUMNS
    log: "array[float]" = field(default_factory=lambda: array("d"))  # a row per generation
    failures: Counter[str] = field(default_factory=Counter)  # nets lost, by cause

    @classmethod
    def start(cls, method: Method, seed: int) -> Self:
        return cls(seed, method.start(RandomStream.SEARCH.rng(seed, 0)))

    @property
    def history(self) -> dict[str, Array]:
        """`best` is the winner's score so far and `score` that of the generation's champion, which
        has `weights` weights; `lowest` and `median` are of the losses in the generation."""
        table = np.array(self.log).reshape(-1, len(self.columns))
        return dict(zip(self.columns, table.T, strict=True))

    def spent(self, budget: Budget) -> float:
        """The share of `budget` that is used up."""
        generations = self.state.planned if budget == Budget() else budget.generations
        return min(1.0, max(self.generation / generations, self.seconds / budget.seconds))


def attempt(method: Method, job: Job) -> Attempt:
    """A job's result, with a loss of inf for each net that failed, and the cause of any failure."""
    try:
        result = method.evaluate(job)
    except Exception as error:
        return Result(np.full(job.size, np.inf), job.genome), describe(error)
    sound = np.isfinite(result.losses)
    if sound.all():
        return result, None
    return Result(np.where(sound, result.losses, np.inf), result.genome), "the loss was NaN or inf"


def step(method: Method, search: Search, run_jobs: JobMap | None = None) -> None:
    """Advance `search` by a generation, or raise and leave it as it was."""
    started, rng = time.perf_counter(), RandomStream.SEARCH.rng(search.seed, search.generation + 1)
    jobs = method.ask(search.state, search.generation, rng)
    attempts = list(run_jobs(jobs) if run_jobs else map(partial(attempt, method), jobs))
    results = [result for result, _ in attempts]
    losses = np.sort(np.concatenate([result.losses for result in results]))
    if losses[0] == np.inf:
        cause = attempts[0][1]
        raise RunError(f"every net of generation {search.generation + 1} failed: {cause}")
    try:
        verdict = method.tell(search.state, jobs, results, rng)
    except Exception as error:  # validation runs the problem's code too
        raise RunError(f"generation {search.generation + 1} failed: {describe(error)}") from error

    for result, cause in attempts:
        if cause:
            known = cause in search.failures or len(search.failures) < MAX_CAUSES
            search.failures[cause if known else "other causes"] += int(
                np.isinf(result.losses).sum()
            )
    if np.isfinite(verdict.score) and verdict.score < search.best:
        search.winner, search.twins, search.best = verdict.champion, verdict.twins, verdict.score
    search.state, search.columns = verdict.state, (*COLUMNS, *verdict.extras)
    search.generation += 1
    search.evaluations += len(losses)
    search.log.extend([search.generation, search.evaluations, search.best, verdict.score])
    search.log.extend([losses[0], losses[len(losses) // 2], len(verdict.champion.weights)])
    search.log.extend(verdict.extras.values())
    search.seconds += time.perf_counter() - started
