import time
from typing import ClassVar

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import evolve
from evolve.errors import InputError
from tests.searches import method_for, searched

SIGNAL = Box(-np.inf, np.inf, (2,), np.float64)


class Echo(gymnasium.Env):
    """One step. The best action depends on a signal that is far from 0, beside a constant."""

    def __init__(self, actions, observations=SIGNAL, fault=None):
        self.action_space, self.observation_space, self.fault = actions, observations, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signal = self.np_random.uniform(-1, 1)
        return np.array([5e4 + 1e3 * self.signal, 7.0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        observation = np.array([5e4 + 1e3 * self.signal, 7.0])
        if isinstance(self.action_space, Discrete):
            return observation, float(action == (5 if self.signal > 0 else 3)), True, False, {}
        reward = -np.mean((action - 2 - self.signal) ** 2)
        if self.fault == "always" or (self.fault == "raises" and 2.7 < action[0] < 3.3):
            raise ZeroDivisionError("the solver diverged")
        if self.fault == "reward" and 2.7 < action[0] < 3.3:
            reward = np.nan
        if self.fault == "observation" and 2.7 < action[0] < 3.3:
            return observation * np.nan, 100.0, False, False, {}
        return observation, reward, True, False, {}


@pytest.fixture
def register():
    def register(actions, limit=10, **others):
        kwargs = {"actions": actions, **others}
        gymnasium.register("Echo-v0", Echo, max_episode_steps=limit, kwargs=kwargs)
        return "gym:Echo-v0"

    yield register
    gymnasium.registry.pop("Echo-v0", None)


def run(problem, out, generations=40, **settings):
    summary = evolve.run(problem, out=out, generations=generations, progress=False, **settings)
    session = onnxruntime.InferenceSession(out / "model.onnx")
    return summary, lambda x: session.run(None, {"input": np.array(x, np.float32)})[0]


@pytest.mark.parametrize(
    "actions",
    [
        Box(0.0, 5.0, (1,)),
        Box(-np.inf, np.inf, (1,), np.float64),
        Box(0.0, np.inf, (1,)),
        Box(0.0, 5.0, (1, 2)),
    ],
)
def test_a_box_policy_takes_raw_observations_and_gives_actions(actions, register, tmp_path):
    summary, policy = run(register(actions), tmp_path, hidden=[])
    assert summary["mean_return"] > -0.01
    np.testing.assert_allclose(policy([[49_500, 7], [50_500, 7]])[:, 0], [1.5, 2.5], atol=0.15)
    extremes = policy([[-1e9, 7], [1e9, 7]]).reshape(2, *actions.shape)
    assert all(map(actions.contains, extremes.astype(actions.dtype)))


def test_a_discrete_policy_is_the_highest_score(register, tmp_path):
    summary, policy = run(register(Discrete(3, start=3)), tmp_path, 20, hidden=[], episodes=8)
    assert summary["mean_return"] > 0.85
    assert policy([[49_200, 7], [50_800, 7]]).argmax(axis=1).tolist() == [0, 2]
    assert evolve.Model.load(tmp_path / "model.onnx").outputs == ("score3", "score4", "score5")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raises", "the solver diverged"), ("reward", "reward of NaN"), ("observation", "of NaN")],
)
def test_nets_on_which_the_env_fails_are_reported_and_never_win(fault, cause, register):
    method = method_for(register(Box(0.0, 5.0, (1,)), fault=fault), method="cma", hidden=[])
    search = searched(method, 15)
    assert any(cause in found for found in search.failures)
    assert method.problem.validate(search.winner) == search.best > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"actions": MultiDiscrete([2, 2])}, "acts in a MultiDiscrete"),
        ({"actions": Box(0, 5, (1,), int)}, "Box of floats"),
        ({"actions": Discrete(501)}, "501 actions; the limit is 500"),
        ({"actions": Discrete(2), "observations": Box(0, 1, (4, 4))}, r"shape \(4, 4\)"),
        ({"actions": Discrete(2), "observations": Dict(a=SIGNAL)}, "observes a Dict"),
        ({"actions": Discrete(2), "observations": Box(0, 1, (3,))}, r"shape \(2,\), not \(3,\)"),
        ({"actions": Discrete(2), "limit": None}, "no time limit.*max_episode_steps"),
        ({"actions": Box(0.0, 5.0, (1,)), "fault": "always"}, "random actions.*diverged"),
    ],
)
def test_unusable_envs_are_refused_with_the_cause(arguments, cause, register):
    with pytest.raises(InputError, match=cause):
        method_for(register(**arguments))


@pytest.mark.parametrize("name", ["gym:", "gym:Pendulun-v1", "gym:no_such_module:Env-v0"])
def test_unknown_ids_are_refused(name):
    with pytest.raises(InputError, match=f"cannot make {name}"):
        method_for(name)


def test_a_time_limit_can_be_given(register):
    assert method_for(register(Discrete(2), limit=None), max_episode_steps=5).problem.outputs


def test_workers_need_not_have_registered_the_env(register):
    method = method_for(register(Box(0.0, 5.0, (1,))), method="cma")
    gymnasium.registry.pop("Echo-v0")
    assert np.isfinite(method.problem.validate(method.template))


def test_the_score_is_that_of_the_file_in_a_plain_loop(tmp_path):
    summary, policy = run("gym:CartPole-v1", tmp_path, 5, max_episode_steps=100)
    env, returns = gymnasium.make("CartPole-v1", max_episode_steps=100), []
    for seed in range(30):
        observation, done, total = env.reset(seed=seed)[0], False, 0.0
        while not done:
            observation, reward, ended, timed_out, _ = env.step(policy([observation]).argmax())
            total, done = total + reward, ended or timed_out
        returns.append(total)
    assert summary["episodes"] == 100
    assert summary["mean_return"] == pytest.approx(np.mean(returns), abs=15)
    assert summary["mean_return"] > 50  # random actions last for 22 steps


def test_the_lander_env_needs_no_import(tmp_path):
    summary, policy = run("gym:LunarLander-1D-v0", tmp_path, 5)
    assert summary["mean_return"] > 0  # free fall earns 0
    assert summary["episodes"] == 1  # it always starts alike
    assert -1 <= policy([[1000, 0, 100]]) <= 1


@pytest.mark.parametrize(("kind", "generations"), [("", 416), ("-Family", 104)])
def test_an_env_that_ignores_seeds_needs_one_episode_a_net(kind, generations):
    assert method_for(f"gym:LunarLander-1D{kind}-v0", method="cma").generations == generations


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_takes_no_action_out_of_its_box(dtype, register, tmp_path):
    low, high = np.sort(np.random.default_rng(0).uniform(-2, 2, (2, 40)).astype(dtype), axis=0)
    _, policy = run(register(Box(low, high, dtype=dtype)), tmp_path, 1, hidden=[])
    x = [[-1e9, 7], [1e9, 7]]
    for actions in (policy(x), evolve.Controller.load(tmp_path / "model.onnx").predict(x)):
        np.testing.assert_array_equal(actions, actions.clip(low, high))
        np.testing.assert_allclose(np.sort(actions, axis=0), [low, high], atol=1e-6)


class Tuner(gymnasium.Env):
    """Follow a frequency of 10 MHz ± 1 Hz, on a clock that all instances share."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Box(1e7 - 2, 1e7 + 2, (1,), np.float64)
    world: ClassVar = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.world.update(steps=0, hertz=1e7 + self.np_random.uniform(-1, 1, 1))
        return self.world["hertz"], {}

    def step(self, action):
        self.world["steps"] += 1
        time.sleep(0)  # another thread's turn
        reward = 1 - abs(action - self.world["hertz"]).item()
        return self.world["hertz"], reward, self.world["steps"] == 5, False, {}


@pytest.mark.parametrize(
    "maker", [lambda: Tuner(), lambda: gymnasium.make("Tuner-v0")], ids=["plain", "made"]
)
def test_a_wrapped_env_with_large_offsets_on_one_simulator(maker, tmp_path, monkeypatch):
    monkeypatch.setattr(gymnasium.envs.registration, "registry", gymnasium.registry.copy())
    gymnasium.register("Tuner-v0", Tuner)
    doubled = gymnasium.wrappers.TransformReward
    gymnasium.register("Double-v0", lambda: doubled(maker(), lambda r: 2 * r), max_episode_steps=9)
    settings = {"generations": 25, "hidden": [], "seeds": 2, "progress": False}
    summary = evolve.run("gym:Double-v0", out=tmp_path, **settings)
    assert 9.7 < summary["mean_return"] <= 10
    policy = evolve.Controller.load(tmp_path / "model.onnx")
    assert policy.predict([1e7 + 0.3]) - 1e7 == pytest.approx(0.3, abs=0.05)
