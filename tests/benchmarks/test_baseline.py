import numpy as np
import pandas as pd
import pytest

import evolve

pytest.importorskip("sklearn")
from benchmarks import baseline


@pytest.fixture
def table(tmp_path):
    """Units differ in offset and slope, each with a variance of 1. The noise has 0.01."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(40), 40)
    x, (offset, slope) = rng.normal(size=len(unit)), rng.normal(size=(2, 40))[:, unit]
    y = offset + slope * x + rng.normal(0, 0.1, len(x))
    frame = pd.DataFrame({"unit": [f"{k:03d}" for k in unit], "x": x, "y": y})
    frame[::-1].to_csv(tmp_path / "t.csv", index=False)
    return baseline.split(tmp_path / "t.csv")


def test_every_fourth_unit_is_held_out_and_no_row_is_in_both_support_and_query(table):
    training, held_out = table
    assert sorted(set(held_out.unit)) == [f"{k:03d}" for k in range(3, 40, 4)]
    assert training.unit.nunique() == 30
    for support, query in baseline.make_draws(held_out, draws=2):
        assert (len(support), len({*support[:, 0], *query[:, 0]})) == (10, 40)


def test_the_process_comes_near_the_noise(table, monkeypatch):
    monkeypatch.setattr(baseline, "BOOSTERS", [{"max_iter": 5, "max_leaf_nodes": 2}])
    monkeypatch.setattr(baseline, "TUNING_DRAWS", 100)
    errors = baseline.baseline_mse(table[0], baseline.make_draws(table[1], draws=5))
    assert errors["pooled"] > errors["offset"] > 0.3
    assert 0.01 < errors["process"] < 0.02


def test_a_model_is_scored_on_the_same_draws(table, tmp_path):
    quick = {"generations": 2, "population": 1, "lifetime": 0.3, "progress": False}
    evolve.run(table[0], out=tmp_path / "run", unit="unit", target="y", **quick)
    path, draws = tmp_path / "run" / "model.onnx", baseline.make_draws(table[1], draws=2)
    unit = evolve.Controller.load(path)
    unadapted = np.mean([(unit.predict(query[:, :1]) - query[:, 1:]) ** 2 for _, query in draws])
    assert baseline.model_mse(
        path, [d._replace(support=d.support[:0]) for d in draws]
    ) == pytest.approx(unadapted)
    assert baseline.model_mse(path, draws) < unadapted / 3
