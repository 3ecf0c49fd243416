"""Problems as users write them, faults included."""

import os

import numpy as np


class Lines:
    inputs, outputs = ["x"], ["y", "huge"]

    def sample(self, rng, n):
        x = np.sort(rng.uniform(0, 1, n))
        y = rng.uniform(1, 2) * x + float(os.environ.get("LINES_OFFSET", 0))
        return x, np.column_stack([y, 1e6 * y + 1e7])


class Flaky(Lines):
    def sample(self, rng, n):
        x, y = super().sample(rng, n)
        if rng.random() < 0.1:
            raise ZeroDivisionError("the solver diverged")
        return x, y * np.nan if rng.random() < 0.1 else y


class Broken(Lines):
    def sample(self, rng, n):
        return np.zeros(n), np.zeros((n, 3))


class Clock(Lines):
    def sample(self, rng, n):
        x, y = super().sample(rng, n)
        return 1.7e9 + x, y


class Decaying:
    def __init__(self):
        self.inputs, self.outputs = "x", "y"

    def sample(self, rng, n):
        x = np.exp(-130 * rng.random(n))
        return x, x + rng.random()
