"""Intervals, and the choice of the next measurement, from what a unit does not know."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from evolve.adapt.adapter import Adapter
from evolve.shapes import Array

OWN_FREEDOM = 15.0  # of the t for a noise that a unit's ten or more samples have shown
BLOCK = 1_024  # rows at a time, since each has many terms


class Calibration(BaseModel):
    """Held-out misses were `scale` · √(noise² + (doubt · the contexts' σ)²) · Student's t."""

    model_config = ConfigDict(frozen=True)

    scale: float = Field(default=1.0, gt=0, le=1e30)
    doubt: float = Field(default=1.0, gt=0, le=1e30)
    degrees_of_freedom: float = Field(default=6.0, ge=1, le=1e30)


def half_widths(
    adapter: Adapter, genes: Array, x: Array, level: float, calibration: Calibration
) -> Array:
    """Of the intervals that hold a new measurement with this probability, in the user's units."""
    genome, probability = adapter.genome, (1 + level) / 2
    spreads = [
        np.hypot(terms[..., 1], calibration.doubt * np.linalg.norm(terms[..., 2:], axis=2))
        for terms in _terms(adapter, genes, x)
    ]
    width = calibration.scale * _student(calibration.degrees_of_freedom, probability)
    # A family with next to no noise has a tiny scale, which says nothing of a noisy unit.
    factor, term = genes[genome.adaptive[-2:]].tolist()
    own = 1.0 if term else 1.0 - 1.0 / max(factor, 1.0) ** 2
    width = max(width, own * _student(OWN_FREEDOM, probability))
    return np.asarray(width * np.abs(genome.output_scales) * np.concatenate(spreads))


def most_informative(adapter: Adapter, genes: Array, x: Array) -> int:
    """The row whose measurement would most lower the summed variance of the predictions for all."""
    blocks = (terms[..., 2:] for terms in _terms(adapter, genes, x))
    doubt = sum(np.tensordot(block, block, ([0, 1], [0, 1])) for block in blocks)
    gains = [
        (terms[..., 2:] @ doubt * terms[..., 2:]).sum(axis=2) / (terms[..., 1:] ** 2).sum(axis=2)
        for terms in _terms(adapter, genes, x)
    ]
    return int(np.concatenate(gains).sum(axis=1).argmax())


def _terms(adapter: Adapter, genes: Array, x: Array) -> Iterator[Array]:
    for start in range(0, max(len(x), 1), BLOCK):
        yield adapter.spread(genes, x[start : start + BLOCK]).astype(float)


@lru_cache
def _student(degrees_of_freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # slow to import, and only intervals need it

    return float(stdtrit(degrees_of_freedom, probability))
