import numpy as np
import pytest

from evolve.analysis.flights import family_env, probe
from evolve.net.plant import CENTRE, VARIANCE, identify

PLANT = {"gravity": 3.1, "engine_gain": 0.8, "altitude": 1400.0}


def transitions(count, noise=0.0, seed=0, **changes):
    env = family_env(noise)
    env.reset(seed=seed)
    return np.hstack(probe(env, count, np.random.default_rng(seed), **PLANT | changes), dtype=float)


def test_clean_transitions_give_the_plant():
    plant = identify(transitions(8))
    np.testing.assert_allclose(plant.mean, [3.1, 0.8], atol=1e-4)
    assert plant.noise < 1e-3


@pytest.mark.parametrize("changes", [{"fuel": 20.0}, {"altitude": 3.0}])
def test_a_dry_tank_or_a_touchdown_does_not_mislead(changes):
    np.testing.assert_allclose(identify(transitions(60, **changes)).mean, [3.1, 0.8], atol=1e-3)


def test_a_pair_that_spans_a_reset_is_ignored():
    rows = transitions(9)
    rows[4, 4:] = [700.0, 0.0, 100.0]
    np.testing.assert_allclose(identify(rows).mean, [3.1, 0.8], atol=1e-3)


def test_free_fall_tells_gravity_and_leaves_the_gain_open():
    plant = identify(np.array([[1000, 0, 100, -1, 1000 - 3 / 8, -1.5, 100]]))
    np.testing.assert_allclose(plant.mean, [3.0, CENTRE[1]], atol=1e-4)
    assert plant.covariance[1, 1] == pytest.approx(VARIANCE[1])


def test_the_belief_is_honest_about_noise():
    plants = [identify(transitions(40, noise=0.1, seed=seed)) for seed in range(100)]
    assert np.mean([plant.noise for plant in plants]) == pytest.approx(0.1, rel=0.05)
    scores = [(p.mean - [3.1, 0.8]) / np.sqrt(np.diag(p.covariance)) for p in plants]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_after_an_engine_fault_the_new_gain_counts():
    rows = transitions(30, fault_time=13.0, fault_gain=0.75)
    np.testing.assert_allclose(identify(rows).mean, [3.1, 0.6], atol=1e-3)
