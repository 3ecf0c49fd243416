"""Impossible settings are refused by name, in both envs and at both doors."""

import gymnasium
import numpy as np
import pytest

from lander_env import LanderEnv
from lander_env.vector import LanderVectorEnv

BAD_PLANTS = [
    ({"gravity": 0}, "gravity"),
    ({"gravity": -1.62}, "gravity"),
    ({"gravity": np.nan}, "gravity"),
    ({"gravity": None}, "gravity"),
    ({"gravity": "moon"}, "gravity"),
    ({"gravity": (2, 1)}, "gravity.*low to high"),
    ({"gravity": (1, 2, 3)}, "gravity.*range"),
    ({"gravity": (1, (2, 3))}, "gravity"),
    ({"gravity": (1, 10)}, "engine_gain.*gravity"),
    ({"engine_gain": (0.1, 1)}, "engine_gain.*gravity"),
    ({"fuel": -1}, "fuel"),
    ({"fuel": np.inf}, "fuel"),
    ({"altitude": (0, 5)}, "altitude"),
    ({"fault_time": -1}, "fault_time"),
    ({"fault_time": 1, "fault_gain": -1}, "fault_gain"),
    ({"fault_gain": 0.5}, "fault_gain needs a fault_time"),
    ({"gravty": 2}, "unknown.*gravty"),
]
BAD_CONSTANTS = [
    ({"dt": 0}, "dt"),
    ({"dt": (0.1, 0.5)}, "dt"),
    ({"max_thrust": 1}, "max_thrust"),
    ({"sensor_noise": -0.1}, "sensor_noise"),
    ({"dtype": int}, "dtype"),
    ({"dtype": np.float16}, "dtype"),
    ({"dtype": "wide"}, "dtype"),
    ({"render_mode": "ansi"}, "render_mode"),
]
both_envs = pytest.mark.parametrize("make", [LanderEnv, lambda **kw: LanderVectorEnv(4, **kw)])


@both_envs
@pytest.mark.parametrize(("settings", "cause"), BAD_PLANTS + BAD_CONSTANTS)
def test_keyword_arguments(make, settings, cause):
    with pytest.raises(ValueError, match=cause):
        make(**settings)


@both_envs
@pytest.mark.parametrize(("options", "cause"), [*BAD_PLANTS, ({"dt": 1}, "option 'dt'")])
def test_a_refused_reset_leaves_the_flight_as_it_was(make, options, cause):
    env, twin = make(sensor_noise=1), make(sensor_noise=1)
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.reset(seed=1, options=options)
    action = np.zeros(env.action_space.shape)
    assert env.step(action)[0].tolist() == twin.step(action)[0].tolist()


@pytest.mark.parametrize("dtype", [np.float64, "float64", np.dtype("f8"), float])
def test_each_spelling_of_a_dtype(dtype):
    assert LanderEnv(dtype=dtype).reset()[0].dtype == np.float64


def test_a_resets_info_flies_the_same_plant_again():
    env = gymnasium.make("LunarLander-1D-Family-v0")
    plant = env.reset(seed=0)[1]
    options = {key: value for key, value in plant.items() if key != "least_fuel"}
    assert env.reset(options=options)[1] == plant


def test_with_two_sub_envs_a_tuple_is_a_range_and_an_array_is_one_value_each():
    assert LanderVectorEnv(2, gravity=np.array([1, 2])).reset()[1]["gravity"].tolist() == [1, 2]
    drawn = LanderVectorEnv(2, gravity=(1, 2)).reset(seed=0)[1]["gravity"]
    assert ((drawn > 1) & (drawn < 2)).all()
    with pytest.raises(ValueError, match="ambiguous"):
        LanderVectorEnv(2, gravity=[1, 2])


@pytest.mark.parametrize(
    "settings", [{"num_envs": 0}, {"max_episode_steps": 2.5}, {"autoreset_mode": "never"}]
)
def test_vector_arguments(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LanderVectorEnv(**settings)
