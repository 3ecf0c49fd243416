import json
import math

import numpy as np
import onnxruntime
import pytest

import evolve
from evolve.problems.labelled import Members
from evolve.problems.regression import Regression, f


def test_f_is_the_papers_at_points_worked_by_hand():
    corners, root = np.array([[0.0] * 8, [1.0] * 8]), math.sqrt(2)
    assert f(1, corners) == pytest.approx([0, (1 + root + 0.5) / (2 + root)])
    second = 2 * (1 / root + math.cos(math.pi * root / 4)) / (4 + root)
    assert f(0, corners) == pytest.approx([2 / (4 + root), second])
    assert f(0.25, corners) == pytest.approx(0.25 * f(1, corners) + 0.75 * f(0, corners))


def test_no_member_is_in_two_sets():
    problem = Regression("regression", Regression.Settings(members=40))
    sets = [problem.training, problem.validation, problem.unseen(0), problem.unseen(1)]
    rows = np.concatenate([units.rows for units in sets])
    assert len(np.unique(rows, axis=0)) == len(rows)


def test_trials_never_test_on_a_row_that_was_learnt_from():
    units = Members.of([np.arange(size)[:, None] + 1000 * size for size in (2, 11, 500)])
    for _, support, query in units.trials(10, 30, np.random.default_rng(0)):
        both = np.append(support, query)
        assert len(set(both)) == len(both) > len(support) > 0
        assert len(set(both // 1000)) == 1


def test_the_reported_error_is_what_a_user_measures(regression_model, tmp_path):
    unit, rng, errors = evolve.Controller.load(regression_model), np.random.default_rng(5), []
    for a in np.linspace(0, 1, 60):
        x = rng.random((210, 8), np.float32)
        unit.reset()
        unit.adapt(x[:10], f(a, x[:10]))
        unit.save(tmp_path / "unit.onnx")
        (y,) = onnxruntime.InferenceSession(tmp_path / "unit.onnx").run(None, {"input": x[10:]})
        errors.append(np.mean((y[:, 0] - f(a, x[10:])) ** 2))
    summary = json.loads(regression_model.with_name("summary.json").read_text())
    assert np.mean(errors) == pytest.approx(summary["mse"], rel=0.25)
    assert summary["mse"] < 1e-4 < 1e-3 < summary["mse_unadapted"]


@pytest.mark.parametrize(("samples", "noise"), [(1, 0.0), (10, 0.05), (10, 0.3)])
def test_one_sample_or_noisy_ones_do_no_harm_on_average(regression_model, samples, noise):
    unit, rng, errors = evolve.Controller.load(regression_model), np.random.default_rng(6), []
    for a in np.linspace(0, 1, 2_000):
        x = rng.random((samples + 50, 8))
        y = f(a, x)
        unit.reset()
        before = unit.predict(x)[samples:, 0] - y[samples:]
        unit.adapt(x[:samples], y[:samples] + rng.normal(0, noise, samples))
        errors.append([before, unit.predict(x)[samples:, 0] - y[samples:]])
    before, after = np.square(errors).mean(axis=(0, 2))
    assert after < before
