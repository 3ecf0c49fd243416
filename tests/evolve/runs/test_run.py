import json
import signal
from dataclasses import replace

import numpy as np
import pytest

import evolve
from evolve.methods.plastic import Plastic
from evolve.problems.labelled import Labelled
from evolve.runs import checkpoint, driver


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "holds an earlier run"),
        ({"resume": True, "steps": 5}, "steps was 10, not 5"),
        ({"resume": True, "seed": 1}, "seed was 0, not 1"),
        ({"resume": True, "problem": "regression"}, "problem was sinusoid, not regression"),
        ({"resume": True, "generations": 1}, "at generation 2"),
    ],
)
def test_an_earlier_run_is_never_overwritten(small, tmp_path, changes, message):
    small.run(tmp_path, generations=2)
    before = contents(tmp_path)
    with pytest.raises(evolve.RunError, match=message):
        small.run(tmp_path, **changes)
    assert contents(tmp_path) == before


def test_a_users_own_settings_file_is_never_overwritten(small, tmp_path):
    (tmp_path / "settings.toml").write_text("steps = 5  # mine")
    with pytest.raises(evolve.RunError, match=r"settings\.toml"):
        small.run(tmp_path, config=tmp_path / "settings.toml")
    assert (tmp_path / "settings.toml").read_text().endswith("mine")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"generatoins": 3}, "generatoins is not a setting .* did you mean generations"),
        ({"unit": "cell"}, "unit is not a setting of the problem lander"),
        ({"method": "cma", "inheritance": "none"}, "inheritance is not a setting .* method cma"),
        ({"method": "sgd"}, "unknown method 'sgd'"),
        ({"problem": "landre"}, "unknown problem 'landre'"),
        ({"problem": "lander-classic", "method": "plastic"}, "plastic needs gradients"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "workers and scheduler contradict"),
        ({"steps": 0}, "steps = 0"),
        ({"seed": -1}, "seed = -1"),
        ({"seconds": float("nan")}, "seconds = nan"),
        ({"hidden": [200, 200]}, "max_weights"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, settings, message):
    with pytest.raises(evolve.InputError, match=message):
        evolve.run(out=tmp_path, **{"problem": "lander"} | settings)
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_best_net_so_far(small, tmp_path, number):
    with small.started(tmp_path, generations=100_000) as process:
        with pytest.raises(evolve.RunError, match="another run is writing"):
            evolve.run(out=tmp_path, resume=True)
        process.send_signal(number)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + number
    assert "--resume" in errors
    assert "Traceback" not in errors
    assert summary_of(tmp_path)["finished"] is False
    reached = evolve.Model.load(tmp_path / "model.onnx").card.settings["generations"]
    resumed = small.run(tmp_path, resume=True, generations=reached + 2)
    assert resumed == small.run(tmp_path / "whole", generations=reached + 2)


def test_a_time_budget_ends_at_a_generation_that_can_be_asked_for(small, tmp_path):
    timed = small.run(tmp_path, generations=None, seconds=0.3)
    summary = summary_of(tmp_path)
    assert summary["seconds"] >= 0.3
    assert timed == small.run(tmp_path / "counted", generations=summary["generations"])


def test_several_seeds_keep_the_best_and_are_not_repeated(small, tmp_path, monkeypatch):
    small.run(tmp_path, seeds=2, seed=5, generations=4)
    stepped, step = set(), driver.step
    monkeypatch.setattr(driver, "step", lambda m, s, *r: (stepped.add(s.seed), step(m, s, *r)))
    small.run(tmp_path, seeds=3, seed=5, generations=4, resume=True)
    assert stepped == {7}
    alone = {}
    for seed in (5, 6, 7):
        small.run(tmp_path / str(seed), seed=seed, generations=4)
        alone[summary_of(tmp_path / str(seed))["validation"]] = seed
    summary = summary_of(tmp_path)
    assert (summary["validation"], summary["winning_seed"]) == min(alone.items())
    assert [quality["successes"] for quality in summary["waiting_time"]["qualities"]] == [1, 2, 3]


def test_nets_that_raise_or_give_nan_are_reported_and_never_win(small, tmp_path, monkeypatch):
    evaluate, faults = Plastic.evaluate, iter(["raise", np.nan, -np.inf] * 3)

    def flaky(method, job):
        result, fault = evaluate(method, job), next(faults, None)
        if fault == "raise":
            raise OverflowError("too hot")
        return result if fault is None else replace(result, losses=np.array([fault]))

    monkeypatch.setattr(Plastic, "evaluate", flaky)
    small.run(tmp_path, generations=3, workers=1)  # so that the faults come in order
    summary = summary_of(tmp_path)
    assert 0 < summary["validation"] < np.inf
    assert summary["notes"][0].startswith("3 nets failed: OverflowError: too hot (test_run.py")
    assert summary["notes"][1] == "6 nets failed: the loss was NaN or inf"


def test_a_late_failure_costs_no_work(small, tmp_path, monkeypatch):
    evaluate = Plastic.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(
            Plastic, "evaluate", lambda m, j: evaluate(m, j) if j.generation < 3 else 1 / 0
        )
        with pytest.raises(evolve.RunError, match=r"generation 4 failed: ZeroDivisionError"):
            small.run(tmp_path, generations=6)
    assert small.results(tmp_path) == small.run(tmp_path / "three", generations=3)
    resumed = small.run(tmp_path, generations=6, resume=True)
    assert resumed == small.run(tmp_path / "six", generations=6)


def test_a_corrupt_or_newer_checkpoint_is_refused(small, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        small.run(tmp_path, generations=1)
    with pytest.raises(evolve.RunError, match="format version 99"):
        small.run(tmp_path, resume=True)
    path = tmp_path / "checkpoints/seed-0.npz"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(evolve.RunError, match=r"seed-0\.npz is corrupt"):
        small.run(tmp_path, resume=True)


def test_a_run_that_fails_at_once_leaves_its_folder_free(small, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Plastic, "evaluate", lambda *_: 1 / 0)
        with pytest.raises(evolve.RunError, match="generation 1 failed"):
            small.run(tmp_path)
    assert small.run(tmp_path, generations=1, steps=5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_exports_the_best_net_though_nobody_reads_the_output(small, tmp_path, number):
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even if the tests run under nohup
    with small.started(tmp_path, generations=10_000) as process:
        signal.signal(signal.SIGHUP, usual)
        process.stderr.close()
        process.send_signal(number)
        assert process.wait(120) == 128 + number
    assert not summary_of(tmp_path)["finished"]


def test_ctrl_c_during_the_test_keeps_the_winner(small, tmp_path, monkeypatch):
    monkeypatch.setattr(Labelled, "test", lambda *_: signal.default_int_handler(2, None))
    with pytest.raises(KeyboardInterrupt):
        small.run(tmp_path, generations=1)
    assert evolve.Model.load(tmp_path / "model.onnx").card.scores == {}


def test_a_log_gets_lines_and_no_bar(small, tmp_path, capsys):
    evolve.run(out=tmp_path, **small.settings)
    said = capsys.readouterr().err
    assert "\r" not in said
    assert said.count("plastic on sinusoid: 100% generation 40") == 1
