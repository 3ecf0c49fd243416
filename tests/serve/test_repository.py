import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from grpc import StatusCode

from evolve import Controller, Model
from evolve.adapt.samples import SampleAdapter
from evolve.problems.regression import f
from tests.serve.helpers import (
    X,
    another_version,
    assert_close,
    measured,
    refused,
    running,
    samples,
)


@pytest.fixture
def file(folder):
    return folder / "regression/model.onnx"


def changed(file, **changes):
    model = Model.load(file)
    values = {name: change(getattr(model.genome, name)) for name, change in changes.items()}
    return Model.from_genome(replace(model.genome, **values), model.card).to_bytes()


def settle(server):
    server.scan()
    server.scan()


def test_units_readapt_to_a_replaced_model(own, file):
    server, client = own
    unit, emptied, new = (client.unit("regression", name) for name in ("u", "emptied", "new"))
    unit.adapt(*samples(0), steps=3)
    emptied.adapt(*samples(1))
    emptied.reset()
    before, info = unit.predict(X), unit.info()
    new.predict(X)
    with unit.stream() as stream:
        file.write_bytes(another_version(file))
        settle(server)
        twin = Controller.load(file)
        for inheriting in (emptied, new):
            assert_close(inheriting.predict(X), twin.predict(X))
        report = twin.adapt(*samples(0), steps=3)
        assert_close(stream.predict(X), twin.predict(X))
        assert (stream.revision, stream.digest) == (2, twin.model.digest)
    assert not np.allclose(unit.predict(X), before, atol=1e-4)
    assert (unit.info().adaptation, unit.info().revision) == (report, info.revision + 1)
    assert [each.name for each in client.units("regression")] == ["emptied", "u"]


def test_units_readapt_to_a_model_replaced_while_the_server_was_down(folder, file):
    with running(folder) as (_, client):
        client.unit("regression", "u").adapt(*samples(0))
    file.write_bytes(another_version(file))
    twin = Controller.load(file)
    twin.adapt(*samples(0))
    with running(folder) as (_, client):
        assert_close(client.predict_fleet("regression", ["u"] * 6, X), twin.predict(X))


@pytest.mark.parametrize("kind", ["empty", "truncated", "incompatible", "unable to learn"])
def test_a_bad_file_is_reported_and_the_old_model_stays(folder, file, lander_model, kind, caplog):
    good = file.read_bytes()
    bad = {
        "empty": b"",
        "truncated": good[:500],
        "incompatible": lander_model.read_bytes(),
        "unable to learn": changed(file, weights=lambda weights: 1e22 * weights),
    }[kind]
    with running(folder) as (server, client):
        client.unit("regression", "u").adapt(*samples(0))
        before = client.unit("regression", "u").predict(X)
        file.write_bytes(bad)
        settle(server)
        reason = client.rejected_models()["regression"]
        assert ("incompatible" in reason) == (kind == "incompatible")
        assert reason in caplog.text
        np.testing.assert_array_equal(client.unit("regression", "u").predict(X), before)
    with running(folder) as (server, client):
        assert client.rejected_models() == {"regression": reason}
        np.testing.assert_array_equal(client.unit("regression", "u").predict(X), before)
        file.write_bytes(good)
        settle(server)
        assert client.rejected_models() == {}


def test_a_model_that_never_loaded_says_why(folder, file):
    (folder / "broken.onnx").write_bytes(b"not a model")
    shutil.copy(file, folder / "regression.onnx")
    with running(folder) as (_, client):
        with refused(StatusCode.FAILED_PRECONDITION, "'broken' is not served: .*broken.onnx"):
            client.model("broken")
        with refused(StatusCode.FAILED_PRECONDITION, "both regression.onnx and regression/model"):
            client.model("regression")


def test_a_file_still_being_written_is_left_alone(own, folder, file):
    server, client = own
    for size in (100, 200, None):
        (folder / "new.onnx").write_bytes(file.read_bytes()[:size])
        server.scan()
        assert client.rejected_models() == {}
    server.scan()
    assert [model.name for model in client.models()] == ["new", "regression"]


def test_a_removed_model_keeps_its_units_until_they_are_deleted(own, file, lander_model):
    def put_in_its_place(data):
        file.unlink()
        settle(server)
        with refused(StatusCode.NOT_FOUND):
            unit.predict(X)
        file.write_bytes(data)
        settle(server)

    (server, client), good = own, file.read_bytes()
    unit = client.unit("regression", "u")
    report = unit.adapt(*samples(0))
    put_in_its_place(good)
    assert unit.info().adaptation == report
    put_in_its_place(lander_model.read_bytes())
    assert unit.info().adaptation == report
    unit.delete()
    put_in_its_place(lander_model.read_bytes())
    assert client.model("regression").problem == "lander"


def test_a_slow_reload_stalls_nobody(own, file, monkeypatch):
    (server, client), begun, end = own, Event(), Event()
    monkeypatch.setattr(Model, "warm_up", lambda _: (begun.set(), end.wait(30)))
    unit = client.unit("regression", "u")
    before = unit.predict(X)
    file.write_bytes(another_version(file))
    with ThreadPoolExecutor(1) as pool:
        reloading = pool.submit(settle, server)
        assert begun.wait(20)
        np.testing.assert_array_equal(unit.predict(X), before)
        unit.adapt(*samples(0))
        assert not reloading.done()
        end.set()
    assert unit.info().adaptation == Controller.load(file).adapt(*samples(0))


def test_a_folder_that_cannot_be_listed_changes_nothing(own, monkeypatch, caplog):
    def fail(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "glob", fail)
        settle(own[0])
    assert "Too many open files" in caplog.text
    assert own[1].unit("regression", "u").predict(X).shape == (6, 1)


@pytest.mark.parametrize(
    ("changes", "column"),
    [
        ({"output_offsets": lambda v: 1000 * v, "output_scales": lambda v: 1000 * v}, "'y'"),
        ({"output_offsets": lambda v: v / 2, "output_scales": lambda v: v / 2}, "'y'"),
        ({"output_offsets": lambda v: v + 273}, "'y'"),
        ({"offsets": lambda v: 100 * v, "coefficients": lambda v: v / 100}, "'x"),
        ({"output_scales": lambda v: 1.6 * v}, None),  # a wider family, whose net still fits
    ],
)
def test_a_version_on_another_scale_is_rejected(own, file, changes, column):
    server, client = own
    client.unit("regression", "u").adapt(X, f(0.9, X))
    file.write_bytes(changed(file, **changes))
    settle(server)
    reason = client.rejected_models().get("regression")
    assert f"another scale: {column}" in reason if column else reason is None


def test_a_unit_that_cannot_readapt_says_so_and_holds_up_no_other(own, file):
    server, client = own
    wild, sound = client.unit("regression", "wild"), client.unit("regression", "sound")
    wild.adapt(X[0], 1.5e19 * Model.load(file).genome.output_scales)
    sound.adapt(*measured(10))
    file.write_bytes(changed(file, output_scales=lambda v: 0.7 * v))
    settle(server)
    assert [unit.health == "unexplained" for unit in client.units("regression")] == [False, True]
    fleet = client.predict_fleet("regression", ["sound", "wild"], X[:2])
    assert_close(fleet, np.array([sound.predict(X[0]), Controller.load(file).predict(X[1])]))
    report = wild.adapt(*measured(100))
    assert (report.ignored > 0, report.loss_after < 1e-4) == (True, True)


def test_a_readapting_fleet_holds_up_no_stream_and_undoes_no_change(own, file, monkeypatch):
    (server, client), begun, end, learn = own, Event(), Event(), SampleAdapter.learn

    def held(model, rows, *arguments):
        if len(rows) == 7:
            begun.set()
            assert end.wait(30)
        return learn(model, rows, *arguments)

    slow, flying = client.unit("regression", "slow"), client.unit("regression", "flying")
    slow.adapt(*samples(0, 7))
    flying.adapt(*samples(1))
    file.write_bytes(another_version(file))
    settle(server)
    monkeypatch.setattr(SampleAdapter, "learn", held)
    with ThreadPoolExecutor(1) as pool:
        fleet = pool.submit(client.predict_fleet, "regression", ["slow", "flying"], X[:2])
        assert begun.wait(20)
        with flying.stream() as stream:
            stream.predict(X)
        report = slow.adapt(*samples(2))
        assert not fleet.done()
        end.set()
    assert (slow.info().adaptation, slow.info().revision) == (report, 3)
    assert slow.adapt(*samples(3)).samples == 27
