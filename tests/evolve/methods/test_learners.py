"""The two methods of Hüsken and Sendhoff, and what they share."""

import numpy as np
import pandas as pd
import pytest

import evolve
from evolve.errors import InputError
from evolve.methods.base import Job
from evolve.methods.ensemble import tournament
from evolve.methods.generation import lamarck_share
from evolve.problems.regression import f
from tests.searches import method_for, searched

BOTH = pytest.mark.parametrize("name", ["ensemble", "generation"])


def on_regression(name, **settings):
    return method_for("regression", method=name, members=100, **settings)


def one_life(method, member=0):
    """A founder's weights, those after learning each problem, and those that it passes on."""
    net = method.start(np.random.default_rng(0)).genomes[0]
    course, count = method.tasks, len(net.weights)
    learnt = np.array([course.learn(net, sets, 300)[:count] for sets in course.members])
    return net.weights, learnt, method.evaluate(Job(net, member, 0)).genome.weights


def test_equation_1_averages_over_the_problems():
    _, learnt, passed_on = one_life(on_regression("ensemble"))
    assert len(learnt) == 5
    np.testing.assert_allclose(passed_on, learnt.sum(axis=0) / 5, atol=1e-5)


def test_equation_2_averages_over_time():
    born, learnt, passed_on = one_life(on_regression("generation"), member=3)
    np.testing.assert_allclose(passed_on, 0.76899 * born + 0.23101 * learnt[3], atol=1e-3)


def test_equation_6_gives_the_papers_c():
    assert lamarck_share(5) == pytest.approx(0.23, abs=0.002)
    old = (1 - lamarck_share(7)) ** 7
    assert old / (1 - old) == pytest.approx(1 / np.e)  # equation 5


@BOTH
def test_darwinian_nets_pass_on_nothing_that_they_learnt(name):
    born, _, passed_on = one_life(on_regression(name, inheritance="darwinian"))
    assert np.array_equal(born, passed_on)


def test_without_inheritance_offspring_have_new_weights():
    method, rng = on_regression("ensemble", inheritance="none"), np.random.default_rng(0)
    parent = method.start(rng).genomes[0]
    children = (method.mutant(parent, rng) for _ in range(20))
    twin = next(child for child in children if np.array_equal(child.sources, parent.sources))
    assert abs(np.corrcoef(twin.weights, parent.weights)[0, 1]) < 0.4


def test_all_four_mutations_occur_and_growth_is_bounded():
    method, rng = on_regression("ensemble", hidden=[4]), np.random.default_rng(0)
    net, changes = method.start(rng).genomes[0], set()
    for _ in range(300):
        child = method.mutant(net, rng)
        changes.add((child.hidden - net.hidden, np.sign(len(child.weights) - len(net.weights))))
        net = child if child.hidden >= net.hidden or rng.random() < 0.3 else net
        assert net.hidden <= 6
    assert changes >= {(1, 1), (-1, -1), (0, 1), (0, -1)}


def test_the_four_data_sets_share_no_row():
    for sets in on_regression("ensemble").tasks.members:
        assert [len(rows) for rows in sets] == [96] * 4
        assert len(np.unique(np.concatenate(sets), axis=0)) == 4 * 96


def test_the_tournament_keeps_the_best_spares_some_weak_and_no_failed():
    losses, rng = np.array([5.0, 1.0, np.inf, 3.0, 2.0, 4.0]), np.random.default_rng(0)
    outcomes = [tournament(losses, 3, 2, rng).tolist() for _ in range(200)]
    assert all(survivors[0] == 1 for survivors in outcomes)
    assert {index for survivors in outcomes for index in survivors} == {0, 1, 3, 4, 5}


def test_no_parent_survives_a_generation_and_phi_comes_every_fifth():
    method = on_regression("generation", cycles=20)
    search = searched(method, 11)
    assert np.flatnonzero(np.diff(search.history["phi"])).tolist() == [4, 9]
    phis = [np.mean(method.test_errors(parent)) for parent in search.state.genomes]
    assert (len(phis), search.evaluations) == (5, 11 * 15)
    assert search.history["phi"][-1] == min(phis)


@BOTH
def test_the_winner_adapts_from_ten_samples(name, tmp_path):
    settings = {"method": name, "members": 200, "generations": 31, "progress": False}
    evolve.run("regression", out=tmp_path, **settings)
    unit, rng = evolve.Controller.load(tmp_path / "model.onnx"), np.random.default_rng(1)
    errors = []
    for a in np.linspace(0, 1, 40):
        x, fresh = rng.random((10, 8)), rng.random((200, 8))
        unit.reset()
        before = np.mean((unit.predict(fresh)[:, 0] - f(a, fresh)) ** 2)
        unit.adapt(x, f(a, x))
        errors.append((before, np.mean((unit.predict(fresh)[:, 0] - f(a, fresh)) ** 2)))
    before, after = np.mean(errors, axis=0)
    assert after < 0.7 * before


def test_a_table_of_tiny_units_gives_many_problems(tmp_path):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(40), rng.integers(2, 12, 40))
    x = rng.random(len(unit))
    table = pd.DataFrame({"unit": unit, "x": x, "y": x + rng.normal(size=40)[unit]})
    settings = {"unit": "unit", "target": "y", "method": "generation", "progress": False}
    summary = evolve.run(table, out=tmp_path / "a", generations=6, **settings)
    assert summary["mse"] < summary["mse_unadapted"]
    with pytest.raises(InputError, match=r"only \d+ training units"):
        evolve.run(table, out=tmp_path / "b", problems=39, **settings)


def test_landers_get_better():
    search = searched(method_for("lander", method="ensemble", population=2), 6)
    assert search.history["phi"][-1] < 0.9 * search.history["phi"][0]


@BOTH
def test_problems_without_gradients_are_refused_with_the_reason(name):
    with pytest.raises(InputError, match=f"{name} selects .* neither members nor gradients"):
        method_for("lander-classic", method=name)


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="limit of 10000"):
        on_regression("ensemble", hidden=[200, 200])
    with pytest.raises(InputError, match="20 parents cannot come from 15"):
        on_regression("generation", parents=20)
