"""The rows of many members of a family, and trials of adapting to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from evolve.shapes import Array

QUERY_ROWS = 200  # enough to know one trial's error


class Trial(NamedTuple):
    """Rows of one member to adapt on, and other rows of it to be judged on."""

    member: int
    support: Array
    query: Array


@dataclass(frozen=True, eq=False)
class Members:
    """Each has a span of `rows`, in random order: inputs then targets, two rows at least."""

    rows: Array
    spans: Array  # a start and a stop for each
    names: Array

    @classmethod
    def of(cls, members: Sequence[Array], dtype: DTypeLike = np.float32) -> Self:
        return cls.sized(np.concatenate(members, dtype=dtype), np.array([*map(len, members)]))

    @classmethod
    def sized(cls, rows: Array, sizes: Array, names: Array | None = None) -> Self:
        stops = np.cumsum(sizes)
        numbers = np.arange(len(sizes)) + 1
        return cls(
            rows, np.column_stack([stops - sizes, stops]), numbers if names is None else names
        )

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, member: int) -> Array:
        return self.rows[slice(*self.spans[member])]

    def only(self, chosen: Array) -> Self:
        """Some of the members. They share `rows` with these."""
        return type(self)(self.rows, self.spans[chosen], self.names[chosen])

    def trials(
        self, samples: int, count: int, rng: np.random.Generator, queries: int = QUERY_ROWS
    ) -> Iterator[Trial]:
        """About `count` draws of random rows, equally many of each member.

        A member too small for `samples` keeps one row back.
        """
        chosen = rng.permutation(len(self))[:count]
        for member in np.tile(chosen, count // len(chosen)):
            rows = self[member]
            order = rng.choice(len(rows), min(len(rows), samples + queries), replace=False)
            cut = min(samples, len(rows) - 1)
            yield Trial(member, rows[order[:cut]], rows[order[cut:]])

    def first_trials(
        self, samples: int, count: int, column: int, queries: int = QUERY_ROWS
    ) -> Iterator[Trial]:
        """For up to `count` members, the rows that are lowest in `column` against later ones."""
        for member in range(0, len(self), -(-len(self) // count)):
            rows = self[member]
            order, cut = np.argsort(rows[:, column], kind="stable"), min(samples, len(rows) - 1)
            yield Trial(member, rows[order[:cut]], rows[np.sort(order[cut:])[:queries]])

    def usual_samples(self, wanted: int) -> int:
        """How many samples the median member can really give."""
        return min(wanted, int(np.median(np.diff(self.spans))) - 1)
