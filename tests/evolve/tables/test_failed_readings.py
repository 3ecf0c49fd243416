import numpy as np
import pandas as pd
import pytest

from evolve import InputError

FAILED = np.arange(400) % 31 == 0


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    load, capacity = rng.uniform([0, 100], [1, 240], (400, 2)).round(3).T
    return pd.DataFrame({"cell": np.arange(400) // 20, "load": load, "capacity": capacity})


def with_code(log, column, code, rows=FAILED):
    return log.assign(**{column: log[column].astype(object).mask(rows, code)})


@pytest.mark.parametrize("column", ["load", "capacity"])
@pytest.mark.parametrize("code", [-9999, -999.25, -99, 999.9, 9999, -32768, 65535, 1e20, 9.9e37])
@pytest.mark.parametrize("rows", [FAILED, np.arange(400) == 7, np.arange(400) % 5 < 2])
def test_customary_codes_are_empty_cells(log, read, column, code, rows):
    table = read(with_code(log, column, code, rows).to_csv(index=False))
    np.testing.assert_array_equal(table.rows, read(log[~rows]).rows)
    assert f"Took {code:.10g} in {column!r} for a failed reading" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("column", "code"), [("capacity", -200), ("capacity", 0), ("load", -1), ("load", "ERR")]
)
def test_other_codes_are_refused_until_they_are_named(log, read, column, code):
    text = with_code(log, column, code).to_csv(index=False)
    with pytest.raises(InputError, match=f"{column}.*{code}.*--set missing="):
        read(text)
    for missing in (code, f"offline,{code}", [-7777, code]):
        np.testing.assert_array_equal(read(text, missing=missing).rows, read(log[~FAILED]).rows)


def test_a_code_in_several_columns_explains_none_of_them(log, read):
    with pytest.raises(InputError, match="missing=-200"):
        read(with_code(with_code(log, "load", -200), "capacity", -200))


def test_a_code_among_the_values_is_refused(log, read):
    log["capacity"] = 50 * (log.capacity - 170)
    with pytest.raises(InputError, match="missing=-999"):
        read(with_code(log, "capacity", -999))


def test_a_wild_value_is_left_out_aloud(log, read):
    wild = np.arange(400) == 7
    table = read(with_code(log, "capacity", 123456.7, wild))
    np.testing.assert_array_equal(table.rows, read(log[~wild]).rows)
    assert "1 row with 'capacity' absurdly far from all other values: 7." in " ".join(table.notes)


@pytest.mark.parametrize("code", [-9999, -200, 123456.7])
def test_every_number_can_be_declared_data(log, read, code):
    assert len(read(with_code(log, "capacity", code), missing="none").rows) == 400


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.assign(capacity=f.capacity.clip(130, 200)),  # a sensor saturates
        lambda f: f.assign(load=(4000 * f.load).clip(None, 999)),
        lambda f: f.assign(load=f.load.mask(FAILED, 0), capacity=f.capacity.mask(FAILED, 0)),  # off
        lambda f: f.assign(load=np.resize([0, 10, 100, 1000], 400)),  # doses
        lambda f: f.assign(load=np.resize([33, 66, 99], 400)),
        lambda f: f.assign(load=FAILED * 1.0),
        lambda f: f.assign(capacity=np.exp(2 * np.random.default_rng(0).normal(size=400))),
        lambda f: f.assign(capacity=f.capacity + 1e5 * (f.cell == 3)),  # one odd unit
    ],
)
def test_data_that_only_look_odd_are_kept(log, read, change):
    assert len(read(change(log)).rows) == 400
