"""`plastic` without each of its parts in turn, at equal compute: `python -m benchmarks.ablation`.

Every arm gets the same number of episodes, an eighth of the default. Without Lamarckian
inheritance there are no episodes, so that arm gets the whole method's time instead.
"""

from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

import evolve
from benchmarks.quality import spread

LIFETIME, GENERATIONS = 0.25, 20
ARMS: dict[str, dict[str, Any]] = {
    "the whole method": {},
    "no topology search": {"evolve_topology": False},
    "fixed slopes": {"evolve_slopes": False},
    "one step size": {"evolve_step_sizes": False},
    "no Lamarckian inheritance": {"inheritance": "darwinian"},
    "a population of one": {"population": 1, "lifetime": 4 * LIFETIME},
}


def _figures(summary: dict[str, Any]) -> dict[str, float]:
    if "mse" in summary:
        return {"MSE": summary["mse"]}
    return {key: summary[key]["soft"] for key in ("adapted", "adapted_noisy", "unadapted")}


@click.command()
@click.argument("problems", nargs=-1)
@click.option("--seeds", default=3)
def main(problems: tuple[str, ...], seeds: int) -> None:
    """Print each figure's median and range."""
    for problem in problems or ("sinusoid", "lander"):
        seconds = None
        for arm, changes in ARMS.items():
            budget = (
                {"seconds": seconds} if "inheritance" in changes else {"generations": GENERATIONS}
            )
            settings = {"lifetime": LIFETIME, "linear_contexts": 0, **budget}
            summaries = []
            for seed in range(100, 100 + seeds):
                with TemporaryDirectory() as out:
                    given = settings | changes | {"seed": seed, "progress": False}
                    summaries.append(evolve.run(problem, out=out, **given))
            taken = float(np.median([summary["seconds"] for summary in summaries]))
            seconds, figures = seconds or taken, list(map(_figures, summaries))
            cells = [f"{key} {spread([found[key] for found in figures])}" for key in figures[0]]
            print(f"| {problem} | {arm} | {' | '.join(cells)} | {taken:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
