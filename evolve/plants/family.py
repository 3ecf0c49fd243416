"""A family of plants: `LunarLander-1D-Family-v0`, or that env with other keyword arguments."""

from collections.abc import Mapping
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from evolve.errors import InputError
from evolve.options import keywords
from lander_env import physics
from lander_env.settings import Settings

Range = tuple[float, float]

MAX_FLIGHT = 256  # steps of tape; the usual family's slowest plant needs 160
SPARE_THRUST = 1.1  # the least lift over weight; toward 1, the landing loss has no bound
# The steps of a family's cheapest landings. Time and memory grow with the longest.
FEWEST_STEPS, MOST_STEPS = 5, 4_000


class PlantFamily(NamedTuple):
    """The env's keyword arguments, and the lengths of flight that follow. Kernels take it whole."""

    gravity: Range = physics.FAMILY_GRAVITY
    engine_gain: Range = physics.FAMILY_ENGINE_GAIN
    altitude: Range = physics.FAMILY_ALTITUDE
    max_thrust: float = physics.MAX_THRUST
    dt: float = physics.DT
    max_flight: int = MAX_FLIGHT  # the steps of a simulated descent that has a gradient
    max_steps: int = physics.MAX_STEPS  # the env's time limit

    @property
    def env(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KEYWORDS}

    @property
    def corners(self) -> list[dict[str, float]]:
        """The plants at the ends of the ranges, as reset options."""
        ends = product(*(getattr(self, name) for name in RANGES))
        return [dict(zip(RANGES, plant, strict=True)) for plant in ends]


RANGES = ("gravity", "engine_gain", "altitude")
KEYWORDS = (*RANGES, "max_thrust", "dt")
USUAL = PlantFamily()


def plant_family(env: Mapping[str, Any] | None) -> PlantFamily:
    """The family that the setting `env` describes, checked."""
    given = _checked(keywords(env))
    family = PlantFamily(
        **{name: (float(np.min(given[name])), float(np.max(given[name]))) for name in RANGES},  # type: ignore[arg-type]
        max_thrust=float(given["max_thrust"]),
        dt=float(given["dt"]),
    )
    lift, weight = family.engine_gain[0] * family.max_thrust, family.gravity[1]
    if lift < SPARE_THRUST * weight:
        raise InputError(
            f"engine_gain × max_thrust ({lift:g}) must be at least {SPARE_THRUST:g} times "
            f"gravity ({weight:g}), or the engine has too little to spare for braking"
        )
    shortest, longest = _landing_steps(family)
    if longest > MOST_STEPS:
        raise InputError(
            f"the slowest landing takes {longest:,.0f} steps of {family.dt:g} s, and the limit is "
            f"{MOST_STEPS:,}; raise dt or lower altitude"
        )
    if shortest < FEWEST_STEPS:
        raise InputError(
            f"the quickest landing takes {shortest:.2g} steps of {family.dt:g} s, and steering "
            f"it needs {FEWEST_STEPS}; lower dt or raise altitude"
        )
    longer = max(longest / _landing_steps(USUAL)[1], 1.0)
    return family._replace(
        max_flight=ceil(longer * USUAL.max_flight), max_steps=ceil(longer * USUAL.max_steps)
    )


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """With the usual values for the rest, if the env takes them."""
    for name in given:
        if name not in KEYWORDS:
            raise InputError(f"the lander's env takes {', '.join(KEYWORDS)}; not {name!r}")
    complete = USUAL.env | given
    try:
        Settings(**complete)
    except ValueError as error:
        raise InputError(str(error)) from None
    return complete


def _landing_steps(family: PlantFamily) -> Range:
    """The fewest and the most steps of the corners' cheapest landings."""
    steps = [
        physics.landing_time(**plant, max_thrust=family.max_thrust) / family.dt
        for plant in family.corners
    ]
    return min(steps), max(steps)
