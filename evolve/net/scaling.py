"""How a problem's nets read inputs and scale outputs, and random nets that do so."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evolve.errors import InputError
from evolve.net.genome import BIAS, MAX_NEURONS, MAX_WEIGHTS, Genome, head_size, prior_belief


class Feature(NamedTuple):
    """One renormalised view of an input column."""

    column: int
    offset: float
    coefficient: float
    squashed: bool = False
    indicator: bool = False


@dataclass(frozen=True, eq=False)
class Scaling:
    """What a problem fixes about its nets: how they read inputs and how they scale outputs."""

    features: Sequence[Feature]
    output_offsets: Sequence[float]
    output_scales: Sequence[float]
    centred: bool = True
    bounded: bool = False
    dtype: str = "float32"
    limits: Sequence[Sequence[float]] = ()

    def layered(
        self,
        hidden: Sequence[int],
        rng: np.random.Generator,
        contexts: int = 0,
        step_size: float = 0.0,
        linear_contexts: int = 0,
        gains: int = 0,
    ) -> Genome:
        """A random fully connected net. Contexts have only a bias, and feed the first layer."""
        outputs = len(self.output_scales)
        head = head_size(outputs, linear_contexts, gains)
        edges = np.cumsum([1, len(self.features), contexts, *hidden, head])
        features, context, *layers = (range(*span) for span in pairwise(edges))
        pairs = [(BIAS, target) for target in context]
        for feeders, layer in zip([[*features, *context], *layers], layers, strict=False):
            pairs += [(source, target) for target in layer for source in [BIAS, *feeders]]
        if max(len(features), edges[-1] - edges[1]) > MAX_NEURONS or len(pairs) > MAX_WEIGHTS:
            raise InputError(
                f"a net of {len(features):,} features, {edges[-1] - edges[1]:,} neurons and "
                f"{len(pairs):,} weights is over the limits of {MAX_NEURONS:,}, {MAX_NEURONS:,} "
                f"and {MAX_WEIGHTS:,}; use fewer inputs or outputs, or smaller hidden layers"
            )
        sources, targets = np.array(pairs, np.int32).T.copy()
        weights = rng.normal(size=len(pairs)) / np.sqrt(np.bincount(targets)[targets])
        weights[:contexts] = 0.0
        columns, offsets, coefficients, squashed, indicators = zip(*self.features, strict=True)
        return Genome(
            columns=np.array(columns, np.int32),
            offsets=np.array(offsets, self.dtype),
            coefficients=np.array(coefficients, self.dtype),
            squashed=np.array(squashed, bool),
            output_offsets=np.array(self.output_offsets, self.dtype),
            output_scales=np.array(self.output_scales, self.dtype),
            sources=sources,
            targets=targets,
            weights=weights.astype(self.dtype),
            step_sizes=np.full(len(pairs), step_size, self.dtype),
            slopes=np.ones(edges[-1] - edges[1], self.dtype),
            centred=self.centred,
            bounded=self.bounded,
            limits=np.array(self.limits, self.dtype).reshape(-1, 2),
            indicators=np.array(indicators, bool),
            linear_contexts=linear_contexts,
            gains=gains,
            belief=prior_belief(outputs, linear_contexts).astype(self.dtype),
        )
