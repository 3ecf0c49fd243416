"""The vector env's loops: the rules of `episode`, compiled, over one column of state per lander."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba.extending import register_jitable

from lander_env import episode
from lander_env.episode import Floats, Plant
from lander_env.jit import Compiler, Function
from lander_env.settings import Array

kernel = Compiler(Path(episode.__file__))
inline: Callable[[Function], Function] = register_jitable(error_model="numpy", forceinline=True)
inline(episode.draw_plant)
inline(episode.has_fault)
inline(episode.is_soft)
inline(episode.start)
inline(episode.outcome)
inline(episode.fly)
inline(episode.sense)

# The rows of the state: the fields of `Plant`, then those of `State`.
TANK = Plant._fields.index("fuel")
ALTITUDE, VELOCITY, FUEL, THRUST, STEPS, STATE_ROWS = range(6, 12)
PCG_HIGH, PCG_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)


def stream(seed: int) -> tuple[int, ...]:
    """The generator that Gymnasium gives an env for this seed, as four 64-bit words."""
    pcg = np.random.PCG64(seed).state["state"]
    return (*divmod(pcg["state"], 1 << 64), *divmod(pcg["inc"], 1 << 64))


def unseeded_streams(count: int) -> Array:
    """Generators from the system's entropy."""
    words = np.random.default_rng().integers(0, 1 << 64, (count, 4), np.uint64)
    words[:, 3] |= 1  # PCG's increment is odd
    return words


@inline
def _uniform(streams: Array, i: int) -> float:
    """NumPy's `Generator.random()` on PCG64, so that a sub-env draws what a scalar env would."""
    u = np.uint64
    high, low = streams[i, 0], streams[i, 1]
    # state ← state × multiplier + increment, in 128 bits
    a, b, c, d = low >> u(32), low & u(0xFFFFFFFF), PCG_LOW >> u(32), PCG_LOW & u(0xFFFFFFFF)
    middle = a * d + (b * d >> u(32))
    overflow = a * c + (middle >> u(32)) + ((middle & u(0xFFFFFFFF)) + b * c >> u(32))
    high = high * PCG_LOW + low * PCG_HIGH + overflow + streams[i, 2]
    low = low * PCG_LOW + streams[i, 3]
    high += u(low < streams[i, 3])
    streams[i, 0], streams[i, 1] = high, low

    folded, turn = high ^ low, high >> u(58)
    bits = (folded >> turn) | (folded << ((u(64) - turn) & u(63)))
    return float(bits >> u(11)) * 2.0**-53


@inline
def _observe(state: Array, i: int, observations: Array) -> None:
    observations[i, 0], observations[i, 1] = state[ALTITUDE, i], state[VELOCITY, i]
    observations[i, 2] = state[FUEL, i]


@inline
def _add_noise(
    state: Array, streams: Array, sigma: float, chosen: Array, observations: Array
) -> None:
    for i in range(len(chosen)):
        if chosen[i]:
            first, second = _uniform(streams, i), _uniform(streams, i)
            observations[i, 0], observations[i, 1] = episode.sense(
                state[ALTITUDE, i], state[VELOCITY, i], sigma, first, second
            )


@kernel
def restart(
    state: Array,
    streams: Array,
    constants: Floats,
    bounds: Array,
    chosen: Array,
    observations: Array,
    plants: Array,
) -> None:
    """Start the `chosen` landers anew. `plants` gets their rows of `Plant`, then the least fuel."""
    max_thrust, _, sigma = constants
    uniforms = np.empty(ALTITUDE)
    for i in range(len(chosen)):
        if not chosen[i]:
            continue
        for k in range(len(uniforms)):
            uniforms[k] = _uniform(streams, i)
        own = min(i, len(bounds) - 1)
        plant, least = episode.draw_plant(bounds[own, 0], bounds[own, 1], uniforms, max_thrust)
        for k in range(len(plant)):
            state[k, i] = plants[k, i] = plant[k]
        plants[len(plant), i] = least
        for k, value in enumerate(episode.start(plant.altitude, plant.fuel)):
            state[ALTITUDE + k, i] = value
        _observe(state, i, observations)
    if sigma:
        _add_noise(state, streams, sigma, chosen, observations)


@kernel
def step(
    state: Array,
    streams: Array,
    constants: Floats,
    max_steps: float,
    ended: Array,
    actions: Array,
    observations: Array,
    rewards: Array,
    landed: Array,
    truncated: Array,
) -> int:
    """Fly one step and count the episodes that end. With a NaN action, do nothing and return −1.

    Landers that had `ended` already get no reward and no flag, and are left for `restart`.
    """
    nans = 0
    for i in range(len(actions)):
        nans += np.isnan(actions[i])
    if nans:
        return -1

    endings = 0
    for i in range(len(actions)):
        plant = state[0, i], state[1, i], state[2, i], state[3, i], state[4, i], state[5, i]
        old = state[ALTITUDE, i], state[VELOCITY, i], state[FUEL, i], 0.0, state[STEPS, i]
        new, reward, down = episode.fly(plant, constants, old, actions[i])
        altitude, velocity, fuel, thrust, steps = new  # a loop over them would cost the SIMD
        state[ALTITUDE, i], state[VELOCITY, i], state[FUEL, i] = altitude, velocity, fuel
        state[THRUST, i], state[STEPS, i] = thrust, steps
        live = not ended[i]
        rewards[i] = reward if live else 0.0
        landed[i] = down & live
        truncated[i] = (steps >= max_steps) & live
        endings += landed[i] | truncated[i]

    _, _, sigma = constants
    for i in range(len(actions)):
        _observe(state, i, observations)
    if sigma:
        _add_noise(state, streams, sigma, ~(landed | ended), observations)
    return endings


@kernel
def touchdowns(state: Array, landed: Array) -> tuple[Array, Array, Array]:
    """The last step's info: `episode.OUTCOME_KEYS`, zero where a lander is not down."""
    speed, success, used = np.zeros(len(landed)), np.zeros_like(landed), np.zeros(len(landed))
    for i in range(len(landed)):
        if landed[i]:
            speed[i], success[i], used[i] = episode.outcome(
                state[VELOCITY, i], state[FUEL, i], state[TANK, i]
            )
    return speed, success, used
