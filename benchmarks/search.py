"""Wall time from launch to a test MSE of 0.05 on 5-sample sinusoids, beside MAML in JAX."""

from itertools import count
from tempfile import TemporaryDirectory

import jax  # noqa: F401  (without it, this benchmark is skipped)

from benchmarks.harness import Row, interleave, summarise
from benchmarks.launch import evolve_run, python

TARGET, PATIENCE, ROUNDS = 0.05, 90, 3


def run() -> list[Row]:
    """Ours is the whole command with default settings, its export, test and report included.

    Each side keeps its compiled code on disk after its first launch.
    """
    seeds, errors = count(), []

    def ours(**environment: str) -> float:
        seed = next(seeds)
        for generations in count(1):
            options = (f"--seed={seed}", f"--generations={generations}")
            finished, summary = evolve_run("sinusoid", *options, **environment)
            if summary["mse"] <= TARGET or environment:
                return finished.seconds
        raise AssertionError

    with TemporaryDirectory() as cache:

        def theirs(seconds: float = PATIENCE) -> float:
            stored = {"JAX_COMPILATION_CACHE_DIR": cache}
            stored["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
            finished = python("-m", "benchmarks.maml", TARGET, seconds, **stored)
            errors.append(float(finished.output))
            return finished.seconds

        first = ours(NUMBA_CACHE_DIR=cache), theirs(0.1)
        evolve_run("sinusoid", "--generations=1")
        times = interleave({"ours": ours, "theirs": theirs}, ROUNDS)
    best = min(errors)
    note = (
        "" if best <= TARGET else f"MAML never got there in {PATIENCE} s; its best was {best:.3g}"
    )
    case = f"launch to MSE {TARGET}"
    return [summarise("search", case, "MAML in JAX", *times.values(), first_calls=first, note=note)]
