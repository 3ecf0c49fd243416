import numpy as np
import pytest

import evolve
import lander_env
from evolve.adapt.landers import new_jitter, set_plant
from evolve.kernels.lanes import LANES
from evolve.net.genome import Genome
from evolve.plants import descents, landing_loss
from evolve.plants.family import USUAL, plant_family
from evolve.plants.flights import descend
from tests.nets import finite_differences, reference

each_family = pytest.mark.parametrize(
    "family", [USUAL, plant_family({"dt": 0.3, "max_thrust": 12})], ids=["usual", "other"]
)


@pytest.fixture(scope="module")
def genome(lander_model):
    """In float64, where finite differences through a hundred steps are still exact enough."""
    fields = vars(evolve.Model.load(lander_model).genome)
    fields = {name: fields[name] for name in Genome.__dataclass_fields__}
    singles = [name for name, value in fields.items() if getattr(value, "dtype", 0) == np.float32]
    return Genome(**fields | {name: fields[name].astype(float) for name in singles})


def random_plants(family, seed, noise=0.0):
    rng, plants = np.random.default_rng(seed), np.zeros((descents.PLANT_ROWS, LANES))
    for lane in range(LANES):
        set_plant(family, plants, lane, *rng.uniform((500, 1, 0.6), (1500, 3.7, 1.6)), noise)
    return plants, new_jitter(family, rng).astype(float)


@each_family
def test_simulated_descents_are_those_of_the_env(genome, family):
    plants, jitter = random_plants(family, 0)
    plants[descents.TANK], plants[descents.DEADLINE] = np.linspace(30, 200, LANES), 1_000
    speeds, burnt = descents.touchdowns(
        genome.net, genome.genes[None], family, plants[None], jitter
    )[0, 0]
    dry = np.isclose(burnt, plants[descents.TANK])
    assert 0 < dry.sum() < LANES
    env = lander_env.LanderEnv(dtype=np.float64, **family.env)
    for lane, (altitude, gravity, gain, fuel, *_) in enumerate(plants.T):
        plant = {"altitude": altitude, "gravity": gravity, "engine_gain": gain, "fuel": fuel}
        descent = descend(env, lambda seen: reference(genome, seen[None])[0], **plant)
        least = lander_env.physics.least_fuel(altitude, gravity, gain, family.max_thrust)
        assert descent.speed == pytest.approx(speeds[lane], rel=1e-4)
        assert descent.fuel * least == pytest.approx(burnt[lane], rel=1e-6)


@pytest.mark.parametrize("noise", [0.0, 0.1])
@each_family
def test_the_gradient_through_time_matches_finite_differences(genome, family, noise):
    plants, jitter = random_plants(family, 1, noise)
    rest, checked = genome.genes[len(genome.weights) :], 0
    speeds = descents.touchdowns(genome.net, genome.genes[None], family, plants[None], jitter)[
        0, 0, 0
    ]
    for lane in np.flatnonzero(speeds > landing_loss.CRAWL)[:12]:
        one = np.repeat(plants[:, lane : lane + 1], LANES, axis=1)
        noises = np.repeat(jitter[:, lane : lane + 1], LANES, axis=1)

        def loss(weights, one=one, noises=noises):
            return landing_loss.landing_gradient(
                genome.net, np.append(weights, rest), family, one, noises
            )

        expected = finite_differences(lambda w, loss=loss: loss(w)[0], genome.weights, 1e-8)
        gradient = loss(genome.weights)[1]
        np.testing.assert_allclose(gradient, expected, atol=1e-3 * np.abs(expected).max() + 1e-6)
        checked += np.abs(expected).max() > 1e-3
    assert checked >= 8
