"""The env against closed forms and a fine-grained integration."""

from math import sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from lander_env import LanderEnv, physics


def test_free_fall_lands_at_54_772_in_step_74(descend):
    observations, rewards, info = descend(-1.0)
    t = 0.5 * np.arange(74)
    assert len(rewards) == 74
    assert observations[:-1] == approx(np.c_[1000 - 0.75 * t**2, -1.5 * t, np.full(74, 100)])
    assert observations[-1] == approx([0, -sqrt(3000), 100])
    assert info == {"touchdown_speed": approx(sqrt(3000)), "is_success": False, "fuel_used": 0}


def test_constant_thrust_follows_its_parabola(descend):
    settings = {"gravity": 3, "engine_gain": 0.5, "max_thrust": 16, "dt": 0.3, "fuel": 500}
    observations, rewards, info = descend(-0.5, **settings)  # thrust 4, so acceleration −1
    t = 0.3 * np.arange(len(rewards))
    assert observations[:-1] == approx(np.c_[1000 - t**2 / 2, -t, 500 - 4 * t])
    assert info["touchdown_speed"] == approx(sqrt(2000))
    assert info["fuel_used"] == approx(4 * 0.3 * len(rewards))


def test_thrust_is_cut_to_the_tank_and_the_craft_then_falls(descend):
    observations, _, info = descend(1.0, fuel=7)
    assert observations[:4, 2] == approx([7, 2, 0, 0])
    assert observations[:4, 1] == approx([0, 4.25, 5.5, 4.75])
    assert info["fuel_used"] == 7


@pytest.mark.parametrize(("clearance", "lands"), [(0.24, True), (0.26, False)])
def test_contact_between_two_ends_above_ground(clearance, lands):
    env = LanderEnv(gravity=4, max_thrust=12, altitude=0.5 + clearance, dtype=np.float64)
    env.reset()
    assert env.step([-1.0])[0][:2] == approx([clearance, -2])
    _, _, terminated, _, info = env.step([1.0])  # dips by 0.25 m and comes back up
    assert terminated is lands
    if lands:
        assert info["touchdown_speed"] == approx(sqrt(4 - 16 * clearance))


@given(st.floats(0.01, 5), st.floats(-10, 3), st.floats(-4, 15))
def test_a_step_matches_small_steps(altitude, velocity, acceleration):
    t = np.linspace(0, 0.5, 200_001)
    speeds = velocity + acceleration * t
    heights = altitude + np.r_[0, np.cumsum(speeds[1:] * t[1])]
    end, end_velocity, landed = physics.advance(altitude, velocity, acceleration, 0.5)
    assert (end, end_velocity) == approx((heights[-1], speeds[-1]), abs=1e-4)
    if abs(heights.min()) > 1e-3:
        assert landed == (heights.min() < 0)
    if heights.min() < -1e-3:
        speed = physics.contact_speed(altitude, velocity, acceleration)
        assert speed == approx(-speeds[np.argmax(heights <= 0)], abs=5e-3)


def test_least_fuel_is_that_of_falling_and_then_braking():
    # 80 m at 2 m/s² take 4√5 s; stopping in the last 20 m at 8 m/s² takes √5 s of thrust 20.
    assert physics.least_fuel(100, 2, 0.5, 20) == approx(20 * sqrt(5))


@pytest.mark.parametrize(
    ("dt", "fault_time", "sound_steps"), [(0.5, 1, 2), (0.5, 1.1, 3), (0.3, 0.9, 3)]
)
def test_a_fault_scales_the_gain_from_its_time_on(descend, dt, fault_time, sound_steps):
    observations, _, _ = descend(0.0, dt=dt, fault_time=fault_time, fault_gain=0.75)
    expected = [5 - 1.5] * sound_steps + [3.75 - 1.5] * (6 - sound_steps)
    assert np.diff(observations[:7, 1]) / dt == approx(expected)
    assert np.diff(observations[:7, 2]) / dt == approx([-5] * 6)


@pytest.mark.parametrize("gravity", physics.FAMILY_GRAVITY)
@pytest.mark.parametrize("gain", physics.FAMILY_ENGINE_GAIN)
@pytest.mark.parametrize("action", [-0.8, 0.0, 1.0])
def test_no_flight_of_the_family_reaches_the_time_limit(descend, gravity, gain, action):
    info = descend(action, gravity=gravity, engine_gain=gain, altitude=1500, fuel=None)[2]
    assert "touchdown_speed" in info
