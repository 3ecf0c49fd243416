"""One suite for the local unit and the remote one, and then the two against each other."""

import numpy as np
import pandas as pd
import pyarrow
import pytest

from benchmarks.service import transitions
from evolve import MAX_STEPS, WINDOW, Adaptation, Controller, InputError
from tests.serve.helpers import X, assert_close, measured, samples


@pytest.fixture
def makers(client, name, lander_model, regression_model):
    files, count = {"lander": lander_model, "regression": regression_model}, iter(range(99))
    return {
        "local": lambda model="regression": Controller.load(files[model]),
        "remote": lambda model="regression": client.unit(model, f"{name}-{next(count)}"),
    }


@pytest.fixture(params=["local", "remote"])
def make(request, makers):
    return makers[request.param]


@pytest.mark.parametrize(
    ("x", "shape"),
    [
        (X[0], (1,)),
        (X[:1], (1, 1)),
        (X, (6, 1)),
        (X[:0], (0, 1)),
        (samples(0, 10_000)[0], (10_000, 1)),
        (X.tolist(), (6, 1)),
        (np.asfortranarray(X)[::2], (3, 1)),
        (X.astype(">f4"), (6, 1)),
        (np.ones(8, int), (1,)),
        (X[0].astype(object), (1,)),
        (pd.DataFrame(X), (6, 1)),
    ],
)
def test_prediction_shapes(make, regression_model, x, shape):
    y = make().predict(x)
    assert y.shape == shape
    assert y.flags.writeable
    assert_close(y, Controller.load(regression_model).predict(np.array(x, np.float32)))


def test_named_columns_are_read_by_name(make):
    (x, y), plain, named = samples(0), make(), make()
    frame = pd.DataFrame(x, columns=[f"x{k}" for k in range(1, 9)]).assign(y=y.ravel(), note="a")
    frame = frame[frame.columns[::-1]]
    assert named.adapt(frame, frame["y"]) == plain.adapt(x, y)
    assert_close(named.predict(frame), plain.predict(x))
    assert_close(named.predict(frame.iloc[3]), plain.predict(x[3]))
    columns = frame.drop(columns=["note", "y"])
    for given in (
        frame.rename(columns=lambda name: f" {name.upper()}\u200b"),
        columns.to_dict("list"),
        columns.to_dict("records"),
        columns.to_records(index=False),
        list(columns.itertuples(index=False)),
        pyarrow.table(columns),
    ):
        assert_close(named.predict(given), plain.predict(x))
    for wrong in (frame.rename(columns={"x2": "x2 (V)"}), columns.add_suffix(" (V)")):
        with pytest.raises(InputError, match=r"lacks the column 'x[12]'"):
            named.predict(wrong)
    with pytest.raises(InputError, match="unclear which column of x is 'x2'"):
        named.predict(frame.rename(columns={"note": "x2"}))
    assert named.adapt(x, pd.Series(y.ravel(), list("abcdefghij"))) == plain.adapt(x, y)
    with pytest.raises(InputError, match="masked"):
        named.adapt(x, np.ma.masked_greater(y, y.mean()))


def test_adapting_reports_the_loss_that_predictions_show(make):
    unit, (x, y) = make(), measured(10)
    before = np.mean((unit.predict(x) - y) ** 2)
    report = unit.adapt(x, y)
    after = np.mean((unit.predict(x) - y) ** 2)
    assert after < before
    assert report == Adaptation(pytest.approx(before, 1e-3), pytest.approx(after, 1e-3), 10, 10)


def test_the_split_of_samples_over_calls_does_not_matter(make):
    whole, split, (x, y) = make(), make(), samples(1)
    split.adapt(x[0], y[0])
    split.adapt(x[1:4], y[1:4, 0])
    assert split.adapt(x[4:], y[4:]) == whole.adapt(x, y)
    np.testing.assert_array_equal(split.predict(X), whole.predict(X))


def test_the_window_is_bounded_and_blind_to_the_split(make):
    split, whole, (x, y) = make(), make(), samples(2, WINDOW + 50)
    split.adapt(x[:100], y[:100])
    report = whole.adapt(x, y)
    assert (split.adapt(x[100:], y[100:]), report.samples) == (report, WINDOW)


@pytest.mark.parametrize("x", [X, X[0], X[:0]])
def test_intervals_are_shaped_like_predictions_and_narrow_with_samples(make, x):
    unit = make()
    wide = np.subtract(*unit.interval(x)[::-1])
    unit.adapt(*measured(10))
    (low, high), (lower, higher), y = (
        unit.interval(x),
        unit.interval(x, level=0.99),
        unit.predict(x),
    )
    assert (low.shape, low.dtype) == (high.shape, high.dtype) == (y.shape, y.dtype)
    assert np.all((lower < low) & (low < y) & (y < high) & (high < higher) & (high - low < wide))


def test_health_tells_outliers_and_changes(make):
    unit, (x, y) = make(), measured(30)
    report = unit.adapt(x, y + (np.arange(30) == 7)[:, None])
    assert (report.health, report.reason, report.ignored) == ("ok", "", 1)
    report = unit.adapt(x[:10], y[:10] + 0.5)
    assert (report.health, report.ignored) == ("changed", 30)
    assert "latest 10 samples" in report.reason
    assert not hasattr(unit, "info") or unit.info().health == "changed"


def test_reset_forgets_weights_and_window(make):
    unit, fresh = make(), make()
    unit.reset()
    unit.adapt(*samples(3))
    unit.reset()
    np.testing.assert_array_equal(unit.predict(X), fresh.predict(X))
    assert unit.adapt(*samples(4)) == fresh.adapt(*samples(4))


def test_zero_steps_leave_the_solve_alone_to_adapt(make):
    solved, stepped = make(), make()
    report = solved.adapt(*measured(10), steps=0)
    assert (report.steps, report.loss_after < report.loss_before) == (0, True)
    stepped.adapt(*measured(10), steps=30)
    assert not np.array_equal(solved.predict(X), stepped.predict(X))


def test_units_never_affect_each_other(make):
    one, other, untouched = make(), make(), make()
    inherited = untouched.predict(X)
    one.adapt(*samples(5))
    learnt = one.predict(X)
    other.adapt(*samples(6))
    other.reset()
    np.testing.assert_array_equal(one.predict(X), learnt)
    np.testing.assert_array_equal(untouched.predict(X), inherited)
    assert not np.array_equal(learnt, inherited)


def test_a_saved_unit_loads_like_any_model(make, tmp_path):
    unit = make()
    unit.adapt(*samples(7))
    unit.save(tmp_path / "unit.onnx")
    assert_close(Controller.load(tmp_path / "unit.onnx").predict(X), unit.predict(X))


def test_arguments_are_left_alone(make):
    x, y = samples(8)
    make().adapt(x, y)
    np.testing.assert_array_equal(np.hstack([x, y]), np.hstack(samples(8)))


def test_local_and_remote_learn_the_same(makers, tmp_path):
    for model, learn, x in (
        ("regression", lambda unit: unit.adapt(*samples(9), steps=25), X),
        ("lander", lambda unit: unit.adapt_to_transitions(*transitions(1)), transitions(2)[0]),
    ):
        local, remote = makers["local"](model), makers["remote"](model)
        assert learn(remote) == learn(local)
        assert_close(remote.predict(x), local.predict(x))
        if model == "regression":
            np.testing.assert_array_equal(remote.interval(x, 0.5), local.interval(x, 0.5))
            assert remote.suggest(x) == local.suggest(x)
        local.save(tmp_path / "local")
        remote.save(tmp_path / "remote")
        assert (tmp_path / "local").read_bytes() == (tmp_path / "remote").read_bytes()


Y, NAMED = np.zeros(6), pd.DataFrame(X, columns=[f"x{k}" for k in range(1, 9)])
BAD_CALLS = [
    (r"shape \(7,\)", lambda unit: unit.predict(X[0, :7])),
    (r"shape \(8, 6\)", lambda unit: unit.predict(X.T)),
    (r"shape \(1, 6, 8\)", lambda unit: unit.predict(X[None])),
    (r"shape \(0,\)", lambda unit: unit.predict([])),
    ("NaN", lambda unit: unit.predict(X * np.nan)),
    ("NaN", lambda unit: unit.predict(X[0] * np.nan)),
    ("too large", lambda unit: unit.predict(X[0] * 1e39)),
    ("inf", lambda unit: unit.predict(X * np.inf)),
    ("too large", lambda unit: unit.predict(X * 1e300)),
    ("numbers", lambda unit: unit.predict(["high"] * 8)),
    ("dates", lambda unit: unit.predict(np.arange(8).astype("datetime64[s]"))),
    ("durations", lambda unit: unit.predict([np.timedelta64(5, "ms"), *X[0, 1:]])),
    (
        "'x3' of x holds dates",
        lambda unit: unit.predict(NAMED.assign(x3=pd.Timestamp(0, tz="UTC"))),
    ),
    ("durations", lambda unit: unit.adapt(X, pd.Series(pd.to_timedelta(Y, "s")))),
    ("complex", lambda unit: unit.predict(X * 1j)),
    ("unequal", lambda unit: unit.predict([[1.0] * 8, [1.0]])),
    ("y has NaN", lambda unit: unit.adapt(X, Y * np.nan)),
    ("y has NaN", lambda unit: unit.adapt(X, [None] * 6)),
    ("rows differ", lambda unit: unit.adapt(X, Y[:5])),
    ("no samples", lambda unit: unit.adapt(X[:0], Y[:0])),
    ("overflows", lambda unit: unit.adapt(X, Y + 1e38)),
    ("steps", lambda unit: unit.adapt(X, Y, steps=-1)),
    ("steps", lambda unit: unit.adapt(X, Y, steps=2.5)),
    ("steps", lambda unit: unit.adapt(X, Y, steps=MAX_STEPS + 1)),
    ("between 0 and 1", lambda unit: unit.interval(X, level=90)),
    ("NaN", lambda unit: unit.interval(X * np.nan)),
    ("no candidates", lambda unit: unit.suggest(X[:0])),
    ("takes no transitions", lambda unit: unit.adapt_to_transitions(X, Y, X)),
]


@pytest.mark.parametrize(("cause", "call"), BAD_CALLS)
def test_bad_input_gets_the_same_error_and_changes_nothing(makers, cause, call):
    messages = set()
    for make in makers.values():
        unit = make()
        unit.adapt(*samples(10))
        before = unit.predict(X)
        with pytest.raises(InputError, match=cause) as caught:
            call(unit)
        messages.add(str(caught.value))
        np.testing.assert_array_equal(unit.predict(X), before)
        assert unit.adapt(X[0], 0.5).samples == 11
    assert len(messages) == 1


def test_a_lander_takes_no_labelled_samples(make):
    with pytest.raises(InputError, match="takes no labelled samples"):
        make("lander").adapt([100.0, -5.0, 50.0], [0.0])
