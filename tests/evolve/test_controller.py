"""What only the local unit has. The methods that it shares are tested with the remote unit."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy

import numpy as np
import pytest

from evolve import Controller, InputError, Model, run
from evolve.plants.flights import family_env, probe
from evolve.problems.regression import f

X = np.random.default_rng(0).random((300, 8))


def test_without_linear_contexts_only_the_latest_rows_count_and_there_are_no_intervals(tmp_path):
    run(
        "regression",
        tmp_path,
        linear_contexts=0,
        generations=2,
        population=1,
        members=500,
        progress=False,
    )
    whole, pieces = (Controller.load(tmp_path / "model.onnx", window=40) for _ in range(2))
    inherited, y = whole.predict(X), f(0.2, X[60:100])
    pieces.adapt(X[:60], f(0.9, X[:60]), steps=0)
    np.testing.assert_array_equal(pieces.predict(X), inherited)
    for row, target in zip(X[60:100], y, strict=True):
        report = pieces.adapt(row, target)
    assert (whole.adapt(X[60:100], y), report.samples) == (report, 40)
    np.testing.assert_array_equal(whole.predict(X), pieces.predict(X))
    errors = [np.mean((each[60:100, 0] - y) ** 2) for each in (inherited, whole.predict(X))]
    assert [report.loss_before, report.loss_after] == pytest.approx(errors, rel=1e-3)
    assert report.loss_after < report.loss_before / 10
    for call in (whole.interval, whole.suggest):
        with pytest.raises(InputError, match="no error bars"):
            call(X)


@pytest.mark.parametrize("spoil", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [0, slice(70)])
def test_the_fast_path_refuses_what_is_not_finite(lander_model, spoil, rows):
    x = np.ones((70, 3), np.float32)
    x[0, 2] = spoil  # the net does not read the fuel
    with pytest.raises(InputError, match="row 0, column 2"):
        Controller.load(lander_model).predict(x[rows])


def test_every_layout_of_the_inputs_gives_the_same(regression_model):
    unit, x = Controller.load(regression_model), X.astype(np.float32)
    expected, frozen = unit.predict(x), x.copy()
    frozen.flags.writeable = False
    for given in (X, x.tolist(), np.asfortranarray(x), frozen, np.repeat(x, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(unit.predict(given), expected)
    np.testing.assert_array_equal(unit.predict(x[7]), expected[7])
    assert unit.predict(x[:0]).shape == (0, 1)


def test_units_on_threads_share_a_model_and_nothing_else(regression_model):
    model = Model.load(regression_model)

    def adapted(a):
        unit = Controller(model)
        unit.adapt(X[:100], f(a, X[:100]), steps=200)
        return unit.predict(X)

    values = np.linspace(0, 1, 16)
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(
            list(threads.map(adapted, values)), [adapted(a) for a in values]
        )


def test_actions_stay_within_bounds_on_plants_far_outside_the_family(lander_model):
    unit, env = Controller.load(lander_model), family_env()
    env.reset(seed=0)
    transitions = probe(env, 8, np.random.default_rng(0), gravity=25.0, engine_gain=9.0)
    assert np.isfinite(unit.adapt_to_transitions(*transitions).loss_after)
    assert np.abs(unit.predict(np.random.default_rng(0).normal(0, 1e3, (999, 3)))).max() <= 1


@pytest.mark.parametrize("scale", [0.0, 1e-30, 1.0, 1e6, 1e30])
def test_senseless_transitions_are_unexplained_and_change_nothing(lander_model, scale):
    unit, rng = Controller.load(lander_model), np.random.default_rng(0)
    observations, following = scale * rng.normal(size=(2, 20, 3))
    before = unit.predict([100.0, -5.0, 50.0])
    report = unit.adapt_to_transitions(observations, rng.normal(size=20), following)
    assert (report.health, report.ignored) == ("unexplained", 20)
    assert unit.predict([100.0, -5.0, 50.0]) == before


@pytest.mark.parametrize(
    "duplicate", [copy, deepcopy, lambda unit: pickle.loads(pickle.dumps(unit))]
)
def test_a_copy_has_the_window_and_then_goes_its_own_way(regression_model, duplicate):
    unit = Controller.load(regression_model, window=15)
    unit.adapt(X[:10], f(0.9, X[:10]))
    twin, before = duplicate(unit), unit.predict(X)
    np.testing.assert_array_equal(twin.predict(X), before)
    report = twin.adapt(X[10:20], f(0.1, X[10:20]))
    np.testing.assert_array_equal(unit.predict(X), before)
    assert unit.adapt(X[10:20], f(0.1, X[10:20])) == report
