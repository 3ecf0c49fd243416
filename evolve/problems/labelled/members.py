"""The rows of many members of a family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from evolve.shapes import Array

TEST_EPISODES, TEST_ROWS = 2_000, 200


@dataclass(frozen=True, eq=False)
class Members:
    """Unit u has `rows[starts[u] : starts[u + 1]]`: inputs then targets, two at least."""

    rows: Array
    starts: Array

    @classmethod
    def of(cls, units: Sequence[Array], dtype: DTypeLike = np.float32) -> Self:
        """Each unit's rows must come in random order."""
        return cls(np.concatenate(units, dtype=dtype), np.cumsum([0, *map(len, units)]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, unit: int) -> Array:
        return self.rows[self.starts[unit] : self.starts[unit + 1]]

    def trials(
        self, samples: int, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Rows to adapt on and other rows to be judged on, for about `count` draws of a unit.

        Units are drawn equally often. A unit too small for `samples` keeps one row back.
        """
        chosen = rng.permutation(len(self))[:count]
        for unit in np.tile(chosen, count // len(chosen)):
            rows = self[unit]
            order = rng.choice(len(rows), min(len(rows), samples + TEST_ROWS), replace=False)
            cut = min(samples, len(rows) - 1)
            yield rows[order[:cut]], rows[order[cut:]]

    def usual_samples(self, wanted: int) -> int:
        """How many samples the median unit can really give."""
        return min(wanted, int(np.median(np.diff(self.starts))) - 1)
