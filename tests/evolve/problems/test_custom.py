import numpy as np
import pytest

import evolve
from tests.families import Decaying

QUICK = {"generations": 3, "population": 1, "members": 200, "progress": False}


def test_a_users_family_is_learnt_on_every_scale(tmp_path):
    summary = evolve.run("tests.families:Lines", out=tmp_path, **QUICK)
    for target, error in summary["mse_by_target"].items():
        assert error < summary["mse_unadapted_by_target"][target] / 30
    assert evolve.Model.load(tmp_path / "model.onnx").outputs == ("y", "huge")


def test_members_that_fail_are_left_out_with_their_cause(tmp_path):
    summary = evolve.run("tests.families:Flaky", out=tmp_path, **QUICK)
    notes = " ".join(summary["notes"])
    assert "ZeroDivisionError: the solver diverged (families.py, line" in notes
    assert "NaN" in notes
    assert summary["mse"] < summary["mse_unadapted"] / 10


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tests.families:Broken", r"y from sample\(\) has shape \(64, 3\); expected"),
        ("tests.families:Absent", "has no attribute 'Absent'"),
        ("no_such_module:Lines", "No module named 'no_such_module'"),
        ("collections:Counter", "lacks the method sample"),
    ],
)
def test_a_family_that_cannot_work_is_refused_before_anything_is_written(tmp_path, name, message):
    with pytest.raises(evolve.QuickstudyError, match=message):
        evolve.run(name, out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_resuming_refuses_a_family_that_has_changed(tmp_path, monkeypatch):
    evolve.run("tests.families:Lines", out=tmp_path, **QUICK)
    monkeypatch.setenv("LINES_OFFSET", "1")
    with pytest.raises(evolve.RunError, match="the data have changed"):
        evolve.run(out=tmp_path, resume=True, generations=4)


def test_an_input_that_is_mostly_next_to_zero_does_no_harm(tmp_path):
    summary = evolve.run("tests.families:Decaying", out=tmp_path, **QUICK)
    assert summary["mse"] < summary["mse_unadapted"] / 30


@pytest.mark.parametrize("linear", [0, 16])
def test_a_large_offset_is_learnt_like_none(tmp_path, linear):
    plain, clock = (
        evolve.run(f"tests.families:{name}", out=tmp_path / name, linear_contexts=linear, **QUICK)
        for name in ("Lines", "Clock")
    )
    # The solve comes so near to exact that two searches differ by chance alone.
    assert clock["mse"] < (plain["mse_unadapted"] / 100 if linear else 3 * plain["mse"])


@pytest.mark.parametrize("noise", [1e-3, 0.1])
def test_a_model_of_a_simulator_gives_true_intervals_for_noisy_hardware(tmp_path, noise):
    evolve.run("tests.families:Decaying", out=tmp_path, **QUICK)
    unit, rng, held = evolve.Controller.load(tmp_path / "model.onnx"), np.random.default_rng(0), []
    for _ in range(100):
        x, y = Decaying().sample(rng, 60)
        y = (y + rng.normal(0, noise, 60))[:, None]
        unit.reset()
        unit.adapt(x[:20], y[:20])
        low, high = unit.interval(x[20:])
        held.append((low <= y[20:]) & (y[20:] <= high))
    assert 0.8 < np.mean(held) < 0.97
