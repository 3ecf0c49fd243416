"""Outliers, far units, changes, drift and sweeps, on a family whose right answers are known."""

import numpy as np
import pandas as pd
import pytest

import evolve

NOISE = 0.05


def gauge(rng):
    """A pressure gauge with its own zero and span, and a bend that all of them share."""
    zero, span = rng.normal([0.0, 1.0], [0.8, 0.1])

    def read(x):
        x = np.asarray(x)
        return zero + span * x + 0.5 * np.sin(x) + rng.normal(0, NOISE, x.shape)

    return read


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng, out = np.random.default_rng(0), tmp_path_factory.mktemp("gauges")
    x = rng.uniform(0, 8, (50, 30))
    y = [gauge(rng)(row) for row in x]
    table = pd.DataFrame(
        {"gauge": np.repeat(range(50), 30), "bar": x.ravel(), "volts": np.ravel(y)}
    )
    evolve.run(table, out, unit="gauge", target="volts", generations=2, progress=False)
    return evolve.Model.load(out / "model.onnx")


def study(model, history, window=128):
    """The RMSE in noises, the coverage and the reports. `history(rng)` gives x, y and the truth."""
    rng, squares, held, reports = np.random.default_rng(1), [], [], []
    for _ in range(60):
        unit, (x, y, read) = evolve.Controller(model, window), history(rng)
        reports.append(unit.adapt(x, y))
        fresh = rng.uniform(0, 8, 100)
        truth, (low, high) = read(fresh)[:, None], unit.interval(fresh)
        squares.append((unit.predict(fresh) - truth) ** 2)
        held.append((low <= truth) & (truth <= high))
    return np.sqrt(np.mean(squares)) / NOISE, np.mean(held), reports


def share(reports, health):
    assert all(bool(report.reason) == (report.health != "ok") for report in reports)
    return np.mean([report.health == health for report in reports])


def sampled(count, alter=lambda read: read):
    def history(rng):
        x, read = rng.uniform(0, 8, count), alter(gauge(rng))
        return x, read(x), read

    return history


@pytest.mark.parametrize(("count", "limit"), [(3, 2.5), (10, 1.2), (128, 1.05), (1_000, 1.05)])
def test_ordinary_units_are_fitted_with_true_intervals_and_no_alarm(model, count, limit):
    error, coverage, reports = study(model, sampled(count))
    assert error < limit
    assert 0.85 < coverage < 0.95
    assert share(reports, "ok") > 0.95


@pytest.mark.parametrize(("count", "wild"), [(10, 1), (10, 2), (100, 8)])
@pytest.mark.parametrize("size", [1.0, 30.0, 1e6])
def test_wild_samples_are_ignored_and_counted(model, count, wild, size):
    def history(rng):
        x, y, read = sampled(count)(rng)
        y[rng.choice(count, wild, replace=False)] += size * rng.choice([-1, 1], wild)
        return x, y, read

    error, _, reports = study(model, history)
    assert error < 1.1 + 3 * wild / count
    assert np.mean([report.ignored == wild for report in reports]) > 0.9


@pytest.mark.parametrize(("gain", "offset"), [(1, 40), (1, -4_000), (5, 0), (-1, 20)])
def test_a_far_unit_is_fitted_and_called_unusual(model, gain, offset):
    error, _, reports = study(model, sampled(12, lambda read: lambda x: gain * read(x) + offset))
    assert error < 1.6 + 2 * (abs(gain) - 1)
    assert share(reports, "unusual") > 0.9


@pytest.mark.parametrize("old", [10, 100, 500])
def test_ten_samples_of_a_replaced_unit_win(model, old):
    def history(rng):
        (x, y, _), (new_x, new_y, read) = sampled(old)(rng), sampled(10)(rng)
        return np.append(x, new_x), np.append(y, new_y), read

    error, _, reports = study(model, history)
    assert error < 1.5
    assert share(reports, "changed") > 0.85


@pytest.mark.parametrize("rate", [1e-4, 1e-3, 1e-2])
def test_drift_is_tracked_as_well_as_by_the_latest_rows(model, rate):
    def history(rng):
        x, y, read = sampled(1_000)(rng)
        return x, y + rate * np.arange(-999, 1), read

    assert study(model, history)[0] < 1.1 * np.hypot(1, 64 * rate / NOISE)


@pytest.mark.parametrize("window", [32, 128, 400])
def test_a_sorted_sweep_is_learnt_across_its_range(model, window):
    def history(rng):
        x, read = np.linspace(0, 8, 3_000), gauge(rng)
        return x, read(x), read

    error, _, reports = study(model, history, window)
    assert error < 1.2
    assert share(reports, "ok") > 0.95
    assert {report.samples for report in reports} == {window}


def test_noise_is_unexplained_and_leaves_wide_intervals(model):
    history = sampled(
        30, lambda read: lambda x: read(x) + np.random.default_rng(len(x)).normal(0, 5, len(x))
    )
    _, coverage, reports = study(model, history)
    assert share(reports, "unexplained") == 1
    assert coverage > 0.8


@pytest.mark.parametrize("window", [20, 128, 300])
def test_the_split_over_calls_makes_no_difference(model, window):
    rng = np.random.default_rng(2)
    x = np.append(np.linspace(0, 8, 1_500), rng.uniform(0, 1, 200))
    y = np.append(gauge(rng)(x[:1_650]), gauge(rng)(x[1_650:])) + 9 * (rng.random(len(x)) < 0.02)
    whole, split = evolve.Controller(model, window), evolve.Controller(model, window)
    for part in np.split(np.arange(len(x)), np.unique(rng.integers(1, len(x), 150))):
        report = split.adapt(x[part], y[part])
    assert whole.adapt(x, y) == report
    np.testing.assert_array_equal(whole.interval(x), split.interval(x))
