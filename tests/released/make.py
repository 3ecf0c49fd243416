"""Make the files of a release: `python tests/released/make.py FOLDER`, with that release installed.

It uses documented names alone, so that it runs on every release.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

import evolve
from serve import Client

BRIEF = {"generations": 2, "progress": False, "hidden": [4]}
PLASTIC = {"population": 2, "lifetime": 0.2, **BRIEF}
RUNS = {
    "table": ("springs.csv", {"unit": "spring", "target": "force", **PLASTIC}),
    "sinusoid": ("sinusoid", {"members": 100, **PLASTIC}),
    "lander": ("lander", {"plants": 5, **PLASTIC}),
    "classic": ("lander-classic", BRIEF),
    "pendulum": ("gym:Pendulum-v1", {"max_episode_steps": 20, "method": "genetic", **BRIEF}),
}


def transitions(rng):
    env = gymnasium.make("lander_env:LunarLander-1D-Family-v0")
    actions, seen = rng.uniform(-1, 1, (8, 1)), [env.reset(seed=0)[0]]
    seen += [env.step(action)[0] for action in actions]
    return [np.array(part).tolist() for part in (seen[:-1], actions, seen[1:])]


def adapt(unit, data, **options):
    return (unit.adapt if len(data) == 2 else unit.adapt_to_transitions)(*data, **options)


def make():
    rng, expected = np.random.default_rng(0), {}
    spring, stretch = np.repeat(np.arange(12), 12), rng.uniform(0, 1, 144)
    force = rng.uniform(1, 2, 12)[spring] * stretch
    table = pd.DataFrame({"spring": spring, "stretch": stretch, "force": force})
    table.to_csv("springs.csv", index=False, float_format="%.4f")
    samples = [stretch[:5, None].tolist(), force[:5].tolist()]
    data = {"table": samples, "sinusoid": samples, "lander": transitions(rng)}
    for name, (problem, settings) in RUNS.items():
        evolve.run(problem, out=f"runs/{name}", **settings)
        unit = evolve.Controller.load(f"runs/{name}/model.onnx")
        x = rng.uniform(0, 1, (4, len(unit.model.inputs)))
        expected[name] = {"x": x.tolist(), "y": unit.predict(x).tolist()}
        if name in data:
            adapt(unit, data[name])
            expected[name] |= {"data": data[name], "adapted": unit.predict(x).tolist()}
        shutil.copytree(f"runs/{name}", "longer")
        longer = evolve.run(problem, out="longer", resume=True, generations=3, progress=False)
        expected[name]["validation_after_3"] = longer["validation"]
        shutil.rmtree("longer")
    command = [sys.executable, "-m", "serve", "runs", "--state=state", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        with Client(server.stdout.readline().split()[-1]) as client:
            for name in data:
                adapt(client.unit(name, "stored"), data[name], request_id="first")
        server.terminate()
    for path in (*Path().rglob("report.html"), *Path().rglob("*lock")):
        path.unlink()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    make()
