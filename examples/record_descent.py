"""Save a descent of the reference controller as an animated GIF.

python examples/record_descent.py docs/images/descent.gif
"""

from pathlib import Path

import click
import gymnasium
import numpy as np
from PIL import Image

from lander_env import BrakingController


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, writable=True, path_type=Path))
def main(path: Path) -> None:
    """Write one descent from 1,000 m to PATH."""
    env = gymnasium.make("LunarLander-1D-v0", render_mode="rgb_array")
    observation, plant = env.reset(seed=0)
    # Gentler than the cheapest landing, so that there is something to watch.
    policy = BrakingController(plant["gravity"], plant["engine_gain"], reserve=0.6, creep=1.5)
    frames, landed = [env.render()], False
    while not landed:
        observation, _, landed, _, _ = env.step(policy(observation))
        frames.append(env.render())
    env.close()

    # With one palette for all frames, the file stores only what moves.
    palette = Image.fromarray(np.vstack(frames[::-10])).quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    milliseconds = [50 if i < len(frames) - 30 else 120 for i in range(len(rest))] + [2000]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)


if __name__ == "__main__":
    main()
