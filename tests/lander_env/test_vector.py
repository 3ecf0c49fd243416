"""The native vector env against Gymnasium's SyncVectorEnv over scalar envs."""

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, RecordEpisodeStatistics

from lander_env import BrakingController
from lander_env.vector import LanderVectorEnv

pytestmark = pytest.mark.filterwarnings("error")
FAMILY = "LunarLander-1D-Family-v0"
SHORT = {
    "altitude": (0.05, 20),
    "sensor_noise": 0.1,
    "fault_time": (0, 3),
    "fault_gain": (0, 1.2),
    "dt": 0.3,
    "dtype": np.float64,
    "max_episode_steps": 12,
}


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        assert_same([ours[key] for key in theirs], list(theirs.values()))
    elif theirs is None:
        assert ours is None
    elif isinstance(theirs, tuple | list) or theirs.dtype == object:
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


def pair(env_id, n, mode=AutoresetMode.NEXT_STEP, **settings):
    native = gymnasium.make_vec(env_id, n, autoreset_mode=mode, **settings)
    assert isinstance(native, LanderVectorEnv)
    return native, gymnasium.make_vec(env_id, n, "sync", {"autoreset_mode": mode}, **settings)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("settings", [{}, SHORT])
def test_it_returns_what_scalar_envs_would(env_id, mode, settings):
    n = 19  # whole SIMD vectors and a remainder
    native, scalar = pair(env_id, n, mode, **settings)
    assert native.observation_space == scalar.observation_space
    assert native.action_space == scalar.action_space
    assert_same(native.reset(seed=5), scalar.reset(seed=5))
    rng, landings, timeouts = np.random.default_rng(0), 0, 0
    for _ in range(350):
        actions = rng.uniform(-2.5, 1.2, (n, 1)).astype(native.action_space.dtype)
        result = native.step(actions)
        assert_same(result, scalar.step(actions))
        assert result[0] in native.observation_space
        landings, timeouts = landings + result[2].sum(), timeouts + result[3].sum()
        ended = result[2] | result[3]
        if mode is AutoresetMode.DISABLED and ended.any():
            assert_same(*(env.reset(options={"reset_mask": ended}) for env in (native, scalar)))
    assert landings >= n
    assert (timeouts > 0) == bool(settings)


def test_resets_in_mid_flight_with_seeds_masks_and_options():
    envs = pair(FAMILY, 3, **SHORT)
    mask = np.array([True, False, True])
    for seed, options, steps in [
        ([4, 2**70, 0], {}, 7),
        (None, {"gravity": (1, 1.1), "altitude": 500}, 12),  # all are truncated just now
        ([9, 9, None], {"reset_mask": mask, "fuel": 3}, 5),
        (1, {"reset_mask": ~mask}, 30),
    ]:
        assert_same(*(env.reset(seed=seed, options=dict(options)) for env in envs))
        for _ in range(steps):
            assert_same(*(env.step(np.full((3, 1), -0.8)) for env in envs))


def test_soft_landings_match_too():
    native, scalar = pair(FAMILY, 9, dtype=np.float64, altitude=30)
    observations, plants = native.reset(seed=0)
    scalar.reset(seed=0)
    policy, successes = BrakingController(plants["gravity"], plants["engine_gain"]), 0
    for _ in range(25):
        actions = policy(observations)
        observations, *_, info = result = native.step(actions)
        assert_same(result, scalar.step(actions))
        successes += np.sum(info.get("is_success", 0))
    assert successes >= 5


def test_each_sub_env_takes_its_own_plant():
    gravity, altitude = np.array([1.0, 2.0, 3.0]), np.array([10.0, 20.0, 30.0])
    env = gymnasium.make_vec(FAMILY, 3, gravity=gravity, dtype=np.float64)
    observations, _ = env.reset(options={"altitude": altitude})
    assert observations[:, 0].tolist() == [10, 20, 30]
    gravity[:] = 9  # the env has its own copy
    assert env.step(-np.ones(3))[0][:, 1].tolist() == [-0.5, -1, -1.5]
    _, info = env.reset()
    assert info["gravity"].tolist() == [1, 2, 3]
    assert info["altitude"].min() >= 500


def test_unseeded_sub_envs_and_envs_all_differ():
    draws = [gymnasium.make_vec(FAMILY, 50).reset()[1]["gravity"] for _ in range(2)]
    assert len(np.unique(draws)) == 100


def test_the_autoreset_mode_belongs_to_the_instance():
    envs = [gymnasium.make_vec(FAMILY, 2, autoreset_mode=mode.value) for mode in AutoresetMode]
    assert [env.metadata["autoreset_mode"] for env in envs] == list(AutoresetMode)
    assert [env.autoreset_mode for env in envs] == list(AutoresetMode)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_results_are_the_callers_own(mode):
    def scribble(value):
        if isinstance(value, dict | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                scribble(item)
        elif value.dtype != object:
            value[...] = 1

    native, scalar = pair(FAMILY, 4, mode, **SHORT)
    options = {"reset_mask": np.ones(4, bool)}
    scribble(native.reset(seed=0, options=options))
    scalar.reset(seed=0)
    assert list(options) == ["reset_mask"]
    actions = np.full((4, 1), -7.0)
    for _ in range(30):
        result = native.step(actions)
        assert_same(result, scalar.step(actions))
        scribble(result)
    assert (actions == -7).all()


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ([0, 0, np.nan], "sub-env 2 is NaN"),
        ([0, 0], "shape"),
        ([[0, 0, 0]], "shape"),
        ([None] * 3, "numeric"),
    ],
)
def test_bad_actions_are_refused_and_change_nothing(actions, cause):
    native, scalar = pair(FAMILY, 3, **SHORT)
    native.reset(seed=0), scalar.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        native.step(actions)
    assert_same(native.step(np.zeros((3, 1))), scalar.step(np.zeros((3, 1))))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"seed": [1, 2]}, "seed"),
        ({"options": {"reset_mask": np.array([0, 1, 2])}}, "reset_mask"),
        ({"options": {"reset_mask": np.array([True])}}, "reset_mask"),
        ({"options": {"gravity": np.ones(5)}}, "gravity.*3 values"),
    ],
)
def test_bad_resets_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        LanderVectorEnv(3).reset(**arguments)


def test_a_missing_reset_is_named():
    env = LanderVectorEnv(2, altitude=np.array([9, 0.01]), autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(ResetNeeded):
        env.step(-np.ones(2))
    with pytest.raises(ResetNeeded):
        env.reset(options={"reset_mask": np.array([True, False])})
    env.reset()
    env.step(-np.ones(2))
    with pytest.raises(ResetNeeded, match="sub-env 1"):
        env.step(-np.ones(2))


def test_stock_vector_wrappers():
    env = gymnasium.make_vec("LunarLander-1D-v0", 2)
    env = DictInfoToList(NormalizeObservation(env))
    counted = RecordEpisodeStatistics(gymnasium.make_vec("LunarLander-1D-v0", 2))
    counted.reset(seed=0)
    env.reset(seed=0)
    for _ in range(74):
        infos, totals = (each.step(-np.ones((2, 1)))[4] for each in (env, counted))
    assert totals["episode"]["l"][1] == 74
    assert infos[1]["touchdown_speed"] == pytest.approx(3000**0.5)
