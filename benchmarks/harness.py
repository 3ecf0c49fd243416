"""What every benchmark shares: contenders take turns, and medians become rows."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")
Work = Callable[[], object]


class PeerMissing(Exception):
    """Raise this to skip a whole benchmark. The message says what to install."""


@dataclass(frozen=True)
class Row:
    """One case against one peer. A `ratio` above 1 means that we are faster.

    Spreads are the interquartile range of the rounds over their median. First calls are in
    seconds, include any compilation, and count toward no median.
    """

    name: str
    case: str
    peer: str
    ratio: float
    median: float
    peer_median: float
    unit: str = "s"
    spread: float = 0.0
    peer_spread: float = 0.0
    first_call: float | None = None
    peer_first_call: float | None = None
    note: str = ""


def summarise(
    name: str,
    case: str,
    peer: str,
    ours: Sequence[float],
    theirs: Sequence[float],
    *,
    unit: str = "s",
    first_calls: tuple[float | None, float | None] = (None, None),
    note: str = "",
) -> Row:
    """A row from one figure per round. More is better if the unit ends in "/s", else less is."""
    (median, spread), (peer_median, peer_spread) = _centre(ours), _centre(theirs)
    ratio = median / peer_median if unit.endswith("/s") else peer_median / median
    return Row(
        name, case, peer, ratio, median, peer_median, unit, spread, peer_spread, *first_calls, note
    )


def interleave(
    contenders: Mapping[str, Callable[[], Result]], rounds: int = 9
) -> dict[str, list[Result]]:
    """Call each contender once a round, rotating who starts, and collect what they return."""
    names = list(contenders)
    results: dict[str, list[Result]] = {name: [] for name in names}
    for turn in range(rounds):
        start = turn % len(names)
        for name in names[start:] + names[:start]:
            results[name].append(contenders[name]())
    return results


def seconds_per_call(work: Work, at_least: float = 0.0) -> float:
    """Call `work` in growing batches until `at_least` seconds have passed."""
    calls, start = 0, perf_counter()
    while True:
        batch = 1 + calls // 4
        for _ in range(batch):
            work()
        calls += batch
        elapsed = perf_counter() - start
        if elapsed >= at_least:
            return elapsed / calls


def compare(
    name: str,
    case: str,
    ours: Work,
    peers: Mapping[str, Work],
    *,
    rounds: int = 9,
    round_seconds: float = 0.1,
    per_call: tuple[float, str] | None = None,
    note: str = "",
) -> list[Row]:
    """Time `ours` beside each peer: a row per peer, in seconds a call.

    `per_call=(1024, "steps")` reports steps/s instead. Each contender's first call is timed apart,
    so check that the contenders agree after this, not before.
    """
    contenders = {"": ours, **peers}
    first = {who: seconds_per_call(work) for who, work in contenders.items()}
    timers = {
        who: partial(seconds_per_call, work, round_seconds) for who, work in contenders.items()
    }
    figures, unit = interleave(timers, rounds), "s"
    if per_call:
        figures = {who: [per_call[0] / t for t in times] for who, times in figures.items()}
        unit = f"{per_call[1]}/s"
    return [
        summarise(
            name,
            case,
            peer,
            figures[""],
            figures[peer],
            unit=unit,
            first_calls=(first[""], first[peer]),
            note=note,
        )
        for peer in peers
    ]


def skip(what: str, why: object) -> None:
    """Say that a benchmark, or one of its peers, is left out."""
    print(f"Skipped {what}: {why}", file=sys.stderr, flush=True)


def _centre(figures: Sequence[float]) -> tuple[float, float]:
    low, median, high = np.percentile(figures, [25, 50, 75])
    return float(median), float((high - low) / median)
