import numpy as np
import pytest

from evolve.problems.labelled import Members
from evolve.problems.labelled.features import Features
from evolve.problems.labelled.mixed_effects import Design, mixed_model, random_design
from tests.nets import linear_parts

COVARIANCE = np.array([[4.0, -0.9], [-0.9, 0.25]])


def lines(noise, units=100):
    rng = np.random.default_rng(0)
    x, own = rng.uniform(0, 5, (units, 20)), rng.multivariate_normal([1, 2], COVARIANCE, units)
    y = own[:, :1] + own[:, 1:] * x + noise(x) * rng.normal(size=x.shape)
    return Members.of(np.stack([x, y], axis=2)), own


def fitted(members, design):
    net = mixed_model(Features(members, ["x"], {}), members, design, 0, 16)
    f, sigma, basis = (part[:, 0] * net.output_scales for part in linear_parts(net, [[0.5], [4.5]]))
    return f + net.output_offsets, sigma, basis @ basis.T


@pytest.mark.parametrize("noise", [0.3, 0.003])
def test_em_finds_the_mean_covariance_and_noise_of_random_lines(noise):
    (members, own), at = lines(lambda x: noise), np.array([[1, 0.5], [1, 4.5]])
    mean, sigma, covariance = fitted(members, Design(0, 0))
    assert mean == pytest.approx(at @ own.mean(axis=0), abs=0.05)
    assert sigma == pytest.approx(noise, rel=0.06)
    assert covariance == pytest.approx(at @ np.cov(own.T) @ at.T, abs=0.15)


def test_uneven_noise_is_followed():
    members, _ = lines(lambda x: 0.05 * np.exp(x / 2))
    assert fitted(members, Design(0, 0, uneven_noise=True))[1] == pytest.approx(
        [0.064, 0.47], rel=0.2
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_design_fits_two_units_without_noise(seed):
    parts = fitted(lines(lambda x: 0.0, units=2)[0], random_design(np.random.default_rng(seed)))
    assert all(np.isfinite(part).all() for part in parts)


def test_slips_in_the_training_rows_are_left_out():
    members, _ = lines(lambda x: 0.3)
    members.rows[5::150, 1] *= 10
    assert fitted(members, Design(0, 0))[1] == pytest.approx(0.3, rel=0.1)
