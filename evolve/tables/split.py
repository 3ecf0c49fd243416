"""Which units are held out, and the order of rows. Neither depends on the order in the file."""

from typing import NamedTuple

import numpy as np
from pandas.util import hash_array

from evolve.shapes import Array

TRAINING, VALIDATION, TEST = range(3)
FOLDS = 4  # each costs as much as the net itself
GOLDEN = (5**0.5 - 1) / 2


class Split(NamedTuple):
    shares: tuple[float, float]  # of the units, to validate and to test
    small: int = 0  # with fewer units than this, all train, and are cross-validated

    def assign(self, units: int) -> Array:
        """Each unit's part, for units in the order of their names."""
        validation, test = (max(1, round(units * s)) * (units >= self.small) for s in self.shares)
        return _spread([units - validation - test, validation, test])


def folds(units: int) -> Array:
    """Each unit's fold."""
    return _spread([len(part) for part in np.array_split(range(units), FOLDS)])


def _spread(sizes: list[int]) -> Array:
    """Golden-ratio steps spread each part evenly over the names, and fall in with no period."""
    parts = np.empty(sum(sizes), np.int8)
    parts[np.argsort(np.arange(len(parts)) * GOLDEN % 1)] = np.repeat(range(len(sizes)), sizes)
    return parts


def shuffled(units: Array, rows: Array) -> Array:
    """An order of `rows`: by unit, then as if at random, by that unit's values alone."""
    keys, fine_keys = np.zeros((2, len(rows)), np.uint64)
    for column in rows.T:
        keys = hash_array(keys ^ column.astype(np.float32).view(np.uint32))
        fine_keys = hash_array(fine_keys ^ column.astype(float).view(np.uint64))
    order = np.argsort(fine_keys)  # settles only rows that are equal in float32
    order = order[_by_unit(units[order], keys[order])]
    # Equal rows now lie side by side, so mix once more, by position within the unit.
    units, sizes = units[order], np.bincount(units)
    positions = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[units]
    return order[_by_unit(units, hash_array(keys[order] + positions.astype(np.uint64)))]


def _by_unit(units: Array, keys: Array) -> Array:
    bits = np.uint64(max(1, int(units.max()).bit_length()))
    return np.argsort(
        units.astype(np.uint64) << (np.uint64(64) - bits) | keys >> bits, kind="stable"
    )
