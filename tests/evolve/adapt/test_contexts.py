"""Linear contexts, against closed forms and finite differences."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve import Controller, InputError, Model
from evolve.adapt.context_episodes import TAILS, as_prediction
from evolve.adapt.contexts import as_measurements
from evolve.adapt.squared_error import as_samples
from evolve.kernels.jit import kernel
from evolve.kernels.lanes import LANES
from evolve.net.heads import averaged
from evolve.net.passes import LEAST_NOISE, new_work, objective
from tests.nets import card_for, finite_differences, linear_genome, linear_parts


def model_of(genome):
    return Model.from_genome(genome, card_for(genome))


def member(genome, count, seed=0, noise=1.0):
    """Inputs, and measurements of one member of the net's own family."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2)).round(1)
    f, sigma, basis = linear_parts(genome, x)
    y = f + basis @ rng.normal(size=basis.shape[2]) + noise * sigma * rng.normal(size=f.shape)
    return x, genome.output_offsets + genome.output_scales * y


def conditional(genome, x, y, known, weights=None):
    """The Gaussian process's miss and variance on the rows after the `known`, and their χ²."""
    f, sigma, basis = linear_parts(genome, x, weights)
    miss = ((y - genome.output_offsets) / genome.output_scales - f).ravel()
    basis, n = basis.reshape(len(miss), -1), known * f.shape[1]
    k = basis @ basis.T + np.diag(sigma.ravel() ** 2)
    gain = np.linalg.solve(k[:n, :n], k[:n, n:])
    variance = np.diag(k[n:, n:] - k[n:, :n] @ gain)
    return miss[n:] - miss[:n] @ gain, variance, miss[:n] @ np.linalg.solve(k[:n, :n], miss[:n])


@kernel
def blocks_of(net, rows):
    return as_samples(net, rows).blocks


@kernel
def prediction_gradient(net, genes, blocks, samples, queries, emphasis):
    task, work = as_measurements(net, blocks, samples), new_work(net, genes)
    for index in range(len(task.support)):
        for lane in range(LANES):
            task.support[index, lane] = index // len(net.output_scales) * LANES + lane < samples
    query = as_prediction(task, net.linear_contexts, emphasis, queries)
    return objective(query, net, genes, net.incoming, work), work.gradient


@kernel
def misfit_gradient(net, genes, blocks, count):
    work = new_work(net, genes)
    return objective(
        as_measurements(net, blocks, count), net, genes, net.incoming, work
    ), work.gradient


@pytest.mark.parametrize(("outputs", "known"), [(1, 1), (1, 8), (2, 5), (2, 70)])
def test_the_solve_is_the_gaussian_conditional(outputs, known):
    genome = linear_genome(known, outputs=outputs)
    (x, y), unit = member(genome, known + 20, noise=0.7), Controller(model_of(genome))
    report = unit.adapt(x[:known], y[:known], steps=0)
    assert (report.health, report.ignored) == ("ok", 0)
    miss, variance, misfit = conditional(genome, x, y, known)
    scales = genome.output_scales
    np.testing.assert_allclose(((y - unit.predict(x)) / scales)[known:].ravel(), miss, atol=1e-8)
    low, high = unit.interval(x[known:], level=0.95)
    reach = 2.4469 * np.sqrt(variance * (8 + misfit) / (8 + known * outputs))  # Student's, with 6
    np.testing.assert_allclose(((high - low) / 2 / scales).ravel(), reach, rtol=1e-4)


@pytest.mark.parametrize(
    ("outputs", "known", "queries"), [(1, 0, 9), (1, 6, 20), (2, 40, 30), (1, 300, 30)]
)
def test_the_gradient_passes_through_the_solve(outputs, known, queries):
    genome = linear_genome(1, outputs=outputs, noise=0.3)
    x, y = member(genome, known + queries, noise=2.0)

    def loss(weights):
        miss, variance, _ = conditional(genome, x, y, known, weights)
        surprise = (TAILS + 1) * np.log1p(miss**2 / (TAILS * variance))
        return np.mean(np.log(variance / LEAST_NOISE**2) + surprise + 3 * miss**2)

    blocks = blocks_of(genome.net, np.hstack([x, y]))
    found, gradient = prediction_gradient(genome.net, genome.genes, blocks, known, queries, 3.0)
    assert found == pytest.approx(loss(genome.weights))
    np.testing.assert_allclose(gradient, finite_differences(loss, genome.weights), atol=1e-6)


def test_plastic_weights_descend_the_misfit_that_the_solve_leaves():
    genome = linear_genome(2, outputs=2)
    x, y = member(genome, 40, noise=3.0)
    sigma, target = linear_parts(genome, x)[1], (y - genome.output_offsets) / genome.output_scales

    def misfit(weights):
        f, _, basis = linear_parts(genome, x, weights)
        a, m = (basis / sigma[..., None]).reshape(-1, 3), ((target - f) / sigma).ravel()
        return m @ np.linalg.solve(a @ a.T + np.eye(80), m) / 80

    blocks = blocks_of(genome.net, np.hstack([x, y]))
    found, gradient = misfit_gradient(genome.net, genome.genes, blocks, 40)
    assert found == pytest.approx(misfit(genome.weights))
    np.testing.assert_allclose(
        gradient, finite_differences(misfit, genome.weights), rtol=1e-4, atol=1e-5
    )


def test_steps_and_solve_together_fit_what_the_solve_alone_cannot():
    genome = linear_genome(3, noise=0.003)
    moved = genome.genes.copy()
    moved[:2] += 0.2
    (x, y), errors = member(genome.with_genes(moved), 130), []
    for steps in (0, 30):
        unit = Controller(model_of(genome))
        unit.adapt(x[:30], y[:30], steps)
        errors.append(np.mean((unit.predict(x) - y)[30:] ** 2))
    assert errors[1] < errors[0] / 5


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_saved_unit_is_the_unit_in_plain_onnx_runtime_and_when_loaded(dtype, tmp_path):
    genome = linear_genome(4, dtype, outputs=2)
    (x, y), unit = member(genome, 50), Controller(model_of(genome))
    assert unit.adapt(x, 3 * y + 40).health == "unusual"
    unit.save(tmp_path / "unit.onnx")
    onnx.checker.check_model(tmp_path / "unit.onnx", full_check=True)
    tensors = {
        t.name: onnx.numpy_helper.to_array(t)
        for t in onnx.load(tmp_path / "unit.onnx").graph.initializer
    }
    assert all(tensors[f"linear.{name}"].all() for name in ("contexts", "offsets", "gains"))
    (plain,) = onnxruntime.InferenceSession(tmp_path / "unit.onnx").run(
        None, {"input": x.astype(dtype)}
    )
    np.testing.assert_allclose(plain, unit.predict(x), rtol=1e-4)
    np.testing.assert_array_equal(
        Controller.load(tmp_path / "unit.onnx").interval(x), unit.interval(x)
    )


def test_the_suggestion_lowers_the_variance_most():
    genome = linear_genome(5)
    (x, y), unit = member(genome, 22, noise=0.5), Controller(model_of(genome))
    unit.adapt(x[:2], y[:2], steps=0)
    rows = [[0, 1, k, *range(2, 22)] for k in range(2, 22)]
    left = [conditional(genome, x[order], y[order], 3)[1].sum() for order in rows]
    assert unit.suggest(x[2:]) == np.argmin(left)
    with pytest.raises(InputError, match="no candidates"):
        unit.suggest(x[:0])


def test_an_average_has_the_moments_of_the_mixture():
    first = linear_genome(6)
    scaling = {"output_offsets": first.output_offsets, "output_scales": first.output_scales}
    other = replace(linear_genome(7, contexts=2), **scaling)
    x = member(first, 40)[0]
    parts = [[part[:, 0] for part in linear_parts(net, x)] for net in (first, other)]
    f, sigma, basis = (part[:, 0] for part in linear_parts(averaged([first, other], x, 16), x))
    means, sigmas, bases = zip(*parts, strict=True)
    np.testing.assert_allclose(f, np.mean(means, axis=0), atol=1e-9)
    np.testing.assert_allclose(sigma, np.sqrt(np.prod(sigmas, axis=0)))
    mixture = np.mean([b @ b.T for b in bases], axis=0) + np.cov(np.transpose(means), bias=True)
    np.testing.assert_allclose(basis @ basis.T, mixture, atol=1e-4)


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32))
def test_any_samples_give_a_fit_that_is_what_it_reports(seed):
    """Inputs may nearly repeat, and noise and offsets have any size."""
    rng, genome = np.random.default_rng(seed), linear_genome(seed % 3, "float32", noise=2e-4)
    count, (spread, noise, offset) = rng.integers(1, 40), 10.0 ** rng.uniform(-9, [1, 3, 6])
    x = 0.3 + spread * rng.normal(size=(count, 2)) * (rng.random((count, 1)) < 0.7)
    unit = Controller(model_of(genome))
    y = unit.predict(x) + offset + noise * rng.normal(size=(count, 1))
    report = unit.adapt(x, y)
    low, high = unit.interval(x)
    rounding = 1e-9 * (1 + offset**2)
    assert report.loss_after <= 1.1 * report.loss_before + rounding
    if not report.ignored:
        assert np.mean((unit.predict(x) - y) ** 2) <= 1.5 * report.loss_after + rounding
    assert np.mean((low <= y) & (y <= high)) > 0.4 or count < 10 or report.health == "changed"


def test_one_dead_sensor_among_three_is_no_run_of_outliers():
    genome = linear_genome(8, outputs=3)
    x, y = member(genome, 10)
    report = Controller(model_of(genome)).adapt(x, y * [1, 1, 0] + [0, 0, 50])
    assert report.health != "ok"
    assert report.ignored < 5
