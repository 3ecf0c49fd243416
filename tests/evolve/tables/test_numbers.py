import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve import InputError
from evolve.tables.numbers import Notation, as_numbers


def parse(texts, mark=None, stated=False):
    return as_numbers(pd.Series(texts), "x", Notation(mark, stated)).tolist()


@pytest.mark.parametrize(
    ("texts", "mark", "expected"),
    [
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1,234", "7"], ",", [1.234, 7]),
        (["1.234", "1.234,5"], None, [1234, 1234.5]),
        (["1,234", "1,234,567"], ".", [1234, 1234567]),
        (["1 234,5", "1\u202f000", "1'000.5"], None, [1234.5, 1000, 1000.5]),
        (["−2,5E−3", "+.5", "1.0D+03", " 5. "], None, [-0.0025, 0.5, 1000, 5]),
        ([2.5, "3,5", 4], None, [2.5, 3.5, 4]),
        (["TRUE", "false"], None, [1, 0]),
        (["n/a", "#DIV/0!", " ", None, "1"], None, [np.nan] * 4 + [1]),
    ],
)
def test_numbers_as_people_write_them(texts, mark, expected):
    np.testing.assert_array_equal(parse(texts, mark), expected)


@pytest.mark.parametrize(
    ("texts", "mark"),
    [
        (["0,5", "1.234"], ","),
        (["7", "1.234"], ","),
        (["0.5", "1,234"], "."),
        (["7", "1,234"], "."),
        (["7", "1.234"], None),
        (["0.5", "1.234", "0,5"], "."),
    ],
)
def test_what_could_be_two_numbers_is_refused(texts, mark):
    with pytest.raises(InputError, match=f"row 1, column 'x': '{texts[1]}' could have decimals"):
        parse(texts, mark)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.integers(0, 4), st.sampled_from(".,"))
def test_no_number_is_ever_misread(wholes, places, mark):
    values = [whole / 10**places for whole in wholes]
    swap = str.maketrans(".,", ",.") if mark == "," else {}
    texts = [f"{value:,.{places}f}".translate(swap) for value in values]
    assert parse(texts, mark, stated=True) == values
    try:
        found = parse(texts)
    except InputError:
        return
    assert found == values


def test_a_point_in_a_decimal_comma_file_needs_the_setting(cells, read):
    text = cells.assign(load=[f"1.{k:03d}" for k in range(48, 0, -1)]).to_csv(sep=";", decimal=",")
    with pytest.raises(InputError, match=r"row 2, column 'load': '1.048' .*--set decimal"):
        read(text)
    assert read(text, decimal=",").rows[:, 1].max() == 1048


@pytest.mark.parametrize("spell", ["{}%", "{} mN", "${}", "({})", "<{}"])
def test_a_column_of_decorated_numbers_does_not_pass_for_text(spell, cells, read):
    with pytest.raises(InputError, match=r"row 0, column 'load'.*47 more"):
        read(cells.assign(load=cells.load.map(spell.format)))
