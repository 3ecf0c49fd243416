"""A lander for another env than the usual one."""

import shutil

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import evolve
from evolve import Controller, InputError, Model, ModelError, RunError
from evolve.__main__ import main
from evolve.analysis.evaluation import evaluate
from evolve.plants.family import plant_family
from evolve.plants.flights import family_env, probe
from evolve.plants.identification import identify
from evolve.problems.lander import Lander, LanderSettings
from tests.serve.helpers import running

# Nothing here is as usual, and the usual engine could not lift this craft.
ENV = {
    "gravity": 9.81,
    "engine_gain": [0.8, 1.2],
    "altitude": [40, 90],
    "max_thrust": 25,
    "dt": 0.1,
}
QUICK = {"generations": 4, "population": 1, "plants": 20, "progress": False}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "hopper"
    evolve.run("lander", out, env=ENV, **QUICK)
    return out / "model.onnx"


def make(**changes):
    return gymnasium.make("LunarLander-1D-Family-v0", **ENV | changes)


def log(env, seed=0):
    plant = env.reset(seed=seed)[1]
    return probe(env, 8, np.random.default_rng(seed), engine_gain=plant["engine_gain"])


def lands(env, unit, seed):
    observation, done = env.reset(seed=seed)[0], False
    while not done:
        observation, _, done, _, info = env.step(unit.predict(observation))
    return info["is_success"]


def test_the_file_adapts_and_lands_in_the_env_that_it_records(file):
    model, env, soft = Model.load(file), make(), 0
    assert (model.card.settings["env"], model.card.dt) == (ENV, env.unwrapped.dt)
    for seed in range(30):
        unit = Controller(model)
        assert unit.adapt_to_transitions(*log(env, seed)).health == "ok"
        soft += lands(env, unit, seed)
    assert soft >= 27
    assert model.card.scores["adapted"]["soft"] >= 0.9
    assert evaluate(model) == model.card.scores


def test_the_usual_lander_records_its_step_and_no_env(lander_model):
    card = Model.load(lander_model).card
    assert (card.dt, "env" in card.settings) == (0.5, False)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"dt": 0.5}, "steps last 0.1 s"), ({"max_thrust": 50}, "a thrust of 0 to 25")],
)
def test_a_log_of_another_env_is_unexplained(file, changes, reason):
    report = Controller.load(file).adapt_to_transitions(*log(make(**changes)))
    assert report.health == "unexplained"
    assert reason in report.reason


def test_a_log_overrules_a_fixed_gravity():
    rows = np.hstack(log(make(gravity=9.0, engine_gain=1.1)), dtype=float)
    belief = identify(plant_family(ENV), rows).belief
    np.testing.assert_allclose(belief.mean, [9.0, 1.1], atol=1e-3)


def test_the_service_adapts_in_the_models_env_and_keeps_it(file, lander_model, tmp_path):
    shutil.copy(file, tmp_path / "hopper.onnx")
    with running(tmp_path) as (server, client):
        flights = evolve.fly(lambda i: client.unit("hopper", str(i)), plants=5, env=ENV)
        assert sum(flight.after.soft for flight in flights) >= 4
        assert {flight.plant["gravity"] for flight in flights} == {9.81}
        shutil.copy(lander_model, tmp_path / "hopper.onnx")
        server.scan()
        server.scan()
        assert "dt: 0.5, not 0.1" in client.rejected_models()["hopper"]


def test_a_run_resumes_only_in_its_own_env(file, lander_model, tmp_path):
    for name, model in {"hopper": file, "usual": lander_model}.items():
        out = shutil.copytree(model.parent, tmp_path / name)
        with pytest.raises(RunError, match="env was"):
            evolve.run("lander", out, resume=True, env=ENV | {"dt": 0.2}, progress=False)
    summary = evolve.run(out=tmp_path / "hopper", resume=True, generations=5, progress=False)
    assert (summary["generations"], summary["settings"]["env"]) == (5, ENV)


@pytest.mark.parametrize("method", ["cma", "generation"])
def test_other_methods_take_an_env(tmp_path, method):
    settings = {"method": method, "generations": 1, "plants": 2, "progress": False}
    assert np.isfinite(evolve.run("lander", tmp_path, env=ENV, **settings)["validation"])


def test_the_time_limit_grows_with_the_descents():
    family = plant_family({"dt": 0.05})
    assert family_env(family).spec.max_episode_steps == pytest.approx(4_000, abs=1)


def test_a_step_that_is_too_coarse_for_some_plants_gets_a_note():
    assert not Lander("lander", LanderSettings()).notes
    (note,) = Lander("lander", LanderSettings(env={"dt": 2})).notes
    assert "lands hard at 3 of the family's 8 corners" in note


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("wind=3", "takes gravity, engine_gain, altitude, max_thrust, dt; not 'wind'"),
        ("dt=0", "dt must be from"),
        ("dt=fast", "dt must be numeric"),
        ("gravity=3,1", "low to high"),
        ("gravity=9.81", "cannot brake"),
        ("gravity=5.9", "too little to spare"),
        ("dt=1e-5", "raise dt or lower altitude"),
        ("altitude=0.001", "lower dt or raise altitude"),
        ("max_thrust=1e5", "too coarse for this engine"),
    ],
)
def test_a_bad_env_is_refused_by_its_cause(tmp_path, given, cause):
    out = tmp_path / "run"
    result = CliRunner().invoke(main, ["run", "lander", "--out", str(out), "--env", given])
    assert (result.exit_code, out.exists()) == (1, False)
    assert cause in result.output


def test_python_callers_get_an_input_error(tmp_path):
    with pytest.raises(InputError, match="low to high"):
        evolve.run("lander", tmp_path, env={"altitude": np.array([900, 100])})


@pytest.mark.parametrize("env", [{"dt": 1e-6}, {"dt": None}, "mars", 3])
def test_a_file_with_a_bad_env_is_refused(file, env):
    model = Model.load(file)
    with pytest.raises(ModelError, match="corrupt: env"):
        Model.from_genome(model.genome, model.card.model_copy(update={"settings": {"env": env}}))
