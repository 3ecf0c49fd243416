"""Two threads beside one, and two single-threaded Dask workers beside one."""

from functools import partial

from benchmarks.cluster import cluster
from benchmarks.harness import Row, interleave, summarise
from benchmarks.launch import evolve_run


def _seconds(winners: set[float], *options: str) -> tuple[float, float]:
    """Of the whole command, and of its search alone."""
    finished, summary = evolve_run(*options)
    winners.add(summary["validation"])
    assert len(winners) == 1, "the workers changed the result"
    return finished.seconds, summary["seconds"]


def run() -> list[Row]:
    rows = []
    for problem in ("regression", "lander"):
        evolve_run(problem, "--generations=1")
        timer = partial(_seconds, set(), problem, "--generations=10")
        times = interleave({n: partial(timer, f"--workers={n}") for n in "21"}, rounds=3)
        searches = ([search for _, search in found] for found in times.values())
        case = f"two threads, the search of {problem}"
        rows.append(summarise("parallel", case, "one thread", *searches))

    with cluster(2) as (two, _), cluster(1) as (one, _):
        timer = partial(_seconds, set(), "lander-classic", "--method=genetic", "--seeds=60")
        contenders = {address: partial(timer, f"--scheduler={address}") for address in (two, one)}
        times = interleave(contenders, rounds=3)
    wholes = ([whole for whole, _ in found] for found in times.values())
    case = "two Dask workers, a whole command of 60 searches"
    return [*rows, summarise("parallel", case, "one worker", *wholes)]
