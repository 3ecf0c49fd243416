import json
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import evolve
from evolve import Controller, InputError
from evolve.analysis.evaluation import evaluate
from evolve.methods.dynamics import method as dynamics
from examples.dc_motor import DcMotor
from tests.motors import driven
from tests.searches import method_for, searched

MOTOR = "gym:examples.dc_motor:DcMotor-v0"


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(gymnasium.envs.registration, "registry", gymnasium.registry.copy())

    def register(maker, limit):
        gymnasium.register("Own-v0", maker, max_episode_steps=limit)
        return "gym:Own-v0"

    return register


def test_the_scores_are_those_of_the_documented_loop(motor_model):
    summary = json.loads(motor_model.with_name("summary.json").read_text())
    assert (summary["method"], summary["adaptation_pays"], summary["notes"]) == (
        "dynamics",
        True,
        [],
    )
    model = evolve.Model.load(motor_model)
    assert (model.card.dt, model.learns_from) == (0.01, "transitions")
    for score, adapts in (("mean_return", True), ("unadapted_return", False)):
        returns = [driven(Controller(model), s, adapts=adapts).rewards.sum() for s in range(200)]
        assert summary[score] == pytest.approx(np.mean(returns), abs=0.3 * np.std(returns))
    assert "Adaptation pays" in motor_model.with_name("report.html").read_text()


def test_a_default_search_keeps_to_its_env_steps(register):
    class Counted(DcMotor):
        def step(self, action):
            taken.append(None)
            return super().step(action)

    taken = []
    searched(method_for(register(Counted, 250), lifetime=1e-4), dynamics.GENERATIONS)
    assert 150_000 < len(taken) <= 200_000


class Tightrope(gymnasium.Env):
    """Unstable, with a gain of either sign, in micrometres beside a constant. A fall ends it."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gain = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.15, 0.3)
        self.x = self.np_random.uniform(-0.2, 0.2)
        return np.float32([1e6 * self.x, 7]), {}

    def step(self, action):
        self.x = 1.15 * self.x + self.gain * action[0] + self.np_random.normal(0, 0.005)
        return np.float32([1e6 * self.x, 7]), 1.0, abs(self.x) > 1, False, {}


def test_it_learns_not_to_fall_from_the_ends_of_episodes_alone(register, tmp_path):
    summary = evolve.run(
        register(Tightrope, 40), tmp_path, generations=2, lifetime=0.3, progress=False
    )
    assert summary["mean_return"] > 39.5  # doing nothing lasts for 20 steps


class Lottery(gymnasium.Env):
    """What it shows says nothing of what it pays."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pushed = 0.0
        return self.np_random.normal(size=1), {}

    def step(self, action):
        self.pushed += action[0]
        return self.np_random.normal(size=1), self.pushed**3, False, False, {}


def test_where_the_dynamics_mislead_the_run_goes_on_with_cma_and_says_so(
    register, tmp_path, monkeypatch
):
    monkeypatch.setattr(dynamics, "GENERATIONS", 2)
    monkeypatch.setattr(dynamics, "TUNING_STEPS", 2 * 16 * 4 * 10)
    monkeypatch.setattr("evolve.problems.gym.family.STEPS", 0)
    settings = {"lifetime": 1e-4, "env_steps": 10_000, "progress": False}
    evolve.run(register(Lottery, 10), tmp_path, generations=3, **settings)
    (tmp_path / "settings.toml").write_text(
        re.sub("generations.*", "", (tmp_path / "settings.toml").read_text())
    )
    summary = evolve.run(out=tmp_path, resume=True, progress=False)
    assert summary["generations"] == 2 + 2 + 10
    assert re.search("after generation 2 the search goes on with cma", summary["notes"][0])
    assert summary["mean_return"] > 0.95 * sum(n**3 for n in range(11))
    unit = Controller.load(tmp_path / "model.onnx")
    unit.adapt_to_transitions([0.0], [1.0], [0.5])  # whichever kind has won
    assert unit.predict([0.5]) > 0.9


class Blink(Lottery):
    def step(self, action):
        self.pushed += 1
        return self.np_random.normal(size=1), action[0], self.pushed == 2, False, {}


def test_episodes_too_short_to_learn_from_give_a_fixed_policy_that_takes_transitions(
    register, tmp_path
):
    summary = evolve.run(register(Blink, 10), tmp_path, generations=2, progress=False)
    assert "no dynamics are learnt" in summary["notes"][0]
    unit = Controller.load(tmp_path / "model.onnx")
    before = unit.predict([0.5])
    assert unit.adapt_to_transitions([0.0], [1.0], [0.5]).samples == 0
    assert unit.predict([0.5]) == before


class Restless(DcMotor):
    """Its set point jumps, and now and then it fails to start."""

    def reset(self, *, seed=None, options=None):
        if seed % 4 == 3 and seed % 199 == 0:  # among the test's seeds
            raise TimeoutError("no licence")
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        self.wanted *= -1 if self.steps == 25 else 1
        return super().step(action)


def test_jumping_set_points_and_rare_failures_are_no_obstacle(register, tmp_path, monkeypatch):
    monkeypatch.setattr(dynamics, "GENERATIONS", 3)
    summary = evolve.run(
        register(Restless, 40), tmp_path, lifetime=0.3, env_steps=60_000, progress=False
    )
    assert (summary["generations"], summary["adaptation_pays"]) == (3, True)
    (note,) = summary["notes"]
    assert note.startswith("Test episodes failed, and are not counted: TimeoutError: no licence")
    assert 490 < summary["episodes"] < 500


def test_the_env_gets_its_arguments_and_the_model_records_them(tmp_path):
    env = {"dt": 0.005, "load": (0.0, 0.1)}
    settings = {
        "generations": 1,
        "lifetime": 0.01,
        "max_episode_steps": 5,
        "probe": 0,
        "env_steps": 10_000,
    }
    summary = evolve.run(MOTOR, tmp_path, env=env, progress=False, **settings)
    model = evolve.Model.load(tmp_path / "model.onnx")
    assert (model.card.dt, model.genome.dynamics.probe) == (0.005, 0)
    assert model.card.settings["env"] == {"dt": 0.005, "load": [0.0, 0.1]}
    assert evaluate(model)["mean_return"] == summary["mean_return"]
    assert evaluate(model, env={"dt": 0.01})["mean_return"] != summary["mean_return"]


@pytest.mark.parametrize(
    ("problem", "settings", "cause"),
    [
        (MOTOR, {"env": {"mass": 1}}, "cannot make.*'mass'"),
        (MOTOR, {"probe": 2}, "probe = 2"),
        ("gym:CartPole-v1", {"method": "dynamics"}, "needs a Gymnasium env with Box actions"),
        ("sinusoid", {"method": "dynamics"}, "needs a Gymnasium env"),
    ],
)
def test_what_it_cannot_do_is_refused(problem, settings, cause):
    with pytest.raises(InputError, match=cause):
        method_for(problem, **settings)
