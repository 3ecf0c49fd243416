"""Mixed traffic with disconnects, bad requests and reloads: does the server stay up and flat?"""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import click
import grpc
import numpy as np
import psutil

from benchmarks.service import OBSERVATION, megabytes, models, nudged, samples, served, transitions
from evolve import InputError, Model
from evolve.files import write_atomically
from serve import Client, ServiceError

UNITS = 2_000
CACHE = 500  # under the number of units, so that eviction never stops
CALLERS = 4
PAUSE = 0.04  # seconds between one caller's actions
WARM_UP = 0.2  # the share of the time in which the caches fill


class Traffic:
    """One caller. Each public method is one kind of action, and raises if it goes wrong."""

    def __init__(self, client: Client, address: str, seed: int) -> None:
        self._client, self._address = client, address
        self._rng, self._flown = np.random.default_rng(seed), transitions(seed)

    def predict(self) -> None:
        for _ in range(5):
            y = self._client.unit("regression", self._name()).predict(samples(self._rng, 3)[0])
            assert np.isfinite(y).all()

    def adapt_and_maybe_reset_or_delete(self) -> None:
        unit = self._client.unit("regression", self._name())
        unit.adapt(*samples(self._rng, 10))
        if self._rng.random() < 0.2:
            unit.reset()
        passing = self._client.unit("regression", f"passing-{self._rng.integers(2**62)}")
        passing.adapt(*samples(self._rng, 1))
        passing.delete()

    def fleet(self) -> None:
        names = list({self._name() for _ in range(20)})
        self._client.adapt_fleet("regression", names, *samples(self._rng, len(names), 5))
        self._client.predict_fleet("regression", names, samples(self._rng, len(names))[0])

    def learn_in_flight(self) -> None:
        with self._client.unit("lander", self._name()).stream() as stream:
            for transition in zip(*self._flown, strict=True):
                stream.predict(transition[0])
                stream.adapt_to_transitions(*transition)

    def disconnect_in_mid_stream(self) -> None:
        with Client(self._address) as client:
            stream = client.unit("lander", self._name()).stream()
            stream.adapt_to_transitions(*self._flown)
            stream.predict(OBSERVATION)

    def give_up_in_mid_call(self) -> None:
        with Client(self._address, timeout=0.002, retry_for=0) as client, suppress(ServiceError):
            client.unit("lander", self._name()).adapt_to_transitions(*self._flown, steps=50)

    def bad_requests(self) -> None:
        unit = self._client.unit("lander", self._name())
        _refused(InputError, lambda: unit.predict([1.0, np.nan, 3.0]))
        _refused(InputError, lambda: unit.adapt(*samples(self._rng, 2)))
        _refused(InputError, lambda: unit.stream().predict([1.0]))
        _refused(ServiceError, lambda: self._client.model(self._name()))

    def garbage(self) -> None:
        with grpc.insecure_channel(self._address) as channel:
            for method in ("Predict", "Adapt", "NoSuchMethod"):
                call = channel.unary_unary(f"/quickstudy.v1.Quickstudy/{method}")
                _refused(grpc.RpcError, lambda call=call: call(self._rng.bytes(200), timeout=30))

    def _name(self) -> str:
        return f"unit-{self._rng.integers(UNITS)}"


def _refused(expected: type[Exception], call: Callable[[], object]) -> None:
    try:
        call()
    except expected:
        return
    raise AssertionError("a bad request was answered")


def act(traffic: Traffic, until: float) -> Counter[str]:
    done, actions = Counter[str](), [name for name in vars(Traffic) if not name.startswith("_")]
    while time.monotonic() < until:
        for action in actions:
            getattr(traffic, action)()
            done[action] += 1
            time.sleep(PAUSE)
    return done


def another_version(file: Path) -> None:
    model = Model.load(file)
    write_atomically(file, nudged(model, 1e-3))


@click.command(help=__doc__)
@click.option("--minutes", default=10.0)
def main(minutes: float) -> None:
    with (
        models("lander", "regression") as folder,
        served(folder, "--cache", CACHE) as (server, client),
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        process, until = psutil.Process(server.process.pid), time.monotonic() + 60 * minutes
        callers = [
            pool.submit(act, Traffic(client, server.address, seed), until)
            for seed in range(CALLERS)
        ]
        memory = []
        for tick in range(1, 21):
            time.sleep(3 * minutes)
            another_version(folder / "regression/model.onnx")
            memory.append(megabytes(server))
            click.echo(
                f"{tick * minutes / 20:5.1f} min {memory[-1]:7.1f} MB "
                f"{process.num_threads():4} threads {process.num_fds():4} files"
            )
        done = sum((caller.result() for caller in callers), Counter[str]())
        status = server.stop()
    growth = max(memory) - memory[int(WARM_UP * len(memory)) - 1]
    click.echo(f"{done.total():,} actions of {len(done)} kinds; exit status {status}.")
    click.echo(f"Memory grew by {growth:.1f} MB after the first {WARM_UP:.0%} of the time.")
    if status or growth > 0.05 * memory[0]:
        raise SystemExit("The soak failed.")


if __name__ == "__main__":
    main()
