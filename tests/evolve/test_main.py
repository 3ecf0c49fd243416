import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from evolve import Controller
from evolve.__main__ import main


def evolve(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "evolve", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--inheritance" in done.stdout
    assert "click" in done.stderr
    assert not any(library in done.stderr for library in ("numpy", "numba", "pydantic"))


def test_run_writes_its_files_and_options_override_the_config(tmp_path):
    config, out = tmp_path / "mine.toml", tmp_path / "run"
    config.write_text('problem = "sinusoid"\ngenerations = 50\nmembers = 50\nlifetime = 0.01')
    result = evolve("run", "--config", config, "--out", out, "--generations=2", "--set=hidden = 5")
    assert result.exit_code == 0
    assert "100%" in result.stderr
    assert {"model.onnx", "summary.json", "history.csv", "report.html", "checkpoints"} < {
        path.name for path in out.iterdir()
    }
    settings = json.loads((out / "summary.json").read_text())["settings"]
    assert (settings["generations"], settings["members"], settings["hidden"]) == (2, 50, [5])


@pytest.mark.parametrize("fixture", ["lander_model", "regression_model"])
def test_evaluate_repeats_the_runs_scores_and_inspect_shows_them(fixture, request):
    model = request.getfixturevalue(fixture)
    scores = json.loads(evolve("evaluate", model, "--json").stdout)
    assert scores.items() < json.loads(model.with_name("summary.json").read_text()).items()
    assert scores == json.loads(evolve("inspect", model, "--json").stdout)["scores"]
    assert scores != json.loads(evolve("evaluate", model, "--json", "--seed=1").stdout)
    assert "plastic_weights" in evolve("inspect", model).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "absent.onnx"], "cannot read absent.onnx"),
        (["evaluate", "junk"], "junk: the file is corrupt"),
        (["run", "lander", "--out", "junk"], "junk is a file"),
        (["run", "sinusoid", "--out", "junk/run"], "Not a directory"),
        (["run", "lander", "--out", "run", "--config", "junk"], "junk is not valid TOML"),
        (["run", "lander", "--out", "run", "--set", "a.b=1"], "a.b is not a setting"),
        (["run", "--out", "run"], "problem is missing"),
        (["run", "lander", "--out", "run", "--set", "hidden"], "NAME=VALUE"),
    ],
)
def test_errors_name_their_cause(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk").write_text("not a model")
    result = evolve(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr


def test_inspect_says_whose_scores_a_saved_unit_has(regression_model, tmp_path):
    unit = Controller.load(regression_model)
    unit.adapt([0.5] * 8, [1.0])
    unit.save(tmp_path / "unit.onnx")
    shown = json.loads(
        CliRunner().invoke(main, ["inspect", "--json", f"{tmp_path}/unit.onnx"]).stdout
    )
    assert "scores" not in shown
    assert shown["scores_of_parent_model"] == unit.model.card.scores
