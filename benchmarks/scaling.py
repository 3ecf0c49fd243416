"""Time and memory of whole commands at the usual size and at ten times that, and start-up times.

Run it as `python -m benchmarks.scaling`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.launch import evolve_run, python


def table(folder: str, units: int, rows: int) -> list[object]:
    rng, path = np.random.default_rng(0), Path(folder, f"{units}-{rows}.csv")
    unit, x = np.repeat(np.arange(units), rows), rng.random((units * rows, 3))
    y = rng.normal(size=units)[unit] * x[:, 0] + np.sin(3 * x[:, 1])
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(unit=unit, y=y)
    frame.to_csv(path, index=False, float_format="%.6g")
    return [path, "--unit=unit", "--target=y", "--generations=3"]


def main() -> None:
    with TemporaryDirectory() as folder:
        short, usual = ["regression", "--generations=3"], table(folder, 200, 500)
        brief = ["regression", "--set=lifetime=0.02", "--set=members=400"]
        pairs = {
            "rows: 100,000 and 1,000,000": (usual, table(folder, 200, 5_000)),
            "units: 200 and 2,000, of 500 rows": (usual, table(folder, 2_000, 500)),
            "weights, roughly: layers of about 20 and of 100": (
                short,
                [*short, "--set=hidden=[100,100]", "--set=max_weights=20000"],
            ),
            "population: 4 and 40": (short, [*short, "--set=population=40"]),
            "generations: 40 and 400, of few episodes": (brief, [*brief, "--generations=400"]),
        }
        evolve_run(*brief, "--generations=1")
        print("| Grows tenfold | Seconds | Peak MB |\n| --- | --- | --- |")
        for name, commands in pairs.items():
            small, large = (evolve_run(*command)[0] for command in commands)
            seconds = f"{small.seconds:.1f} → {large.seconds:.1f}"
            print(f"| {name} | {seconds} | {small.megabytes:.0f} → {large.megabytes:.0f} |")

        print(f"\n--help: {min(python('-m', 'evolve', '--help').seconds for _ in range(5)):.2f} s")
        for problem in ("lander", "regression"):
            cache = str(Path(folder, problem))
            cold, warm = (
                evolve_run(problem, "--generations=1", NUMBA_CACHE_DIR=cache)[0] for _ in range(2)
            )
            print(f"Compiling for {problem}, once: {cold.seconds - warm.seconds:.0f} s")


if __name__ == "__main__":
    main()
