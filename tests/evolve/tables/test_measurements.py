import numpy as np
import pytest

from evolve import InputError


def said(table):
    return " ".join(table.notes)


def test_each_unit_keeps_its_own_rows(cells, read):
    table = read(cells[3:])
    units = np.split(table.rows, np.cumsum(table.sizes)[:-1])
    assert table.names.tolist() == ["001", "004", "007", "010", "013", "016", "019", "022"]
    for name, rows in zip(table.names, units, strict=True):
        given = cells[3:].query("cell == @name").iloc[:, 1:].to_numpy(np.float32)
        assert sorted(rows.tolist()) == sorted(given.tolist()), name


def test_rows_and_units_left_out_are_counted(cells, read):
    cells.loc[[0, 7], "capacity"], cells.loc[13:17, "load"], cells.loc[20, "cell"] = (
        np.nan,
        np.nan,
        "",
    )
    cells.loc[42:, "voltage"] = np.nan
    table = read(cells.to_csv(index=False))
    assert len(table.rows) == 48 - 2 - 5 - 1 - 1 - 6
    for note in [
        "2 rows with no 'capacity': 2, 9.",
        "5 rows with no 'load': 15, 16, 17, 18, 19.",
        "1 row with no 'cell': 22.",
        "1 unit of one row: '007'.",
        "no rows of 1 unit: '022'.",
    ]:
        assert note in said(table)


def test_unit_names_stay_text_but_case_and_padding_do_not_count(cells, read):
    cells["cell"] = np.repeat(["007", "7", "NA", "a1", "A1 ", "1.10", "1.1", "b"], 6)
    table = read(cells.to_csv(index=False))
    assert table.names.tolist() == ["1.1", "1.10", "007", "7", "a1", "b", "NA"]
    assert "one unit: 'A1', 'a1'" in said(table)
    assert "Took 'NA'" in said(table)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("rig", lambda f: 4.5, "constant"),
        ("n", lambda f: np.arange(48) + 1, "row numbers"),
        ("SampleID", lambda f: np.random.default_rng(0).permutation(48) * 17, "an id"),
        ("serial no", lambda f: f.cell.astype(int) ** 3, "an id"),
        ("test date", lambda f: 20240101 + np.arange(48) // 9, "dates"),
        ("mAh", lambda f: f.capacity * 1000 - 3, "a copy of the target 'capacity'"),
        ("spot check", lambda f: f.load.where(f.index % 6 == 0), "mostly empty"),
        ("spare", lambda f: np.nan, "empty"),
        ("who", lambda f: "Ann", "not numbers"),
    ],
)
def test_misleading_columns_are_left_out_aloud(name, values, reason, cells, read, assert_clean):
    table = read(cells.assign(**{name: values}).to_csv(index=False))
    assert_clean(table)
    assert f"{name!r} ({reason}" in said(table)


def test_look_alikes_stay_inputs(cells, read):
    cells["cycle_index"] = np.tile(np.arange(6), 8)
    cells["chamber"] = np.repeat([25, 35, 45, 25, 35, 45, 25, 35], 6)
    cells["raw"] = cells.capacity * (1 + cells.cell.astype(int) * 1e-5)
    table = read(cells)
    assert table.inputs == ("voltage", "load", "cycle_index", "chamber", "raw")
    assert "'raw' alone all but gives 'capacity'" in said(table)


def test_named_inputs_are_kept_in_the_order_given(cells, read):
    frame = cells.assign(n=np.arange(48), rig=1.0, junk="?!")
    for inputs in ("n, RIG,load", ["n", "rig", "load"]):
        assert read(frame, inputs=inputs).inputs == ("n", "rig", "load")


def test_a_whole_string_is_tried_as_one_name_first(cells, read):
    assert read(cells, target="load,capacity").targets == ("load", "capacity")
    frame = cells.assign(**{"load,capacity": cells.load**2})
    assert read(frame, target="load,capacity").targets == ("load,capacity",)


def test_the_exact_case_wins(cells, read):
    frame = cells.rename(columns={"voltage": "T", "load": "t"})
    assert read(frame, target="t").inputs == ("T", "capacity")


@pytest.mark.parametrize("invisible", ["\u00a0", " \u200b", "\u202f\u200e", "  ", " \ufeff"])
def test_invisible_characters_split_no_unit_and_hide_no_column(invisible, cells, read):
    cells["cell"] = "é " + cells.cell
    odd = cells.astype(str).rename(columns={"capacity": "capa\u00adcity"})
    odd.loc[::2, "cell"] = odd.cell.str.replace("é ", f"e\u0301{invisible}")
    odd.loc[3, "load"] = f"\u202a{odd.load[3]}\u202c"
    table, clean = read(odd.to_csv(index=False)), read(cells)
    assert table.names.tolist() == clean.names.tolist()
    np.testing.assert_array_equal(table.rows, clean.rows)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (lambda f: 1e7 + f.voltage, "float64"),
        (lambda f: 1.7e9 + 1e7 * f.cell.astype(int) + 600 * f.voltage, "float64"),
        (lambda f: 1e-40 * f.voltage, "float64"),
        (lambda f: 2000 + 20 * f.voltage, "float32"),
        (lambda f: (1e7 + 1 / 3) * f.voltage / f.voltage, "float32"),
    ],
)
def test_rows_are_as_precise_as_their_columns_need(column, dtype, cells, read):
    frame = cells.assign(load=column)
    table = read(frame, inputs="voltage,load")
    np.testing.assert_array_equal(np.sort(table.rows[:, 1]), np.sort(frame.load).astype(dtype))
    assert table.rows.dtype == dtype
    np.testing.assert_array_equal(read(frame[::-1], inputs="voltage,load").rows, table.rows)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f, {"target": "capacty"}, "no column 'capacty'; did you mean 'capacity'"),
        (lambda f: f, {"unit": "x", "target": "y"}, "columns are 'cell', 'voltage', 'load'"),
        (lambda f: f, {"inputs": "load,capacity"}, "'capacity' is named twice"),
        (lambda f: f, {"inputs": []}, "must each name a column"),
        (lambda f: f, {"unit": "load"}, "'load' has 0 units"),
        (lambda f: f[:12], {}, "has 2 units .* 3 are needed"),
        (lambda f: f[["cell", "capacity"]], {}, "no column is left"),
        (lambda f: f.rename(columns={"load": "voltage"}), {}, "2 and 3 are both called 'voltage'"),
        (lambda f: f.rename(columns={"load": "capacity"}), {}, "3 and 4 are both called"),
        (lambda f: f.assign(capacity=1.0), {}, "target 'capacity' is constant"),
        (lambda f: f.assign(load=1.0), {"inputs": "load"}, "every input is constant"),
        (lambda f: f.assign(capacity="good"), {}, "column 'capacity': 'good'"),
        (lambda f: f.assign(load=f.load.mask(f.index == 5, 4.2e37)), {}, "row 7, column 'load'"),
        (lambda f: f.assign(load=f.load.mask(f.index == 5, np.inf)), {}, "row 7, column 'load'"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(change, settings, message, cells, read):
    with pytest.raises(InputError, match=message):
        read(change(cells).to_csv(index=False), **settings)
