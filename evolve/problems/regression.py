"""The regression class f_a of Hüsken and Sendhoff (2000)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve.net.genome import BIAS, Genome
from evolve.net.scaling import Scaling
from evolve.problems.labelled import Sampled
from evolve.shapes import Array

BIAS_STEP_SIZE = 3e-4  # of the target's σ: a tenth of what a good net still misses


def f(a: float, x: Array) -> Array:
    """Equations 7 to 9, for rows of x in [0, 1]⁸. The eighth input plays no part."""
    x1, x2, x3, x4, x5, x6, x7, _ = x.T
    first = x1 + np.hypot(x2, x3) + np.sin(np.pi * x4 * x5 / 2) / (x6 + 1)
    second = np.sqrt(x2 * x3 / 2) + np.cos(np.pi * np.hypot(x4, x5) / 4) + (x6 - x7) ** 2
    return np.asarray(a * first / (2 + np.sqrt(2)) + (1 - a) * second * 2 / (4 + np.sqrt(2)))


class Regression(Sampled):
    """A member is one value of a, from 0 to 1."""

    inputs = tuple(f"x{number}" for number in range(1, 9))
    outputs = ("y",)
    mixes, keeps_plastic_weights = ((1, 2), (2, 2), (2, 3)), True  # as the paper's nets learn

    def scaling(self, knots: int = 0) -> Scaling:
        """f_a is smooth, so beside linear contexts steep features would only slow a unit down."""
        return super().scaling(0 if self.most_linear else knots)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        """The solve leaves context neurons little to do, so the output's bias learns too."""
        genome = super().founder(rng, hidden, scale)
        bias = (genome.sources == BIAS) & (genome.targets == genome.first_output)
        sizes = genome.step_sizes + BIAS_STEP_SIZE * (bias & (genome.linear_contexts > 0))
        return replace(genome, step_sizes=sizes.astype(genome.dtype))

    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        x = rng.random((n, 8))
        return x, f(rng.random(), x)
