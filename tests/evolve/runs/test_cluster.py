import socket
import subprocess
import sys
from itertools import repeat

import pytest

import evolve
from benchmarks.cluster import cluster
from evolve.runs.workers import Tasks, open_workers

MINE = """
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

class Mine(PendulumEnv):
    pass

def make():
    return gymnasium.wrappers.TransformReward(Mine(), lambda reward: 2 * reward)

gymnasium.register("Mine-v0", "mine:make", max_episode_steps=10)
"""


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
    monkeypatch.setattr("evolve.runs.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(evolve.RunError, match="cannot reach a Dask scheduler"):
            small.run(tmp_path, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_workers_need_not_have_the_users_env(address, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    for place in ("--workers=1", f"--scheduler={address}"):
        command = [sys.executable, "-m", "evolve", "run", "gym:mine:Mine-v0", "--generations=2"]
        command.append("--method=cma")  # whose jobs play the env
        subprocess.run([*command, place, f"--out={place[2]}"], cwd=tmp_path, check=True)
    assert (tmp_path / "s/model.onnx").read_bytes() == (tmp_path / "w/model.onnx").read_bytes()


def test_a_run_outlives_all_of_its_workers_and_stops_cleanly_without_any(small, tmp_path):
    with (
        cluster(workers=1) as (address, workers),
        small.started(tmp_path, scheduler=address, generations=10_000) as process,
    ):
        workers[0].kill()
        assert any("no workers" in line for line in process.stderr)
        process.terminate()
        assert process.wait(60) == 143
    assert evolve.Controller.load(tmp_path / "model.onnx")


def test_work_that_is_lost_with_its_workers_is_sent_again():
    def task(deaths):
        if next(deaths):
            raise ConnectionError
        return "done"

    with open_workers(1) as workers:
        workers.lost = lambda error: isinstance(error, ConnectionError)
        tasks = Tasks(workers, print, lambda: False)
        tasks.submit(7, task, iter([True, True, False]))
        assert tasks.next() == (7, "done")
        tasks.submit(8, task, repeat(True))
        with pytest.raises(evolve.RunError, match="a worker failed"):
            tasks.next()
