"""The best net that each founder's line has had, and the average of the best of those.

With few members, the net that validates best is partly lucky, and an average does better.
"""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from evolve.net.genome import MAX_NEURONS, Genome
from evolve.problems.base import Averaging, Family
from evolve.shapes import Array

PARSIMONY = 0.02  # a net of twice the weights must be 1.4% better
SIZE = 8  # more nets add weights, and next to nothing else
RIVAL = 1.35  # times the best loss, within which a net may be averaged with it
EVERY = 5  # generations; an average costs as much to validate as the rest of one


class Entry(NamedTuple):
    nets: Sequence[Genome]  # a net and its twins
    loss: float
    lineage: int  # the number of its founder

    @property
    def is_plastic(self) -> bool:
        return any(net.step_sizes.any() for net in self.nets)

    @property
    def fitness(self) -> float:
        return float(self.loss * len(self.nets[0].weights) ** PARSIMONY)


class Archive(NamedTuple):
    problem: Family
    averaging: Averaging
    max_weights: int

    @staticmethod
    def read(nets: Sequence[Sequence[Genome]], arrays: Mapping[str, Array]) -> list[Entry]:
        """From a state, whose last nets are the archive's."""
        rows = arrays.get("archive", np.empty((0, 2))).tolist()
        own = nets[len(nets) - len(rows) :]
        return [Entry(n, loss, int(line)) for n, (loss, line) in zip(own, rows, strict=True)]

    @staticmethod
    def arrays(entries: Sequence[Entry]) -> dict[str, Array]:
        return {"archive": np.array([(entry.loss, entry.lineage) for entry in entries], float)}

    def updated(self, entries: Sequence[Entry]) -> list[Entry]:
        """The best of each lineage, best first."""
        best: dict[int, Entry] = {}
        for entry in sorted(entries, key=lambda entry: entry.loss):
            if entry.loss < np.inf and self._fits(entry.nets[0]):
                best.setdefault(entry.lineage, entry)
        return list(best.values())[:SIZE]

    def champion(self, entries: Sequence[Entry], generation: int) -> tuple[Sequence[Genome], float]:
        """The best net or an average of 2, 4 or 8, with a score that allows for size and luck."""
        candidates = [(entries[0], 1)]
        rivals = [
            entry.nets
            for entry in entries
            if entry.loss <= RIVAL * entries[0].loss and not entry.is_plastic
        ]
        if generation == 0 or (generation + 1) % EVERY == 0:
            for count in sorted({min(count, len(rivals)) for count in (2, 4, SIZE)} - {0, 1}):
                nets = [
                    self.averaging.averaged(group) for group in zip(*rivals[:count], strict=True)
                ]
                if not self._fits(nets[0]):
                    break
                candidates.append((Entry(nets, self.problem.cross_validate(nets), -1), count))
        scores = [
            entry.fitness * (1 - self.averaging.optimism * log(count, SIZE))
            for entry, count in candidates
        ]
        best = int(np.nanargmin(scores))
        return candidates[best][0].nets, scores[best]

    def _fits(self, net: Genome) -> bool:
        nodes = max(len(net.slopes), len(net.columns))
        return len(net.weights) <= self.max_weights and nodes <= MAX_NEURONS
