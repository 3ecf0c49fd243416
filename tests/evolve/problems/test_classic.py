import gymnasium
import numpy as np
import onnxruntime
import pytest

import evolve
from evolve.problems.classic import descend_as_file
from tests.searches import method_for, searched


def flown(policy):
    env = gymnasium.make("LunarLander-1D-v0", dtype=np.float64)
    observation, info = env.reset()[0], {}
    while not info:
        observation, _, _, _, info = env.step(policy(observation))
    return info["touchdown_speed"]


@pytest.mark.parametrize(("name", "weights"), [("off", 21), ("hand", 55), ("raw", 55)])
def test_the_nets_are_the_papers(name, weights):
    net = method_for("lander-classic", renormalisation=name).template
    assert (len(net.weights), net.dtype) == (weights, np.float64)


def test_losses_match_the_papers_formulas_flown_in_the_env():
    method = method_for("lander-classic")
    weights = np.random.default_rng(0).uniform(-2, 2, (70, 55))

    def policy(w, observation):
        x = np.array([observation[0] / 1000, -observation[1] / np.sqrt(3000)])
        hidden = 1 / (1 + np.exp(-3 * w[:45].reshape(9, 5) @ [1, *x, *10 * x]))
        return np.array([2 / (1 + np.exp(-3 * w[45:] @ [1, *hidden])) - 1])

    expected = [flown(lambda observation, w=w: policy(w, observation)) for w in weights]
    losses = method.problem.losses(method.template, method.genes(weights), 0)
    np.testing.assert_allclose(losses, expected, rtol=1e-7)
    assert len(np.unique(losses.round(3))) > 20


def test_no_score_is_softer_than_the_files_own_touchdown():
    method = method_for("lander-classic", method="genetic", slopes=[0.1, 10])
    for seed in range(3):
        search = searched(method, 500, seed)
        assert descend_as_file(search.winner).speed <= search.best * 1.02


def test_a_default_run_reports_the_files_touchdown_and_its_brittleness(tmp_path):
    summary = evolve.run("lander-classic", out=tmp_path, generations=400, progress=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    speed = flown(lambda observation: session.run(None, {"input": observation[None]})[0][0])
    assert summary["touchdown_speed"] == speed < 7e-9
    assert summary["nearby_plants"]["within 2%"]["median_speed"] > 1e-3


def test_the_default_budget_is_the_papers():
    method = method_for("lander-classic")
    assert 99_900 < method.generations * method.population <= 100_000
