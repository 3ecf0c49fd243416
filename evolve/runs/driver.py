"""Carrying searches to their end on workers, with checkpoints, progress and a clean stop."""

import signal
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from evolve.errors import RunError, describe
from evolve.methods.base import Job, Method
from evolve.runs import checkpoint
from evolve.runs.search import Attempt, Budget, Search, attempt, step
from evolve.runs.workers import Workers

SLICE = 2.0  # seconds of work between checkpoints
BAR = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]"


@dataclass(frozen=True, eq=False)
class Plan:
    """One search to make, or to go on with if its checkpoint exists."""

    method: Method
    seed: int
    budget: Budget
    path: Path
    identity: dict[str, Any]

    def open(self) -> Search:
        if self.path.exists():
            return checkpoint.load(self.path, self.identity)
        return Search.start(self.method, self.seed)

    def save(self, search: Search) -> None:
        if search.generation:
            checkpoint.save(self.path, search, self.identity)


@dataclass
class Outcome:
    """The searches in the order of their plans, and what cut them short, if anything did."""

    searches: list[Search]
    signal: int | None = None
    error: RunError | None = None

    @property
    def stopped(self) -> bool:
        return bool(self.signal or self.error)


def drive(
    plans: Sequence[Plan], workers: Workers, progress: bool = True, label: str = ""
) -> Outcome:
    """Workers get whole searches where there are many, and a generation's jobs where there is one.

    Ctrl-C, SIGTERM or a failure ends it early; what was done by then is in the checkpoints.
    """
    outcome = Outcome([plan.open() for plan in plans])
    pairs = zip(plans, outcome.searches, strict=True)
    done = sum(search.spent(plan.budget) for plan, search in pairs)
    bar = tqdm(desc=label, total=len(plans), initial=done, disable=not progress, bar_format=BAR)
    with bar, _signals_into(outcome):
        try:
            (_drive_one if len(plans) == 1 else _drive_many)(plans, outcome, workers, bar)
        except RunError as error:
            outcome.error = error
    return outcome


def _drive_one(plans: Sequence[Plan], outcome: Outcome, workers: Workers, bar: Any) -> None:
    (plan,), (search,) = plans, outcome.searches
    method = plan.method

    def run_jobs(jobs: list[Job]) -> list[Attempt]:
        if not workers.remote and (len(jobs) == 1 or not method.problem.releases_gil):
            return _attempt_all(method, jobs)
        # A message to a cluster costs far more than a call to a thread.
        size = -(-len(jobs) // workers.count) if workers.remote else 1
        batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        futures = [workers.executor.submit(_attempt_all, workers.share(method), b) for b in batches]
        return [one for future in futures for one in _result(future)]

    saved = time.monotonic()
    try:
        while search.spent(plan.budget) < 1 and not outcome.stopped:
            step(method, search, run_jobs)
            bar.set_postfix_str(f"generation {search.generation}, best {search.best:.3g}", False)
            bar.update(search.spent(plan.budget) - bar.n)
            if search.generation == 1 or time.monotonic() > saved + SLICE:
                plan.save(search)
                saved = time.monotonic()
    except RunError:
        plan.save(search)
        raise
    plan.save(search)


def _drive_many(plans: Sequence[Plan], outcome: Outcome, workers: Workers, bar: Any) -> None:
    searches = outcome.searches
    waiting = deque(i for i, plan in enumerate(plans) if searches[i].spent(plan.budget) < 1)
    running: dict[Future[tuple[Search, RunError | None]], tuple[int, float]] = {}
    # A cluster gets work ahead, to hide the time that messages take.
    room = workers.count * (2 if workers.remote else 1)
    while running or (waiting and not outcome.stopped):
        while waiting and len(running) < room and not outcome.stopped:
            index = waiting.popleft()
            plan, search = plans[index], searches[index]
            spent, method = search.spent(plan.budget), workers.share(plan.method)
            running[workers.executor.submit(_advance, method, search, plan.budget)] = index, spent
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            index, before = running.pop(future)
            searches[index], error = _result(future)
            plans[index].save(searches[index])
            outcome.error = outcome.error or error
            spent = searches[index].spent(plans[index].budget)
            bar.update(min(spent - before, bar.total - bar.n))
            if spent < 1:
                waiting.append(index)


def _attempt_all(method: Method, jobs: list[Job]) -> list[Attempt]:
    return [attempt(method, job) for job in jobs]


def _advance(method: Method, search: Search, budget: Budget) -> tuple[Search, RunError | None]:
    """A slice of a search, on one worker."""
    search, until = deepcopy(search), time.monotonic() + SLICE  # a cluster may run a task twice
    try:
        while search.spent(budget) < 1 and time.monotonic() < until:
            step(method, search)
    except RunError as error:
        return search, error
    return search, None


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except Exception as error:
        raise RunError(f"a worker failed: {describe(error)}") from error


@contextmanager
def _signals_into(outcome: Outcome) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM asks for a stop between generations; a second acts as usual."""
    usual: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        outcome.signal = number
        restore()

    if threading.current_thread() is threading.main_thread():
        usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()
