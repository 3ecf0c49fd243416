"""A population of 100 lander nets flies 64 to 256 descents each, beside JAX."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import jax_peer
from benchmarks.harness import Row, Work, compare
from evolve.kernels.lanes import LANES
from evolve.net.genome import Genome
from evolve.plants import descents
from evolve.plants.family import USUAL
from evolve.problems.lander import scaling
from evolve.runs.workers import open_workers
from evolve.shapes import Array
from lander_env import physics
from lander_env.physics import DT, MAX_THRUST

POPULATION, DEADLINE = 100, 200
SCALING = scaling(USUAL)


def plants(count: int, rng: np.random.Generator) -> Array:
    """(rows, count): random plants of the family."""
    rows = np.zeros((descents.PLANT_ROWS, count), np.float32)
    h = rows[descents.ALTITUDE] = rng.uniform(*physics.FAMILY_ALTITUDE, count)
    g = rows[descents.GRAVITY] = rng.uniform(*physics.FAMILY_GRAVITY, count)
    gain = rows[descents.GAIN] = rng.uniform(*physics.FAMILY_ENGINE_GAIN, count)
    least = np.vectorize(physics.least_fuel)(h, g, gain, MAX_THRUST)
    rows[descents.TANK], rows[descents.DEADLINE] = physics.FAMILY_TANK * least, DEADLINE
    return rows


def ours(nets: list[Genome], rows: Array, threads: Executor) -> Work:
    blocks = np.ascontiguousarray(rows.reshape(len(rows), -1, LANES).swapaxes(0, 1))
    parts = np.split(np.array([net.genes for net in nets]), 4)
    quiet = np.zeros((2, LANES), np.float32)

    def fly(part: Array) -> Array:
        flown = descents.touchdowns(nets[0].net, part, USUAL, blocks, quiet)
        return flown[:, :, 0].reshape(len(part), -1)

    return lambda: np.concatenate(list(threads.map(fly, parts)))


def with_jax(nets: list[Genome], rows: Array, threads: Executor, fused: bool, size: int) -> Work:
    """It too stops when all are down, and ends a descent in closed form once the tank is dry."""
    gravity, gain = jnp.asarray(rows[descents.GRAVITY]), jnp.asarray(rows[descents.GAIN])

    def fly(weights: Any) -> Any:
        def step(carry: Any) -> Any:
            h, v, fuel, speed, flying, t = carry
            views = [((h, v)[f.column] - f.offset) * f.coefficient for f in SCALING.features]
            x = [
                jnp.tanh(z) if f.squashed else z
                for f, z in zip(SCALING.features, views, strict=True)
            ]
            hidden = jnp.tanh(
                jax_peer.layer(weights, "layer1", x if fused else jnp.stack(x), fused)
            )
            action = jnp.tanh(jax_peer.layer(weights, "head", hidden, fused)[0])
            off = (fuel <= 0) | (t >= DEADLINE)
            thrust = jnp.where(off, 0.0, jnp.minimum((action + 1) * (MAX_THRUST / 2), fuel / DT))
            a = gain * thrust - gravity
            next_h, next_v, touched = physics.advance(h, v, a, DT)
            speed = jnp.where(flying, v * v - 2 * a * h, speed)
            return next_h, next_v, fuel - thrust * DT, speed, flying & ~(off | touched), t + 1

        h, tank = jnp.asarray(rows[descents.ALTITUDE]), jnp.asarray(rows[descents.TANK])
        start = (h, 0 * h, tank, 0 * h, h > 0, 0)
        return jnp.sqrt(jnp.maximum(jax.lax.while_loop(lambda c: c[4].any(), step, start)[3], 0))

    weights = jax_peer.stacked([jax_peer.tensors(net) for net in nets])
    return jax_peer.in_chunks(fly, (weights,), size, threads)


def run() -> list[Row]:
    rng, found = np.random.default_rng(0), []
    nets = [SCALING.layered([9], rng) for _ in range(POPULATION)]
    for net in nets:
        net.weights[-10] -= 1.0  # mostly coasting, so that descents last as long as a good one's
    with open_workers() as workers:
        for count in (64, 256):
            rows = plants(count, rng)
            variant = partial(with_jax, nets, rows, workers)
            name, theirs, first = jax_peer.fastest(
                {
                    f"{'fused' if fused else 'matmul'}, {size} to a vmap": variant(fused, size)
                    for fused in (False, True)
                    for size in (1, 10, 50, 100)
                }
            )
            mine, work = ours(nets, rows, workers), (POPULATION * count, "descents")
            case = f"5-9-1, {count} descents each"
            (row,) = compare("rollouts", case, mine, {"JAX": theirs}, per_call=work)
            assert np.quantile(np.abs(np.subtract(mine(), theirs())), 0.99) < 0.01
            found.append(replace(row, peer_first_call=first, note=f"JAX: {name}"))
    return found
