"""One `Controller.adapt` of 10 samples and 10 steps, beside the same net and steps in JAX."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import jax_peer
from benchmarks.harness import Row, Work, compare
from benchmarks.nets import linear_model, regression_model
from evolve import Controller
from evolve.adapt.rprop import PRIOR_SAMPLES
from evolve.net.genome import Genome
from evolve.problems.regression import f
from evolve.shapes import Array

SAMPLES, STEPS = 10, 10


def with_jax(genome: Genome, x: Array, y: Array, fused: bool) -> Work:
    """The fixed weights are constants to XLA, and only the contexts' gradient is taken.

    JAX solves in float32, and spends nothing on outliers, changes or error bars.
    """
    weights, sizes = jax_peer.tensors(genome), genome.plasticity.step_sizes
    start, linear = weights["context.biases"], genome.linear_contexts

    @jax.jit
    def adapt(x: Any, y: Any) -> Any:
        features = ((x - genome.offsets) * genome.coefficients).T
        targets = (y - genome.output_offsets) / genome.output_scales

        def outputs(biases: Any) -> Any:
            contexts = jnp.broadcast_to(jnp.tanh(biases)[:, None], (len(biases), len(x)))
            values = jnp.concatenate([features, contexts])
            for name in sorted({key.split(".")[0] for key in weights} - {"context", "head"}):
                values = jnp.tanh(jax_peer.layer(weights, name, values, fused))
            if linear:  # its head also reads the inputs
                values = jnp.concatenate([features, values])
            return jax_peer.layer(weights, "head", values, fused)

        def solved(head: Any) -> tuple[Any, Any]:
            """The linear contexts and the mean χ²."""
            a, m = head[2:] / noise, (targets - head[0]) / noise
            c = jax.scipy.linalg.solve(a @ a.T + jnp.eye(len(a)), a @ m, assume_a="pos")
            return c, (jnp.sum((m - c @ a) ** 2) + c @ c) / len(x)

        def cost(biases: Any) -> Any:
            head = outputs(biases)
            error = solved(head)[1] if linear else jnp.mean((head[0] - targets) ** 2)
            prior = (
                genome.pull / (len(x) + PRIOR_SAMPLES) * jnp.sum(((biases - start) / sizes) ** 2)
            )
            return jnp.log(error + genome.noise / len(x)) + prior

        noise = jnp.exp(outputs(start)[1]) if linear else 1.0
        best = jax_peer.irprop_plus(cost, jnp.asarray(start), jnp.asarray(sizes), STEPS)[0]
        return jnp.concatenate([best, solved(outputs(best))[0]]) if linear else best

    return lambda: np.asarray(adapt(x, y))


def run() -> list[Row]:
    x, found = np.random.default_rng(0).random((SAMPLES, 8), np.float32), []
    y = f(0.8, x).astype(np.float32)
    for model in (regression_model([10]), regression_model([24, 24]), linear_model([24, 24], 2, 3)):
        unit = Controller(model, window=SAMPLES)
        if (
            model.genome.linear_contexts
        ):  # the net is untrained: give it an ordinary unit of its own
            y = unit.predict(x)[:, 0] + 0.1 * y
        variants = {"fused": True, "matmul": False}.items()
        name, theirs, first = jax_peer.fastest(
            {name: with_jax(model.genome, x, y, fused) for name, fused in variants}
        )
        case = f"{len(model.genome.weights):,} weights" + ", with the solve" * bool(
            model.genome.linear_contexts
        )
        (row,) = compare("adapt", case, partial(unit.adapt, x, y, STEPS), {"JAX": theirs})
        learnt = model.learn(model.sample_rows(x, y), STEPS)[model.genome.adaptive]
        np.testing.assert_allclose(learnt[: len(theirs())], theirs(), atol=1e-5)
        found.append(replace(row, peer_first_call=first, note=f"JAX: {name}"))
    return found
