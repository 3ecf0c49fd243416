"""What one might do without evolution: one smooth fit to all units, and an offset for each."""

import numpy as np

from evolve.problems.labelled.family import Labelled
from evolve.problems.labelled.members import Members
from evolve.shapes import Array

ROWS, CENTRES = 4_000, 150
WIDTHS, RIDGES = (0.25, 0.5, 1.0, 2.0), (1e-7, 1e-5, 1e-3)


def with_offset(predicted: Array, residuals: Array) -> Array:
    """Predictions for a unit, moved by the mean of what they missed on its samples."""
    return np.asarray(predicted + residuals.mean(axis=0))


class PooledFit:
    """Ridge regression on the inputs and on Gaussian bumps, tuned on the validation units."""

    def __init__(self, problem: Labelled) -> None:
        inputs, rng = len(problem.inputs), np.random.default_rng(0)
        rows, check = (_some(units, rng) for units in (problem.training, problem.validation))
        spread = rows.std(axis=0)
        self._mean, self._spread = rows.mean(axis=0), np.where(spread > 0, spread, np.inf)
        rows, check = ((part - self._mean) / self._spread for part in (rows, check))
        self._centres, fits = rows[:CENTRES, :inputs], []
        for width in WIDTHS:
            x, others = (self._features(part[:, :inputs], width) for part in (rows, check))
            gram, moments = x.T @ x / len(x), x.T @ rows[:, inputs:] / len(x)
            for ridge in RIDGES:
                weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
                fits.append((np.mean((others @ weights - check[:, inputs:]) ** 2), width, weights))
        _, self._width, self._weights = min(fits, key=lambda fit: fit[0])

    def predict(self, x: Array) -> Array:
        inputs = x.shape[1]
        features = self._features((x - self._mean[:inputs]) / self._spread[:inputs], self._width)
        spread = np.nan_to_num(self._spread[inputs:], posinf=0.0)
        return np.asarray(self._mean[inputs:] + spread * (features @ self._weights))

    def _features(self, x: Array, width: float) -> Array:
        centres = self._centres
        distances = (x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)
        return np.column_stack([np.ones(len(x)), x, np.exp(distances / (-x.shape[1] * width**2))])


def _some(units: Members, rng: np.random.Generator) -> Array:
    count = len(units.rows)
    return units.rows[rng.choice(count, min(count, ROWS), replace=False)].astype(float)
