"""Few-shot quality with default settings, over three seeds.

`python -m benchmarks.quality [PROBLEM or TABLE.csv ...]`. Tables follow `benchmarks.baseline`.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

import evolve
from evolve.analysis.evaluation import evaluate


def spread(values: list[float], style: str = ".3g") -> str:
    low, median, high = (f"{value:{style}}" for value in np.quantile(values, [0, 0.5, 1]))
    return f"{median} ({low} to {high})"


def _built_in(model: Path, seed: int) -> dict[str, float]:
    """Every seed gets test members of its own."""
    loaded = evolve.Model.load(model)
    scores = evaluate(loaded, seed + 1)
    if loaded.problem == "lander":
        groups = {name: group for name, group in scores.items() if isinstance(group, dict)}
        kinds = ("soft", "median_fuel")
        return {f"{name} {kind}": group[kind] for name, group in groups.items() for kind in kinds}
    size = {name: loaded.size[name] for name in ("weights", "plastic_weights", "linear_contexts")}
    changes: list[dict[str, Any]] = [{"samples": 1}, {"samples": 100}, {"steps": 0}, {"steps": 100}]
    return (
        size
        | {
            "mse": scores["mse"],
            "unadapted": scores["mse_unadapted"],
            "coverage": scores.get("coverage", np.nan),
        }
        | {str(change): evaluate(loaded, seed + 1, **change)["mse"] for change in changes}
    )


def _study(name: str, seeds: range, settings: dict[str, Any]) -> None:
    problem: Any = name
    score, columns = _built_in, {}
    if name.endswith(".csv"):
        from benchmarks import baseline

        problem, held_out = baseline.split(name)
        draws, columns = (
            baseline.make_draws(held_out),
            {"unit": "unit", "target": problem.columns[-1]},
        )
        for kind, error in baseline.baseline_mse(problem, draws).items():
            print(f"  baseline {kind}: {error:.3g}")

        def score(model: Path, seed: int) -> dict[str, float]:
            return {
                "mse": baseline.model_mse(model, draws),
                "unadapted": baseline.model_mse(
                    model, [d._replace(support=d.support[:0]) for d in draws]
                ),
                "1 sample": baseline.model_mse(model, baseline.make_draws(held_out, 1)),
                "25 samples": baseline.model_mse(model, baseline.make_draws(held_out, 25)),
                "coverage": baseline.model_coverage(model, draws),
                "weights": evolve.Model.load(model).weights,
            }

    results = []
    for seed in seeds:
        with TemporaryDirectory() as out:
            start = time.perf_counter()
            evolve.run(problem, out=out, seed=seed, progress=False, **columns, **settings)
            seconds = time.perf_counter() - start
            results.append(score(Path(out, "model.onnx"), seed) | {"seconds": seconds})
    for key in results[0]:
        print(f"  {key}: {spread([result[key] for result in results], '.4g')}", flush=True)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--first-seed", default=100)
@click.option("--seeds", default=3)
@click.option("--samples", type=int)
@click.option("--linear-contexts", type=int)
def main(names: tuple[str, ...], first_seed: int, seeds: int, **settings: int | None) -> None:
    """Print each figure's median and range."""
    for name in names or ("regression", "sinusoid", "lander"):
        print(name)
        _study(name, range(first_seed, first_seed + seeds), settings)


if __name__ == "__main__":
    main()
