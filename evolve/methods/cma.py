"""`cma`: CMA-ES from the cmaes library, started afresh whenever it stalls."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from cmaes import CMA, SepCMA
from pydantic import Field
from threadpoolctl import ThreadpoolController

from evolve.methods.base import Job, Result, State, Verdict
from evolve.methods.operators import Rng, redraw_weights
from evolve.methods.vectors import VectorMethod, VectorSettings
from evolve.problems.base import Problem
from evolve.shapes import Array

MAX_FULL = 200  # genes; past this the covariance is diagonal, since a full one costs their cube
PROGRESS = 0.02  # the share by which a loss must fall to count as progress
# All that changes in an optimiser. The library's only way to save it is pickle.
SAVED = ("_mean", "_sigma", "_C", "_B", "_D", "_p_sigma", "_pc", "_g")

_BLAS, _BLAS_LOCK = ThreadpoolController(), threading.Lock()


class CmaSettings(VectorSettings):
    population: int | None = Field(default=None, ge=4, le=1_000)  # by default the problem's own
    spread: float | None = Field(default=None, ge=1e-9, le=1e3)  # the first σ; likewise
    patience: int | None = Field(default=None, ge=1)  # generations without progress; likewise


@contextmanager
def _serial_blas() -> Iterator[None]:
    """BLAS rounds differently on several threads, and its thread count belongs to the process."""
    with _BLAS_LOCK, _BLAS.limit(limits=1, user_api="blas"):
        yield


class Cma(VectorMethod):
    Settings = CmaSettings
    settings: CmaSettings

    def __init__(self, problem: Problem, settings: CmaSettings) -> None:
        super().__init__(problem, settings)
        self.population = settings.population or self.effort.population
        self.spread = settings.spread or self.effort.spread
        self.generations = max(1, self.effort.evaluations // self.population)

    def start(self, rng: Rng) -> State:
        return State([], self._restart(rng) | {"restarts": np.array(0), "best": np.array(np.inf)})

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        old, losses = state.arrays, self.losses(results)
        with _serial_blas():
            optimiser = self._optimiser(old, rng)
            optimiser.tell(list(zip(old["vectors"], losses.tolist(), strict=True)))
            new = {**old, **self._sampled(optimiser)}

        # Where losses are noisy, a generation's best net is mostly lucky and the mean is better.
        exact, lowest = self.effort.validate_every is None, losses.min()
        candidate = old["vectors"][losses.argmin()] if exact else new["_mean"]
        verdict = self.conclude(jobs[0].generation, {}, candidate, bool(lowest < old["best"]))
        new["best"] = np.fmin(old["best"], verdict.score)
        level = lowest if exact else verdict.score
        if level < np.inf and level + PROGRESS * abs(level) < old["record"]:
            new["record"], new["record_at"] = np.array(level), new["_g"]
        if self._stalled(new):
            new |= self._restart(rng) | {"restarts": old["restarts"] + 1}
        extras = {"restarts": float(new["restarts"]), "sigma": float(new["_sigma"])}
        return Verdict(State([], new), verdict.champion, verdict.score, extras)

    def _stalled(self, arrays: Mapping[str, Array]) -> bool:
        """The library's own tolerances are absolute, and would stop short of the finest optima."""
        axes = arrays["_sigma"] * arrays["_D"]
        degenerate = not (axes.min() > 1e-7 * axes.max() and 1e-15 < axes.max() < 1e6)
        patience = self.settings.patience or self.effort.patience
        return degenerate or bool(arrays["_g"] - arrays["record_at"] >= patience)

    def _restart(self, rng: Rng) -> dict[str, Array]:
        mean = np.zeros(self.size)
        mean[: self.weights] = redraw_weights(self.template, rng).weights
        with _serial_blas():
            arrays = self._sampled(self._optimiser({"_mean": mean}, rng))
        return arrays | {"record": np.array(np.inf), "record_at": np.array(0)}

    def _optimiser(self, arrays: Mapping[str, Array], rng: Rng) -> Any:
        kind = CMA if self.size <= MAX_FULL else SepCMA
        seed = int(rng.integers(2**32))
        optimiser = kind(arrays["_mean"], self.spread, seed=seed, population_size=self.population)
        for name in arrays.keys() & SAVED:
            value = arrays[name]
            setattr(optimiser, name, value.copy() if value.ndim else value.item())
        return optimiser

    def _sampled(self, optimiser: Any) -> dict[str, Array]:
        """The next population, and the optimiser that awaits its losses."""
        vectors = np.array([optimiser.ask() for _ in range(self.population)])
        saved = {name: np.asarray(v) for name, v in vars(optimiser).items() if name in SAVED}
        return saved | {"vectors": vectors}
