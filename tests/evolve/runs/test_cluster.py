import socket

import pytest

import evolve
from benchmarks.cluster import cluster


@pytest.fixture(scope="module")
def address():
    with cluster(workers=2) as (address, _):
        yield address


def test_a_cluster_gives_the_local_results(each, address, tmp_path):
    assert each.run(tmp_path, scheduler=address) == each.expected


def test_whole_searches_on_a_cluster_give_the_local_results(small, address, tmp_path):
    remote = small.run(tmp_path / "remote", scheduler=address, seeds=3)
    assert remote == small.run(tmp_path / "local", seeds=3)


@pytest.mark.parametrize("seeds", [1, 8])
def test_a_killed_worker_changes_nothing(small, tmp_path, seeds):
    with (
        cluster(workers=2) as (address, workers),
        small.started(tmp_path, scheduler=address, seeds=seeds) as process,
    ):
        workers[0].kill()
        assert not (tmp_path / "model.onnx").exists()
        errors = process.communicate(timeout=240)[1]
    assert process.returncode == 0, errors
    assert small.results(tmp_path) == small.run(tmp_path / "local", seeds=seeds)


def test_an_absent_scheduler_is_a_clear_error(small, tmp_path, monkeypatch):
    monkeypatch.setattr("evolve.runs.workers.CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(evolve.RunError, match="cannot reach a Dask scheduler"):
            small.run(tmp_path, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
