"""The kernels of learnt plants, against a closed form and finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from evolve.methods.dynamics import exploring
from evolve.methods.dynamics.founders import founders
from evolve.net.heads import head_of, values_of, with_head
from evolve.plants.policy_gradient import Schedule, train_policy
from evolve.plants.rollouts import Starts, World, imagined_returns
from evolve.plants.tracking import replay
from evolve.plants.view import View
from tests.searches import method_for


@pytest.fixture(scope="module")
def random_nets():
    problem, rng = method_for("gym:Pendulum-v1").problem, np.random.default_rng(0)
    table = exploring.at_random(problem, 1_000, rng)
    nets = founders(table, problem.scaling, problem.moving, [6], 0.0, rng)
    return nets, table.samples(nets.policy)


def test_the_filter_gives_the_posterior_of_linear_regression(random_nets):
    (policy, *_), rows = random_nets
    net, view, rng = policy.dynamics.genome, View.of_policy(policy), np.random.default_rng(1)
    head = head_of(net)
    head[:, 2:] *= 30
    net, x = with_head(net, head), rows[::100, :-3][:4]
    neurons = np.einsum("rn,ohn->roh", values_of(net, x), head)
    mean, noise, basis = neurons[..., 0], np.exp(neurons[..., 1]), neurons[..., 2:]
    y = mean + basis @ rng.normal(size=6) + noise * rng.normal(size=noise.shape)
    given = np.hstack([x, net.output_offsets + net.output_scales * y]).astype(np.float32)
    (belief,) = replay(net.net, net.genes, view, given, np.array([[0, 4]]), np.array([4]))[2]

    design = (basis / noise[..., None]).reshape(-1, 6)
    covariance, root = np.linalg.inv(np.eye(6) + design.T @ design), belief[6:].reshape(6, 6)
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-4)
    expected = covariance @ design.T @ ((y - mean) / noise).ravel()
    np.testing.assert_allclose(belief[:6], expected, atol=1e-3)


def test_the_policy_climbs_the_finite_differences_of_its_imagined_return(random_nets):
    (policy, outcome, critic), rows = random_nets
    net, view = policy.dynamics.genome, View.of_policy(policy)
    head = head_of(net)
    head[:, 0] *= 3
    head[:, 1:], head[:, 1, 0] = 0.0, -9.0  # no contexts, and next to no noise
    net = with_head(net, head)
    weights = outcome.weights * np.where(outcome.targets < outcome.first_output, 1, 10)
    outcome = replace(outcome, weights=weights.clip(-2).astype(np.float32))  # episodes often end
    wide = np.full(view.size, 1e3, np.float32)
    world = World(view, net.net, net.genes, outcome.net, outcome.genes, -wide, wide, 5, 0.0)
    prior = np.append(np.zeros(6), 1e-3 * np.eye(6)).astype(np.float32)
    first = np.zeros(1, int)
    starts = Starts(rows[:1, : view.size].copy(), first, first, prior[None])
    # With the belief cut off, a unit that knows its plant acts as a new one does.
    known = 1 + np.flatnonzero(policy.columns >= view.size)
    policy = policy.only(~np.isin(policy.sources, known))

    def earned(genes):
        rng = np.random.default_rng(0)
        return imagined_returns(world, policy.net, genes, starts, np.array([[0, 5]]), rng)[0]

    nudges = 0.01 * np.eye(len(policy.genes), dtype=np.float32)[: len(policy.weights)]
    slopes = np.array([earned(policy.genes + d) - earned(policy.genes - d) for d in nudges])
    # Adam's first step is the gradient's sign, and the last has a rate of 0.
    schedule = Schedule(2, rate=0.1, damping=1.0, withheld=0.0)
    nets = policy.net, policy.genes, first[:0], critic.net, 0 * critic.genes
    unclipped, rng = np.full(view.size, 1e-9), np.random.default_rng(0)
    genes, _ = train_policy(world, *nets, starts, first, unclipped, schedule, rng)
    clear = np.abs(slopes) > np.median(np.abs(slopes)) / 2
    assert clear.sum() > 100
    moves = (genes - policy.genes)[: len(slopes)]
    np.testing.assert_array_equal(np.sign(moves[clear]), np.sign(slopes[clear]))
