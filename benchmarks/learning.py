"""A population of 100 nets takes 300 iRprop+ steps on f_a, beside JAX and FANN."""

import ctypes
import ctypes.util
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks import jax_peer
from benchmarks.harness import Row, Work, compare, seconds_per_call, skip
from evolve.adapt.squared_error import learn_samples
from evolve.kernels.jit import kernel, lane_rows
from evolve.kernels.lanes import put, row
from evolve.methods import operators
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling
from evolve.problems.regression import f
from evolve.runs.workers import open_workers
from evolve.shapes import Array

POPULATION, STEPS, STEP_SIZE = 100, 300, 0.0125
SCALING = Scaling([Feature(column, 0.0, 1.0) for column in range(8)], [0.0], [1.0])


def population(hidden: int, sparse: bool, rng: np.random.Generator) -> list[Genome]:
    """Sparse nets have each lost their own half of the connections to the deletion operator."""
    nets = [SCALING.layered([hidden], rng, step_size=STEP_SIZE) for _ in range(POPULATION)]
    return [_pruned(net, rng) for net in nets] if sparse else nets


def _pruned(net: Genome, rng: np.random.Generator) -> Genome:
    """JAX needs one shape for all, so keep to cuts that leave every neuron in its layer."""
    for _ in range(len(net.weights) // 2):
        cut = operators.remove_connections(net, rng, 1)
        net = cut if np.array_equal(cut.depths, net.depths) else net
    return net


def ours(nets: list[Genome], rows: Array, steps: int, threads: Executor) -> Array:
    def learn(part: list[Genome]) -> list[float]:
        return [learn_samples(g.net, g.genes, g.plasticity, rows, None, steps)[2] for g in part]

    return np.concatenate(
        list(threads.map(learn, [nets[i : i + 5] for i in range(0, len(nets), 5)]))
    )


def with_jax(
    nets: list[Genome], rows: Array, steps: int, threads: Executor, fused: bool, size: int
) -> Work:
    x, y = jnp.asarray(rows[:, :8].T), jnp.asarray(rows[:, 8])

    def error(weights: Any) -> Any:
        hidden = jnp.tanh(jax_peer.layer(weights, "layer1", x, fused))
        return jnp.mean((jax_peer.layer(weights, "head", hidden, False)[0] - y) ** 2)

    # A missing connection is a zero with a step size of zero, which costs JAX no masking.
    weights = jax_peer.stacked([jax_peer.tensors(net) for net in nets])
    sizes = jax_peer.stacked([jax_peer.tensors(net, net.step_sizes) for net in nets])
    learn = partial(jax_peer.irprop_plus, error, steps=steps)
    return jax_peer.in_chunks(lambda w, s: learn(w, s)[1], (weights, sizes), size, threads)


def with_fann(hidden: int, rows: Array, threads: Executor) -> Work | None:
    """FANN's own Rprop variant, on as many nets of the same shape. It must at least learn."""
    path = ctypes.util.find_library("floatfann")
    if not path:
        skip("FANN", "its library is not installed (libfann-dev on Debian)")
        return None
    fann, pointer = ctypes.CDLL(path), ctypes.c_void_p
    fann.fann_create_standard_array.restype = fann.fann_read_train_from_file.restype = pointer
    fann.fann_train_epoch.restype = ctypes.c_float
    with NamedTemporaryFile() as file:
        np.savetxt(file.name, rows, header=f"{len(rows)} 8 1", comments="")
        data = pointer(fann.fann_read_train_from_file(file.name.encode()))

    def learn(_: int) -> None:
        net = pointer(fann.fann_create_standard_array(3, (ctypes.c_uint * 3)(8, hidden, 1)))
        fann.fann_set_activation_function_hidden(net, 5)  # tanh
        fann.fann_set_activation_function_output(net, 0)  # linear
        fann.fann_set_train_error_function(net, 0)  # plain squared error
        errors = [fann.fann_train_epoch(net, data) for _ in range(STEPS)]
        fann.fann_destroy(net)
        assert errors[-1] < errors[0]

    return lambda: list(threads.map(learn, range(POPULATION)))


@kernel
def _multiply_add(values: Array, times: int) -> None:
    """Nothing but fused multiply-adds in registers, in enough chains to hide their latency."""
    a, b, c, d = row(values, 0), row(values, 1), row(values, 2), row(values, 3)
    e, g, h = row(values, 4), row(values, 5), row(values, 6)
    for _ in range(times):
        a, b, c, d, e, g = a * h + h, b * h + h, c * h + h, d * h + h, e * h + h, g * h + h
    put(values, 0, a + b + c + d + e + g)


def peak(threads: Executor, count: int) -> float:
    """The cores' measured float32 operations a second."""
    times, blocks = 10**7, [lane_rows(7, np.zeros(1, np.float32)) for _ in range(count)]

    def work() -> None:
        list(threads.map(_multiply_add, blocks, [times] * count))

    return (
        count * times * 6 * blocks[0].shape[1] * 2 / min(seconds_per_call(work) for _ in range(9))
    )


def operations(net: Genome) -> int:
    """Per sample and step: two for each weight forward, in the gradient and, above the first
    layer, backward; and 21 for each tanh and its derivative."""
    return 4 * len(net.weights) + 2 * int(np.sum(net.sources >= net.first_neuron)) + 21 * net.hidden


def run() -> list[Row]:
    rng, found = np.random.default_rng(0), []
    with open_workers() as workers:
        threads = workers
        most = peak(threads, workers.count())
        for hidden, sparse in [(10, False), (20, False), (20, True)]:
            nets = population(hidden, sparse, rng)
            for samples in (200, 1_000):
                x = rng.random((samples, 8))
                rows = np.column_stack([x, f(0.5, x)])
                case = f"{'sparse ' * sparse}8-{hidden}-1, {samples:,} samples"
                found += _case(case, nets, rows, threads, most, fann=not sparse and samples == 200)
    return found


def _case(
    case: str, nets: list[Genome], rows: Array, threads: Executor, most: float, fann: bool
) -> list[Row]:
    shapes = {
        f"{'fused' if fused else 'matmul'}, {size} to a vmap": (fused, size)
        for fused, size in [
            (False, 1),
            (False, 10),
            (False, 50),
            (False, 100),
            (True, 1),
            (True, 10),
        ]
    }
    # Sign steps amplify rounding, so the two are compared closely only over a few steps.
    trials = {name: with_jax(nets, rows, 20, threads, *shape) for name, shape in shapes.items()}
    name, trial, _ = jax_peer.fastest(trials)
    peers = {"JAX": with_jax(nets, rows, STEPS, threads, *shapes[name])}
    if fann and (work := with_fann(nets[0].hidden, rows, threads)):
        peers["FANN"] = work
    mine = partial(ours, nets, rows, STEPS, threads)
    count = POPULATION * STEPS * len(rows)
    first, *others = compare(
        "learning", case, mine, peers, rounds=5, per_call=(count, "sample-steps")
    )
    assert np.median(np.abs(np.divide(ours(nets, rows, 20, threads), trial()) - 1)) < 0.01
    assert 0.8 < np.median(mine()) / np.median(np.asarray(peers["JAX"]())) < 1.25
    share = first.median * np.mean([operations(net) for net in nets]) / most
    note = f"JAX: {name}. We reach {share:.0%} of the {most / 1e9:.0f} GFLOP/s peak"
    return [replace(first, note=note), *others]
