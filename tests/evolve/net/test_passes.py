import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.adapt.squared_error import error_gradient
from evolve.net.predict import predict
from evolve.net.scaling import Feature, Scaling
from tests.nets import finite_differences, random_genome, random_rows, reference, reference_error

seeds = st.integers(0, 2**32)


def predicted(genome, x):
    y = np.empty((len(x), len(genome.output_scales)), genome.dtype)
    assert predict(genome.net, genome.genes, np.ascontiguousarray(x, genome.dtype), y)
    return y


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-5), ("float64", 1e-12)])
@given(seed=seeds, count=st.integers(1, 100))
def test_predictions_match_the_formula(dtype, tolerance, seed, count):
    genome = random_genome(seed, dtype)
    x = random_rows(genome, count)[:, : -len(genome.output_scales)]
    np.testing.assert_allclose(predicted(genome, x), reference(genome, x), atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_is_accurate_and_bounded_everywhere(dtype):
    frame = Scaling([Feature(0, 0.0, 1.0)], [0.0], [1.0], bounded=True, dtype=dtype)
    genome = frame.layered([], np.random.default_rng(0)).with_genes(np.array([0.0, 1, 1, 1]))
    x = np.append(np.linspace(-30, 30, 100_001), [-1e30, 1e30]).astype(dtype)
    y = predicted(genome, x[:, None])[:, 0]
    assert np.abs(y - np.tanh(x.astype(float))).max() < 10 * np.finfo(dtype).eps
    assert np.abs(y).max() == 1


@given(seed=seeds, count=st.integers(1, 70))
def test_gradients_match_finite_differences(seed, count):
    genome = random_genome(seed)
    rows = random_rows(genome, count)
    error, gradient = error_gradient(genome.net, genome.genes, rows)
    expected = finite_differences(lambda w: reference_error(genome, rows, w), genome.weights)
    assert error == pytest.approx(reference_error(genome, rows), rel=1e-4)
    np.testing.assert_allclose(gradient, expected, atol=1e-4 * (1 + np.abs(expected).max()))
