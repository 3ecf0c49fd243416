"""The sinusoid family, the usual benchmark of few-shot regression."""

import numpy as np
from pydantic import Field

from evolve.adaptation import WINDOW
from evolve.problems.labelled import Sampled, SampledSettings
from evolve.shapes import Array


class SinusoidSettings(SampledSettings):
    samples: int = Field(5, ge=1, le=WINDOW)


class Sinusoid(Sampled):
    """y = A·sin(x − φ), with A from 0.1 to 5, φ from 0 to π and x from −5 to 5."""

    Settings = SinusoidSettings
    inputs, outputs = ("x",), ("y",)

    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        x = rng.uniform(-5.0, 5.0, n)
        return x, rng.uniform(0.1, 5.0) * np.sin(x - rng.uniform(0.0, np.pi))
