"""The views of a labelled family's inputs that its nets can be given."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from evolve.codings import Coding
from evolve.net.scaling import Feature, Scaling
from evolve.problems.labelled.members import Members
from evolve.shapes import Array

QUANTILE_ROWS = 20_000  # enough to place the knots
NARROWEST_BIN = 1e-5  # of an input's spread; a steeper tanh would only amplify rounding
COMPARED_MEMBERS = 100  # enough to tell whether an input varies within them


class Features:
    """Of members with these inputs, of which some may be categories."""

    def __init__(
        self, members: Members, names: Sequence[str], codings: Mapping[str, Coding]
    ) -> None:
        rows, inputs = members.rows, len(names)
        levels = {names.index(n): c.levels.values() for n, c in codings.items() if c.levels}
        self._levels = {
            k: [c for c in codes if rows.dtype.type(c) in rows[:, k]] for k, codes in levels.items()
        }
        self._mean, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
        self._spread = np.where(spread > 0, spread, 1.0)
        self._sample = rows[:: 1 + len(rows) // QUANTILE_ROWS]
        self.x, self.outputs = self._sample[:, :inputs], rows.shape[1] - inputs
        # An input that never varied is not read: its weights would be untrained.
        self.columns = np.flatnonzero(np.ptp(rows[:, :inputs], axis=0) > 0).tolist() or [0]
        some = range(0, len(members), 1 + len(members) // COMPARED_MEMBERS)
        varies = np.mean([np.ptp(members[k], axis=0) > 0 for k in some], axis=0) > 0.5
        self.within = [column for column in self.columns if varies[column]]
        # A unit's "first" rows are its lowest in this input, which is usually its age.
        self.first = ([c for c in self.within if c not in levels] or self.columns)[0]

    def plain(self) -> list[Feature]:
        """Each input standardised, or for a category an indicator of each level."""
        found = []
        for column in self.columns:
            codes = self._levels.get(column, ())
            found += [Feature(column, code, 1.0, indicator=True) for code in codes] or [
                Feature(column, self._mean[column], 1 / self._spread[column])
            ]
        return found

    def steep(self, knots: int, width: float = 1.0, snapped: bool = False) -> list[Feature]:
        """A tanh across each of `knots` quantile bins of each input, or across `width` of them.

        This is the renormalisation of Schoenauer and Ronald: it lets a net follow sharp turns.
        If `snapped`, an input with few values has a bin between each two.
        """
        found = []
        for column in (column for column in self.columns if column not in self._levels):
            values = self._sample[:, column]
            edges = np.unique(np.quantile(values, np.linspace(0, 1, knots + 1))).astype(float)
            if snapped and len(distinct := np.unique(values).astype(float)) <= knots + 1:
                edges = distinct if len(distinct) > 2 else distinct[:0]
            found += [
                Feature(column, (a + b) / 2, 2 / (b - a) / width, squashed=True)
                for a, b in pairwise(edges)
                if b - a > NARROWEST_BIN * self._spread[column]
            ]
        return found

    def scaling(self, features: Sequence[Feature]) -> Scaling:
        inputs = self.x.shape[1]
        mean, spread = self._mean[inputs:].tolist(), self._spread[inputs:].tolist()
        return Scaling(features, mean, spread, dtype=self.x.dtype.name)

    def standardised(self, rows: Array) -> Array:
        """The targets of `rows`, on the net's own scale."""
        inputs = self.x.shape[1]
        return np.asarray((rows[:, inputs:] - self._mean[inputs:]) / self._spread[inputs:])
