"""The lander family: other gravities, engines and altitudes, each with barely enough fuel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from evolve.analysis.flights import Flight, fly, summarise
from evolve.net.descents import PLANT_ROWS, as_descents
from evolve.net.genome import Feature, Frame, Genome
from evolve.net.jit import lane_rows
from evolve.net.landers import Landers, new_jitter
from evolve.net.model import Model
from evolve.problems.base import Exam, Family, FamilySettings, Regimen
from evolve.shapes import Array

NOISE, NOISY_TRANSITIONS = 0.1, 40  # the second test: sensors off by 0.1 m and 0.1 m/s

# Steep copies of altitude and velocity let the net see the last metres as well as the first
# thousand. Fuel is left out: a net that reads the plant off its tank fails on any other tank.
FRAME = Frame(
    [
        Feature(0, 500.0, 1 / 500),
        Feature(1, 0.0, 1 / 40),
        Feature(0, 0.0, 1 / 100, squashed=True),
        Feature(0, 0.0, 1 / 10, squashed=True),
        Feature(1, 0.0, 1 / 8, squashed=True),
    ],
    output_offsets=[0.0],
    output_scales=[1.0],
    bounded=True,
)


class LanderSettings(FamilySettings):
    samples: int = Field(8, ge=1, le=1_000)  # transitions, in the test
    plants: int = Field(500, ge=1, le=100_000)  # in the test


class _RuntimeUnit:
    """A unit as the service runs it: the kernel learns and ONNX Runtime predicts."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._bound: dict[str, Array] | None = None

    def predict(self, observation: Array) -> Any:
        return self._model.runtime.predict(observation[None], self._bound)[0]

    def adapt_to_transitions(self, *transitions: Array, steps: int) -> None:
        plastic, _ = self._model.learn(self._model.transition_rows(*transitions), steps)
        self._bound = self._model.runtime.bind(plastic)


class Lander(Family):
    Settings = LanderSettings
    learns_from = "transitions"
    inputs, outputs = ("altitude", "velocity", "fuel"), ("throttle",)
    regimen = Regimen(generations=50, batches=200, episodes=4, rate=0.01, unadapted=1.0)

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return FRAME.layered((9,) if hidden is None else hidden, rng, step_size=0.006)

    def founder(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self.new_net(rng, [int(rng.integers(8, 17))] if hidden is None else hidden)

    def episodes(self, genome: Genome, rng: np.random.Generator) -> Landers:
        blocks = (lane_rows(PLANT_ROWS, genome.weights) for _ in Landers._fields)
        return Landers(*(as_descents(genome.net, block, new_jitter(rng)) for block in blocks))

    def exams(self, genome: Genome, rng: np.random.Generator) -> list[Exam]:
        return [Exam(self.episodes(genome, rng), 200, self.regimen.unadapted, 1.0)]

    def flights(self, model: Model, seed: int = 0, **changes: Any) -> list[Flight]:
        """The test flights; `changes` are arguments of `fly`."""
        settings = self.settings
        usual = {
            "plants": settings.plants,
            "transitions": settings.samples,
            "steps": settings.steps,
        }
        return fly(lambda _: _RuntimeUnit(model), seed=seed, **usual | changes)

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        clean = self.flights(model, seed)
        noisy = self.flights(model, seed, transitions=NOISY_TRANSITIONS, sensor_noise=NOISE)
        return {
            "adapted": summarise([flight.after for flight in clean]),
            "unadapted": summarise([flight.before for flight in clean]),
            "adapted_noisy": summarise([flight.after for flight in noisy]),
            "unadapted_noisy": summarise([flight.before for flight in noisy]),
            "samples": self.settings.samples,
            "steps": self.settings.steps,
            "plants": len(clean),
        }
