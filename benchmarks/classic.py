"""Default runs of lander-classic on several seeds, as flown by their exported files."""

from tempfile import TemporaryDirectory
from time import perf_counter

import click
import numpy as np

import evolve


@click.command(help=__doc__)
@click.option("--seeds", default=10)
@click.option("--first-seed", default=0)
@click.option("--method", default="cma")
def main(seeds: int, first_seed: int, method: str) -> None:
    summaries, seconds = [], []
    for seed in range(first_seed, first_seed + seeds):
        started = perf_counter()
        with TemporaryDirectory() as out:
            summary = evolve.run("lander-classic", out, method=method, seed=seed, progress=False)
        summaries.append(summary)
        seconds.append(perf_counter() - started)
        speed, evaluations = summary["touchdown_speed"], summary["evaluations"]
        click.echo(
            f"seed {seed}: {speed:.3g} m/s, {evaluations:,} evaluations, {seconds[-1]:.1f} s"
        )
    speeds = np.array([summary["touchdown_speed"] for summary in summaries])
    click.echo(
        f"{np.sum(speeds <= 1e-6)} of {seeds} at 1e-6 m/s or softer; "
        f"medians {np.median(speeds):.3g} m/s and {np.median(seconds):.1f} s"
    )
    for plants in summaries[0]["nearby_plants"]:
        found = [summary["nearby_plants"][plants] for summary in summaries]
        click.echo(
            f"plants {plants}: {np.mean([one['soft'] for one in found]):.0%} under 1 m/s, "
            f"median {np.median([one['median_speed'] for one in found]):.2g} m/s"
        )


if __name__ == "__main__":
    main()
