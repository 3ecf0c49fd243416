"""The lander family, as episodes for meta-training."""

from typing import NamedTuple

import numpy as np

from evolve.adapt.meta_training import draw
from evolve.kernels.jit import implements
from evolve.kernels.lanes import LANES
from evolve.net.genome import Net
from evolve.plants.descents import between, set_plant
from evolve.plants.landing_loss import Descents
from lander_env.physics import FAMILY_ALTITUDE, FAMILY_ENGINE_GAIN, FAMILY_GRAVITY

# Half of all episodes have sensors with this σ. The plant is then known only this well.
EPISODE_NOISE, GRAVITY_DOUBT, GAIN_DOUBT = 0.13, 0.16, 0.026


class LanderEpisodes(NamedTuple):
    """A plant per lane for the unadapted net, then one plant to learn on and be judged on."""

    unadapted: Descents
    support: Descents
    query: Descents


@implements(draw, LanderEpisodes, returns_arrays=True)
def _draw(family: LanderEpisodes, net: Net, rng: np.random.Generator) -> tuple[Descents, ...]:
    gravity = between(FAMILY_GRAVITY, rng.random())
    gain = between(FAMILY_ENGINE_GAIN, rng.random())
    noisy = rng.random() < 0.5
    noise = noisy * EPISODE_NOISE
    for task in (family.support, family.query):
        for lane in range(LANES):
            altitude = between(FAMILY_ALTITUDE, (lane + rng.random()) / LANES)
            felt_gravity = gravity + noisy * GRAVITY_DOUBT * (2 * rng.random() - 1)
            felt_gain = gain + noisy * GAIN_DOUBT * (2 * rng.random() - 1)
            set_plant(task.plants, lane, altitude, felt_gravity, felt_gain, noise)
    for lane in range(LANES):
        altitude = between(FAMILY_ALTITUDE, rng.random())
        gravity = between(FAMILY_GRAVITY, rng.random())
        gain = between(FAMILY_ENGINE_GAIN, (lane + rng.random()) / LANES)
        set_plant(family.unadapted.plants, lane, altitude, gravity, gain, noise)
    return family.unadapted, family.support, family.query
