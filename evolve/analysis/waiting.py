"""Waiting times (Schoenauer and Ronald, section 4): how many runs of what length reach a quality.

A curve holds one run's loss at each generation, from any method. A run has reached a quality once
its loss has been at or under it. Runs of unequal length are compared over the shortest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from evolve.errors import InputError
from evolve.shapes import Array

CONFIDENCE = 0.99
Curves = Sequence[ArrayLike] | Array


@dataclass(frozen=True)
class Schedule:
    """Make `runs` runs of `generations` each. `successes` of the `observed` runs got there by then.

    The true rate of success is unknown: its 95% interval calls for `fewest` to `most` runs.
    """

    runs: int
    generations: int
    successes: int
    observed: int
    fewest: int
    most: int

    @property
    def cost(self) -> int:
        return self.runs * self.generations


def runs_needed(rate: ArrayLike, confidence: float = CONFIDENCE) -> Array:
    """The least N ≥ log(p) / log(1 − a), for a rate a and p = 1 − confidence; inf at a = 0."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}")
    rate = np.asarray(rate, float)
    if not np.all((rate >= 0) & (rate <= 1)):
        raise InputError("a rate of success must be from 0 to 1")
    with np.errstate(divide="ignore"):
        exact = np.abs(np.log1p(-confidence) / np.log1p(-rate))
    return np.asarray(np.maximum(np.ceil(exact - 1e-9), 1.0))


def rate_interval(successes: ArrayLike, observed: int) -> tuple[Array, Array]:
    """Clopper and Pearson's 95% interval for a rate."""
    k = np.asarray(successes)
    low = np.where(k == 0, 0.0, betaincinv(k, observed - k + 1, 0.025))
    return low, np.where(k == observed, 1.0, betaincinv(k + 1, observed - k, 0.975))


def best_so_far(curves: Curves) -> Array:
    """(runs, generations) of the lowest loss yet. NaN reaches no quality."""
    rows = [np.asarray(curve, float) for curve in curves]
    if not rows or any(row.ndim != 1 or not len(row) for row in rows):
        raise InputError("waiting times need at least one run, each a list of losses by generation")
    shortest = min(map(len, rows))
    table = np.array([row[:shortest] for row in rows])
    return np.minimum.accumulate(np.where(np.isnan(table), np.inf, table), axis=1)


def schedules(curves: Curves, quality: float, confidence: float = CONFIDENCE) -> list[Schedule]:
    """A schedule for each generation at which more runs reached `quality`; none if no run did."""
    table = best_so_far(curves)
    observed, counts = len(table), np.sum((table <= quality) & (table < np.inf), axis=0)
    steps = np.flatnonzero(np.diff(counts, prepend=0))
    successes = counts[steps]
    # Success is not certain even if every run had it: suppose that the next would have failed.
    rate = np.minimum(successes / observed, observed / (observed + 1))
    low, high = rate_interval(successes, observed)
    runs = (runs_needed(a, confidence) for a in (rate, high, low))
    return [
        Schedule(int(n), int(step) + 1, int(k), observed, int(fewest), int(most))
        for step, k, n, fewest, most in zip(steps, successes, *runs, strict=True)
    ]


def schedule(
    curves: Curves, quality: float, generations: int, confidence: float = CONFIDENCE
) -> Schedule | None:
    """The fewest runs of at most `generations`; None if no run got there by then."""
    found = [s for s in schedules(curves, quality, confidence) if s.generations <= generations]
    return found[-1] if found else None


def cheapest(
    curves: Curves, quality: float, confidence: float = CONFIDENCE, cautious: bool = False
) -> Schedule | None:
    """The schedule with the fewest generations in all; None if no run reached `quality`.

    One early stroke of luck can make very short runs look cheap. `cautious` guards against that,
    by counting `most` runs.
    """
    return min(
        schedules(curves, quality, confidence),
        key=lambda s: s.most * s.generations if cautious else s.cost,
        default=None,
    )


def summary(
    histories: Sequence[Mapping[str, Array]],
    qualities: Sequence[float] | None = None,
    confidence: float = CONFIDENCE,
) -> dict[str, Any]:
    """For JSON: the cheapest schedules for each quality, from the `Search.history` of some runs.

    By default the qualities are what the best, the median and the worst run came to.
    """
    table = best_so_far([history["best"] for history in histories])
    if qualities is None:
        reached = np.quantile(table[:, -1], [0, 0.5, 1], method="lower")
        qualities = np.unique(reached[np.isfinite(reached)]).tolist()
    return {
        "runs": len(table),
        "generations": table.shape[1],
        "confidence": confidence,
        "qualities": [_entry(table, float(quality), confidence) for quality in qualities],
    }


def _entry(table: Array, quality: float, confidence: float) -> dict[str, Any]:
    best, safe = (cheapest(table, quality, confidence, cautious) for cautious in (False, True))
    successes, observed = int(np.sum(table[:, -1] <= quality)), len(table)
    low, high = map(float, rate_interval(successes, observed))
    verdict = f"{successes} of {observed} runs reached {quality:.3g}"
    if best and safe:
        verdict += (
            f". For {100 * confidence:.6g}% confidence, make {best.runs} runs of "
            f"{best.generations} generations; allowing for how few runs were seen, {safe.most} of "
            f"{safe.generations}."
        )
    else:
        verdict += f", so there is no schedule. The true rate may be anything from 0 to {high:.0%}."
    return {
        "quality": quality,
        "successes": successes,
        "rate_interval": [low, high],
        "cheapest": best and asdict(best),
        "cautious": safe and asdict(safe),
        "verdict": verdict,
    }
