import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.kills import kill_rounds
from evolve import Controller
from serve import Client, limits
from serve.errors import StartError
from serve.process import ServerProcess
from serve.store import Store
from tests.serve.helpers import X, another_version, refused, running, samples


def test_kills_lose_no_acknowledged_call_and_apply_none_twice(folder):
    assert kill_rounds(folder, 3)["acknowledged"] > 18  # the audits alone make 18


def test_state_moves_with_its_option_and_can_be_backed_up_live(folder, tmp_path_factory):
    state, backup = tmp_path_factory.mktemp("state"), tmp_path_factory.mktemp("backup")
    with running(folder, state=state) as (_, client):
        report = client.unit("regression", "u").adapt(*samples(0), request_id="r")
        with closing(sqlite3.connect(f"file:{state}/units.db?mode=ro", uri=True)) as db:
            db.execute("VACUUM INTO ?", [str(backup / "units.db")])
    with running(folder, state=backup) as (_, client):
        unit = client.unit("regression", "u")
        assert unit.adapt(*samples(0), request_id="r") == unit.info().adaptation == report
    assert not (folder / ".state").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_disk_that_takes_no_more_gives_an_error_and_no_half_state(folder):
    names, (x, y) = [f"u{i}" for i in range(50)], samples(1, 100)
    with ServerProcess(folder) as server, Client(server.address) as client:
        unit, process = client.unit("regression", "u0"), psutil.Process(server.process.pid)
        unit.adapt(*samples(0))
        before, usual = unit.predict(X), process.rlimit(psutil.RLIMIT_FSIZE)
        room = (folder / ".state/units.db-wal").stat().st_size + 50_000  # a part of the next call
        process.rlimit(psutil.RLIMIT_FSIZE, (room, usual[1]))
        with refused(StatusCode.RESOURCE_EXHAUSTED, "cannot be written.*nothing was changed"):
            client.adapt_fleet("regression", names, [x] * 50, [y] * 50, request_id="r")
        np.testing.assert_array_equal(unit.predict(X), before)
        assert [(each.name, each.revision) for each in client.units("regression")] == [("u0", 1)]

        process.rlimit(psutil.RLIMIT_FSIZE, usual)
        reports = client.adapt_fleet("regression", names, [x] * 50, [y] * 50, request_id="r")
        assert [report.samples for report in reports] == [110] + [100] * 49


def test_a_full_store_fails_learning_in_flight_but_no_action(own):
    server, client = own
    server.units.store.database._writer.execute(
        "PRAGMA max_page_count = 1"
    )  # SQLite's own "disk is full"
    stream = client.unit("regression", "u").stream()
    stream.adapt(*samples(0, 128))
    assert stream.predict(X).shape == (6, 1)
    with refused(StatusCode.RESOURCE_EXHAUSTED, "disk is full"):
        stream.close()
    assert list(client.units("regression")) == []


def test_an_unwritable_store_delays_a_reload_but_no_prediction(own, folder):
    (server, client), file = own, folder / "regression/model.onnx"
    unit, writer = client.unit("regression", "u"), server.units.store.database._writer
    unit.adapt(*samples(0))
    before = unit.predict(X)
    file.write_bytes(another_version(file))
    writer.execute("PRAGMA query_only = ON")
    server.scan()
    server.scan()
    assert "cannot be written" in client.rejected_models()["regression"]
    writer.execute("PRAGMA query_only = OFF")
    server.scan()
    writer.execute("PRAGMA query_only = ON")
    assert not np.array_equal(unit.predict(X), before)


def test_only_the_latest_request_ids_are_kept(own, monkeypatch):
    monkeypatch.setattr(limits, "REMEMBERED_CHANGES", 3)
    unit = own[1].unit("regression", "u")
    counts = [unit.adapt(*samples(0, 1), request_id=each).samples for each in "abcdba"]
    assert counts == [1, 2, 3, 4, 2, 5]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA user_version = 9", "schema version 9, newer"),
        ("CREATE TABLE accounts (name)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_foreign_store_is_refused_and_left_alone(tmp_path, script, cause):
    path = tmp_path / "units.db"
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_bytes(b"some text " * 100)
    before = path.read_bytes()
    with pytest.raises(StartError, match=cause):
        Store(tmp_path)
    assert path.read_bytes() == before


def stored(folder, **settings):
    """Leave one unit of 100 samples in the folder's store, and return its predictions."""
    with running(folder, **settings) as (_, client):
        client.unit("regression", "u").adapt(*samples(0, 100))
        return client.unit("regression", "u").predict(X)


def test_a_narrower_window_destroys_no_rows(folder):
    stored(folder)
    twin = Controller.load(folder / "regression/model.onnx")
    twin.adapt(*samples(0, 100))
    twin.adapt(*samples(1, 20))
    with running(folder, window=10) as (_, client):
        assert client.unit("regression", "u").adapt(*samples(1, 20)).samples == 10
    with running(folder) as (_, client):
        assert client.unit("regression", "u").adapt(*samples(2)) == twin.adapt(*samples(2))


@pytest.mark.parametrize(
    ("loss", "cause"), [(lambda path: path.write_bytes(b""), "empty"), (Path.unlink, "gone")]
)
def test_a_lost_store_does_not_pass_for_a_new_one(folder, loss, cause):
    stored(folder)
    loss(folder / ".state/units.db")
    with pytest.raises(StartError, match=f"is {cause}, and its units with it"):
        Store(folder / ".state")


@pytest.mark.parametrize(
    "loss",
    [
        lambda state: shutil.rmtree(state),
        lambda state: (state / "units.db-wal").unlink(),
        lambda state: (state / "units.db").write_bytes(b""),
        lambda state: Path(shutil.copy(state / "units.db", state / "x")).replace(
            state / "units.db"
        ),
    ],
)
def test_nothing_is_acknowledged_into_a_store_that_was_taken_away(folder, loss):
    with running(folder) as (server, client):
        unit = client.unit("regression", "u")
        unit.adapt(*samples(0))
        before = unit.predict(X)
        loss(folder / ".state")
        with refused(StatusCode.DATA_LOSS, "store"):
            unit.adapt(*samples(1))
        np.testing.assert_array_equal(unit.predict(X), before)
        server.scan()
        with grpc.insecure_channel(str(server.address)) as channel:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.NOT_SERVING


def test_a_corrupt_page_is_named(folder):
    stored(folder)
    with closing(sqlite3.connect(path := folder / ".state/units.db")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'units'").fetchone()
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)
    with running(folder) as (_, client), refused(StatusCode.DATA_LOSS, "store is damaged"):
        client.unit("regression", "u").predict(X)


@pytest.mark.parametrize("column", ["plastic", "window"])
def test_bytes_that_changed_on_the_disk_are_never_used(folder, column):
    before = stored(folder)
    with closing(sqlite3.connect(folder / ".state/units.db")) as db, db:
        db.execute(f"UPDATE units SET {column} = zeroblob(length({column}))")
    with running(folder) as (_, client):
        unit = client.unit("regression", "u")
        np.testing.assert_array_equal(unit.predict(X), before)
        if column == "window":
            with refused(StatusCode.DATA_LOSS, "window of unit 'u'"):
                unit.adapt(*samples(1))
            unit.reset()
        assert unit.adapt(*samples(1)).samples == (10 if column == "window" else 110)


def test_the_store_is_private_in_any_folder(folder):
    state = folder / "state"
    state.mkdir(0o755)
    for _ in range(2):
        with running(folder, state=state):
            assert {path.stat().st_mode & 0o777 for path in state.glob("units*")} == {0o600}
        (state / "units.db").chmod(0o644)


def test_a_fleets_windows_wait_on_the_disk(folder, monkeypatch):
    monkeypatch.setattr("serve.store.BATCH_BYTES", 1_000)
    data = [samples(seed, 5 + seed) for seed in range(9)]
    with running(folder) as (_, client):
        client.adapt_fleet("regression", list("abcdefghi"), *zip(*data, strict=True))
        for name, (x, y) in zip("abcdefghi", data, strict=True):
            twin = Controller.load(folder / "regression/model.onnx")
            twin.adapt(x, y)
            assert client.unit("regression", name).adapt(x, y) == twin.adapt(x, y)
