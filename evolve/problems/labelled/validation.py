"""Judging a net with linear contexts on held-out members, with the adaptation that units get."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from evolve.adapt.error_bars import Calibration
from evolve.adapt.meta_training import TINY
from evolve.adapt.unit_fit import try_out
from evolve.adaptation import LEVEL
from evolve.net.genome import Genome
from evolve.problems.labelled.members import Trial
from evolve.shapes import Array

TAIL = 0.99  # a calibration is exact at the usual level, and its tails match this one
NARROWEST = 0.3  # σ; a family without noise asks for less, but its units could not show more
DOUBTS = np.array([1, 1.2, 1.5, 1.8])  # more would make an unadapted unit's intervals useless
RELUCTANCE = 0.1  # a factor on the doubt must close the gap by a tenth of its own size
FREEDOMS = np.array([2, 2.5, 3, 4, 5, 7, 10, 15, 30])


class Trials(NamedTuple):
    """Packed for the kernel. Each query row has its `share` of a mean in which trials are equal."""

    rows: Array
    cuts: Array
    shares: Array

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> Self:
        parts = [part for _, *both in trials for part in both]
        ends = np.cumsum([0, *map(len, parts)])
        cuts, sizes = np.column_stack([ends[:-1:2], ends[1::2], ends[2::2]]), np.diff(ends)[1::2]
        return cls(
            np.concatenate(parts, dtype=float), cuts, np.repeat(1 / sizes / len(sizes), sizes)
        )

    def results(self, genome: Genome, steps: int) -> Array:
        return try_out(genome.net, genome.genes, genome.plasticity, self.rows, self.cuts, steps)

    def error(self, genome: Genome, steps: int) -> float:
        return float(np.mean(self.shares @ self.results(genome, steps)[0] ** 2)) + TINY


def calibration(
    random: Sequence[tuple[Genome, Trials]], first: Sequence[tuple[Genome, Trials]], steps: int
) -> Calibration:
    """What makes these nets' intervals hold as often as they claim, each in its own trials.

    From first rows, the doubt about the contexts outweighs the noise, so they tell its factor.
    """
    found = [_results(pairs, steps) for pairs in (random, first or random)]

    def quantiles(way: int, doubt: float, *levels: float) -> Array:
        miss, noise, unknown, weights = found[way]
        misses = np.nan_to_num(np.abs(miss) / np.sqrt(noise + doubt**2 * unknown))
        return np.asarray(
            np.quantile(misses, levels, weights=weights, method="inverted_cdf") + TINY
        )

    gaps = [abs(np.log(quantiles(1, d, LEVEL) / quantiles(0, d, LEVEL))[0]) for d in DOUBTS]
    doubt = float(DOUBTS[np.argmin(gaps + RELUCTANCE * np.log(DOUBTS))])
    usual, rare = quantiles(0, doubt, LEVEL, TAIL)
    usuals, rares = stdtrit(FREEDOMS, [[(1 + LEVEL) / 2], [(1 + TAIL) / 2]])
    best = np.argmin(np.abs(np.log(rares / usuals * usual / rare)))
    scale = np.clip(usual, NARROWEST, 1 / TINY) / usuals[best]
    return Calibration(scale=scale, doubt=doubt, degrees_of_freedom=FREEDOMS[best])


def _results(pairs: Sequence[tuple[Genome, Trials]], steps: int) -> list[Array]:
    results = np.concatenate([trials.results(net, steps) for net, trials in pairs], axis=1)
    shares = np.concatenate([trials.shares * len(trials.cuts) for _, trials in pairs])
    return [*results, np.broadcast_to(shares[:, None], results.shape[1:])]
