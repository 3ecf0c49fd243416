"""Default runs on a Gymnasium env: the mean return of 100 fresh episodes in ONNX Runtime."""

from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np

import evolve


@click.command(help=__doc__)
@click.option("--seeds", default=3)
@click.option("--first-seed", default=0)
@click.option("--env", default="Pendulum-v1")
def main(seeds: int, first_seed: int, env: str) -> None:
    results = []
    for seed in range(first_seed, first_seed + seeds):
        started = perf_counter()
        with TemporaryDirectory() as out:
            summary = evolve.run(f"gym:{env}", out, seed=seed, progress=False)
        score, seconds = summary["mean_return"], perf_counter() - started
        results.append((score, seconds))
        click.echo(f"seed {seed}: {score:.4g} ± {summary['standard_error']:.2g}, {seconds:.0f} s")
    score, seconds = np.median(results, axis=0)
    click.echo(f"medians: {score:.4g} and {seconds:.0f} s")


if __name__ == "__main__":
    main()
