"""Whether float32 is fine enough for some data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolve.shapes import Array

LEVELS = 2**13  # that float32 must have within one σ, to be finer than any net's error
SMALLEST_SPREAD = 1e-30  # float32 must also hold its reciprocal
ROUNDING = 16  # last bits of float64, within which a computed column is constant
SAMPLED_UNITS, SAMPLED_ROWS = 200, 1_000  # enough to tell a spread


def precision_for(rows: Array, sizes: Sequence[int] | Array) -> np.dtype[Any]:
    """float32, unless it would blur how a column varies: over all of `rows`, or within the units
    that they are grouped in, which have these `sizes`."""
    step = 1 + len(sizes) // SAMPLED_UNITS
    starts = (np.cumsum(sizes) - sizes)[::step]
    units = [
        rows[at : at + min(size, SAMPLED_ROWS)]
        for at, size in zip(starts, sizes[::step], strict=True)
    ]
    sample = np.concatenate(units)
    centre = np.abs(np.median(sample, axis=0))
    within = np.median([np.std(unit - unit[0], axis=0) for unit in units], axis=0)
    rounding = ROUNDING * np.spacing(centre)
    spread = np.where(within > rounding, within, np.std(sample - sample[0], axis=0))
    with np.errstate(over="ignore", invalid="ignore"):
        finest = np.maximum(LEVELS * np.spacing(centre.astype(np.float32)), SMALLEST_SPREAD)
    return np.dtype(np.float64 if np.any((spread > rounding) & ~(spread >= finest)) else np.float32)
