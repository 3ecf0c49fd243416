"""A growing fleet: the server's memory, the size of its store, and its time to restart."""

from statistics import median
from time import perf_counter

import click
import numpy as np

from benchmarks.service import megabytes, models, samples, served

BATCH = 1_000


@click.command(help=__doc__)
@click.option("--units", default=100_000)
def main(units: int) -> None:
    rng = np.random.default_rng(0)
    names = [f"unit-{i:07}" for i in range(units)]
    click.echo("| Units | Store | Restart | Memory at start | After predicting for each |")
    click.echo("|---|---|---|---|---|")
    with models("regression") as folder:
        made = 0
        for size in (units // 100, units // 5, units // 2, units):
            with served(folder) as (server, client):
                for start in range(made, size, BATCH):
                    batch = names[start : min(start + BATCH, size)]
                    client.adapt_fleet("regression", batch, *samples(rng, len(batch), 10))
                made = size
                server.kill()
            restarts = []
            for _ in range(3):
                started = perf_counter()
                with served(folder) as (server, client):
                    client.unit("regression", names[size - 1]).info()
                    restarts.append(perf_counter() - started)
                    server.kill()
            with served(folder) as (server, client):
                at_start, x = megabytes(server), samples(rng, 1)[0]
                for name in names[:size]:  # one by one, which gives the largest cache entries
                    client.unit("regression", name).predict(x)
                assert sum(1 for _ in client.units("regression")) == size
                used = megabytes(server)
            store = sum(file.stat().st_size for file in (folder / ".state").iterdir()) / 1e6
            click.echo(
                f"| {size:,} | {store:.0f} MB | {median(restarts):.2f} s | {at_start:.0f} MB "
                f"| {used:.0f} MB |"
            )


if __name__ == "__main__":
    main()
