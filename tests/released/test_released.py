"""What a release stored still opens whole. Each folder was made by the commit that names it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve.analysis.evaluation import evaluate
from tests.released.make import RUNS, adapt
from tests.serve.helpers import running

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/expected.json")]
each_run = pytest.mark.parametrize("name", RUNS)


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    return json.loads(Path("expected.json").read_text())


def assert_same(outputs, then):
    np.testing.assert_allclose(outputs, then, rtol=1e-4, atol=1e-4)


@each_run
def test_a_model_predicts_and_adapts_as_it_did(expected, name):
    unit, then = evolve.Controller.load(f"runs/{name}/model.onnx"), expected[name]
    assert unit.model.card.format_version == 1
    assert_same(unit.predict(then["x"]), then["y"])
    if "data" in then:
        adapt(unit, then["data"])
        assert_same(unit.predict(then["x"]), then["adapted"])


@pytest.mark.parametrize("name", ["table", "sinusoid"])
def test_a_model_repeats_its_test(expected, name):
    model = evolve.Model.load(f"runs/{name}/model.onnx")
    assert evaluate(model)["mse"] == pytest.approx(model.card.scores["mse"], rel=0.02)


@each_run
def test_a_run_goes_on_as_it_would_have(expected, name):
    history = Path(f"runs/{name}/history.csv")
    before = history.read_text()
    summary = evolve.run(RUNS[name][0], f"runs/{name}", resume=True, generations=3, progress=False)
    assert history.read_text().startswith(before)
    assert summary["generations"] == 3
    # Another processor rounds differently, and a generation of learning amplifies that.
    assert summary["validation"] == pytest.approx(expected[name]["validation_after_3"], rel=0.5)


def test_stored_units_keep_their_weights_windows_and_receipts(expected):
    with running(Path("runs"), state=Path("state")) as (_, client):
        for name in ("table", "sinusoid", "lander"):
            unit, then = client.unit(name, "stored"), expected[name]
            assert_same(unit.predict(then["x"]), then["adapted"])
            rows = adapt(unit, then["data"], request_id="first").samples
            assert unit.info().revision == 1
            assert adapt(unit, then["data"]).samples == 2 * rows
