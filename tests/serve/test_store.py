import sqlite3
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from grpc import StatusCode

from benchmarks.kills import kill_rounds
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
    server.units.store._writer.execute("PRAGMA max_page_count = 1")  # SQLite's own "disk is full"
    stream = client.unit("regression", "u").stream()
    stream.adapt(*samples(0, 128))
    assert stream.predict(X).shape == (6, 1)
    with refused(StatusCode.RESOURCE_EXHAUSTED, "disk is full"):
        stream.close()
    assert list(client.units("regression")) == []


def test_an_unwritable_store_delays_a_reload_but_no_prediction(own, folder):
    (server, client), file = own, folder / "regression/model.onnx"
    unit, writer = client.unit("regression", "u"), server.units.store._writer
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
        ("PRAGMA user_version = 2", "schema version 2, newer"),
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
