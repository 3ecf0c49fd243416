"""`cma`: CMA-ES from the cmaes library, started afresh whenever it stalls."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from cmaes import CMA, SepCMA
from pydantic import Field

from evolve.kernels.blas import serial_blas
from evolve.methods.base import Job, Result, State, Verdict
from evolve.methods.operators import Rng, redraw_weights
from evolve.methods.vectors import VectorMethod, VectorSettings
from evolve.problems.base import Problem
from evolve.shapes import Array

MAX_FULL = 200  # genes; past this the covariance is diagonal, since a full one costs their cube
PROGRESS = 0.02  # the share by which a loss must fall to count as progress
SPREADS = (1e-15, 1e6)  # of a population: under it only rounding is left, and over it no search


class CmaSettings(VectorSettings):
    population: int | None = Field(default=None, ge=4, le=1_000)  # by default the problem's own
    spread: float | None = Field(default=None, ge=1e-9, le=1e3)  # the first σ; likewise
    patience: int | None = Field(default=None, ge=1)  # generations without progress; likewise


class Cma(VectorMethod):
    Settings = CmaSettings
    settings: CmaSettings

    def __init__(self, problem: Problem, settings: CmaSettings) -> None:
        super().__init__(problem, settings)
        self.population = settings.population or self.search_defaults.population
        self.spread = settings.spread or self.search_defaults.spread
        self.generations = max(1, self.search_defaults.evaluations // self.population)

    def start(self, rng: Rng) -> State:
        return State([], self._restart(rng) | {"restarts": np.array(0), "best": np.array(np.inf)})

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        old, losses = state.arrays, self.losses(results)
        with serial_blas():
            optimiser = self._optimiser(np.zeros(self.size), rng)
            _restore(optimiser, old)
            optimiser.tell(list(zip(old["vectors"], losses.tolist(), strict=True)))
            new = {**old, **self._sampled(optimiser)}

        # Where losses are noisy, a generation's best net is mostly lucky and the mean is better.
        exact, lowest = self.search_defaults.validate_every is None, losses.min()
        candidate = old["vectors"][losses.argmin()] if exact else optimiser.mean
        verdict = self.conclude(jobs[0].generation, {}, candidate, bool(lowest < old["best"]))
        new["best"] = np.fmin(old["best"], verdict.score)
        level = lowest if exact else verdict.score
        if level < np.inf and level + PROGRESS * abs(level) < old["record"]:
            new["record"], new["record_at"] = np.array(level), np.array(optimiser.generation)
        # The library's own tolerances are absolute, and would stop short of the finest optima.
        spread = float(np.sqrt(np.mean((new["vectors"] - optimiser.mean) ** 2)))
        patience = self.settings.patience or self.search_defaults.patience
        if (
            optimiser.generation - new["record_at"] >= patience
            or not SPREADS[0] < spread < SPREADS[1]
        ):
            new |= self._restart(rng) | {"restarts": old["restarts"] + 1}
        extras = {"restarts": float(new["restarts"]), "sigma": spread}
        return Verdict(State([], new), verdict.champion, verdict.score, extras)

    def first_mean(self, rng: Rng) -> Array:
        mean = np.zeros(self.size)
        mean[: self.weights] = redraw_weights(self.template, rng).weights
        return mean

    def _restart(self, rng: Rng) -> dict[str, Array]:
        with serial_blas():
            arrays = self._sampled(self._optimiser(self.first_mean(rng), rng))
        return arrays | {"record": np.array(np.inf), "record_at": np.array(0)}

    def _optimiser(self, mean: Array, rng: Rng) -> Any:
        kind = CMA if self.size <= MAX_FULL else SepCMA
        seed = int(rng.integers(2**32))
        return kind(mean, self.spread, seed=seed, population_size=self.population)

    def _sampled(self, optimiser: Any) -> dict[str, Array]:
        """The next population, and the optimiser that awaits its losses."""
        vectors = np.array([optimiser.ask() for _ in range(self.population)])
        return _snapshot(optimiser) | {"vectors": vectors}


def _snapshot(optimiser: Any) -> dict[str, Array]:
    """An optimiser's numbers, whatever they mean. Its pickle would not do: that keeps half of the
    covariance, whose halves differ by rounding, so a resumed search would take another path."""
    state: Any = object.__getstate__(optimiser)
    return {name: np.asarray(v) for name, v in state.items() if isinstance(v, Real | np.ndarray)}


def _restore(optimiser: Any, arrays: Mapping[str, Array]) -> None:
    for name, value in arrays.items():
        if hasattr(optimiser, name):
            setattr(optimiser, name, value.copy() if value.ndim else value.item())
