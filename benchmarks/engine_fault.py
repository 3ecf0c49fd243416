"""The engine loses a quarter of its thrust early in a descent: does adapting in flight help?

Every craft first adapts to 8 transitions of its healthy plant. It then flies through a real
server: frozen, learning from each step on the control stream, and waiting for an adaptation before
each action. The family's tank cannot land any weakened craft, so the tank here has the same margin
over the weakened craft's need.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import gymnasium
import numpy as np
from scipy.stats import binomtest
from tqdm import tqdm

import evolve
from benchmarks.service import served, transitions
from lander_env import BrakingController, physics
from serve import Client, RemoteUnit, Stream
from serve.wire import Array

FAULT = {"fault_time": (1.0, 5.0), "fault_gain": 0.75}
WAYS = ("frozen", "adapting in flight", "waiting for each adaptation")
PAUSE = 0.02  # seconds between steps that last 0.5 s, so learning gets 4% of its real time


def start(seed: int) -> tuple[Any, Array, dict[str, float]]:
    env = gymnasium.make("LunarLander-1D-Family-v0", **FAULT)
    _, plant = env.reset(seed=seed)
    weakened = plant["engine_gain"] * plant["fault_gain"]
    least = physics.least_fuel(plant["altitude"], plant["gravity"], weakened, physics.MAX_THRUST)
    return env, *env.reset(seed=seed, options={"fuel": physics.FAMILY_TANK * least})


def descend(seed: int, policy: Any, learner: Stream | RemoteUnit | None = None) -> float:
    """The speed at touchdown."""
    env, observation, _ = start(seed)
    while True:
        action = policy(observation)
        following, _, landed, timed_out, info = env.step(action)
        if landed or timed_out:
            return float(info.get("touchdown_speed", np.inf))
        if learner:
            learner.adapt_to_transitions(observation, action, following)
        if isinstance(learner, Stream):
            time.sleep(PAUSE)
        observation = following


def can_be_landed(seed: int) -> bool:
    """By the reference controller, told beforehand what the engine will be left with."""
    plant = start(seed)[2]
    reference = BrakingController(plant["gravity"], plant["engine_gain"] * plant["fault_gain"])
    return descend(seed, reference) < 1.0


def fly_each_way(client: Client, seed: int) -> tuple[float, float, float]:
    unit, waiting = client.unit("lander", f"plant-{seed}"), client.unit("lander", f"twin-{seed}")
    for each in (unit, waiting):
        each.adapt_to_transitions(*transitions(seed))
    with unit.stream() as stream:
        frozen, in_flight = descend(seed, stream.predict), descend(seed, stream.predict, stream)
    return frozen, in_flight, descend(seed, waiting.predict, waiting)


@click.command(help=__doc__)
@click.option("--plants", default=500)
@click.option("--model", type=Path, help="A lander to use; else one is evolved with defaults.")
def main(plants: int, model: Path | None) -> None:
    seeds = [seed for seed in range(plants) if can_be_landed(seed)]
    with TemporaryDirectory() as folder:
        if model:
            Path(folder, "lander.onnx").write_bytes(model.read_bytes())
        else:
            evolve.run("lander", out=Path(folder, "lander"))
        with served(Path(folder)) as (_, client), ThreadPoolExecutor(4) as pool:
            flights = pool.map(lambda seed: fly_each_way(client, seed), seeds)
            speeds = np.array(list(tqdm(flights, total=len(seeds), disable=None)))
    click.echo(f"{len(seeds)} of {plants} descents can still be landed after the fault.")
    for label, column in zip(WAYS, speeds.T, strict=True):
        soft = binomtest(int((column < 1.0).sum()), len(column))
        low, high = soft.proportion_ci()
        click.echo(
            f"{label}: {soft.statistic:.1%} under 1 m/s (95% interval {low:.1%} to {high:.1%}), "
            f"median touchdown {np.median(column):.2f} m/s"
        )


if __name__ == "__main__":
    main()
