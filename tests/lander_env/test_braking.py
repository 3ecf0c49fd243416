"""The reference controller lands the whole family."""

from itertools import product

import gymnasium
import numpy as np
import pytest

from lander_env import BrakingController, physics


def fly_family(n, controller=(), options=None, **settings):
    """Each sub-env's first touchdown speed, and its fuel over the least."""
    env = gymnasium.make_vec("LunarLander-1D-Family-v0", n, **settings)
    observations, plants = env.reset(seed=0, options=options)
    policy = BrakingController(plants["gravity"], plants["engine_gain"], **dict(controller))
    speed, fuel = np.full(n, np.inf), np.full(n, np.inf)
    for _ in range(physics.MAX_STEPS):
        observations, _, landed, _, info = env.step(policy(observations))
        first = landed & np.isinf(speed)
        if first.any():
            speed[first], fuel[first] = info["touchdown_speed"][first], info["fuel_used"][first]
    return speed, fuel / plants["least_fuel"]


def test_it_lands_random_plants_on_little_more_than_the_least_fuel():
    speed, fuel = fly_family(5000)
    assert speed == pytest.approx(0.5, abs=1e-3)
    assert fuel.min() > 0.98  # the least fuel stops dead; this keeps 0.5 m/s
    assert np.median(fuel) < 1.03


def test_it_lands_a_grid_of_plants_out_to_the_corners():
    ranges = physics.FAMILY_GRAVITY, physics.FAMILY_ENGINE_GAIN, physics.FAMILY_ALTITUDE
    grid = np.array(list(product(*(np.linspace(*ends, 12) for ends in ranges))))
    options = dict(zip(("gravity", "engine_gain", "altitude"), grid.T, strict=True))
    assert fly_family(len(grid), options=options)[0].max() < 1


def test_creeping_forgives_noisy_sensors():
    speed, _ = fly_family(2000, {"creep": 1.0, "reserve": 0.05}, sensor_noise=0.1)
    assert np.mean(speed < 1) >= 0.99


def test_other_engines_and_time_steps():
    settings = {"max_thrust": 25, "dt": 0.2}
    assert fly_family(200, settings, **settings)[0] == pytest.approx(0.5, abs=1e-3)


def test_rows_agree_with_single_observations():
    observations = np.float32([[100, -40, 50], [3, -5, 9], [900, 0, 70]])
    gravity, gain = [1.0, 2.0, 3.0], [0.9, 1.5, 0.7]
    rows = BrakingController(gravity, gain)(observations)
    singles = [
        BrakingController(*plant)(o) for *plant, o in zip(gravity, gain, observations, strict=True)
    ]
    assert (rows.shape, rows.dtype) == ((3, 1), np.float32)
    assert rows.tolist() == np.array(singles).tolist()
    assert BrakingController(1.0, 0.9)(observations)[0] == rows[0]


def test_refusals_name_their_cause():
    with pytest.raises(ValueError, match="cannot brake"):
        BrakingController(9.81, 0.5)
    with pytest.raises(ValueError, match="reserve"):
        BrakingController(1.5, 1.0, reserve=1)
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        BrakingController([1, 2], 1.0)(np.zeros((3, 3)))
