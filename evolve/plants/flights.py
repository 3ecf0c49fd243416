"""Flying unseen plants of the lander family in the Gymnasium env, before and after adaptation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

import lander_env
from evolve.adaptation import STEPS
from evolve.plants.family import RANGES, USUAL, PlantFamily, plant_family
from evolve.seeds import RandomStream
from evolve.shapes import Array

Policy = Callable[[Array], Array]
PLANTS = 500  # tell a share of soft landings to a few per cent
TRANSITIONS = 8  # four seconds of flight


@dataclass(frozen=True, eq=False)
class Descent:
    """`path` has a row per step: the observed altitude, velocity and fuel, and the action."""

    path: Array
    speed: float  # at touchdown; inf if it never came down
    fuel: float  # as a multiple of the least that can land

    @property
    def soft(self) -> bool:
        return self.speed < lander_env.physics.SOFT_SPEED


@dataclass(frozen=True, eq=False)
class Flight:
    plant: dict[str, float]
    before: Descent
    after: Descent


def family_env(family: PlantFamily = USUAL, sensor_noise: float = 0.0) -> gymnasium.Env[Any, Any]:
    return gymnasium.make(
        "LunarLander-1D-Family-v0",
        max_episode_steps=family.max_steps,
        disable_env_checker=True,
        sensor_noise=sensor_noise,
        **family.env,
    )


def descend(env: gymnasium.Env[Any, Any], policy: Policy, **options: Any) -> Descent:
    """Fly one episode, reset with `options`."""
    observation, start = env.reset(options=options)
    observations, actions, done = [], [], False
    while not done:
        observations.append(observation)
        actions.append(policy(observation))
        observation, _, landed, timed_out, info = env.step(actions[-1])
        done = landed or timed_out
    speed = info["touchdown_speed"] if landed else np.inf
    path = np.column_stack([observations, actions])
    return Descent(path, speed, info["fuel_used"] / start["least_fuel"])


def braking_descent(family: PlantFamily, **plant: float) -> Descent:
    """The descent of the braking law, which is told the plant."""
    law = lander_env.BrakingController(
        plant["gravity"], plant["engine_gain"], max_thrust=family.max_thrust, dt=family.dt
    )
    return descend(family_env(family), law, **plant)


def probe(
    env: gymnasium.Env[Any, Any], count: int, rng: np.random.Generator, **plant: Any
) -> list[Array]:
    """The observations, actions and next observations of `count` steps at random throttle."""
    rows, done = [], True
    for action in rng.uniform(-1.0, 1.0, (count, 1)).astype(np.float32):
        if done:
            observation, _ = env.reset(options=plant)
        following, _, landed, timed_out, _ = env.step(action)
        rows.append((observation, action, following))
        observation, done = following, landed or timed_out
    return [np.array(part) for part in zip(*rows, strict=True)]


def fly(
    unit_for: Callable[[int], Any],
    plants: int = PLANTS,
    seed: int = 0,
    transitions: int = TRANSITIONS,
    steps: int = STEPS,
    sensor_noise: float = 0.0,
    env: Mapping[str, Any] | None = None,
) -> list[Flight]:
    """Fly each plant with its unit, adapt the unit to a random probe of it, and fly it again.

    `unit_for(i)` gives plant i's unit, local or remote, not yet adapted. `env` is the setting of
    that name with which its model was evolved.
    """
    world, flights = family_env(plant_family(env), sensor_noise), []
    for index in range(plants):
        rng = RandomStream.TEST.rng(seed, index)
        _, info = world.reset(seed=int(rng.integers(2**63)))
        plant, unit = {key: info[key] for key in RANGES}, unit_for(index)
        before = descend(world, unit.predict, **plant)
        unit.adapt_to_transitions(*probe(world, transitions, rng, **plant), steps=steps)
        flights.append(Flight(plant, before, descend(world, unit.predict, **plant)))
    return flights


def summarise(descents: list[Descent]) -> dict[str, float]:
    return {
        "soft": float(np.mean([descent.soft for descent in descents])),
        "median_speed": float(np.median([descent.speed for descent in descents])),
        "median_fuel": float(np.median([descent.fuel for descent in descents])),
    }
