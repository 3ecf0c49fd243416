"""The same nets and the same iRprop+ in JAX, and the means to run JAX at its best."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Work, seconds_per_call
from evolve.export.onnx_graph import slots
from evolve.net.genome import Genome
from evolve.shapes import Array

Tensors = dict[str, Any]


def tensors(genome: Genome, values: Array | None = None) -> Tensors:
    """A layered net's weights, or other `values` with one per weight, as dense tensors."""
    values = genome.weights if values is None else values
    held = slots(genome).items()
    return {k: v.filled(values) for k, v in held if k.endswith((".weights", ".biases"))}


def stacked(trees: Sequence[Tensors]) -> Tensors:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def layer(weights: Tensors, name: str, x: Any, fused: bool) -> Any:
    """Samples are the last axis. Tiny products can be faster written out, since XLA fuses those."""
    w, b = weights[f"{name}.weights"], weights[f"{name}.biases"]
    if fused:
        return sum((w[i][:, None] * x[i] for i in range(len(w))), b[:, None])
    return w.T @ x + b[:, None]


def irprop_plus(cost: Callable[[Any], Any], start: Any, sizes: Any, steps: int) -> tuple[Any, Any]:
    """The best weights seen in `steps` steps, and their cost."""
    each = jax.tree.map

    def step(carry: Any, _: None) -> tuple[Any, None]:
        w, size, stored, move, last, best, lowest = carry
        error, gradient = jax.value_and_grad(cost)(w)
        best = each(lambda new, old: jnp.where(error < lowest, new, old), w, best)
        sign = each(jnp.sign, gradient)
        agree = each(jnp.multiply, sign, stored)
        factor = each(lambda a: jnp.where(a > 0, 1.2, jnp.where(a < 0, 0.5, 1.0)), agree)
        size = each(lambda s, f: jnp.minimum(s * f, 50.0), size, factor)
        back = each(lambda m: jnp.where(error > last, -m, 0.0), move)
        move = each(lambda a, b, g, s: jnp.where(a < 0, b, -g * s), agree, back, sign, size)
        stored = each(lambda a, g: jnp.where(a < 0, 0.0, g), agree, sign)
        w = each(jnp.add, w, move)
        return (w, size, stored, move, error, best, jnp.minimum(error, lowest)), None

    zeros, worst = each(jnp.zeros_like, start), jnp.float32(jnp.inf)
    carry = (start, sizes, zeros, zeros, worst, start, worst)
    *_, best, lowest = jax.lax.scan(step, carry, length=steps + 1)[0]
    return best, lowest


def in_chunks(function: Callable[..., Any], arguments: Any, size: int, threads: Executor) -> Work:
    """Map `function` over the leading axis: `size` members to a jitted call, on all threads."""
    jitted, count = jax.jit(jax.vmap(function)), len(jax.tree.leaves(arguments)[0])
    cuts = [slice(start, start + size) for start in range(0, count, size)]
    chunks = [jax.tree.map(lambda leaf, cut=cut: leaf[cut], arguments) for cut in cuts]
    return lambda: np.concatenate(list(threads.map(lambda c: np.asarray(jitted(*c)), chunks)))


def fastest(variants: dict[str, Work]) -> tuple[str, Work, float]:
    """The variant that wins a trial, by name, and the seconds of its first call."""
    first = {name: seconds_per_call(work) for name, work in variants.items()}
    name = min(variants, key=lambda name: seconds_per_call(variants[name], 0.2))
    return name, variants[name], first[name]
