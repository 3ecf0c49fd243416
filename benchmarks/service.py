"""What the service's benchmarks and studies share: models to serve, and data for their units."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import gymnasium
import numpy as np
import psutil

import evolve
import lander_env  # noqa: F401  (registers the envs)
from serve import Client, RemoteUnit
from serve.process import ServerProcess
from serve.wire import Array

OBSERVATION = np.array([120.0, -18.0, 60.0], np.float32)


@contextmanager
def models(*problems: str) -> Iterator[Path]:
    """A folder to serve. The searches are short, since only the nets' size matters here."""
    with TemporaryDirectory() as folder:
        for problem in problems:
            evolve.run(problem, out=Path(folder, problem), generations=2, progress=False)
        yield Path(folder)


@contextmanager
def served(folder: Path, *options: object) -> Iterator[tuple[ServerProcess, Client]]:
    with (
        ServerProcess(folder, "--log-level=error", *options) as server,
        Client(server.address) as client,
    ):
        yield server, client


@contextmanager
def adapted_lander() -> Iterator[tuple[RemoteUnit, Path]]:
    """An adapted unit on a running server, and the file with which a peer can do the same."""
    with models("lander") as folder, served(folder) as (_, client), TemporaryDirectory() as apart:
        unit, file = client.unit("lander", "eagle"), Path(apart, "eagle.onnx")
        unit.adapt_to_transitions(*transitions(0))
        unit.save(file)
        yield unit, file


def transitions(seed: int, count: int = 8) -> tuple[Array, Array, Array]:
    """The first steps of one plant of the lander family, at random throttle."""
    env = gymnasium.make("LunarLander-1D-Family-v0")
    actions = np.random.default_rng(seed).uniform(-1, 1, (count, 1)).astype(np.float32)
    states = np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])
    return states[:-1], actions, states[1:]


def samples(rng: np.random.Generator, *shape: int) -> tuple[Array, Array]:
    """Random samples of the `regression` model's width."""
    return rng.uniform(0, 1, (*shape, 8)), rng.uniform(0, 1, (*shape, 1))


def latencies(call: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        started = perf_counter()
        call()
        times.append(perf_counter() - started)
    return times


def megabytes(server: ServerProcess) -> float:
    """The server's resident memory."""
    return float(psutil.Process(server.process.pid).memory_info().rss / 1e6)


def check_agreement(file: Path, predictions: dict[str, Callable[[Array], Array]]) -> None:
    """Over the whole range of a descent, so that a saturated throttle cannot hide a difference."""
    rows = np.random.default_rng(0).uniform((0, -50, 0), (300, 0, 100), (50, 3)).astype(np.float32)
    expected = evolve.Controller.load(file).predict(rows)
    for who, predict in predictions.items():
        np.testing.assert_allclose([predict(x) for x in rows], expected, atol=1e-4, err_msg=who)


def nudged(model: evolve.Model, by: float) -> bytes:
    """Another version of a model: its file, with the plastic weights moved."""
    genes = model.genome.genes.copy()
    genes[model.genome.plasticity.links.genes] += by
    return model.to_bytes(genes)
