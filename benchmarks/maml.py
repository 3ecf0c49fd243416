"""MAML (Finn, Abbeel and Levine, 2017) on 5-sample sinusoids, in jitted JAX.

`python -m benchmarks.maml TARGET SECONDS` trains until its test error after 10 steps is at most
TARGET or its time is up, and prints its best error. It imports nothing of quickstudy.
"""

import sys
import time
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp

# The best of ten tries, over these and the activation.
WIDTH, TASKS, INNER_STEPS, INNER_RATE, OUTER_RATE = 40, 8, 10, 0.035, 0.01
SAMPLES, QUERIES, TEST_STEPS, UPDATES = 5, 16, 10, 250
each = jax.tree.map


def predict(layers: Any, x: Any) -> Any:
    for weights, biases in layers[:-1]:
        x = jnp.tanh(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


def error(layers: Any, x: Any, y: Any) -> Any:
    return jnp.mean((predict(layers, x) - y) ** 2)


def adapted_error(layers: Any, key: Any, tasks: int, steps: int) -> Any:
    def one(key: Any) -> Any:
        draws = jax.random.uniform(key, (SAMPLES + QUERIES + 2, 1))
        x = 10 * draws[2:] - 5
        y = (0.1 + 4.9 * draws[0]) * jnp.sin(x - jnp.pi * draws[1])

        def descend(own: Any, _: None) -> tuple[Any, None]:
            gradient = jax.grad(error)(own, x[:SAMPLES], y[:SAMPLES])
            return each(lambda w, g: w - INNER_RATE * g, own, gradient), None

        return error(jax.lax.scan(descend, layers, length=steps)[0], x[SAMPLES:], y[SAMPLES:])

    return jnp.mean(jax.vmap(one)(jax.random.split(key, tasks)))


@jax.jit
def train(state: Any, first: int) -> tuple[Any, Any]:
    """Some Adam updates along the clipped second-order gradient, then the test error."""

    def update(state: Any, count: Any) -> tuple[Any, None]:
        layers, mean, square, average = state
        gradient = jax.grad(adapted_error)(layers, jax.random.key(count), TASKS, INNER_STEPS)
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradient)))
        gradient = each(lambda g: jnp.nan_to_num(g / jnp.maximum(norm, 1.0)), gradient)
        mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = each(lambda s, g: 0.99 * s + 0.01 * g * g, square, gradient)
        rate = OUTER_RATE / (1 + count / 4_000)
        layers = each(lambda w, m, s: w - rate * m / (jnp.sqrt(s) + 1e-8), layers, mean, square)
        average = each(lambda a, w: 0.98 * a + 0.02 * w, average, layers)
        return (layers, mean, square, average), None

    state = jax.lax.scan(update, state, first + jnp.arange(UPDATES))[0]
    return state, adapted_error(state[3], jax.random.key(0), 1_000, TEST_STEPS)


def main(target: float, seconds: float) -> None:
    deadline, sizes = time.monotonic() + seconds, [1, WIDTH, WIDTH, 1]
    layers = [
        (jax.random.normal(jax.random.key(i), shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for i, shape in enumerate(pairwise(sizes))
    ]
    zeros = each(jnp.zeros_like, layers)
    state, best, count = (layers, zeros, zeros, layers), float("inf"), 1
    while best > target and time.monotonic() < deadline:
        state, tested = train(state, count)
        best, count = min(best, float(tested)), count + UPDATES
    print(best)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
