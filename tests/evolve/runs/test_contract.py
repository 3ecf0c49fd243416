"""What holds for every method."""

import json

import numpy as np

import evolve
from evolve.runs.settings import read_config
from tests.motors import driven


def test_the_search_improves_and_the_winner_is_the_best_seen(each):
    history = np.genfromtxt(each.folder / "history.csv", delimiter=",", names=True)
    summary = json.loads((each.folder / "summary.json").read_text())
    assert history["generation"].tolist() == list(range(1, each.generations + 1))
    assert np.isclose(summary["validation"], history["score"].min())
    assert summary["validation"] < history["best"][np.isfinite(history["best"])][0]


def test_the_winner_adapts(each):
    unit, x = evolve.Controller.load(each.folder / "model.onnx"), np.linspace(-4, 4, 20)
    if unit.model.learns_from == "samples":
        report = unit.adapt(x, 4 * np.sin(x - 0.3))
    else:
        report = driven(unit, 0, steps=10).reports[-1]
    assert report.loss_after < report.loss_before


def test_the_recorded_settings_repeat_the_run_on_any_number_of_workers(each, tmp_path):
    evolve.run(out=tmp_path, config=each.folder / "settings.toml", workers=3, progress=False)
    assert each.results(tmp_path) == each.expected
    assert read_config(tmp_path / "settings.toml")["workers"] == 3


def test_an_extended_run_is_the_longer_run(each, tmp_path):
    shorter = each.run(tmp_path, generations=each.generations * 2 // 3 + 1)
    assert shorter != each.expected
    evolve.run(out=tmp_path, resume=True, generations=each.generations, progress=False)
    assert each.results(tmp_path) == each.expected


def test_a_killed_run_resumes_to_the_same_model(each, tmp_path):
    with each.started(tmp_path) as process:
        process.kill()
    assert not (tmp_path / "model.onnx").exists()
    evolve.run(out=tmp_path, resume=True, progress=False)
    assert each.results(tmp_path) == each.expected
