"""The scalar env's contract with Gymnasium and its users."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from lander_env import LanderEnv

pytestmark = pytest.mark.filterwarnings("error")
FAMILY = "LunarLander-1D-Family-v0"
ROUGH = {"sensor_noise": 0.1, "fault_time": (1, 5), "fault_gain": (0.5, 1)}


def test_both_envs_tell_their_step():
    assert LanderEnv().dt == 0.5
    assert gymnasium.make_vec(FAMILY, 2, dt=0.1).unwrapped.dt == 0.1


@pytest.mark.parametrize("settings", [{}, ROUGH | {"dtype": np.float64}])
def test_gymnasiums_checker_passes(env_id, settings):
    check_env(gymnasium.make(env_id, **settings).unwrapped)


@pytest.mark.parametrize("settings", [{}, ROUGH | {"render_mode": "rgb_array"}])
def test_stable_baselines_checker_passes(env_id, settings):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    checker.check_env(gymnasium.make(env_id, **settings), skip_render_check=False)


def test_a_flight_imports_nothing_heavy():
    script = """
import sys, gymnasium
env = gymnasium.make("lander_env:LunarLander-1D-v0", render_mode="rgb_array")
env.reset()
env.step(env.action_space.sample())
env.close()
print(*{"evolve", "serve", "numba", "pygame"} & set(sys.modules))
gymnasium.make_vec("LunarLander-1D-v0", 2).reset()
print(*{"evolve", "serve", "numba", "pygame"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\nnumba\n"


def test_a_step_returns_plain_python_values():
    env = LanderEnv(altitude=0.01)
    env.reset()
    observation, *rest, info = env.step(np.float32([-1]))
    assert observation.dtype == np.float32
    assert [type(value) for value in (*rest, *info.values())] == [
        float,
        bool,
        bool,
        float,
        bool,
        float,
    ]


def test_float64_actions_are_not_rounded():
    env = LanderEnv(dtype=np.float64)
    env.reset()
    observation = env.step(np.array([1e-10]))[0]
    assert observation.dtype == env.action_space.dtype == np.float64
    assert observation[1] - 1.75 == pytest.approx(2.5e-10, rel=1e-4, abs=0)


def test_the_family_fills_its_ranges_and_sizes_its_tanks():
    env = gymnasium.make(FAMILY)
    plants = [env.reset(seed=seed)[1] for seed in range(500)]
    g, gain, h, fuel = (
        np.array([plant[key] for plant in plants])
        for key in ("gravity", "engine_gain", "altitude", "fuel")
    )
    for values, low, high in ((g, 1, 3.7), (gain, 0.6, 1.6), (h, 500, 1500)):
        shares = (values - low) / (high - low)
        assert 0 <= shares.min() < 0.02
        assert 0.98 < shares.max() <= 1
    assert np.abs(np.corrcoef([g, gain, h]) - np.eye(3)).max() < 0.15
    lift = 10 * gain
    least = 10 * np.sqrt(2 * h * g * (lift - g) / lift) / (lift - g)
    assert [plant["least_fuel"] for plant in plants] == pytest.approx(least)
    assert fuel == pytest.approx(1.25 * least)


def test_same_seed_same_episode_whatever_came_before():
    def episode(env, seed):
        first, info = env.reset(seed=seed)
        return info, [first.tolist()] + [env.step([0.5])[0].tolist() for _ in range(20)]

    used = gymnasium.make(FAMILY, **ROUGH)
    other = episode(used, 1)
    used.reset(options={"gravity": 2, "fuel": 1, "fault_time": 0})
    assert episode(used, 7) == episode(gymnasium.make(FAMILY, **ROUGH), 7) != other


def test_options_hold_for_one_episode_and_are_left_as_given():
    env = LanderEnv()
    options = {"gravity": [2, 3], "engine_gain": 1.2, "fuel": 50, "altitude": 20}
    given = copy.deepcopy(options)
    observation, info = env.reset(seed=0, options=options)
    assert options == given
    assert observation.tolist() == [20, 0, 50]
    assert 2 < info["gravity"] < 3
    assert env.step([1.0])[0][1] == pytest.approx((12 - info["gravity"]) / 2)
    assert env.reset()[1] == LanderEnv().reset()[1]


def test_fixing_one_setting_leaves_the_other_draws_and_resizes_the_tank():
    env = gymnasium.make(FAMILY)
    free, fixed = env.reset(seed=3)[1], env.reset(seed=3, options={"gravity": 1})[1]
    assert (fixed["engine_gain"], fixed["altitude"]) == (free["engine_gain"], free["altitude"])
    assert fixed["fuel"] == 1.25 * fixed["least_fuel"] < free["fuel"]


@given(
    actions=st.lists(st.floats(allow_nan=False), min_size=1, max_size=5),
    options=st.sampled_from(
        [
            {},
            {"altitude": 1e-3},
            {"gravity": 1e-3, "engine_gain": 1e3, "fuel": 1e9, "altitude": 1e9},
        ]
    ),
    noise=st.sampled_from([0, 5]),
    dt=st.sampled_from([0.3, 0.5, 1e3]),
)
def test_observations_stay_in_the_space(actions, options, noise, dt):
    env = LanderEnv(sensor_noise=noise, dt=dt)
    assert env.reset(seed=0, options=options)[0] in env.observation_space
    for action in (actions * 300)[:300]:
        observation, reward, terminated, _, _ = env.step([action])
        assert observation in env.observation_space
        assert np.isfinite(reward)
        if terminated:
            break


@pytest.mark.parametrize(("wild", "tame"), [(7.0, 1.0), (np.inf, 1.0), (-np.inf, -1.0)])
def test_actions_are_clipped(descend, wild, tame):
    assert descend(wild)[0].tolist() == descend(tame)[0].tolist()


@pytest.mark.parametrize(
    ("action", "cause"),
    [([np.nan], "NaN"), ([0, 1], "one number"), ([], "one number"), (None, "one number")],
)
def test_a_bad_action_is_refused_and_changes_nothing(action, cause):
    env = LanderEnv()
    env.reset()
    with pytest.raises(ValueError, match=cause):
        env.step(action)
    assert env.step([-1.0])[0].tolist() == [999.8125, -0.75, 100]


def test_stepping_needs_a_descent():
    env = LanderEnv(altitude=0.01)
    with pytest.raises(ResetNeeded):
        env.step([0.0])
    env.reset()
    assert env.step([-1.0])[2]
    with pytest.raises(ResetNeeded):
        env.step([0.0])


def test_a_pickled_env_flies_on_alike():
    env = gymnasium.make(FAMILY, **ROUGH)
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert twin.step([0.2])[0].tolist() == env.step([0.2])[0].tolist()


def test_the_spec_survives_json(env_id):
    spec = gymnasium.spec(env_id)
    twin = gymnasium.make(type(spec).from_json(spec.to_json()))
    assert twin.reset(seed=0)[1] == gymnasium.make(env_id).reset(seed=0)[1]
