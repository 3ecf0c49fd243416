"""`kill -9` during concurrent adaptation: is any acknowledged call lost, or any applied twice?"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
from grpc import StatusCode
from tqdm import trange

from benchmarks.service import models, samples
from evolve import Adaptation, Controller, Model
from serve import Client, ServiceError
from serve.process import ServerProcess


class Caller:
    """Adapts its units over and over, and mirrors each acknowledged call in local controllers."""

    def __init__(self, model: Model, seed: int, units: int) -> None:
        self.twins = {f"unit-{seed}-{i}": Controller(model) for i in range(units)}
        self.acknowledged = 0
        self._rng = np.random.default_rng(seed)
        self._next = samples(self._rng, units, 1)

    def call(self, client: Client) -> None:
        (x, y), names, request_id = self._next, list(self.twins), str(self.acknowledged)
        reply: list[Adaptation]
        if len(names) == 1:
            reply = [client.unit("regression", names[0]).adapt(x[0], y[0], request_id=request_id)]
        else:
            reply = client.adapt_fleet("regression", names, x, y, request_id=request_id)
        assert reply == [twin.adapt(x[i], y[i]) for i, twin in enumerate(self.twins.values())]
        self.acknowledged += 1
        self._next = samples(self._rng, len(names), 1)

    def until_killed(self, client: Client) -> None:
        try:
            while True:
                self.call(client)
        except ServiceError as error:
            if error.code is not StatusCode.UNAVAILABLE:
                raise

    def audit(self, client: Client) -> str:
        """Check the restarted server, repeat the call that got no reply, and say what it was."""
        revisions = self._revisions(client)
        assert len(revisions) == 1, f"a fleet call was half applied: {revisions}"
        ahead = revisions.pop() - self.acknowledged
        assert ahead in (0, 1), f"the store is {ahead} calls ahead of the acknowledgements"
        self.call(client)
        assert self._revisions(client) == {self.acknowledged}, "a repeated call was applied twice"
        x, _ = samples(self._rng, 4)
        for name, twin in self.twins.items():
            y = client.unit("regression", name).predict(x)
            np.testing.assert_allclose(y, twin.predict(x), atol=1e-4)
        return "unanswered, stored" if ahead else "unanswered, not stored"

    def _revisions(self, client: Client) -> set[int]:
        stored = {unit.name: unit.revision for unit in client.units("regression")}
        return {stored.get(name, 0) for name in self.twins}


def kill_rounds(folder: Path, rounds: int) -> Counter[str]:
    """Raises AssertionError at the first fault. `folder` holds the model `regression`."""
    model = Model.load(folder / "regression/model.onnx")
    callers = [Caller(model, seed, units) for seed, units in enumerate([1, 1, 1, 1, 5, 20])]
    rng, tally = np.random.default_rng(0), Counter[str]()
    for turn in trange(rounds + 1, disable=None):
        with (
            ThreadPoolExecutor(len(callers)) as pool,
            ServerProcess(folder, "--log-level=error") as server,
            Client(server.address, retry_for=0) as client,
        ):
            if turn:
                tally.update(caller.audit(client) for caller in callers)
            if turn < rounds:
                busy = [pool.submit(caller.until_killed, client) for caller in callers]
                time.sleep(rng.uniform(0.1, 0.4))
                server.kill()
                for caller in busy:
                    caller.result()
    tally["acknowledged"] = sum(caller.acknowledged for caller in callers)
    return tally


@click.command(help=__doc__)
@click.option("--rounds", default=100)
def main(rounds: int) -> None:
    with models("regression") as folder:
        tally = kill_rounds(folder, rounds)
    click.echo(f"{rounds} kills: no call lost, half applied or applied twice. Calls:")
    for kind, count in tally.most_common():
        click.echo(f"{count:>8,} {kind}")


if __name__ == "__main__":
    main()
