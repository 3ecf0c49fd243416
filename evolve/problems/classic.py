"""The task of Schoenauer and Ronald (1994): one plant, one start, and the softest touchdown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import gymnasium
import numpy as np

from evolve.export.onnx_file import Card, encode
from evolve.export.runtime import Runtime
from evolve.kernels.lanes import LANES
from evolve.model import Model
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling
from evolve.options import Options
from evolve.pages.page import Page
from evolve.plants import descents
from evolve.plants.family import USUAL
from evolve.plants.flights import Descent, descend
from evolve.problems.base import Problem, SearchDefaults
from evolve.seeds import RandomStream
from evolve.shapes import Array
from lander_env import physics

GRAVITY, ALTITUDE, TANK = 1.5, 1000.0, 100.0
FREE_FALL = physics.contact_speed(ALTITUDE, 0.0, -GRAVITY)
SLOPE = 3.0
CHANGES = (1e-6, 1e-4, 1e-2, 2e-2)  # how far the plants of the test of brittleness are off
GRAZING = 1e-5  # m/s; under this, the last bits of other arithmetic can tell
NEARBY = 50  # plants for each

# Altitude and downward speed, from 0 to 1.
_UNIT = np.array([1 / ALTITUDE, -1 / FREE_FALL])
# The ends of the range of each input's coefficient. Inputs alternate: altitude, velocity.
RENORMALISATIONS = {
    "off": np.array([_UNIT, _UNIT]),
    "hand": np.array([[*_UNIT, *10 * _UNIT]] * 2),
    "evolved": np.array([[*_UNIT, *_UNIT], [*_UNIT, *100 * _UNIT]]),
    "raw": np.array([[1e-10] * 4, [1e10] * 4]),
}

_PLANT, _NO_NOISE = np.zeros((1, descents.PLANT_ROWS, LANES)), np.zeros((2, LANES))
_PLANT[0, descents.ALTITUDE], _PLANT[0, descents.GRAVITY] = ALTITUDE, GRAVITY
_PLANT[0, descents.GAIN], _PLANT[0, descents.TANK] = 1.0, TANK
_PLANT[0, descents.DEADLINE] = physics.MAX_STEPS
_LAST_BITS = 1 + (np.arange(LANES) - LANES // 2) * np.finfo(float).eps  # a factor for each lane


class ClassicSettings(Options):
    renormalisation: Literal["off", "hand", "evolved", "raw"] = "hand"


class ClassicLander(Problem):
    """The paper's logistic nets, in float64. The loss is the touchdown speed."""

    Settings = ClassicSettings
    inputs, outputs = ("altitude", "velocity", "fuel"), ("throttle",)
    search_defaults = SearchDefaults(
        100_000, population=48, spread=10.0, patience=100, weight_limit=10.0, validate_every=None
    )
    nets_per_job = 8 * LANES

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        """2-5-1 or 4-9-1: Kolmogorov's 2n + 1 hidden neurons."""
        coefficients = RENORMALISATIONS[self.settings.renormalisation][0]
        features = [Feature(i % 2, 0.0, value) for i, value in enumerate(coefficients)]
        scaling = Scaling(features, [-1.0], [2.0], centred=False, bounded=True, dtype="float64")
        genome = scaling.layered((2 * len(features) + 1,) if hidden is None else hidden, rng)
        return replace(genome, slopes=np.full_like(genome.slopes, SLOPE))

    def coefficient_bounds(self, template: Genome) -> Array:
        return RENORMALISATIONS[self.settings.renormalisation]

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        """Each lane flies a net of its own."""
        count, genes = population.shape
        padded = population.take(np.arange(count + -count % LANES), axis=0, mode="clip")
        blocks = np.ascontiguousarray(padded.reshape(-1, LANES, genes).transpose(0, 2, 1))
        flown = descents.touchdowns(template.net, blocks, USUAL, _PLANT, _NO_NOISE)
        return flown[:, 0, 0].ravel()[:count]

    def validate(self, genome: Genome) -> float:
        """The hardest touchdown under any rounding that was tried.

        A search will graze the ground to the last bit, and other arithmetic may then miss it. So
        the net flies with its last bits changed and, where those could tell, as a file too.
        """
        lanes = genome.genes[None, :, None] * _LAST_BITS
        speeds = descents.touchdowns(genome.net, lanes, USUAL, _PLANT, _NO_NOISE)[0, 0, 0]
        hardest = float(speeds.max())
        return hardest if hardest > GRAZING else max(hardest, descend_as_file(genome).speed)

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        return {"dt": USUAL.dt}

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        descent, rng, nearby = descend_file(model.runtime), RandomStream.TEST.rng(seed), {}
        for change in CHANGES:
            factors = 1 + rng.uniform(-change, change, (NEARBY, 3))
            speeds = np.array([descend_file(model.runtime, *plant).speed for plant in factors])
            nearby[f"within {100 * change:g}%"] = {
                "soft": float(np.mean(speeds < physics.SOFT_SPEED)),
                "median_speed": float(np.median(speeds)),
                "worst_speed": float(speeds.max()),
            }
        return {"touchdown_speed": descent.speed, "fuel": descent.fuel, "nearby_plants": nearby}

    def report(self, page: Page, model: Model) -> None:
        from evolve.pages.descents import descent_figure

        descent, nearby = descend_file(model.runtime), model.card.scores["nearby_plants"]
        page.verdict(
            f"The exported file touches down at {descent.speed:.3g} m/s, on {descent.fuel:.3g} "
            "times the least fuel. This net does not adapt."
            if np.isfinite(descent.speed)
            else "The exported file never touches down.",
            descent.soft,
        )
        page.figure(descent_figure(descent), "The winner's descent, in the float64 env.")
        page.table(
            ["Plants", "Under 1 m/s", "Median speed (m/s)", "Worst speed (m/s)"],
            [
                [n, f"{r['soft']:.0%}", r["median_speed"], r["worst_speed"]]
                for n, r in nearby.items()
            ],
            "The same net with gravity, engine and altitude slightly off. Winners are brittle.",
        )


def descend_file(
    runtime: Runtime, gravity: float = 1.0, engine_gain: float = 1.0, altitude: float = 1.0
) -> Descent:
    """A file's descent in the float64 env, on the paper's plant times these factors."""
    return descend(
        gymnasium.make("LunarLander-1D-v0", dtype=np.float64, disable_env_checker=True),
        lambda observation: runtime.predict(observation[None])[0],
        gravity=GRAVITY * gravity,
        engine_gain=engine_gain,
        altitude=ALTITUDE * altitude,
    )


def descend_as_file(genome: Genome) -> Descent:
    inputs, outputs = ClassicLander.inputs, ClassicLander.outputs
    card = Card(
        problem="lander-classic", inputs=inputs, outputs=outputs, learns_from=None, dt=USUAL.dt
    )
    return descend_file(Runtime(encode(genome, card), genome))
