"""The lander family: other gravities, engines and altitudes, each with barely enough fuel."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from evolve.adapt.lander_episodes import LanderEpisodes
from evolve.adaptation import WINDOW
from evolve.errors import InputError
from evolve.kernels.jit import lane_rows
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling
from evolve.options import EnvArguments
from evolve.pages.page import Page
from evolve.plants.descents import (
    PLANT_ROWS,
    new_jitter,
)
from evolve.plants.family import USUAL, PlantFamily, plant_family
from evolve.plants.flights import (
    PLANTS,
    TRANSITIONS,
    Flight,
    braking_descent,
    fly,
    summarise,
)
from evolve.plants.landing_loss import as_descents
from evolve.problems.base import Family, FamilySettings, MetaTraining, SearchDefaults, scaled
from evolve.problems.lander import validation
from evolve.problems.lander.descent_sets import DescentSets
from evolve.problems.lander.validation import NOISY_TRANSITIONS, TEST_NOISE
from evolve.problems.task_sets import (
    TaskSet,
)
from evolve.shapes import Array

FIRST_STEP_SIZE = 0.006  # every weight learns, so each must move little
SLOW = 2.0  # times the usual length of descents: worth a warning


def scaling(family: PlantFamily) -> Scaling:
    """Steep copies of altitude and velocity let the net see the last metres as well as the first
    thousand. Fuel is left out: a net that reads the plant off its tank fails on any other tank.

    The plain features stretch with the family's descents. The steepest do not: a soft landing is
    the same in every family.
    """
    higher = family.altitude[1] / USUAL.altitude[1]
    faster = sqrt(higher * family.gravity[1] / USUAL.gravity[1])
    return Scaling(
        [
            Feature(0, 500.0 * higher, 1 / (500 * higher)),
            Feature(1, 0.0, 1 / (40 * faster)),
            Feature(0, 0.0, 1 / (100 * sqrt(higher)), squashed=True),
            Feature(0, 0.0, 1 / 10, squashed=True),
            Feature(1, 0.0, 1 / 8, squashed=True),
        ],
        output_offsets=[0.0],
        output_scales=[1.0],
        bounded=True,
    )


class LanderSettings(FamilySettings):
    samples: int = Field(TRANSITIONS, ge=1, le=WINDOW)  # transitions, in the test
    plants: int = Field(PLANTS, ge=1, le=100_000)  # in the test
    env: EnvArguments | None = None

    @field_validator("env")
    @classmethod
    def _is_a_family(cls, env: dict[str, Any] | None) -> dict[str, Any] | None:
        plant_family(env)
        return env or None


class _RuntimeUnit:
    """A unit as the service runs it: the kernel learns and ONNX Runtime predicts."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._bound: dict[str, Array] | None = None

    def predict(self, observation: Array) -> Any:
        return self._model.runtime.predict(observation[None], self._bound)[0]

    def adapt_to_transitions(self, *transitions: Array, steps: int) -> None:
        genes = self._model.learn(self._model.transition_rows(*transitions), steps)
        self._bound = self._model.runtime.bind(genes)


class Lander(Family):
    Settings = LanderSettings
    learns_from = "transitions"
    inputs, outputs = ("altitude", "velocity", "fuel"), ("throttle",)
    meta_training = MetaTraining(
        generations=40, batches=300, episodes=2, unadapted=1.0, step_size_rate=0.002
    )
    search_defaults = SearchDefaults(
        15_000, 24, spread=0.5, patience=400, weight_limit=3.0, validate_every=20
    )

    def __init__(self, name: str, settings: LanderSettings) -> None:
        super().__init__(name, settings)
        self.family = plant_family(settings.env)
        self._check_landings()
        if (longer := self.family.max_flight / USUAL.max_flight) >= SLOW:
            self.notes.append(
                f"Descents take up to {longer:.2g} times the usual steps, and a run is that much "
                "slower."
            )
        self._validation = validation.draw(self.family, settings.samples)

    def _check_landings(self) -> None:
        """The braking law is told the plant, so where it fails a net has little hope."""
        corners = self.family.corners
        hard = [plant for plant in corners if not braking_descent(self.family, **plant).soft]
        if not hard:
            return
        example = ", ".join(f"{name} {value:g}" for name, value in hard[0].items())
        finding = (
            f"Steps of {self.family.dt:g} s are too coarse for this engine: even the braking law "
            f"lands hard at {len(hard)} of the family's {len(corners)} corners, such as {example}. "
            "Lower dt or max_thrust."
        )
        if len(hard) > len(corners) / 2:
            raise InputError(finding)
        self.notes.append(finding)

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        layers = (9,) if hidden is None else hidden
        return scaling(self.family).layered(layers, rng, step_size=FIRST_STEP_SIZE)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        return self.new_net(
            rng, scaled([int(rng.integers(8, 17))], scale) if hidden is None else hidden
        )

    def episodes(self, genome: Genome, rng: np.random.Generator) -> LanderEpisodes:
        blocks = (lane_rows(PLANT_ROWS, genome.weights) for _ in LanderEpisodes._fields)
        return LanderEpisodes(
            *(
                as_descents(genome.net, self.family, block, new_jitter(self.family, rng))
                for block in blocks
            )
        )

    def task_set(self, count: int | None) -> TaskSet:
        return DescentSets.drawn(self, self.family, count)

    def validate(self, genome: Genome) -> float:
        return validation.loss(genome, self._validation, self.settings.steps)

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        return {"dt": self.family.dt}

    def flights(self, model: Model, seed: int = 0, **changes: Any) -> list[Flight]:
        """The test flights; `changes` are arguments of `fly`."""
        settings = self.settings
        usual = {
            "plants": settings.plants,
            "transitions": settings.samples,
            "steps": settings.steps,
            "env": settings.env,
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

    def report(self, page: Page, model: Model) -> None:
        from evolve.problems.lander.findings import add_findings

        add_findings(page, self, model)
