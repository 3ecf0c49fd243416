"""Predictions and health checks while 200 streams sit idle and a long adaptation runs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from time import perf_counter

import click
import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.service import OBSERVATION, latencies, megabytes, models, served, transitions
from evolve import MAX_STEPS


@click.command(help=__doc__)
@click.option("--streams", default=200)
def main(streams: int) -> None:
    with ExitStack() as stack:
        server, client = stack.enter_context(served(stack.enter_context(models("lander"))))
        channel = stack.enter_context(grpc.insecure_channel(server.address))
        check = health_pb2_grpc.HealthStub(channel).Check
        unit, data, done = client.unit("lander", "other"), transitions(0), Event()
        unit.adapt_to_transitions(*data)

        def measure(load: str) -> None:
            cells = [load]
            for call in (
                lambda: unit.predict(OBSERVATION),
                lambda: check(health_pb2.HealthCheckRequest()),
            ):
                times = np.percentile(latencies(call, 5_000), [50, 99, 100]) * 1e3
                cells.append("{:.2f} / {:.2f} / {:.1f} ms".format(*times))
            click.echo(f"| {' | '.join(cells)} | {megabytes(server):.0f} MB |")

        def keep_adapting() -> float:
            while True:
                started = perf_counter()
                client.unit("lander", "slow").adapt_to_transitions(*data, steps=MAX_STEPS)
                if done.is_set():
                    return perf_counter() - started

        click.echo("| Load | Prediction: median / 99% / worst | Health check | Memory |")
        click.echo("|---|---|---|---|")
        measure("None")
        for i in range(streams):
            stack.enter_context(client.unit("lander", f"idle-{i}").stream())
        adapting = stack.enter_context(ThreadPoolExecutor(1)).submit(keep_adapting)
        try:
            measure(f"{streams} idle streams, and adaptations of {MAX_STEPS:,} steps")
        finally:
            done.set()
        click.echo(f"Each adaptation took about {adapting.result():.1f} s.")


if __name__ == "__main__":
    main()
