"""The lander family, as episodes for meta-training."""

from typing import NamedTuple

import numpy as np

from evolve.adapt.meta_training import draw
from evolve.kernels.jit import implements, inline
from evolve.kernels.lanes import LANES
from evolve.net.genome import Net
from evolve.plants.descents import between, set_plant
from evolve.plants.family import USUAL, Range
from evolve.plants.landing_loss import Descents

# Half of all episodes have sensors with this σ. The plant is then known only this well,
# in the usual family; in another, the doubt is the same share of each range.
EPISODE_NOISE, GRAVITY_DOUBT, GAIN_DOUBT = 0.13, 0.16, 0.026


class LanderEpisodes(NamedTuple):
    """A plant per lane for the unadapted net, then one plant to learn on and be judged on."""

    unadapted: Descents
    support: Descents
    query: Descents


@inline
def _widening(bounds: Range, usual: Range) -> float:
    return (bounds[1] - bounds[0]) / (usual[1] - usual[0])


@implements(draw, LanderEpisodes, returns_arrays=True)
def _draw(tasks: LanderEpisodes, net: Net, rng: np.random.Generator) -> tuple[Descents, ...]:
    family = tasks.support.family
    gravity = between(family.gravity, rng.random())
    gain = between(family.engine_gain, rng.random())
    noisy = rng.random() < 0.5
    noise = noisy * EPISODE_NOISE
    gravity_doubt = noisy * GRAVITY_DOUBT * _widening(family.gravity, USUAL.gravity)
    gain_doubt = noisy * GAIN_DOUBT * _widening(family.engine_gain, USUAL.engine_gain)
    for task in (tasks.support, tasks.query):
        for lane in range(LANES):
            altitude = between(family.altitude, (lane + rng.random()) / LANES)
            felt_gravity = gravity + gravity_doubt * (2 * rng.random() - 1)
            felt_gain = gain + gain_doubt * (2 * rng.random() - 1)
            set_plant(family, task.plants, lane, altitude, felt_gravity, felt_gain, noise)
    for lane in range(LANES):
        altitude = between(family.altitude, rng.random())
        gravity = between(family.gravity, rng.random())
        gain = between(family.engine_gain, (lane + rng.random()) / LANES)
        set_plant(family, tasks.unadapted.plants, lane, altitude, gravity, gain, noise)
    return tasks.unadapted, tasks.support, tasks.query
