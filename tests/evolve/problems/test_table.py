import numpy as np
import onnxruntime
import pandas as pd
import pytest
from click.testing import CliRunner

import evolve
from evolve.__main__ import main
from evolve.analysis.evaluation import evaluate
from evolve.problems import DATA_FRAME
from evolve.problems.table import SHARES, Table, TableSettings
from evolve.tables.measurements import read_table
from evolve.tables.split import TEST, TRAINING, Split, folds
from tests.serve.helpers import running

COLUMNS = {"unit": "cell", "target": "y"}
QUICK = {"generations": 1, "population": 1, "lifetime": 0.2, "hidden": [6], "progress": False}


def family(units=20):
    """Units of unequal size, each with its own offset."""
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(units), rng.integers(15, 40, units))
    x = rng.uniform(-1, 1, len(unit)).round(4)
    y = (x**2 + rng.normal(size=units)[unit]).round(4)
    return pd.DataFrame({"cell": [f"c{k:02d}" for k in unit], "x": x, "y": y})


def rows_of(frame, chosen):
    table = read_table(frame, TableSettings(**COLUMNS), Split(SHARES))
    return frame.cell.isin(table.names[chosen(table.parts)])


def evolved(frame, out, **settings):
    summary = evolve.run(frame, out=out, **COLUMNS | QUICK | settings)
    return evolve.Model.load(out / "model.onnx"), summary


@pytest.mark.parametrize(("units", "linear"), [(20, 0), (200, 16)])
def test_test_units_reach_neither_scaling_nor_selection(tmp_path, units, linear):
    settings = {"population": 2, "generations": 2, "linear_contexts": linear}
    frame = family(units).assign(rig=1.0)
    changed, held_out = frame.copy(), rows_of(frame, lambda parts: parts == TEST)
    changed.loc[held_out, ["x", "y", "rig"]] = frame.loc[held_out, ["y", "x", "x"]].to_numpy() * 9
    changed = changed.drop(changed.index[held_out][:5])
    first, scores = evolved(frame, tmp_path / "a", **settings)
    second, others = evolved(changed, tmp_path / "b", **settings)
    for name, value in vars(first.genome).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(value, getattr(second.genome, name))
    assert scores["validation"] == others["validation"]
    assert scores["mse"] != others["mse"]


def test_scaling_comes_from_the_training_units():
    frame = family(200)
    training = frame[rows_of(frame, lambda parts: parts == TRAINING)]
    scaling = Table(DATA_FRAME, TableSettings(**COLUMNS), frame).scaling()
    assert scaling.features[0].offset == pytest.approx(training.x.mean(), abs=1e-6)
    assert scaling.output_scales == pytest.approx([training.y.std(ddof=0)])


def test_a_small_tables_winner_trains_on_all_units_and_each_twin_on_the_other_folds(tmp_path):
    """A flag on each unit tells a net its offset, but only if it has trained on that unit."""
    frame = family(12).assign(flag=lambda f: f.cell)
    model, summary = evolved(frame, tmp_path, inputs="x,flag", hidden=None, population=2)
    known = np.mean((evolve.Controller(model).predict(frame)[:, 0] - frame.y) ** 2)
    assert (summary["cross_validated"], summary["units"]) == (True, 12)
    assert known < summary["mse_unadapted"] > 0.5 * frame.y.var()
    table = Table(DATA_FRAME, TableSettings(**COLUMNS), frame)
    for part, fold in enumerate(table.folds):
        assert fold.validation.names.tolist() == table.training.names[folds(12) == part].tolist()
        assert sorted([*fold.training.names, *fold.validation.names]) == sorted(set(frame.cell))


def test_a_cross_validated_run_resumes_exactly(tmp_path):
    settings = {"hidden": None, "population": 2}
    whole, _ = evolved(family(), tmp_path / "a", generations=5, **settings)
    evolved(family(), tmp_path / "b", generations=2, workers=1, **settings)
    assert (
        evolved(family(), tmp_path / "b", generations=5, resume=True, **settings)[0].digest
        == whole.digest
    )


def test_the_digest_is_of_the_cleaned_data(tmp_path):
    frame, settings = family(), TableSettings(**COLUMNS)
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    digest = Table(DATA_FRAME, settings, frame).digest
    assert Table(str(tmp_path / "t.csv"), settings).digest == digest
    frame.loc[0, "y"] += 0.01
    assert Table(DATA_FRAME, settings, frame).digest != digest


@pytest.mark.parametrize("units", [3, 4])
def test_very_few_units_and_rows(units, tmp_path):
    _, summary = evolved(family(units).groupby("cell").head(2), tmp_path)
    assert summary["units"] == units
    assert summary["mse"] > 0


def test_several_targets_of_any_scale_adapt(tmp_path):
    frame = family(40).assign(y=lambda f: 1e9 * f.y, z=lambda f: 1e-18 * f.y + 1e-9 * f.x)
    model, summary = evolved(frame, tmp_path, target=["y", "z"], generations=3)
    assert (model.inputs, model.outputs) == (("x",), ("y", "z"))
    for name in model.outputs:
        assert summary["mse_by_target"][name] < 0.3 * summary["mse_unadapted_by_target"][name]


def test_an_input_that_never_varied_in_training_is_not_read(tmp_path):
    model, _ = evolved(family().assign(rig=1.0), tmp_path, inputs="rig,x")
    y = evolve.Controller(model).predict([[1.0, 0.5], [70.0, 0.5], [1.0, 0.0]])
    assert y[0] == y[1] != y[2]


def test_the_command_line_says_what_it_left_out_and_evaluate_agrees(tmp_path):
    frame, path, out = family(), tmp_path / "cells.csv", tmp_path / "run"
    frame.loc[3, "y"] = np.nan
    frame.to_csv(path, index=False)
    command = ["run", str(path), "--out", str(out), "--unit", "CELL", "--generations", "1"]
    command += ["--set", "population=1", "--set", "lifetime=0.1"]
    refused = CliRunner().invoke(main, [*command, "--target", "z"])
    assert (refused.exit_code, out.exists()) == (1, False)
    assert "no column 'z'" in refused.stderr
    assert "1 row with no 'y': 5." in CliRunner().invoke(main, [*command, "--target", "y"]).stderr
    model = evolve.Model.load(out / "model.onnx")
    assert evaluate(model)["mse"] == model.card.scores["mse"]


def test_only_a_data_frame_will_do(tmp_path):
    with pytest.raises(evolve.InputError, match="not a dict"):
        evolve.run({"cell": []}, out=tmp_path, **COLUMNS)


def test_large_offsets_keep_their_precision_in_process_in_the_file_and_over_grpc(tmp_path):
    frame = family(40).assign(x=lambda f: 1.7e9 + f.x, y=lambda f: 1e7 + f.y)
    model, summary = evolved(frame, tmp_path / "run", generations=3)
    assert summary["mse"] < 0.1 * summary["mse_unadapted"]
    x = np.linspace(-1, 1, 9)[:, None]
    local, data = evolve.Controller(model), (1.7e9 + x, 1e7 + x**2 + 0.5)
    plain = onnxruntime.InferenceSession(tmp_path / "run/model.onnx")
    np.testing.assert_allclose(
        plain.run(None, {"input": data[0]})[0], local.predict(data[0]), 1e-14
    )
    with running(tmp_path) as (_, client):
        for unit in (local, client.unit("run", "u")):
            unit.adapt(*data)
            assert np.abs(unit.predict(data[0]) - data[1]).max() < 0.4
    frame.loc[0, "y"] += 0.01
    with pytest.raises(evolve.RunError, match="the data have changed"):
        evolved(frame, tmp_path / "run", generations=4, resume=True)


@pytest.mark.parametrize(("inputs", "limit"), [(1, 10), (8, 200), (300, None)])
def test_founders_shrink_to_max_weights(inputs, limit, tmp_path):
    frame = family()
    more = np.random.default_rng(0).random((len(frame), inputs - 1))
    frame = frame.join(pd.DataFrame(more).add_prefix("x"))
    _, summary = evolved(frame, tmp_path, hidden=None, max_weights=limit, population=2)
    assert (limit or 5_000) / 3 < summary["net"]["weights"] <= (limit or 5_000 + 60 * 301)


def test_even_a_brief_run_starts_a_new_unit_at_the_familys_mean(tmp_path):
    frame = family(30)
    frame["y"] = 5 * frame.x + frame.x * (frame.y - frame.x**2)
    model, _ = evolved(frame, tmp_path, lifetime=1, generations=2)
    slopes = (frame.y / frame.x).groupby(frame.cell).median()
    ends = evolve.Controller(model).predict([-0.8, 0.8])[:, 0]
    assert np.diff(ends) / 1.6 == pytest.approx(slopes.mean(), abs=0.25)
