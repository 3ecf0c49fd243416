"""Default runs on Gymnasium families: a new plant's first episode, on 2,000 unseen plants."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import click
import gymnasium
import numpy as np

import evolve
from benchmarks.episodes import UNSEEN, mean_and_error, play


class Counted(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return self.env.step(action)


def after_a_change(env_id: str, unit: evolve.Controller, plant: str, told: bool) -> float:
    """The mean return of an episode's second half, on a plant that was drawn anew halfway."""
    env, other, total = gymnasium.make(env_id), gymnasium.make(env_id), 0.0
    for seed in UNSEEN:
        (observation, _), over = env.reset(seed=seed), False
        unit.reset()
        for step in count(-(env.spec.max_episode_steps // 2)):
            if step == 0:
                other.reset(seed=seed + len(UNSEEN))
                for name in plant.split(","):
                    setattr(env.unwrapped, name, getattr(other.unwrapped, name))
                if told:
                    unit.reset()
            action = unit.predict(observation)
            following, reward, *over, _ = env.step(action)
            unit.adapt_to_transitions(observation, action, following)
            observation, total = following, total + reward * (step >= 0)
            if any(over):
                break
    return total / len(UNSEEN)


@click.command(help=__doc__)
@click.argument("env_ids", nargs=-1, required=True)
@click.option("--seed", default=0)
@click.option("--plant", help="The env's attributes that hold its plant, to redraw in mid-episode.")
@click.option("--keep", type=Path, help="A folder for the runs.")
def main(env_ids: tuple[str, ...], seed: int, plant: str | None, keep: Path | None) -> None:
    click.echo("| Env | Adapting | `predict` alone | Env steps | Run | Changed; reset |")
    click.echo("|---|---|---|---|---|---|")
    for env_id in env_ids:
        env, name = gymnasium.make(env_id), env_id.rpartition(":")[2]
        spec, Counted.steps, started = env.spec, 0, perf_counter()
        gymnasium.register(
            f"Counted{name}",
            lambda spec=spec: Counted(gymnasium.make(spec)),
            max_episode_steps=spec.max_episode_steps,
        )
        with TemporaryDirectory() as scratch:
            out = (keep or Path(scratch)) / name
            summary = evolve.run(f"gym:Counted{name}", out, seed=seed, progress=False)
            unit = evolve.Controller.load(out / "model.onnx")
        cost = [f"{Counted.steps:,} with the test", f"{perf_counter() - started:.0f} s"]
        returns = [mean_and_error(play(env, unit, adapt=adapt)) for adapt in (True, False)]
        changed = [after_a_change(env_id, unit, plant, told) for told in (False, True) if plant]
        cells = [name, *returns, *cost, "; ".join(map(str, np.round(changed, 2)))]
        click.echo(f"| {' | '.join(cells)} |")
        for note in summary["notes"]:
            click.echo(note, err=True)


if __name__ == "__main__":
    main()
