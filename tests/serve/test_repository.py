import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from grpc import StatusCode

from evolve import Controller, Model
from tests.serve.helpers import X, another_version, assert_close, refused, running, samples


@pytest.fixture
def file(folder):
    return folder / "regression/model.onnx"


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
    assert not np.allclose(unit.predict(X), before, atol=1e-4)
    assert (unit.info().adaptation, unit.info().revision) == (report, info.revision)
    assert [each.name for each in client.units("regression")] == ["emptied", "u"]


def test_units_readapt_to_a_model_replaced_while_the_server_was_down(folder, file):
    with running(folder) as (_, client):
        client.unit("regression", "u").adapt(*samples(0))
    file.write_bytes(another_version(file))
    twin = Controller.load(file)
    twin.adapt(*samples(0))
    with running(folder) as (_, client):
        assert_close(client.predict_fleet("regression", ["u"] * 6, X), twin.predict(X))


@pytest.mark.parametrize("kind", ["empty", "truncated", "incompatible"])
def test_a_bad_file_is_reported_and_the_old_model_stays(folder, file, lander_model, kind, caplog):
    good = file.read_bytes()
    bad = {"empty": b"", "truncated": good[:500], "incompatible": lander_model.read_bytes()}[kind]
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
