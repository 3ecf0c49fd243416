"""A table with a category and a date, from training to `predict`, in process and served."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import evolve
from evolve.__main__ import main
from evolve.analysis.evaluation import evaluate
from tests.serve.helpers import running

FLUIDS = {"water": 0.0, "oil": 3.0, "brine": -1.0}


def pumps(names, seed=0):
    rng, count = np.random.default_rng(seed), 20 * len(names)
    days, fluid = rng.integers(0, 300, count), rng.choice(list(FLUIDS), count)
    flow = (
        10
        - days / 100
        + np.vectorize(FLUIDS.get)(fluid)
        + np.repeat(rng.normal(0, 2, len(names)), 20)
    )
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    columns = {"pump": np.repeat(names, 20), "day": day, "fluid": fluid}
    return pd.DataFrame(columns | {"flow": (flow + rng.normal(0, 0.1, count)).round(2)})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("pumps")
    pumps(range(16)).to_csv(out / "pumps.csv", index=False)
    columns = {"unit": "pump", "target": "flow", "inputs": "day,fluid"}
    evolve.run(
        out / "pumps.csv", out / "run", generations=1, population=2, progress=False, **columns
    )
    return out


@pytest.fixture
def predict(run, tmp_path):
    def predict(rows, measured=None, *options, **saving):
        rows.to_csv(tmp_path / "rows.csv", index=False, **saving)
        command = [
            "predict",
            run / "run/model.onnx",
            tmp_path / "rows.csv",
            "--out",
            tmp_path / "out.csv",
        ]
        if measured is not None:
            measured.to_csv(tmp_path / "measured.csv", index=False, **saving)
            command += ["--calibrate", tmp_path / "measured.csv"]
        result = CliRunner().invoke(main, [*map(str, command), *options], catch_exceptions=False)
        return (tmp_path / "out.csv").read_text() if result.exit_code == 0 else None, result.stderr

    return predict


def test_frames_lists_and_codes_give_the_same_locally_and_served(run):
    new, local = pumps(["new"], 1), evolve.Controller.load(run / "run/model.onnx")
    with running(run) as (_, client):
        levels = client.model("run").codings["fluid"]["levels"]
        assert levels == {"brine": 0, "oil": 1, "water": 2}
        codes = np.column_stack([[day.timestamp() for day in new.day], new.fluid.map(levels)])
        texts = [
            [str(day.date()), fluid.upper()] for day, fluid in zip(new.day, new.fluid, strict=True)
        ]
        for unit in (local, client.unit("run", "new")):
            unit.adapt(new[:5], new[:5].flow)
            y = unit.predict(new)
            assert np.abs(y[:, 0] - new.flow).max() < 0.5
            for given in (codes, texts, new.to_dict("records")):
                np.testing.assert_array_equal(unit.predict(given), y)
            assert unit.predict(texts[3]) == pytest.approx(y[3])
            with pytest.raises(
                evolve.InputError, match=r"'fluid' of x has the unknown level 'tar'"
            ):
                unit.predict(new.assign(fluid="tar"))
            for wrong, cause in [
                ({"fluid": 1}, "unknown level '1'"),
                ({"day": 20240201}, "is none"),
            ]:
                with pytest.raises(evolve.InputError, match=cause):
                    unit.predict(new.assign(**wrong))
            with pytest.raises(evolve.InputError, match=r"unknown level '7\.0'"):
                unit.predict(np.float32([1.7e9, 7]))


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}])
@pytest.mark.parametrize("options", [(), ("--unit", "pump")])
def test_each_unit_is_calibrated_by_its_own_samples(run, predict, saving, options):
    table = pumps(["007", "7", "B"], 2)
    measured = table[table.pump != "B"].groupby("pump").head(6)
    text, notes = predict(table, measured, *options, **saving)
    found = pd.read_csv(
        io.StringIO(text),
        dtype={"pump": str},
        sep=saving.get("sep", ","),
        decimal=saving.get("decimal", "."),
    )
    assert found.pump.tolist() == table.pump.tolist()
    assert "unadapted: 1 unit, 'B'" in notes
    for name, rows in table.groupby("pump"):
        unit = evolve.Controller.load(run / "run/model.onnx")
        if name != "B":
            unit.adapt(rows[:6], rows.flow[:6])
        expected = np.hstack([unit.predict(rows), *unit.interval(rows)])
        np.testing.assert_allclose(
            found.loc[rows.index, ["flow_predicted", "flow_low", "flow_high"]], expected, 1e-6
        )
        assert set(found.calibration_samples[rows.index]) == {6 * (name != "B")}


def test_text_stays_text_and_no_row_is_lost(predict):
    notes = ["=1+1", "@SUM(A1)", "-5.0", "1.50", 'a "b",\nc', "NA"]
    rows = pumps(["a"])[:6].drop(columns="flow").assign(**{"+note": notes})
    rows.loc[1, "fluid"] = None
    text, said = predict(rows)
    found = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    assert found["'+note"].tolist() == ["'=1+1", "'@SUM(A1)", *notes[2:]]
    assert [bool(cell) for cell in found.flow_predicted] == [True, False, *[True] * 4]
    assert "missing in 1 row: 3" in said


def test_one_units_samples_never_calibrate_another(predict):
    table = pumps(["a", "b"])
    found = pd.read_csv(io.StringIO(predict(table, table[:5])[0]))
    assert found.calibration_health.tolist() == ["ok"] * 20 + ["uncalibrated"] * 20
    assert "several units" in predict(table, table[:5].drop(columns="pump"))[1]


def test_bad_rows_are_refused_by_name(predict):
    rows = pumps(["a"])
    assert "unknown level 'tar'" in predict(rows.assign(fluid="tar"))[1]
    assert "no column 'day'" in predict(rows.drop(columns="day"))[1]
    assert "no column 'flow'" in predict(rows, rows.drop(columns="flow"))[1]
    assert "between 0 and 1" in predict(rows, None, "--level", "90")[1]


def test_evaluate_never_tests_on_a_training_unit(run, tmp_path):
    model, old, new = (
        evolve.Model.load(run / "run/model.onnx"),
        pumps(range(16)),
        pumps(range(20, 25), 9),
    )
    assert evaluate(model) == evaluate(model, table=str(run / "pumps.csv")) == model.card.scores
    assert model.card.scores["cross_validated"]
    with pytest.raises(evolve.InputError, match="only on new units"):
        evaluate(model, samples=3)
    old[old.pump < 4].round({"flow": 1}).to_csv(tmp_path / "some.csv")
    with pytest.raises(evolve.InputError, match="trained on every unit"):
        evaluate(model, table=str(tmp_path / "some.csv"))
    renamed, longer = (
        old[old.pump == 9].assign(pump=99),
        pd.concat([old[old.pump == 8], new[:3].assign(pump=8)]),
    )
    pd.concat([new, renamed, longer]).to_csv(tmp_path / "more.csv", index=False)
    scores = evaluate(model, table=str(tmp_path / "more.csv"), samples=3)
    assert (scores["units"], scores["training_units_left_out"], scores["cross_validated"]) == (
        5,
        2,
        False,
    )
    assert scores["mse"] < 0.03
