import re

import gymnasium
import numpy as np
import pytest

from evolve import Controller
from evolve.plants.family import USUAL
from evolve.plants.flights import descend, family_env, probe
from evolve.plants.identification import identify

PLANT = {"gravity": 3.1, "engine_gain": 0.8, "altitude": 1400.0}


def transitions(count, noise=0.0, seed=0, settings=None, **changes):
    env = gymnasium.make("LunarLander-1D-Family-v0", sensor_noise=noise, **settings or {})
    env.reset(seed=seed)
    return np.hstack(probe(env, count, np.random.default_rng(seed), **PLANT | changes), dtype=float)


def belief(rows):
    found = identify(USUAL, rows)
    assert found.health != "unexplained", found.reason
    return found.belief


def test_clean_transitions_give_the_plant():
    plant = belief(transitions(8))
    np.testing.assert_allclose(plant.mean, [3.1, 0.8], atol=1e-4)
    assert plant.noise < 1e-3


@pytest.mark.parametrize("changes", [{"fuel": 20.0}, {"altitude": 3.0}])
def test_a_dry_tank_or_a_touchdown_does_not_mislead(changes):
    np.testing.assert_allclose(belief(transitions(60, **changes)).mean, [3.1, 0.8], atol=1e-3)


def test_a_pair_that_spans_a_reset_is_ignored():
    rows = transitions(9)
    rows[4, 4:] = [700.0, 0.0, 100.0]
    assert identify(USUAL, rows).ignored == 1
    np.testing.assert_allclose(belief(rows).mean, [3.1, 0.8], atol=1e-3)


def test_free_fall_disagrees_with_nothing_and_tells_too_little():
    assert identify(USUAL, np.array([[1000, 0, 100, -1, 1000 - 3 / 8, -1.5, 100]]))[:2] == (
        None,
        "ok",
    )


def test_the_belief_is_honest_about_noise():
    plants = [belief(transitions(40, noise=0.1, seed=seed)) for seed in range(100)]
    assert np.mean([plant.noise for plant in plants]) == pytest.approx(0.1, rel=0.05)
    scores = [(p.mean - [3.1, 0.8]) / np.sqrt(np.diag(p.covariance)) for p in plants]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_after_an_engine_fault_the_new_gain_counts():
    rows = transitions(30, fault_time=13.0, fault_gain=0.75)
    assert identify(USUAL, rows).health == "changed"
    np.testing.assert_allclose(belief(rows).mean, [3.1, 0.6], atol=1e-3)


def scaled(altitude=1, velocity=1, fuel=1, action=1):
    return lambda rows: rows * [altitude, velocity, fuel, action, altitude, velocity, fuel]


def with_actions(change):
    return lambda rows: np.column_stack([rows[:, :3], change(rows[:, 3]), rows[:, 4:]])


@pytest.mark.parametrize("noise", [0.0, 0.05])
@pytest.mark.parametrize(
    ("settings", "slip", "reason"),
    [
        ({"dt": 0.1}, scaled(), r"by 0\.(1|09)\d* s × the velocity"),
        ({"dt": 0.4}, scaled(), r"by 0\.(4|39)\d* s × the velocity"),
        ({"max_thrust": 20}, scaled(), "fuel burnt"),
        ({}, with_actions(lambda a: 5 * (a + 1)), "fuel burnt"),
        ({}, with_actions(lambda a: (a + 1) / 2), "fuel burnt"),
        ({}, lambda rows: scaled(fuel=0)(with_actions(lambda a: (a + 1) / 2)(rows)), "family"),
        ({}, lambda rows: scaled(fuel=0)(with_actions(lambda a: np.roll(a, 1))(rows)), "actions"),
        ({}, scaled(fuel=0, action=-1), "no craft can land"),
        ({}, scaled(velocity=-1), r"by -0\.(5|49)"),
        ({}, scaled(velocity=3.6), "× the velocity"),
        ({}, scaled(altitude=3.28, velocity=3.28), "do not learn to land"),
        ({}, lambda rows: rows[:, [4, 5, 6, 3, 0, 1, 2]], "× the velocity"),
    ],
)
def test_a_log_that_fits_no_plant_leaves_the_unit_unadapted(
    lander_model, settings, slip, reason, noise
):
    rows = slip(transitions(20, noise, settings=settings, fuel=500.0))
    unit, x = Controller.load(lander_model), transitions(30)[:, :3]
    before = unit.predict(x)
    for row in rows:
        report = unit.adapt_to_transitions(row[:3], row[3:4], row[4:])
    assert (report.health, report.loss_after) == ("unexplained", report.loss_before)
    assert re.search(reason, report.reason)
    np.testing.assert_array_equal(unit.predict(x), before)


def then_on_the_pad(rows):
    pad = np.random.default_rng(0).normal(0, 0.05, (80, 7)) * [1, 1, 0, 0, 1, 1, 0]
    return np.vstack([rows, pad + np.array([0, 0, 9, -1, 0, 0, 9])])


def some_wrong_actions(rows):
    rows[[3, 11, 12], 3] *= -1
    return rows


@pytest.mark.parametrize(
    ("change", "health", "ignored"),
    [
        (scaled(fuel=0), "ok", 0),
        (scaled(fuel=1 / 500), "ok", 0),
        (then_on_the_pad, "ok", 80),
        (lambda rows: scaled(fuel=0)(some_wrong_actions(rows)), "ok", 4),
        (lambda rows: np.vstack([transitions(60, settings={"dt": 0.1}), rows]), "changed", 60),
        (lambda rows: np.vstack([transitions(60, gravity=1.0, fuel=500.0), rows]), "changed", 60),
    ],
)
def test_the_rows_that_fit_give_the_plant(change, health, ignored):
    found = identify(USUAL, change(transitions(20, fuel=500.0)))
    assert (found.health, found.ignored) == (health, ignored)
    np.testing.assert_allclose(found.belief.mean, [3.1, 0.8], atol=1e-3)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_sound_flight_is_healthy_at_every_step(noise):
    for seed in range(10):
        rows = transitions(12, noise, seed)
        assert {identify(USUAL, rows[:count]).health for count in range(1, 13)} == {"ok"}


def test_a_log_that_says_little_costs_no_landings(lander_model):
    env, soft = family_env(), np.zeros(2)
    for seed in range(30):
        unit, (start, info) = Controller.load(lander_model), env.reset(seed=seed)
        plant = {name: info[name] for name in PLANT}
        following = env.step(np.float32([-0.8]))[0]
        soft[0] += descend(env, unit.predict, **plant).soft
        unit.adapt_to_transitions(start, [-0.8], following)
        soft[1] += descend(env, unit.predict, **plant).soft
    assert soft[1] >= soft[0]
