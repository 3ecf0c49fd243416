"""Fly an exported lander model with nothing but Gymnasium and ONNX Runtime.

python -m evolve run lander --out runs/lander
python examples/fly_onnx.py runs/lander/model.onnx
"""

import argparse
import json
import os
from pathlib import Path
from statistics import median

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import

import gymnasium
import onnxruntime

parser = argparse.ArgumentParser(description="Fly an exported lander model, unadapted.")
parser.add_argument("model", type=Path)
parser.add_argument("--env", default="LunarLander-1D-Family-v0")
parser.add_argument("--episodes", type=int, default=100)
parser.add_argument("--watch", action="store_true", help="show the descents in a window")
args = parser.parse_args()
if not args.model.is_file():
    parser.error(f"{args.model} is not a file")

session = onnxruntime.InferenceSession(args.model)
settings = json.loads(session.get_modelmeta().custom_metadata_map.get("quickstudy.settings", "{}"))
env = gymnasium.make(
    f"lander_env:{args.env}",
    max_episode_steps=-1,  # a small dt needs more than the usual limit, and the tank ends a flight
    dtype="float64" if session.get_inputs()[0].type == "tensor(double)" else "float32",
    render_mode="human" if args.watch else None,
    **settings.get("env", {}),  # as it was evolved
)

speeds = []
for seed in range(args.episodes):
    observation, info = env.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        (actions,) = session.run(["output"], {"input": observation[None]})
        observation, _, terminated, truncated, info = env.step(actions[0])
    speeds.append(info.get("touchdown_speed", float("inf")))
env.close()

soft = sum(speed < 1.0 for speed in speeds)
print(f"{soft} of {len(speeds)} descents landed under 1 m/s (median {median(speeds):.3g} m/s)")
