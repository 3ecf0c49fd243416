"""The lander family: other gravities, engines and altitudes, each with barely enough fuel."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from evolve.adapt.lander_episodes import LanderEpisodes
from evolve.adapt.landers import learn_descents, learn_plants, possible_plants
from evolve.adaptation import WINDOW
from evolve.kernels.jit import lane_rows
from evolve.kernels.lanes import LANES
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling
from evolve.pages.page import Page
from evolve.plants.belief import PRIOR
from evolve.plants.descents import (
    ALTITUDE,
    DEADLINE,
    GAIN,
    GRAVITY,
    NOISE,
    PLANT_ROWS,
    TANK,
    as_descents,
    landing_gradient,
    new_jitter,
    set_plant,
    touchdowns,
)
from evolve.plants.flights import Flight, descend, family_env, fly, probe, summarise
from evolve.plants.identification import identify
from evolve.problems.base import Family, FamilySettings, MetaTraining, SearchDefaults, scaled
from evolve.problems.task_sets import (
    PAPER_PROBLEMS,
    STEP_SIZE,
    DataSets,
    Rng,
    TaskSet,
    with_step_size,
)
from evolve.seeds import RandomStream
from evolve.shapes import Array
from lander_env import BrakingController, physics
from lander_env.physics import FAMILY_ALTITUDE, FAMILY_ENGINE_GAIN, FAMILY_GRAVITY

VALIDATION_PLANTS = 160
# In validation, beside 1 for a hard landing before adaptation.
ADAPTED_WEIGHT, FUEL_WEIGHT = 5, 2
FIRST_STEP_SIZE = 0.006  # every weight learns, so each must move little
WORTHWHILE = 0.01  # the share of landings or of fuel that adaptation must gain to count as helping
_NO_NOISE = np.zeros((2, LANES), np.float32)
TEST_NOISE, NOISY_TRANSITIONS = 0.1, 40  # the second test: sensors off by 0.1 m and 0.1 m/s

# Steep copies of altitude and velocity let the net see the last metres as well as the first
# thousand. Fuel is left out: a net that reads the plant off its tank fails on any other tank.
SCALING = Scaling(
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
        genes = self._model.learn(self._model.transition_rows(*transitions), steps)
        self._bound = self._model.runtime.bind(genes)


class _Validation(NamedTuple):
    """The validation plants, with the env's tanks. Every other one has noisy sensors."""

    plants: Array  # a block per plant, with an altitude per lane
    beliefs: Array  # what a probe of each plant leaves possible
    mixed: Array  # blocks with a plant per lane
    jitter: Array


def _validation(transitions: int) -> _Validation:
    rng = RandomStream.VALIDATION.rng(0)

    def blocks(plants_per_block: int) -> Array:
        rows = np.zeros((PLANT_ROWS, VALIDATION_PLANTS, LANES), np.float32)
        h = rows[ALTITUDE] = rng.uniform(*FAMILY_ALTITUDE, (VALIDATION_PLANTS, LANES))
        g = rows[GRAVITY] = rng.uniform(*FAMILY_GRAVITY, (VALIDATION_PLANTS, plants_per_block))
        k = rows[GAIN] = rng.uniform(*FAMILY_ENGINE_GAIN, (VALIDATION_PLANTS, plants_per_block))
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
    return _Validation(plants, np.array(beliefs), blocks(LANES), new_jitter(rng))


def _landings(genome: Genome, genes: Array, plants: Array, jitter: Array) -> tuple[float, float]:
    """The share of touchdowns that are not soft, and the mean fuel as a multiple of the least."""
    speeds, burnt = touchdowns(genome.net, genes[None], plants, jitter)[0].swapaxes(0, 1)
    soft, fuel = speeds < physics.SOFT_SPEED, physics.FAMILY_TANK * burnt / plants[:, TANK]
    return 1 - np.count_nonzero(soft) / soft.size, fuel.sum() / fuel.size


class DescentSets(TaskSet):
    """A problem is a plant, and a data set is descents from LANES altitudes."""

    cycles = 30  # a cycle of descents costs a hundred of samples

    @classmethod
    def drawn(cls, problem: Family, count: int | None) -> Self:
        """A Latin hypercube, so that a few plants span the family."""
        rng, count = RandomStream.TRAINING.rng(0, 1), count or PAPER_PROBLEMS
        spans = FAMILY_GRAVITY, FAMILY_ENGINE_GAIN
        gravities, gains = (rng.permutation(np.linspace(*span, count)) for span in spans)
        blocks = np.zeros((count, 4, PLANT_ROWS, LANES), np.float32)
        for member, part, lane in np.ndindex(count, 4, LANES):
            altitude = rng.uniform(*FAMILY_ALTITUDE)
            set_plant(blocks[member, part], lane, altitude, gravities[member], gains[member], 0.0)
        return cls(problem, [DataSets(*member) for member in blocks])

    def founder(self, rng: Rng, hidden: Sequence[int]) -> Genome:
        return with_step_size(self.problem.new_net(rng, hidden), STEP_SIZE)

    def learn(self, genome: Genome, member: DataSets, cycles: int) -> Array:
        return learn_descents(
            genome.net, genome.genes, genome.plasticity, member.training, member.checking, cycles
        )

    def error(self, genome: Genome, genes: Array, data: Array) -> float:
        return landing_gradient(genome.net, genes, data, _NO_NOISE)[0]

    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        return self._best([genome])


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
        self._validation = _validation(settings.samples)

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return SCALING.layered((9,) if hidden is None else hidden, rng, step_size=FIRST_STEP_SIZE)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        return self.new_net(
            rng, scaled([int(rng.integers(8, 17))], scale) if hidden is None else hidden
        )

    def episodes(self, genome: Genome, rng: np.random.Generator) -> LanderEpisodes:
        blocks = (lane_rows(PLANT_ROWS, genome.weights) for _ in LanderEpisodes._fields)
        return LanderEpisodes(
            *(as_descents(genome.net, block, new_jitter(rng)) for block in blocks)
        )

    def task_set(self, count: int | None) -> TaskSet:
        return DescentSets.drawn(self, count)

    def validate(self, genome: Genome) -> float:
        """Hard landings before and after adaptation, and the wasted fuel."""
        validation = self._validation
        hard_before, _ = _landings(genome, genome.genes, validation.mixed, validation.jitter)
        after = [
            _landings(
                genome,
                learn_plants(genome, belief, self.settings.steps)[0],
                plant,
                validation.jitter,
            )
            for belief, plant in zip(validation.beliefs, validation.plants[:, None], strict=True)
        ]
        hard_after, fuel = np.mean(after, axis=0)
        return float(hard_before + ADAPTED_WEIGHT * hard_after + FUEL_WEIGHT * max(fuel - 1, 0))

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

    def report(self, page: Page, model: Model) -> None:
        from evolve.pages.descents import DRAWN_DESCENTS, descents_figure

        scores, env = model.card.scores, family_env()
        flights = self.flights(model, plants=min(scores["plants"], DRAWN_DESCENTS))
        ceiling = [
            descend(env, BrakingController(f.plant["gravity"], f.plant["engine_gain"]), **f.plant)
            for f in flights
        ]
        before, after = scores["unadapted"], scores["adapted"]
        helps = after["soft"] > before["soft"] + WORTHWHILE or (
            after["soft"] >= before["soft"] > 0
            and after["median_fuel"] < (1 - WORTHWHILE) * before["median_fuel"]
        )
        page.verdict(
            f"Adaptation {'helps' if helps else 'does not help'}: {after['soft']:.1%} of descents "
            f"touch down under 1 m/s with it, and {before['soft']:.1%} without.",
            helps,
        )
        noisy = "noisy sensors"
        rows = {
            "unadapted": before,
            f"adapted to {scores['samples']} transitions": after,
            f"unadapted, {noisy}": scores["unadapted_noisy"],
            f"adapted to {NOISY_TRANSITIONS} transitions, {noisy}": scores["adapted_noisy"],
            f"braking law, told the plant (first {len(flights)})": summarise(ceiling),
        }
        page.table(
            ["Controller", "Under 1 m/s", "Median speed (m/s)", "Median fuel / least"],
            [[n, f"{r['soft']:.1%}", r["median_speed"], r["median_fuel"]] for n, r in rows.items()],
            f"The exported file in ONNX Runtime, on {scores['plants']:,} plants that the search "
            f"never saw. Adaptation takes {scores['steps']} steps. Noisy sensors are off by "
            f"{TEST_NOISE} m and {TEST_NOISE} m/s. The braking law is the ceiling.",
        )
        groups = {
            "unadapted": [flight.before for flight in flights],
            "adapted": [flight.after for flight in flights],
            "braking law": ceiling,
        }
        caption = f"The first {len(flights)} of those plants. A cross marks a hard touchdown."
        page.figure(descents_figure(groups), caption)
