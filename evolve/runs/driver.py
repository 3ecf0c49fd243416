"""Carrying searches to their end on workers, with checkpoints, progress and a clean stop."""

import signal
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.errors import RunError
from evolve.methods.base import Job, Method
from evolve.runs import checkpoint
from evolve.runs.progress import Console, Progress
from evolve.runs.search import Attempt, Budget, Search, attempt, step
from evolve.runs.workers import Tasks, Workers

SLICE = 2.0  # seconds of work between checkpoints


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
class Ending:
    """The searches in the order of their plans, and what cut them short, if anything did."""

    searches: list[Search]
    signal: int | None = None
    error: RunError | None = None

    @property
    def stopped(self) -> bool:
        return bool(self.signal or self.error)


def drive(plans: Sequence[Plan], workers: Workers, console: Console, label: str = "") -> Ending:
    """Workers get whole searches where there are many, and a generation's jobs where there is one.

    A signal or a failure ends it early; what was done by then is in the checkpoints.
    """
    ending = Ending([plan.open() for plan in plans])
    pairs = zip(plans, ending.searches, strict=True)
    spent = [search.spent(plan.budget) for plan, search in pairs]
    tasks = Tasks(workers, console.tell, lambda: ending.stopped)
    with Progress(console, label, len(plans), sum(spent)) as progress, _signals_into(ending):
        try:
            if len(plans) == 1:
                _drive_one(plans[0], ending, tasks, progress, console)
            else:
                _drive_many(plans, spent, ending, tasks, progress)
        except RunError as error:
            ending.error = ending.error or error
    return ending


def _drive_one(
    plan: Plan, ending: Ending, tasks: Tasks, progress: Progress, console: Console
) -> None:
    (search,), method, workers = ending.searches, plan.method, tasks.workers

    def run_jobs(jobs: list[Job]) -> list[Attempt]:
        releases_gil = method.problem.releases_gil or jobs[0].data
        if not workers.remote and (len(jobs) == 1 or not releases_gil):
            return _attempt_all(method, jobs)
        # A message to a cluster costs far more than a call to a thread.
        size = -(-len(jobs) // workers.count()) if workers.remote else 1
        for start in range(0, len(jobs), size):
            tasks.submit(start, _attempt_all, method, jobs[start : start + size])
        batches = dict(tasks.next() for _ in range(len(tasks)))
        return [one for start in sorted(batches) for one in batches[start]]

    saved = time.monotonic()
    try:
        while search.spent(plan.budget) < 1 and not ending.stopped:
            told = len(search.state.notes)
            step(method, search, run_jobs)
            for note in search.state.notes[told:]:
                console.tell(note)
            detail = f"generation {search.generation}, best {search.best:.3g}"
            progress.show(search.spent(plan.budget), detail)
            if search.generation == 1 or time.monotonic() > saved + SLICE:
                plan.save(search)
                saved = time.monotonic()
    except RunError:
        plan.save(search)
        raise
    plan.save(search)


def _drive_many(
    plans: Sequence[Plan], spent: list[float], ending: Ending, tasks: Tasks, progress: Progress
) -> None:
    searches, workers = ending.searches, tasks.workers
    waiting = deque(index for index, share in enumerate(spent) if share < 1)
    while len(tasks) or (waiting and not ending.stopped):
        # A cluster gets work ahead, to hide the time that messages take.
        room = workers.count() * (2 if workers.remote else 1)
        while waiting and len(tasks) < room and not ending.stopped:
            index = waiting.popleft()
            tasks.submit(index, _advance, plans[index].method, searches[index], plans[index].budget)
        if len(tasks):
            index, (searches[index], error) = tasks.next()
            plans[index].save(searches[index])
            ending.error = ending.error or error
            spent[index] = searches[index].spent(plans[index].budget)
            progress.show(sum(spent))
            if spent[index] < 1:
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


@contextmanager
def _signals_into(ending: Ending) -> Iterator[None]:
    """The first signal asks for a stop between generations; a second acts as usual."""
    usual: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        ending.signal = number
        restore()

    if threading.current_thread() is threading.main_thread():
        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            numbers.append(signal.SIGHUP)  # but not under nohup
        usual = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        restore()
