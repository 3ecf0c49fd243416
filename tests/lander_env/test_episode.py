"""The reward and the sensors."""

from math import sqrt

import numpy as np
import pytest
from scipy import stats

from lander_env import BrakingController, LanderEnv


def total(flight):
    return flight[1].sum()


@pytest.mark.parametrize("policy", [-1.0, -0.8, 0.3, BrakingController(1.5, 1.0)])
def test_the_return_is_the_documented_formula(descend, policy):
    _, rewards, info = descend(policy)
    expected = 3000**0.25 - sqrt(info["touchdown_speed"]) - 2 * info["fuel_used"] / 100
    assert rewards.sum() == pytest.approx(expected + 10 * info["is_success"])


def test_slower_touchdowns_rank_higher(descend):
    speeds = [0.1, 0.5, 0.99, 1.01, 3, 10, 40]
    flights = [descend(BrakingController(1.5, 1.0, touchdown_speed=s)) for s in speeds]
    assert [info["touchdown_speed"] for *_, info in flights] == pytest.approx(speeds)
    assert [info["is_success"] for *_, info in flights] == [True] * 3 + [False] * 4
    returns = [total(flight) for flight in flights] + [total(descend(-1.0))]
    assert returns == sorted(returns, reverse=True)


def test_cheap_beats_wasteful_and_wasteful_beats_a_crash(descend):
    cheap = descend(BrakingController(1.5, 1.0))
    wasteful = descend(BrakingController(1.5, 1.0, creep=12))
    crash = descend(BrakingController(1.5, 1.0, touchdown_speed=1.01))
    assert wasteful[2]["is_success"]
    assert wasteful[2]["fuel_used"] > 90
    assert total(cheap) > total(wasteful) > total(crash)


@pytest.mark.parametrize("altitude", [0.01, 1000])
def test_hovering_to_the_time_limit_loses_on_every_step(descend, altitude):
    _, rewards, info = descend(-0.7, fuel=1000, altitude=altitude)
    assert (len(rewards), info) == (400, {})
    assert rewards.max() < 0
    assert rewards.sum() < total(descend(-1.0, fuel=1000, altitude=altitude))


def test_bobbing_up_and_down_earns_nothing(descend):
    def bob(observation):
        return np.array([1.0 if observation[0] + 2 * observation[1] < 50 else -1.0])

    observations, rewards, _ = descend(bob, altitude=50, fuel=1000)
    assert len(rewards) == 400
    assert rewards.sum() < 0
    assert (np.diff(np.sign(observations[:, 1])) != 0).sum() > 20


def test_an_empty_tank_is_free_fall(descend):
    _, rewards, info = descend(1.0, fuel=0)
    assert rewards == pytest.approx(np.zeros(74), abs=1e-12)
    assert info["fuel_used"] == 0


def test_noise_is_gaussian_and_independent_and_spares_the_fuel():
    env = LanderEnv(sensor_noise=0.1, dtype=np.float64)
    env.reset(seed=0)
    errors = np.array([env.reset()[0] for _ in range(4000)]) - [1000, 0, 100]
    assert stats.kstest(errors[:, 0], "norm", (0, 0.1)).pvalue > 0.01
    assert stats.kstest(errors[:, 1], "norm", (0, 0.1)).pvalue > 0.01
    assert abs(np.corrcoef(errors[:, :2].T)[0, 1]) < 0.05
    assert not errors[:, 2].any()


def test_noise_touches_neither_the_flight_nor_the_touchdown_reading(descend):
    clean, noisy = descend(-0.8), descend(-0.8, sensor_noise=0.5)
    assert (noisy[0] - clean[0])[:-1, :2].std() == pytest.approx(0.5, rel=0.15)
    assert noisy[0][-1].tolist() == clean[0][-1].tolist()
    assert noisy[1].tolist() == clean[1].tolist()
    assert noisy[2] == clean[2]
