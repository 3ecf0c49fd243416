import numpy as np
import pytest

from evolve.tables.split import TEST, Split, shuffled


@pytest.mark.parametrize(("units", "sizes"), [(3, [1, 1, 1]), (4, [2, 1, 1]), (100, [70, 15, 15])])
def test_shares(units, sizes):
    assert np.bincount(Split((0.15, 0.15)).assign(units)).tolist() == sizes


@pytest.mark.parametrize("period", range(2, 11))
def test_held_out_units_follow_no_period_in_the_names(period):
    held_out = np.flatnonzero(Split((0.15, 0.15)).assign(600) == TEST)
    assert np.bincount(held_out % period, minlength=period).min() > 0.6 * 90 / period


def test_sorted_and_repeated_rows_come_out_mixed():
    rows = np.repeat(np.arange(10, dtype=np.float32), 200)[:, None]
    mixed = rows[shuffled(np.zeros(2000, int), rows), 0]
    assert np.mean(mixed[1:] == mixed[:-1]) == pytest.approx(0.1, abs=0.03)
    assert mixed[:200].mean() == pytest.approx(4.5, abs=0.6)
