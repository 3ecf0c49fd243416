"""The lander family: other gravities, engines and altitudes, each with barely enough fuel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from evolve.adaptation import WINDOW
from evolve.analysis.flights import Flight, family_env, fly, probe, summarise
from evolve.net.descents import (
    ALTITUDE,
    DEADLINE,
    GAIN,
    GRAVITY,
    NOISE,
    PLANT_ROWS,
    TANK,
    as_descents,
    touchdowns,
)
from evolve.net.genome import Feature, Frame, Genome
from evolve.net.jit import lane_rows
from evolve.net.landers import Landers, learn_plants, new_jitter, possible_plants
from evolve.net.lanes import LANES
from evolve.net.model import Model
from evolve.options import Stream
from evolve.plants.belief import PRIOR
from evolve.plants.identification import identify
from evolve.problems.base import Family, FamilySettings, Regimen, scaled
from evolve.shapes import Array
from lander_env import physics

EXAMS = 160
TEST_NOISE, NOISY_TRANSITIONS = 0.1, 40  # the second test: sensors off by 0.1 m and 0.1 m/s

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
    samples: int = Field(8, ge=1, le=WINDOW)  # transitions, in the test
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


class _Exams(NamedTuple):
    """The validation plants, with the env's tanks. Every other one has noisy sensors."""

    plants: Array  # a block per plant, with an altitude per lane
    beliefs: Array  # what a probe of each plant leaves possible
    crowd: Array  # blocks with a plant per lane
    jitter: Array


def _exams(transitions: int) -> _Exams:
    rng = Stream.VALIDATION.rng(0)

    def blocks(plants_per_block: int) -> Array:
        rows = np.zeros((PLANT_ROWS, EXAMS, LANES), np.float32)
        h = rows[ALTITUDE] = rng.uniform(*physics.FAMILY_ALTITUDE, (EXAMS, LANES))
        g = rows[GRAVITY] = rng.uniform(*physics.FAMILY_GRAVITY, (EXAMS, plants_per_block))
        k = rows[GAIN] = rng.uniform(*physics.FAMILY_ENGINE_GAIN, (EXAMS, plants_per_block))
        least = np.vectorize(physics.least_fuel)(h, g, k, physics.MAX_THRUST)
        rows[TANK], rows[DEADLINE] = physics.FAMILY_TANK * least, physics.MAX_STEPS
        rows[NOISE, ::2] = TEST_NOISE
        return np.ascontiguousarray(rows.swapaxes(0, 1))

    plants, beliefs = blocks(1), []
    for altitude, gravity, gain, _, noise, _ in plants[:, :, 0].tolist():
        env = family_env(noise)
        env.reset(seed=int(rng.integers(2**63)))
        count = NOISY_TRANSITIONS if noise else transitions
        rows = probe(env, count, rng, altitude=altitude, gravity=gravity, engine_gain=gain)
        beliefs.append(possible_plants(identify(np.hstack(rows, dtype=float)).belief or PRIOR))
    return _Exams(plants, np.array(beliefs), blocks(LANES), new_jitter(rng))


def _landings(genome: Genome, genes: Array, plants: Array, jitter: Array) -> tuple[float, float]:
    """The share of touchdowns that are not soft, and the mean fuel as a multiple of the least."""
    speeds, burnt = touchdowns(genome.net, genes[None], plants, jitter)[0].swapaxes(0, 1)
    soft, fuel = speeds < physics.SOFT_SPEED, physics.FAMILY_TANK * burnt / plants[:, TANK]
    return 1 - np.count_nonzero(soft) / soft.size, fuel.sum() / fuel.size


class Lander(Family):
    Settings = LanderSettings
    learns_from = "transitions"
    inputs, outputs = ("altitude", "velocity", "fuel"), ("throttle",)
    regimen = Regimen(generations=40, batches=300, episodes=2, unadapted=1.0, step_size_rate=0.002)

    def __init__(self, name: str, settings: LanderSettings) -> None:
        super().__init__(name, settings)
        self._exams = _exams(settings.samples)

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return FRAME.layered((9,) if hidden is None else hidden, rng, step_size=0.006)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        return self.new_net(
            rng, scaled([int(rng.integers(8, 17))], scale) if hidden is None else hidden
        )

    def episodes(self, genome: Genome, rng: np.random.Generator) -> Landers:
        blocks = (lane_rows(PLANT_ROWS, genome.weights) for _ in Landers._fields)
        return Landers(*(as_descents(genome.net, block, new_jitter(rng)) for block in blocks))

    def validate(self, genome: Genome) -> float:
        """Hard landings before adaptation, five times those after, and twice the wasted fuel."""
        exams = self._exams
        hard_before, _ = _landings(genome, genome.genes, exams.crowd, exams.jitter)
        after = [
            _landings(
                genome, learn_plants(genome, belief, self.settings.steps)[0], plant, exams.jitter
            )
            for belief, plant in zip(exams.beliefs, exams.plants[:, None], strict=True)
        ]
        hard_after, fuel = np.mean(after, axis=0)
        return float(hard_before + 5 * hard_after + 2 * max(fuel - 1, 0))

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
        noisy = self.flights(model, seed, transitions=NOISY_TRANSITIONS, sensor_noise=TEST_NOISE)
        return {
            "adapted": summarise([flight.after for flight in clean]),
            "unadapted": summarise([flight.before for flight in clean]),
            "adapted_noisy": summarise([flight.after for flight in noisy]),
            "unadapted_noisy": summarise([flight.before for flight in noisy]),
            "samples": self.settings.samples,
            "steps": self.settings.steps,
            "plants": len(clean),
        }
