import numpy as np
import pandas as pd
import pytest

from evolve import Coding, InputError, coded

DAYS = pd.date_range("2023-12-25", periods=48, freq="D")


def column(table, name):
    return np.sort(table.rows[:, table.inputs.index(name)].astype(float))


@pytest.mark.parametrize("kind", ["file", "frame", "category"])
def test_levels_are_numbered_whatever_their_spelling_or_order(read, cells, kind):
    frame = cells.assign(coat=["None", "zinc", " Zinc", "2", "oil", "NA"] * 8)
    frame = frame.astype({"coat": "category"}) if kind == "category" else frame[::-1]
    table = read(frame.to_csv(index=False) if kind == "file" else frame, inputs="load,coat")
    assert table.codings["coat"].levels == {"2": 2, "None": -1, "oil": -2, "Zinc": -3}
    assert np.unique(column(table, "coat"), return_counts=True)[1].tolist() == [16, 8, 8, 8]


def test_declared_categories_of_numbers_keep_them(read, cells):
    table = read(
        cells.assign(diet=pd.Categorical([1, 20240003, 20240004] * 16)), inputs="load,diet"
    )
    assert table.codings["diet"].levels == {"1": 1, "20240003": 20240003, "20240004": 20240004}
    assert len(set(column(table, "diet"))) == 3


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d-%b-%y",
        "%Y-%m-%d 02:00 UTC+2",
        "%b %d %Y 1:30 GMT+0130",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_every_spelling_of_a_date_gives_its_seconds(read, cells, spelling):
    for source in (
        cells.assign(day=DAYS.strftime(spelling)).to_csv(index=False),
        cells.assign(day=DAYS),
    ):
        table = read(source, inputs="day")
        assert column(table, "day").tolist() == [day.timestamp() for day in DAYS]
        assert table.codings["day"].kind == "date"


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        (["1/2/2024", "3/4/2024"], "the day or the month could come first"),
        (["13/2/2024", "2/13/2024"], "day first, and others with the month first"),
        (["24-02-01", "24-02-15"], "the year could come first or last"),
        (["2024-02-30", "2024-02-01"], "impossible date '2024-02-30'"),
        (["2024-13-01", "2024-02-01"], "impossible date '2024-13-01'"),
        (["2024-02-01", "2024-02-02", "soon"], "'soon' is none"),
    ],
)
def test_doubtful_dates_are_refused(read, cells, days, cause):
    with pytest.raises(InputError, match=cause):
        read(cells.assign(day=np.resize(days, 48)), inputs="day")


def test_the_user_can_settle_the_order(read, cells):
    table = read(cells.assign(day=["1/2/2024", "3/2/2024"] * 24), inputs="day", day_first=True)
    assert np.ptp(column(table, "day")) == 2 * 86_400
    with pytest.raises(InputError, match="month first, and day_first is true"):
        read(cells.assign(day=["1/2/2024", "1/13/2024"] * 24), inputs="day", day_first=True)


def test_two_columns_name_a_unit_together(read, cells):
    frame = cells.assign(
        lot=np.repeat(["b", "a"], 24), cell=np.tile(np.repeat([10, 9, 1, 2], 6), 2)
    )
    table = read(frame.to_csv(index=False), unit="lot,cell")
    assert table.names.tolist() == [f"{lot} / {cell}" for lot in "ab" for cell in (1, 2, 9, 10)]
    assert (table.inputs, set(table.sizes)) == (("voltage", "load"), {6})


def test_cells_of_any_type_find_their_level_and_ragged_rows_are_refused():
    codings = {
        "size": Coding(kind="category", levels={"1": 1, "1.5": -1}),
        "day": Coding(kind="date"),
    }
    named = {"size": ["1.0", 1.5, 1], "day": DAYS[:3]}
    assert coded("x", named, ["size", "day"], codings)[:, 0].tolist() == [1, -1, 1]
    rows = list(DAYS[:1].as_unit("ns").to_numpy()[:, None])
    assert coded("x", rows, ["day"], codings).item() == DAYS[0].timestamp()
    for ragged in ([[1, "2024-01-01"], [2]], {"size": [1, 1], "day": [[1], [1, 2]]}):
        with pytest.raises(InputError, match="unequal"):
            coded("x", ragged, ["size", "day"], codings)
